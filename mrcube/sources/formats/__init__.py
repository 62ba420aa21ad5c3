"""File formats, one to a file. `registry` lists them."""
