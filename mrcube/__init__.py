"""Build OLAP cubes with MapReduce, and answer SQL from them."""

from mrcube.api import build, open
from mrcube.errors import Error

__all__ = ["Error", "build", "open"]
