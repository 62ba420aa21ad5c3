"""Cuboids as bit sets, and the tree in which each is computed from its cheapest parent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

Cuboid = int
"""Bit i is set when the cuboid has the definition's dimension i."""


def cuboid_of(dimensions: Iterable[int]) -> Cuboid:
    return sum(1 << dimension for dimension in set(dimensions))


def dimensions_of(cuboid: Cuboid) -> list[int]:
    return [dimension for dimension in range(cuboid.bit_length()) if has(cuboid, dimension)]


def has(cuboid: Cuboid, dimension: int) -> bool:
    return bool(cuboid >> dimension & 1)


def covers(ancestor: Cuboid, cuboid: Cuboid) -> bool:
    return not cuboid & ~ancestor


def union(cuboids: Iterable[Cuboid]) -> Cuboid:
    return reduce(or_, cuboids, 0)


def base_cuboid(dimensions: int) -> Cuboid:
    return (1 << dimensions) - 1


def grouping_id(cuboid: Cuboid, dimensions: int) -> int:
    """SQL's GROUPING(): a bit for each rolled-up dimension, with the first dimension highest."""
    return int(f"{cuboid ^ base_cuboid(dimensions):0{dimensions}b}"[::-1], 2)


@dataclass(frozen=True)
class Tree:
    """A cuboid and those that are computed from it, smallest subtree first."""

    cuboid: Cuboid
    children: tuple["Tree", ...]
    nodes: int


def spanning_tree(root: Cuboid, cuboids: Iterable[Cuboid], cells: Mapping[Cuboid, float]) -> Tree:
    """Hang each cuboid from the ancestor with the fewest cells."""
    below = sorted(set(cuboids) - {root}, key=lambda cuboid: (cells[cuboid], cuboid))
    rank = {cuboid: position for position, cuboid in enumerate([*below, root])}
    by_size = np.array(list(rank), np.int64)
    steps = [1 << dimension for dimension in dimensions_of(root)]
    children: dict[Cuboid, list[Cuboid]] = {cuboid: [] for cuboid in rank}
    for cuboid in below:
        parents = [cuboid | step for step in steps if not cuboid & step and cuboid | step in rank]
        # In a pruned cube the nearest ancestor can be several levels up.
        parents = (
            parents or by_size[(by_size & cuboid == cuboid) & (by_size != cuboid)][:1].tolist()
        )
        children[min(parents, key=rank.__getitem__)].append(cuboid)

    def grow(cuboid: Cuboid) -> Tree:
        subtrees = sorted(map(grow, children[cuboid]), key=lambda tree: tree.nodes)
        return Tree(cuboid, tuple(subtrees), 1 + sum(tree.nodes for tree in subtrees))

    return grow(root)
