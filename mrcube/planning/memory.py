"""How much a task may take on at a time, so that it stays within `task_memory_mb`."""

from mrcube.definition.model import Settings
from mrcube.engine.cuboids import Cuboid

_GROUPING_BYTES = 64  # the keys, orders and numbers that grouping one cell takes


def batch_bytes(settings: Settings) -> int:
    """Input to hold at once. Joining, coding and folding it each make a copy."""
    return settings.working_bytes // 5


def cells_that_fit(root: Cuboid, cuboids: int, state_bytes: float, settings: Settings) -> int:
    """How many cells of a root a task can compute a tree of so many cuboids from."""
    held = min(cuboids.bit_length(), root.bit_count()) + 2
    cell = 2 * root.bit_count() + state_bytes
    return max(int(settings.working_bytes / (held * cell + _GROUPING_BYTES)), 1)


def merge_bytes(settings: Settings) -> int:
    """Blocks to hold before folding them. They arrive narrow, and widen several times over."""
    return settings.working_bytes // 24


def records_to_sketch(dimensions: int, settings: Settings) -> int:
    """Each dimension takes a code and a hash, and a cuboid's hash at its level of the tree."""
    return settings.working_bytes // (16 * dimensions + 2 * _GROUPING_BYTES)


def dictionary_bytes(settings: Settings) -> int:
    """Sorting a dictionary holds it three times over."""
    return settings.working_bytes // 3
