"""What a cube is: its YAML, its settings and its cuboids."""
