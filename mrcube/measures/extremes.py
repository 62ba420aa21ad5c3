"""min(x) and max(x), of any scalar type. As in DuckDB, NaN is above every number."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import to_numpy, with_values
from mrcube.engine.dictionaries import in_order
from mrcube.engine.grouping import Groups
from mrcube.measures import integers
from mrcube.measures.base import Aggregate, Measure, State, expect


class Extreme(Aggregate):
    uses = ("order",)
    is_scalar = True
    greatest: bool

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        return integers.writable(inputs[0])

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        return self.restore(inputs[0])

    def fold(self, state: State, groups: Groups) -> State:
        ufunc: np.ufunc
        if pa.types.is_floating(state.type):
            ufunc, start = (np.maximum, -np.inf) if self.greatest else (np.fmin, np.nan)
            return groups.reduce_valid(ufunc, state, to_numpy(state).dtype, start)
        if pa.types.is_signed_integer(state.type):
            limits = np.iinfo(to_numpy(state).dtype)
            ufunc, start = (np.maximum, limits.min) if self.greatest else (np.minimum, limits.max)
            return groups.reduce_valid(ufunc, state, limits.dtype, start)
        if state.type == integers.WIDE:
            return integers.extreme(state, groups, self.fold)
        # Text and the like: fold each value's rank, and look the winners up again.
        coded = in_order(state)
        return coded.values.take(
            self.fold(with_values(state, coded.codes.astype(np.int32)), groups)
        )

    def store(self, state: State, type: pa.DataType) -> pa.Array:
        if pa.types.is_temporal(type):
            return state.cast(f"int{type.bit_width}").view(type)
        return integers.rescaled(state, type)

    def restore(self, column: pa.Array) -> State:
        if pa.types.is_temporal(column.type):
            return column.view(f"int{column.type.bit_width}")
        exact = pa.types.is_decimal(column.type) or pa.types.is_integer(column.type)
        return integers.unscaled(column) if exact else column

    def of_constant(self, value: str, rows: str) -> str:
        return value


class Min(Extreme):
    greatest = False


class Max(Extreme):
    greatest = True


def minimum(arguments: Sequence[str]) -> Measure:
    return Measure({"": Min(expect(arguments, 1, "min(x)"))}, "min({0})")


def maximum(arguments: Sequence[str]) -> Measure:
    return Measure({"": Max(expect(arguments, 1, "max(x)"))}, "max({0})")
