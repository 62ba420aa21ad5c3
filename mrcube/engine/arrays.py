"""Moves between Arrow and NumPy, without copies where the layouts agree."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Vector = NDArray[Any]


def to_numpy(array: pa.Array, dtype: Any = None) -> Vector:
    """The values of a fixed-width array. What lies under a NULL is arbitrary."""
    dtype = np.dtype(dtype or array.type.to_pandas_dtype())
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def validity(array: pa.Array) -> Vector:
    """True where an array that has NULLs is not NULL."""
    bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
    skip = array.offset % 8
    return np.unpackbits(bits, count=skip + len(array), bitorder="little")[skip:].view(bool)


def to_arrow(values: Vector, valid: Vector | None = None, type: pa.DataType = None) -> pa.Array:
    """Wrap numbers as an Arrow array, NULL where `valid` is false."""
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(
        type or pa.from_numpy_dtype(values.dtype), len(values), [bits, data]
    )


def with_values(array: pa.Array, values: Vector, type: pa.DataType = None) -> pa.Array:
    """Other values under the same NULLs."""
    return to_arrow(values, validity(array) if array.null_count else None, type)


def looked_up(table: Vector, codes: Vector) -> Vector:
    """`table[codes]`, for codes known to be in range. Unlike NumPy, Arrow does not widen them."""
    if len(codes) < 1 << 15:
        return table.take(codes)
    return to_numpy(pc.take(to_arrow(table), to_arrow(codes), boundscheck=False), table.dtype)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece."""
    if isinstance(column, pa.Array):
        return column
    if not column.num_chunks:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def plain(array: pa.Array) -> pa.Array:
    """The values that a dictionary or extension array stands for."""
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def plain_form(array: pa.Array) -> pa.Array:
    """With no dictionary at any depth, so that a slice of it is no larger than its own values."""
    return array if (type := _plain_type(array.type)) == array.type else array.cast(type)


def _plain_type(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct({field.name: _plain_type(field.type) for field in type})
    if pa.types.is_list(type):
        return pa.list_(_plain_type(type.value_type))
    return type.value_type if pa.types.is_dictionary(type) else type


def narrowed(array: pa.Array) -> pa.Array:
    """Fit to be sent: signed integers in the fewest bytes that hold them, and no dictionaries."""
    if not pa.types.is_signed_integer(array.type) or not len(array):
        return plain_form(array)
    values = to_numpy(array)
    reach = max(-int(values.min()), int(values.max()) + 1)
    return with_values(array, values.astype(np.min_scalar_type(-reach), copy=False))


def concatenated(arrays: Sequence[pa.Array]) -> pa.Array:
    """Join arrays. Numbers of different widths take the widest."""
    if len(arrays) == 1:
        return arrays[0]
    types = {array.type for array in arrays}
    # Arrow would join nested dictionaries end to end, and so give equal values different codes.
    if len(types) > 1 or any(pa.types.is_nested(t) and t != _plain_type(t) for t in types):
        widest = reduce(_wider, map(_plain_type, types))
        arrays = [array.cast(widest) for array in arrays]
    return pa.concat_arrays(arrays)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    if pa.types.is_struct(one):
        return pa.struct({a.name: _wider(a.type, b.type) for a, b in zip(one, other)})
    if pa.types.is_list(one):
        return pa.list_(_wider(one.value_type, other.value_type))
    return max(one, other, key=lambda type: type.bit_width)
