"""variance and stddev, from a count, a mean and the squared deviations from that mean."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_arrow, to_numpy, validity
from mrcube.engine.grouping import Groups
from mrcube.measures.base import Aggregate, Function, Measure, State, expect, expect_number

_TYPE = pa.struct({"count": pa.int64(), "mean": pa.float64(), "squares": pa.float64()})


class Moments(Aggregate):
    nullable = False

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        expect_number(inputs[0], self.arguments[0])
        return _TYPE

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        values = inputs[0].cast(pa.float64(), safe=False)
        counts = validity(values) if values.null_count else np.ones(rows)
        return _state(counts.astype(np.int64), to_numpy(values.fill_null(0.0)), np.zeros(rows))

    def fold(self, state: State, groups: Groups) -> State:
        """Only differences between means are squared, so a large offset costs no digits."""
        counts, means, squares = map(to_numpy, state.flatten())
        count = groups.reduce(np.add, counts, 0)
        greatest = groups.reduce(np.maximum, np.where(counts, means, -np.inf), -np.inf)
        near = np.where(count, greatest, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = np.where(counts, means - near.take(groups.numbers), 0)
            shift = groups.reduce(np.add, counts * offsets, 0) / np.maximum(count, 1)
            between = counts * (offsets - shift.take(groups.numbers)) ** 2
            return _state(count, near + shift, groups.reduce(np.add, squares + between, 0))


def _state(*columns: Vector) -> State:
    return pa.StructArray.from_arrays(list(map(to_arrow, columns)), fields=list(_TYPE))


def _variance(groups: pa.ListArray, lost: pa.Array) -> pa.Array:
    cells, numbers = groups.flatten(), np.arange(len(groups))
    owners = numbers.repeat(to_numpy(groups.value_lengths().fill_null(0)))
    owners = owners[validity(cells)] if cells.null_count else owners
    pooled = Moments(()).fold(cells.drop_null(), Groups(owners, numbers))
    count, _, squares = map(to_numpy, pooled.flatten())
    freedom = count - to_numpy(lost)
    return to_arrow(squares / np.maximum(freedom, 1), freedom > 0)


def spread(lost: int, root: bool) -> Callable[[Sequence[str]], Measure]:
    """`lost` degrees of freedom: one for a sample, and none for a population."""
    cells = "STRUCT(count BIGINT, mean DOUBLE, squares DOUBLE)[]"
    function = Function("pooled_variance", _variance, (cells, "BIGINT"), "DOUBLE")
    variance = f"pooled_variance(list({{0}}), {lost})"
    roll_up = f"sqrt({variance})" if root else variance
    return lambda arguments: Measure(
        {"": Moments(expect(arguments, 1, "stddev(x)"))}, roll_up, function
    )
