"""SQL over a cube."""
