"""Build OLAP cubes with MapReduce, and answer SQL from them."""

from mrcube.api import build, connect, drop, gc, merge, open, plan, verify
from mrcube.errors import Error

__all__ = ["Error", "build", "connect", "drop", "gc", "merge", "open", "plan", "verify"]
