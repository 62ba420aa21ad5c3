"""Number the distinct rows of some integer columns. Every fold in mrcube starts here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_arrow, to_numpy, validity

# Up to this many possible keys per row, a table with a slot for each key beats sorting.
_DENSE = 4


@dataclass(frozen=True)
class Groups:
    """Groups of rows, numbered in the order of their keys."""

    numbers: Vector  # each row's group
    members: Vector  # one row of each group

    def __len__(self) -> int:
        return len(self.members)

    @staticmethod
    def of_runs(starts: Vector) -> "Groups":
        """Of rows that are in order already. `starts` is true at the first of each group."""
        numbers = starts.astype(np.intp)
        numbers[0] = 0
        return Groups(np.cumsum(numbers, out=numbers), np.flatnonzero(starts))

    def unsorted(self, order: Vector) -> "Groups":
        """The same groups, of the rows as they were before they were put in this order."""
        numbers = np.empty_like(order)
        numbers[order] = self.numbers
        return Groups(numbers, order.take(self.members))

    def order(self) -> Vector:
        """The rows by group, and within a group as they came."""
        return _sorted(self.numbers, len(self))[0] if len(self.numbers) else self.numbers

    def reduce(self, ufunc: np.ufunc, values: Vector, identity: Any) -> Vector:
        """Fold each group's values, in an order that depends on nothing but the rows."""
        return _reduce(ufunc, self.numbers, values, identity, len(self))

    def reduce_valid(self, ufunc: np.ufunc, array: pa.Array, dtype: Any, identity: Any) -> pa.Array:
        """Fold as SQL does: skip NULLs, and give NULL where nothing is left."""
        numbers, values, seen = self.numbers, to_numpy(array), None
        if array.null_count:
            rows = np.flatnonzero(validity(array))
            numbers, values = numbers.take(rows), values.take(rows)
        if array.null_count or not len(array):
            seen = np.zeros(len(self), bool)
            seen[numbers] = True
        values = values.astype(dtype, copy=False)
        return to_arrow(_reduce(ufunc, numbers, values, identity, len(self)), seen)


def _reduce(ufunc: np.ufunc, numbers: Vector, values: Vector, identity: Any, size: int) -> Vector:
    result = np.full(size, identity, values.dtype)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity are ordinary values
        if size == 1:
            result[0] = ufunc.reduce(values, dtype=values.dtype, initial=identity)
        else:
            ufunc.at(result, numbers, values)
    return result


def group(columns: Sequence[Vector], rows: int) -> Groups:
    """Group rows by their values in all the columns. As in SQL, no columns make one group."""
    if not (rows and columns):
        return Groups(np.zeros(rows, np.intp), np.zeros(0 if columns else 1, np.intp))
    return _number(*_pack(columns, rows))


def _pack(columns: Sequence[Vector], rows: int) -> tuple[Vector, int]:
    """One order-preserving key per row, and a bound on the keys.

    The key is the row read as a mixed-radix number. Where that would outgrow a word, the digits
    so far are replaced by their rank, which keeps the order and is less than the row count.
    """
    key: Vector = np.zeros(rows, np.uint32)
    space = 1
    for column in columns:
        low = column.min()
        radix = int(column.max()) - int(low) + 1
        if radix == 1:
            continue
        # Wrapping subtraction, read as unsigned, is exact whatever the signs.
        digits = (column - low if low else column).view(f"u{column.itemsize}")
        if space * radix >= 1 << 64:
            key, space = _ranks(key, space)
        if space * radix >= 1 << 64:
            digits, radix = _ranks(digits, radix)
        if space * radix >= 1 << 32:
            key = key.astype(np.uint64, copy=False)
        if space > 1:
            key *= radix
        np.add(key, digits, out=key, casting="unsafe")
        space *= radix
    return key, space


def _ranks(key: Vector, space: int) -> tuple[Vector, int]:
    groups = _number(key, space)
    return groups.numbers.view(np.uint64), len(groups)


def _number(key: Vector, space: int) -> Groups:
    if (key[1:] >= key[:-1]).all():
        return _by_runs(key)
    if space <= _DENSE * len(key):
        return _by_address(key.astype(np.intp), space)
    order, key = _sorted(key, space)
    return _by_runs(key).unsorted(order)


def _by_address(key: Vector, space: int) -> Groups:
    slots = np.full(space, -1, np.int32)
    slots[key] = np.arange(len(key), dtype=np.int32)
    used = np.flatnonzero(slots >= 0)
    members = slots.take(used).astype(np.intp)
    if len(used) == space:
        return Groups(key, members)
    slots[used] = np.arange(len(used), dtype=np.int32)
    return Groups(slots.take(key).astype(np.intp), members)


def _by_runs(key: Vector) -> Groups:
    starts = np.empty(len(key), bool)
    starts[0] = True
    np.not_equal(key[1:], key[:-1], out=starts[1:])
    return Groups.of_runs(starts)


def _sorted(key: Vector, space: int) -> tuple[Vector, Vector]:
    """The order that sorts the keys, and the sorted keys.

    Sorting values is several times faster than `argsort`, so where a key and its position fit in
    one word they are sorted together.
    """
    shift = (len(key) - 1).bit_length()
    bits = (space - 1).bit_length() + shift
    if bits > 64:
        order = np.argsort(key)
        return order, key.take(order)
    packed: Vector = key.astype(np.uint32 if bits <= 32 else np.uint64)
    packed <<= shift
    packed |= np.arange(len(key), dtype=packed.dtype)
    packed.sort()
    order = np.bitwise_and(
        packed, (1 << shift) - 1, out=np.empty(len(key), np.intp), casting="unsafe"
    )
    packed >>= shift
    return order, packed
