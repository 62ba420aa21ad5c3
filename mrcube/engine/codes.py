"""Columns as small integers, with the values that they stand for."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import Vector, looked_up, plain, to_arrow, to_numpy, validity

_GLANCE = 1 << 13  # rows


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
            valid = looked_up(known.view(np.uint8), self.codes)
            values = values.take(to_arrow(np.where(known, np.arange(len(known)), known.argmax())))
        return pa.DictionaryArray.from_arrays(to_arrow(self.codes, valid), values, safe=False)

    def decoded(self) -> pa.Array:
        return self.values.take(to_arrow(self.codes))

    def take(self, rows: Vector) -> "Coded":
        return Coded(looked_up(self.codes, rows), self.values)

    def compacted(self) -> "Coded":
        """Without the values that no row uses. The rest keep their order."""
        used = np.zeros(len(self.values), bool)
        for codes in (self.codes[:_GLANCE], self.codes[_GLANCE:]):  # the first often show them all
            used[codes.astype(np.intp)] = True
            if used.all():
                return self
        kept = np.flatnonzero(used)
        renumbered = np.empty(len(used), code_type(len(kept)))
        renumbered[kept] = np.arange(len(kept))
        return Coded(looked_up(renumbered, self.codes), self.values.take(to_arrow(kept)))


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
    array = canonical(array)
    if len(array) > 8 * _GLANCE and _is_mostly_distinct(array):  # so hashing would gain nothing
        return Coded(np.arange(len(array), dtype=code_type(len(array))), array)
    coded = pc.dictionary_encode(array, null_encoding="encode")
    return Coded(to_numpy(coded.indices).astype(code_type(len(coded.dictionary))), coded.dictionary)


def _is_mostly_distinct(array: pa.Array) -> bool:
    """If each value came twice, n rows drawn from N would show about n * n / 2N repeats."""
    rows = np.random.default_rng(0).choice(len(array), _GLANCE, replace=False)
    repeats = len(rows) - len(pc.unique(array.take(to_arrow(rows))))
    return repeats < len(rows) ** 2 / (4 * len(array))


def _with_null(array: pa.Array, codes: Vector, values: pa.Array) -> Coded:
    dtype = code_type(len(values) + bool(array.null_count))
    codes = codes.view(f"u{codes.itemsize}").astype(dtype, copy=bool(array.null_count))
    if array.null_count:
        codes[np.flatnonzero(~validity(array))] = len(values)
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return Coded(codes, values)


def canonical(array: pa.Array) -> pa.Array:
    """Give floats that SQL holds equal the same bits: one zero and one NaN."""
    if not pa.types.is_floating(array.type):
        return array
    numbers = to_numpy(array)
    with np.errstate(invalid="ignore"):
        numbers = np.where(np.isnan(numbers), np.nan, numbers + 0)
    return to_arrow(numbers, validity(array) if array.null_count else None)
