# Defaults for every cube built here. Copy it to ~/.config/mrcube/site.yaml, or name it in
# $MRCUBE_SITE. A definition's build: overrides it, and --set overrides both.
build:
  mapper_input_rows: 1000000  # the most source rows in a split
  redistribute: auto          # auto, rand, none, or a list of dimensions
  algorithm: auto             # auto, inmem or partitioned
  task_memory_mb: 1024
  region_cells: 4000000
