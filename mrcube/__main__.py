from mrcube.cli import main

main()
