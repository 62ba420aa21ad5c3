"""Columns as small integers, with the values that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import Vector, plain, to_arrow, to_numpy, validity, whole


@dataclass(frozen=True)
class Coded:
    """A column in which row i is `values[codes[i]]`. NULL is a value like any other."""

    codes: Vector
    values: pa.Array

    def to_arrow(self) -> pa.DictionaryArray:
        """With NULL in the indices, which is where Arrow's functions and DuckDB look for it."""
        values, valid = self.values, None
        if values.null_count:
            known = validity(values)
            valid = known.take(self.codes)
            values = values.take(to_arrow(np.where(known, np.arange(len(known)), known.argmax())))
        return pa.DictionaryArray.from_arrays(to_arrow(self.codes, valid), values, safe=False)

    def decoded(self) -> pa.Array:
        return self.values.take(to_arrow(self.codes))

    def take(self, rows: Vector) -> "Coded":
        return Coded(self.codes.take(rows), self.values)

    def compacted(self) -> "Coded":
        """Without the values that no row uses. The rest keep their order."""
        used = np.zeros(len(self.values), bool)
        used[self.codes.astype(np.intp)] = True
        kept = np.flatnonzero(used)
        if len(kept) == len(used):
            return self
        renumbered = np.empty(len(used), code_type(len(kept)))
        renumbered[kept] = np.arange(len(kept))
        return Coded(renumbered.take(self.codes), self.values.take(to_arrow(kept)))


def code_type(values: int) -> np.dtype:
    """The narrowest type that can number this many values."""
    return np.min_scalar_type(max(values - 1, 0))


def encode(array: pa.Array) -> Coded:
    """Code any scalar column. Equal values may get different codes; `unify` settles that."""
    if isinstance(array, pa.DictionaryArray):
        return _with_null(array, to_numpy(array.indices), canonical(plain(array.dictionary)))
    array = plain(array)
    if (pa.types.is_signed_integer(array.type) or array.type == pa.date32()) and len(array):
        numbers = to_numpy(array, f"i{array.type.byte_width}")
        known = numbers.compress(validity(array)) if array.null_count else numbers
        low, high = (int(known.min()), int(known.max())) if len(known) else (0, 0)
        if high - low < len(array):  # a short range needs no hash table
            values = (np.arange(high - low + 1) + low).astype(numbers.dtype)
            return _with_null(array, numbers - low, to_arrow(values, type=array.type))
    return _hashed(canonical(array))


def _with_null(array: pa.Array, codes: Vector, values: pa.Array) -> Coded:
    dtype = code_type(len(values) + bool(array.null_count))
    codes = codes.view(f"u{codes.itemsize}").astype(dtype, copy=bool(array.null_count))
    if array.null_count:
        codes[np.flatnonzero(~validity(array))] = len(values)
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return Coded(codes, values)


def _hashed(array: pa.Array) -> Coded:
    coded = pc.dictionary_encode(array, null_encoding="encode")
    return Coded(to_numpy(coded.indices).astype(code_type(len(coded.dictionary))), coded.dictionary)


def canonical(array: pa.Array) -> pa.Array:
    """Give floats that SQL holds equal the same bits: one zero and one NaN."""
    if not pa.types.is_floating(array.type):
        return array
    numbers = to_numpy(array)
    with np.errstate(invalid="ignore"):
        numbers = np.where(np.isnan(numbers), np.nan, numbers + 0)
    return to_arrow(numbers, validity(array) if array.null_count else None)


def unify(columns: Sequence[Coded]) -> Coded:
    """Join columns end to end, with one code for each value that is in use."""
    columns = [column.compacted() for column in columns]
    merged = _hashed(pa.concat_arrays([column.values for column in columns]))
    starts = np.cumsum([0, *(len(column.values) for column in columns)])
    codes = [merged.codes[start:].take(column.codes) for start, column in zip(starts, columns)]
    return Coded(np.concatenate(codes), merged.values)


def sorted_distinct(values: pa.Array) -> pa.Array:
    """A dictionary: each value once, ascending, then NaN, then NULL.

    It sorts and never hashes, because a hash table would be several times the values' size.
    """
    values = values.take(pc.sort_indices(values))
    if len(values) < 2:
        return values
    known = values.slice(0, len(values) - values.null_count)
    bits = known.view(f"int{known.type.bit_width}") if pa.types.is_floating(known.type) else known
    first = np.zeros(len(values), bool)
    first[1 : len(known)] = pc.not_equal(bits[1:], bits[:-1]).to_numpy(zero_copy_only=False)
    first[0] = first[len(known) : len(known) + 1] = True
    return values.take(to_arrow(np.flatnonzero(first)))


def positions(values: pa.Array, dictionary: pa.Array | pa.ChunkedArray) -> Vector:
    """Where each of these distinct values is in a dictionary, or -1.

    The hash table holds the values, so memory follows the split and not the dictionary.
    """
    found = whole(pc.index_in(dictionary, value_set=values))
    rows = np.flatnonzero(validity(found)) if found.null_count else np.arange(len(found))
    table = np.full(len(values), -1)
    table[to_numpy(found).take(rows)] = rows
    return table


def recode(column: Coded, dictionary: pa.Array) -> Vector:
    """A unified column as positions in a dictionary that has all its values."""
    return (
        positions(column.values, dictionary).astype(code_type(len(dictionary))).take(column.codes)
    )
