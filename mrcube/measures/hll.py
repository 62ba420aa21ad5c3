"""approx_count_distinct(x, precision): a DataSketches HLL sketch of 2**precision registers."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import plain, with_values
from mrcube.engine.codes import canonical, encode
from mrcube.engine.grouping import Groups
from mrcube.engine.hashing import hash_values
from mrcube.errors import DefinitionError
from mrcube.measures import lists
from mrcube.measures.base import Function, Measure, State, expect
from mrcube.measures.sketched import Sketched, present

_PRECISIONS = range(4, 22)


@dataclass(frozen=True)
class Hll(Sketched):
    precision: int

    uses = ("identity",)
    most_items = 256

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        """The library hashes integers, doubles and text. Anything else stands as an integer."""
        (values,) = inputs
        if pa.types.is_temporal(values.type):
            values = values.view(f"int{values.type.bit_width}")
        if pa.types.is_floating(values.type):
            values = canonical(values.cast(pa.float64()))
        elif pa.types.is_integer(values.type) or values.type == pa.bool_():
            values = values.cast(pa.int64(), safe=False)
        elif values.type != pa.string():
            values = with_values(values, hash_values(values, 0).view(np.int64))
        return self.of_values(values)

    def fold_items(self, items: pa.ListArray, groups: Groups) -> pa.ListArray:
        return lists.union(items, groups)

    def sketches(self, items: pa.ListArray) -> Iterable[bytes]:
        from datasketches import hll_sketch

        precision, exhaust = self.precision, deque[Any](maxlen=0).extend
        coded = encode(items.flatten()).compacted()
        values = np.array(plain(coded.values).to_pylist(), object).take(coded.codes).tolist()
        for cell in lists.slices(items, values):
            sketch = hll_sketch(precision)
            exhaust(map(sketch.update, cell))  # the library has no call that takes many
            yield sketch.serialize_compact()

    def merged(self, sketches: Sequence[bytes]) -> bytes:
        return _union(sketches, self.precision).get_result().serialize_compact()


def _union(sketches: Sequence[bytes], precision: int) -> Any:
    from datasketches import hll_sketch, hll_union

    union = hll_union(precision)
    deque(map(union.update, map(hll_sketch.deserialize, sketches)), 0)
    return union


def _estimate(groups: pa.ListArray) -> pa.Array:
    from datasketches import hll_sketch

    def estimate(cells: Sequence[bytes]) -> int:
        precision = hll_sketch.deserialize(cells[0]).lg_config_k
        return round(_union(cells, precision).get_estimate())

    return pa.array([estimate(cells) if cells else 0 for cells in present(groups)], pa.int64())


def approx_count_distinct(arguments: Sequence[str]) -> Measure:
    value, precision = expect(
        [*arguments, "14"][: max(len(arguments), 2)], 2, "approx_count_distinct(x, 14)"
    )
    if not precision.isdecimal() or int(precision) not in _PRECISIONS:
        raise DefinitionError(f"the precision must be from 4 to 21, and {precision} is not.")
    function = Function("estimate_hll", _estimate, ("BLOB[]",), "BIGINT")
    return Measure({"": Hll((value,), int(precision))}, "estimate_hll(list({0}))", function)
