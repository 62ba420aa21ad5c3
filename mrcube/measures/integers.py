"""Integers and decimals as exact whole numbers: 64 bits where they fit, and 128 where not."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_arrow, to_numpy, validity, with_values
from mrcube.engine.grouping import Groups
from mrcube.errors import BuildError

WIDE = pa.decimal128(38, 0)
_HALF = (1 << 32) - 1
_TOP_BIT = np.int64(-(1 << 63))
_TOO_LARGE = "a sum needs more than 38 digits. Lower its scale, or sum it as a double."


def unscaled(array: pa.Array) -> pa.Array:
    """The digits of each number without the decimal point, as signed integers or as WIDE."""
    if pa.types.is_signed_integer(array.type):
        return array
    if not pa.types.is_decimal(array.type):
        return unscaled(array.cast(WIDE)) if array.type == pa.uint64() else array.cast(pa.int64())
    low, high = _words(array).T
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
    # 128 bits hold a little more than 38 digits.
    if state.type == WIDE and np.abs(_words(state)[:, 1] >> 2).max(initial=0) >> 60:
        try:
            state.validate(full=True)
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
    state = state.cast(WIDE)

    def total(numbers: Vector) -> pa.Array:
        return groups.reduce_valid(np.add, with_values(state, numbers), np.int64, 0)

    def carried(lower: Vector, upper: Vector, carry: Vector | int) -> tuple[Vector, Vector]:
        """Halves of words add up with room to spare. Gives each sum's word, and what is over."""
        below: Vector = to_numpy(total(lower)) + carry
        above: Vector = to_numpy(total(upper)) + (below >> 32)
        return above << 32 | below & _HALF, above >> 32

    lows, highs = _words(state).T
    low, carry = carried(lows & _HALF, lows >> 32 & _HALF, 0)
    highs = np.ascontiguousarray(highs)
    rough = total(highs)
    if (_reach(to_arrow(highs)) + 1) * len(state) < 1 << 62:
        high = to_numpy(rough) + carry
    else:
        high, over = carried(highs & _HALF, highs >> 32, carry)
        if not np.array_equal(over, high >> 63):
            raise BuildError(_TOO_LARGE)
    return unscaled(with_values(rough, np.stack([low, high], axis=1), WIDE))


def extreme(
    state: pa.Array, groups: Groups, fold: Callable[[pa.Array, Groups], pa.Array]
) -> pa.Array:
    """Fold WIDE numbers by their high word, and then those that tie on it by their low."""
    low, high = _words(state).T
    best = fold(with_values(state, high), groups)
    level = to_numpy(best).take(groups.numbers) == high
    level &= validity(state) if state.null_count else True
    # Flipping the top bit gives unsigned words the order of signed ones.
    rest = to_numpy(fold(to_arrow(low ^ _TOP_BIT, level), groups)) ^ _TOP_BIT
    return with_values(best, np.stack([rest, to_numpy(best)], axis=1), WIDE)


def magnitude(state: pa.Array) -> float:
    """The sum of absolute values, which no sum of any of them can pass."""
    numbers = np.abs(to_numpy(state.cast(pa.float64(), safe=False)))
    return float(numbers.sum(where=validity(state) if state.null_count else True))


def _reach(state: pa.Array) -> int:
    if state.type.bit_width < 64:
        return 1 << state.type.bit_width
    numbers = to_numpy(state)
    return max(-int(numbers.min(initial=0)), int(numbers.max(initial=0)))


def _words(array: pa.Array) -> Vector:
    """The low and the high word of each 128-bit number."""
    return to_numpy(array, "V16").view(np.int64).reshape(-1, 2)
