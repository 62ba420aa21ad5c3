"""count(*) and count(x)."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import to_arrow, to_numpy, validity
from mrcube.engine.grouping import Groups
from mrcube.measures.base import Aggregate, Measure, State, expect


class Count(Aggregate):
    """Rows in which the argument, if there is one, is not NULL."""

    uses = ("identity",)
    nullable = False
    is_scalar = True

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        return pa.int64()

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        if inputs and inputs[0].null_count:
            return to_arrow(validity(inputs[0]).view(np.int8))
        return to_arrow(np.ones(rows, np.int8))

    def fold(self, state: State, groups: Groups) -> State:
        return to_arrow(groups.reduce(np.add, to_numpy(state).astype(np.int64, copy=False), 0))

    def of_constant(self, value: str, rows: str) -> str:
        return f"CASE WHEN {value} IS NOT NULL THEN {rows} ELSE 0 END"


ROWS = Count(())


def count(arguments: Sequence[str]) -> Measure:
    every_row = list(arguments) in (["*"], ["1"], [])
    aggregate = ROWS if every_row else Count(expect(arguments, 1, "count(*) or count(x)"))
    return Measure({"": aggregate}, "coalesce(sum({0}), 0)")
