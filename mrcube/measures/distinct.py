"""count(distinct x): exact, stored as a portable Roaring bitmap of the values' ids."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import plain, to_arrow, to_numpy
from mrcube.engine.codes import canonical
from mrcube.engine.grouping import Groups
from mrcube.measures import lists
from mrcube.measures.base import Aggregate, Function, Measure, State, expect, split_arguments

_EMPTY_32 = (12346).to_bytes(8, "little")


class Distinct(Aggregate):
    """A cell's state is its distinct values, and once they have been given ids, those ids."""

    uses = ("identity",)
    nullable = False

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        """Both are plain binary in Parquet. The large one stands for 64-bit bitmaps."""
        return pa.large_binary() if weight else pa.binary()

    def needs_ids(self, inputs: Sequence[pa.DataType]) -> bool:
        return len(inputs) > 1 or not pa.types.is_integer(inputs[0])

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        if len(inputs) > 1:
            return lists.of_values(_as_one(inputs))
        if pa.types.is_integer(inputs[0].type):
            return lists.of_values(inputs[0].cast(pa.int64(), safe=False))
        return lists.of_values(canonical(inputs[0]))

    def fold(self, state: State, groups: Groups) -> State:
        return lists.union(state, groups)

    def weigh(self, state: State) -> float:
        """The ids that do not fit in 32 bits."""
        ids = state.flatten()
        return float(np.count_nonzero(to_numpy(ids) >> 32)) if ids.type == pa.int64() else 0.0

    def store(self, state: State, type: pa.DataType) -> pa.Array:
        from pyroaring import BitMap, BitMap64

        bitmap, code = (BitMap64, "Q") if type == pa.large_binary() else (BitMap, "I")

        def write(cells: pa.ListArray) -> Iterable[bytes]:
            ids = array(code, to_numpy(plain(cells.flatten())).astype(code).tobytes())
            made = map(bitmap, lists.slices(cells, ids), repeat(False), repeat(False))  # no runs
            return map(bitmap.serialize, made)  # type: ignore[arg-type]

        return lists.serialized(state, write).cast(type)

    def restore(self, column: pa.Array) -> State:
        bitmaps = _read(column.to_pylist())
        ids = [bitmap.to_array() for bitmap in bitmaps]
        flat = np.frombuffer(b"".join(ids), ids[0].typecode if ids else "I")
        return lists.of_lengths(
            np.fromiter(map(len, ids), np.int32), to_arrow(flat.astype(np.int64))
        )


def _as_one(columns: Sequence[pa.Array]) -> pa.Array:
    """Several columns as one. Each part follows its length, so ("ab", "c") is not ("a", "bc")."""
    parts = []
    for column in map(canonical, columns):
        if pa.types.is_temporal(column.type):
            column = column.view(f"int{column.type.bit_width}")
        raw = pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type)
        text = (column if raw else column.cast(pa.string())).cast(pa.binary())
        length = pc.binary_length(text).fill_null(-1).cast(pa.string()).cast(pa.binary())
        parts += [length, text.fill_null(b"")]
    return pc.binary_join_element_wise(*parts, b":")


def _read(cells: Sequence[bytes]) -> list[Any]:
    """Bitmaps of one width. Where a 32-bit one counts its containers, a 64-bit one has zeros."""
    from pyroaring import BitMap, BitMap64

    wide = [cell[4:8] == bytes(4) and cell != _EMPTY_32 for cell in cells]
    if not any(wide):
        return list(map(BitMap.deserialize, cells))
    return [
        BitMap64.deserialize(c) if w else BitMap64(BitMap.deserialize(c))
        for c, w in zip(cells, wide)
    ]


def _count(groups: pa.ListArray) -> pa.Array:
    counts = []
    for cells in groups.to_pylist():
        bitmaps = _read(list(filter(None, cells or ())))
        counts.append(len(type(bitmaps[0]).union(*bitmaps)) if bitmaps else 0)
    return pa.array(counts, pa.int64())


def count_distinct(arguments: Sequence[str]) -> Measure:
    if len(arguments) == 1 and arguments[0].startswith("("):  # a row: count(distinct (a, b))
        arguments = split_arguments(arguments[0][1:-1]) or arguments
    columns = expect(arguments, len(arguments) or 1, "count(distinct x)")
    function = Function("count_bitmaps", _count, ("BLOB[]",), "BIGINT")
    return Measure({"": Distinct(columns)}, "count_bitmaps(list({0}))", function)
