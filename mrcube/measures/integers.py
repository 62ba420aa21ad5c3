"""Integers and decimals as exact whole numbers: 64 bits where they fit, and 128 where not."""

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_numpy, validity, with_values
from mrcube.engine.grouping import Groups
from mrcube.errors import BuildError

WIDE = pa.decimal128(38, 0)
_TOO_LARGE = "a sum needs more than 38 digits. Lower its scale, or sum it as a double."


def unscaled(array: pa.Array) -> pa.Array:
    """The digits of each number without the decimal point, as signed integers or as WIDE."""
    if pa.types.is_signed_integer(array.type):
        return array
    if not pa.types.is_decimal(array.type):
        return unscaled(array.cast(WIDE)) if array.type == pa.uint64() else array.cast(pa.int64())
    low, high = _words(array, np.int64).T
    low = low.copy()
    # A number fits in the low word when the high word only repeats its sign.
    if array.type.precision <= 18 or np.array_equal(low >> 63, high):
        return with_values(array, low)
    return array.view(WIDE)


def rescaled(state: pa.Array, type: pa.DataType) -> pa.Array:
    """The inverse of `unscaled`."""
    if not pa.types.is_decimal(type):
        return state.cast(type)
    if type.bit_width == 64:
        return state.cast(pa.int64()).view(type)
    try:
        state.validate(full=True)  # 128 bits hold a little more than 38 digits
    except pa.ArrowInvalid:
        raise BuildError(_TOO_LARGE) from None
    return state.cast(WIDE).view(type)


def writable(type: pa.DataType) -> pa.DataType:
    """Short decimals as one word, which Parquet's writer takes as it is."""
    short = pa.types.is_decimal(type) and type.precision <= 18
    return pa.decimal64(type.precision, type.scale) if short else type


def add(state: pa.Array, groups: Groups) -> pa.Array:
    """The exact sum of each group."""
    if state.type != WIDE and _reach(state) * len(state) < 1 << 63:
        return groups.reduce_valid(np.add, state, np.int64, 0)
    # Add the four 32-bit limbs apart, each with room to spare in 64 bits, and then carry.
    state = state.cast(WIDE)
    limbs = [*_words(state, np.uint32).T[:3], _words(state, np.int32)[:, 3]]
    total, carry = np.empty((len(groups), 4), np.uint32), np.zeros(len(groups), np.int64)
    for position, limb in enumerate(limbs):
        sums = groups.reduce_valid(np.add, with_values(state, limb), np.int64, 0)
        value = to_numpy(sums) + carry
        total[:, position], carry = value, value >> 32
    if not np.array_equal(carry, total[:, 3].view(np.int32) >> 31):
        raise BuildError(_TOO_LARGE)
    return unscaled(with_values(sums, total, WIDE))


def magnitude(state: pa.Array) -> float:
    """The sum of absolute values, which no sum of any of them can pass."""
    numbers = np.abs(to_numpy(state.cast(pa.float64(), safe=False)))
    return float(numbers.sum(where=validity(state) if state.null_count else True))


def _reach(state: pa.Array) -> int:
    if state.type.bit_width < 64:
        return 1 << state.type.bit_width
    numbers = to_numpy(state)
    return max(-int(numbers.min(initial=0)), int(numbers.max(initial=0)))


def _words(array: pa.Array, dtype: type[np.integer]) -> Vector:
    """A row of words, lowest first, for each 128-bit number."""
    return to_numpy(array, "V16").view(dtype).reshape(-1, 16 // np.dtype(dtype).itemsize)
