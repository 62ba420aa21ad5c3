"""Estimate the bytes that each cuboid will take in the region files."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import plain, to_arrow, to_numpy
from mrcube.engine.cuboids import Cuboid, has
from mrcube.measures import lists
from mrcube.measures.base import State
from mrcube.planning import pieces
from mrcube.planning.footprint import Footprint
from mrcube.planning.work import Build
from mrcube.storage.metadata import region_schema
from mrcube.storage.region_writer import is_delta_coded, written_bytes

_PAGE = 1024  # cells
_DELTA_RUN = 64  # values that share a bit width
_SHORTEST_RUN = 8  # of equal codes, that Parquet stores as a run
_RUN_BYTES = 2.5


def estimate_bytes(
    build: Build, sample: Sequence[pa.Array], states: Sequence[State]
) -> dict[Cuboid, float]:
    """The measures are written for made-up cells. The dimensions follow from the sort order."""
    assert build.statistics and build.region_plan
    layout, shape, plan = build.layout, build.shape, build.region_plan
    schema, states = region_schema(shape, build.weights), list(states)
    for number in build.identified:  # any ids will do
        numbers, _ = lists.as_numbers(states[number].flatten())
        states[number] = lists.of_lengths(
            lists.lengths(states[number]), to_arrow(numbers.astype(np.int64))
        )

    def on_disk(folded: Sequence[State]) -> float:
        by_aggregate = dict(zip(layout.aggregates, folded))
        stored = {
            n: each.store(by_aggregate[each], schema.field(n).type)
            for n, each in layout.columns.items()
        }
        # Plain numbers are repeated to fill a page, or its header and padding would outweigh them.
        scalars = [name for name, each in layout.columns.items() if each.is_scalar]
        repeats = to_arrow(np.resize(np.arange(len(folded[0])), _PAGE))
        page = pa.table(stored).select(scalars).take(repeats)
        others = pa.table(stored).drop_columns(scalars)
        return written_bytes(page) * len(folded[0]) / _PAGE + written_bytes(others)

    footprint = Footprint.of(layout.aggregates, states, on_disk)
    records = sum(map(pieces.records, build.table.chunks))
    columns = [_Column(c, n) for c, n in zip(sample, build.statistics.cardinalities)]
    sizes = {}
    for cuboid in shape.cuboids:
        cells, prefix, runs = max(plan.cells[cuboid], 1), 0, 1.0
        sizes[cuboid] = cells * footprint.bytes(records / cells)
        for dimension in (d for d in plan.key_order if has(cuboid, d)):
            prefix, before = prefix | 1 << dimension, runs
            runs = min(max(plan.cells.get(prefix, runs * columns[dimension].values), 1), cells)
            sizes[cuboid] += columns[dimension].bytes(cells, runs, before)
    return sizes


class _Column:
    def __init__(self, drawn: pa.Array, values: int) -> None:
        self.values, self.deltas = max(values, 1), is_delta_coded(drawn.type)
        self.width = drawn.nbytes / max(len(drawn), 1)
        known = plain(drawn).drop_null()
        numbers = to_numpy(known, f"i{drawn.type.byte_width}") if self.deltas else np.empty(0)
        self.span = int(numbers.max()) - int(numbers.min()) if len(numbers) else self.values

    def bytes(self, cells: float, runs: float, restarts: float) -> float:
        """Its value changes `runs` times, and falls back to start over `restarts` times."""
        if self.deltas:
            falls = -math.expm1(-_DELTA_RUN * 4 * restarts / cells)
            step = math.log2(1 + self.span * restarts / runs)
            rises = -math.expm1(-_DELTA_RUN * runs / cells) * step
            encoded = cells * (falls * math.log2(1 + 1.5 * self.span) + (1 - falls) * rises) / 8
            dictionary = 0.0
        else:
            packed = cells * math.ceil(math.log2(self.values)) / 8
            encoded = packed if cells < runs * _SHORTEST_RUN else min(packed, runs * _RUN_BYTES)
            row_groups = math.ceil(cells / 2**17) if restarts > 1 else 1
            dictionary = min(runs, self.values * row_groups) * self.width / 2
        # Where nearly every value follows each prefix, the pattern repeats and compresses away.
        filled = min(runs / restarts / self.values, 1)
        return encoded * (1 - 0.9 * filled**4) + dictionary
