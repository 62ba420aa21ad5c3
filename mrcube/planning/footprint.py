"""What a cell takes in memory and on disk, measured on cells made up from a sample of records."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from mrcube.engine.arrays import plain_form, to_arrow
from mrcube.engine.grouping import Groups
from mrcube.measures.base import Aggregate, State

_STEP = 4  # each rung of the ladder has this many times the records per cell
_MOST_RECORDS = 1 << 12  # in a cell
_FOLDED, _FOLDED_BYTES = 1 << 14, 1 << 20  # at most, for each rung


class Footprint(Struct, frozen=True):
    """The bytes of a cell's measures, for cells of 1, 4, 16, ... records."""

    ladder: tuple[float, ...]

    @staticmethod
    def of(
        aggregates: Sequence[Aggregate],
        states: Sequence[State],
        size: Callable[[Sequence[State]], float],
    ) -> "Footprint":
        """`size` gives the bytes of some cells' states."""
        count, random, ladder = len(states[0]), np.random.default_rng(0), list[float]()
        record_bytes = max(sum(state.nbytes for state in states), 1) / max(count, 1)
        budget = min(_FOLDED, int(_FOLDED_BYTES / record_bytes))  # records, for each rung
        top = round(math.log(max(min(count, _MOST_RECORDS, budget), _STEP), _STEP))
        for rung in range(top + 1):
            cells = min(max(budget // _STEP**rung, 1), 1024, count or 1)
            sizes = 1 + random.poisson(_STEP**rung - 1, cells) if cells > 8 else _STEP**rung
            numbers = np.arange(cells).repeat(sizes)
            rows = to_arrow(np.resize(random.permutation(count), len(numbers) if count else 0))
            groups = Groups(numbers[: len(rows)], np.arange(cells))
            folded = [
                each.fold(state.take(rows), groups) for each, state in zip(aggregates, states)
            ]
            ladder.append(size(folded) / cells)
        return Footprint(tuple(ladder))

    def bytes(self, records: float) -> float:
        """Past the ladder's top, growth goes on as it was, but never faster than the records."""
        rung, top = math.log(max(records, 1), _STEP), len(self.ladder) - 1
        below = min(int(rung), top - 1)
        growth = self.ladder[below + 1] / max(self.ladder[below], 1e-9)
        if rung > top:
            return self.ladder[top] * min(max(growth, 1), _STEP) ** (rung - top)
        return self.ladder[below] * growth ** (rung - below)


def in_memory(states: Sequence[State]) -> float:
    """Folding a list takes several words for each item, beside the item itself."""
    return sum(plain_form(s).nbytes * (4 if pa.types.is_nested(s.type) else 1) for s in states)
