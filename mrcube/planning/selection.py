"""Choose the cuboids that are most worth their space (Harinarayan, Rajaraman and Ullman, 1996)."""

import heapq
from collections.abc import Iterator, Mapping

import numpy as np

from mrcube.engine.cuboids import Cuboid, union


def greedy(
    cells: Mapping[Cuboid, float], room: float, per_cell: bool = True
) -> Iterator[tuple[Cuboid, float]]:
    """Cuboids to add to the base, best first, each with its benefit, while they fit in `room`.

    A query costs the cells of the smallest chosen cuboid that covers it. A cuboid's benefit is what
    it saves, over one query for each cuboid. Benefits only fall as others are chosen, so one that
    is still the best when worked out afresh is the best of all.
    """
    cuboids, base = np.array(list(cells), np.int64), union(cells)
    costs = np.full(len(cuboids), float(cells[base]))

    def rank(cuboid: Cuboid) -> tuple[float, Cuboid, float]:
        benefit = float(np.maximum(costs[cuboids & ~cuboid == 0] - cells[cuboid], 0).sum())
        return -benefit / (max(cells[cuboid], 1) if per_cell else 1), cuboid, benefit

    waiting = sorted(rank(cuboid) for cuboid in cells if cuboid != base)
    while waiting:
        cuboid = heapq.heappop(waiting)[1]
        if cells[cuboid] > room:
            continue
        fresh = rank(cuboid)
        if waiting and fresh > waiting[0]:
            heapq.heappush(waiting, fresh)
        elif fresh[2] > 0:
            np.minimum(costs, cells[cuboid], out=costs, where=cuboids & ~cuboid == 0)
            room -= cells[cuboid]
            yield cuboid, fresh[2]


def within_expansion(cells: Mapping[Cuboid, float], max_expansion: float) -> tuple[Cuboid, ...]:
    """The cuboids to keep, in their given order, within so many times the base cuboid's cells."""
    base = union(cells)
    if sum(cells.values()) <= max_expansion * cells[base]:
        return tuple(cells)
    chosen = {base, *(cuboid for cuboid, _ in greedy(cells, (max_expansion - 1) * cells[base]))}
    return tuple(cuboid for cuboid in cells if cuboid in chosen)
