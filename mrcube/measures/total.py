"""sum(x), and avg(x) as a sum and a count."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.grouping import Groups
from mrcube.measures import integers
from mrcube.measures.base import Aggregate, Measure, State, expect, expect_number
from mrcube.measures.count import Count

_MARGIN = 1.001  # the weight is itself a rounded sum of floats


class Sum(Aggregate):
    """Exact for integers and decimals. Floats are added as doubles."""

    is_scalar = True

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        (type,) = inputs
        expect_number(type, self.arguments[0])
        if pa.types.is_floating(type):
            return pa.float64()
        if pa.types.is_decimal(type):
            short = weight * _MARGIN < 1e18 and type.scale <= 18
            return integers.writable(pa.decimal128(18 if short else 38, type.scale))
        return pa.int64() if weight * _MARGIN < 2.0**63 else integers.WIDE

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        return self.restore(inputs[0])

    def fold(self, state: State, groups: Groups) -> State:
        if pa.types.is_floating(state.type):
            return groups.reduce_valid(np.add, state, np.float64, 0)
        return integers.add(state, groups)

    def store(self, state: State, type: pa.DataType) -> pa.Array:
        return integers.rescaled(state, type)

    def restore(self, column: pa.Array) -> State:
        return column if pa.types.is_floating(column.type) else integers.unscaled(column)

    def of_constant(self, value: str, rows: str) -> str:
        return f"{value} * {rows}"

    def weigh(self, state: State) -> float:
        return 0.0 if pa.types.is_floating(state.type) else integers.magnitude(state)


def total(arguments: Sequence[str]) -> Measure:
    return Measure({"": Sum(expect(arguments, 1, "sum(x)"))}, "sum({0})")


def average(arguments: Sequence[str]) -> Measure:
    argument = expect(arguments, 1, "avg(x)")
    return Measure({"__sum": Sum(argument), "__count": Count(argument)}, "sum({0}) / sum({1})")
