"""Moves between Arrow and NumPy, without copies where the layouts agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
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


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def plain(array: pa.Array) -> pa.Array:
    """The values that a dictionary or extension array stands for."""
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def narrowed(array: pa.Array) -> pa.Array:
    """Signed integers in the fewest bytes that hold them; anything else as it is."""
    if not pa.types.is_signed_integer(array.type) or not len(array):
        return array
    values = to_numpy(array)
    reach = max(-int(values.min()), int(values.max()) + 1)
    return with_values(array, values.astype(np.min_scalar_type(-reach), copy=False))


def concatenated(arrays: Sequence[pa.Array]) -> pa.Array:
    """Join arrays. Numbers of different widths take the widest."""
    if len(arrays) == 1:
        return arrays[0]
    types = {array.type for array in arrays}
    if len(types) > 1:
        widest = max(types, key=lambda type: type.bit_width)
        arrays = [array.cast(widest) for array in arrays]
    return pa.concat_arrays(arrays)
