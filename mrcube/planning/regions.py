"""Cut the cube into regions of even size, and choose what the mappers send to each."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np

from mrcube.definition.model import Settings
from mrcube.engine.arrays import Vector
from mrcube.engine.cuboids import Cuboid, cuboid_of, dimensions_of, has, union
from mrcube.planning.footprint import Footprint
from mrcube.planning.memory import cells_that_fit
from mrcube.planning.work import Part, RegionPlan, Statistics

_PAST_ALL = 1 << 62  # above every code
_SMALL_REGION = 250_000  # cells; smaller ones gain less from more cores than their tasks cost
_PLAIN_CELL = 64  # bytes of state
_FEW_REGIONS = 8
_FEW_SAMPLES = 8  # too few to say how a value's cells are spread


@dataclass(frozen=True)
class _Range:
    root: Cuboid
    low: tuple[int, ...]
    high: tuple[int, ...]
    family: tuple[Cuboid, ...]
    load: float  # as a share of a region


@dataclass(frozen=True)
class _Share:
    """A family's cells, among those whose `fixed` dimensions have the `pinned` codes."""

    cells: dict[Cuboid, float]
    root_cells: float
    rows: Vector  # of the sample
    pinned: tuple[int, ...] = ()
    fixed: Cuboid = 0

    def range(self, low: tuple[int, ...], high: int, load: float) -> _Range:
        """From `low` up to `high`, on the first dimension that is not pinned."""
        ends = (*self.pinned, *low), (*self.pinned, high)
        return _Range(union(self.cells), *ends, tuple(self.cells), load)


def plan_regions(
    cuboids: Sequence[Cuboid],
    statistics: Statistics,
    sample: Sequence[Vector],
    split_records: Sequence[int],
    footprint: Footprint,
    settings: Settings,
) -> RegionPlan:
    """`sample` has a column of codes for each dimension, drawn evenly from the base cuboid."""
    planner = _Planner(cuboids, statistics, sample, split_records, footprint, settings)
    cuts = {"inmem": [[cuboid] for cuboid in cuboids], "partitioned": list(planner.families())}
    shuffles = {name: round(planner.shuffled(*map(union, cut))) for name, cut in cuts.items()}
    algorithm = settings.algorithm
    chosen = min(shuffles, key=shuffles.__getitem__) if algorithm == "auto" else algorithm
    ranges = [each for family in cuts[chosen] for each in planner.cut(planner.whole(family))]
    regions = _assigned([each.load for each in ranges])
    families = {family: n for n, family in enumerate(dict.fromkeys(each.family for each in ranges))}
    return RegionPlan(
        algorithm=chosen,
        shuffles=shuffles,
        key_order=planner.order,
        cells={c: planner.cells(c) for c in (*cuboids, *(each.root for each in ranges))},
        footprint=footprint,
        families=tuple(families),
        parts=tuple(
            Part(r.root, r.low, r.high, families[r.family], n) for r, n in zip(ranges, regions)
        ),
        regions=max(regions) + 1,
    )


class _Planner:
    def __init__(
        self,
        cuboids: Sequence[Cuboid],
        statistics: Statistics,
        sample: Sequence[Vector],
        split_records: Sequence[int],
        footprint: Footprint,
        settings: Settings,
    ) -> None:
        self.cuboids, self.statistics, self.sample = cuboids, statistics, sample
        self.split_records = np.array(split_records)
        self.footprint, self.settings = footprint, settings
        self.order = tuple(sorted(range(len(sample)), key=lambda d: -statistics.cardinalities[d]))
        self.base_cells = statistics.cells[cuboids[0]]
        self.cells_per_sample = self.base_cells / max(len(sample[0]), 1)
        # A cell that holds a sketch counts as several.
        self.heft = {c: max(self.state_bytes(c) / _PLAIN_CELL, 1) for c in cuboids}
        total = sum(self.cells(cuboid) * self.heft[cuboid] for cuboid in cuboids)
        self.region_cells = min(settings.region_cells, max(total / _FEW_REGIONS, _SMALL_REGION))

    def cells(self, cuboid: Cuboid) -> float:
        """The estimate, or a bound for a root that the cube does not want and nobody sketched."""
        if cuboid in self.statistics.cells:
            return self.statistics.cells[cuboid]
        return min(
            self.base_cells,
            math.prod(self.statistics.cardinalities[d] for d in dimensions_of(cuboid)),
        )

    def state_bytes(self, cuboid: Cuboid) -> float:
        return self.footprint.bytes(self.split_records.sum() / max(self.cells(cuboid), 1))

    def shuffled(self, *roots: Cuboid) -> float:
        """The cells that the mappers emit for some roots, if rows fall into cells at random."""
        total = 0.0
        for cells in (max(self.cells(root), 1) for root in roots):
            seen = -cells * np.expm1(-self.split_records / cells)
            total += float(np.maximum(seen, cells / len(self.split_records)).sum())
        return total

    def whole(self, family: Sequence[Cuboid]) -> _Share:
        cells = {cuboid: self.cells(cuboid) for cuboid in family}
        return _Share(cells, self.cells(union(family)), np.arange(len(self.sample[0])))

    def families(self) -> Iterator[list[Cuboid]]:
        """Cuboids by their leading dimension, until what is left fits in one region."""
        rest = list(self.cuboids)
        while rest:
            lead, load = self.lead(union(rest)), self.load(self.whole(rest))
            family = rest if lead is None or load <= 1 else [c for c in rest if has(c, lead)]
            rest = list(filterfalse(set(family).__contains__, rest))
            if self.shuffled(union(family)) <= self.shuffled(*family):
                yield family
            else:
                yield from ([cuboid] for cuboid in family)

    def lead(self, cuboid: Cuboid) -> int | None:
        return next((dimension for dimension in self.order if has(cuboid, dimension)), None)

    def root_limit(self, share: _Share) -> float:
        """The cells of a root that a reducer has memory for, with a margin for the estimate."""
        root = union(share.cells)
        return 0.8 * cells_that_fit(root, len(share.cells), self.state_bytes(root), self.settings)

    def load(self, share: _Share) -> float:
        """Above 1, these cells are too many for a region, or their root for a reducer's memory."""
        written = sum(count * self.heft[cuboid] for cuboid, count in share.cells.items())
        return max(written / self.region_cells, share.root_cells / self.root_limit(share))

    def narrowed(self, share: _Share, family: Iterable[Cuboid]) -> _Share:
        cells = {cuboid: share.cells[cuboid] for cuboid in family}
        root_cells = cells.get(union(cells), min(share.root_cells, self.cells(union(cells))))
        return replace(share, cells=cells, root_cells=root_cells)

    def cut(self, share: _Share) -> Iterator[_Range]:
        share = self.narrowed(share, share.cells)
        load, lead = self.load(share), self.lead(union(share.cells) & ~share.fixed)
        unsure = len(share.rows) < _FEW_SAMPLES and self.cells_per_sample > 1.5
        if load <= 1 or lead is None or unsure or not len(share.rows):
            yield share.range((), _PAST_ALL, load)
            return
        # A reducer can finish only the cuboids that have the dimension its range is cut on.
        yield from self.cut_on(lead, self.narrowed(share, (c for c in share.cells if has(c, lead))))
        if others := [cuboid for cuboid in share.cells if not has(cuboid, lead)]:
            yield from self.cut(self.narrowed(share, others))

    def cut_on(self, lead: int, share: _Share) -> Iterator[_Range]:
        column = self.sample[lead].take(share.rows)
        codes, counts = np.unique(column, return_counts=True)
        sizes, size_of, repeats = np.unique(counts, return_inverse=True, return_counts=True)
        totals = np.array([*share.cells.values(), share.root_cells])
        spread = _spread(totals, sizes * self.cells_per_sample, repeats)
        written = spread[:, :-1] @ np.array([self.heft[cuboid] for cuboid in share.cells])
        loads = np.maximum(written / self.region_cells, spread[:, -1] / self.root_limit(share))
        ends, first, low = np.cumsum(loads[size_of]), 0, 0
        while low < self.statistics.cardinalities[lead]:
            before = ends[first - 1] if first else 0.0
            last = int(np.searchsorted(ends, before + 1, side="right"))
            high = int(codes[last]) if last < len(codes) else _PAST_ALL
            if low < high:
                yield share.range((low,), high, float(ends[last - 1] - before) if last else 0.0)
            else:  # one value is too much for a region: cut it again, on the next dimensions
                *own, own_root = spread[size_of[last]].tolist()
                cells, rows = dict(zip(share.cells, own)), share.rows[column == high]
                fixed = share.fixed | cuboid_of([lead])
                yield from self.cut(_Share(cells, own_root, rows, (*share.pinned, high), fixed))
                last, high = last + 1, high + 1
            first, low = last, high


def _spread(totals: Vector, base_cells: Vector, repeats: Vector) -> Vector:
    """Share each cuboid's cells among the values of a dimension: a row for each size of value.

    A value has no more cells in a cuboid than in the base, and a common one soon has all that
    there can be. So values are filled to one level, that at which they add up to the total.
    """
    below = np.cumsum(base_cells * repeats) + base_cells * (repeats.sum() - np.cumsum(repeats))
    levels = np.interp(totals, [0, *below], [0, *base_cells])
    return np.minimum(base_cells[:, None], levels)


def _assigned(loads: Sequence[float]) -> list[int]:
    """A region for each range: the largest first, each to the emptiest region."""
    count = min(max(math.ceil(sum(loads)), 1), len(loads))
    filled = [(0.0, region) for region in range(count)]
    regions = [0] * len(loads)
    for position in sorted(range(len(loads)), key=lambda n: -loads[n]):
        load, regions[position] = filled[0]
        heapq.heapreplace(filled, (load + max(loads[position], 1e-9), regions[position]))
    # The fullest start first, so that no core is left with one at the end.
    numbers = {region: n for n, (_, region) in enumerate(sorted(filled, key=lambda f: -f[0]))}
    return [numbers[region] for region in regions]
