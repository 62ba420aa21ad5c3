"""Dictionaries: a column's distinct values, ascending, then NaN, then NULL.

They are made and searched by order, never by hash. A hash table would be several times their size.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import Vector, looked_up, to_arrow, to_numpy, validity
from mrcube.engine.codes import Coded, code_type, encode
from mrcube.engine.grouping import group
from mrcube.engine.texts import dense_ranks, group_texts

_SORTED_AT_ONCE = 1 << 16  # values, so that the sort stays in the cache
_SOUGHT_AT_ONCE = 1 << 9  # values, which then have a short stretch of the dictionary to search


def unify(columns: Sequence[Coded]) -> Coded:
    """Join columns end to end, coded by a dictionary of the values that are in use."""
    columns = [column.compacted() for column in columns]
    merged = _ranked(pa.concat_arrays([column.values for column in columns]))
    starts = np.cumsum([0, *(len(column.values) for column in columns)])
    codes = [looked_up(merged.codes[start:], c.codes) for start, c in zip(starts, columns)]
    return Coded(np.concatenate(codes), merged.values)


def in_order(array: pa.Array) -> Coded:
    """Any scalar column, coded by its own dictionary."""
    return unify([encode(array)])


def recode(column: Coded, dictionary: pa.Array) -> Vector:
    """A unified column as positions in a dictionary that has all its values."""
    if len(column.values) == len(dictionary):
        return column.codes
    table = np.full(len(column.values), len(dictionary) - 1, code_type(len(dictionary)))
    places = _places(_comparable(dictionary), _comparable(column.values))
    table[: len(places)] = places
    return looked_up(table, column.codes)


def matches(one: pa.Array, other: pa.Array) -> tuple[Vector, Vector]:
    """The positions, in each of two dictionaries, of the values other than NULL that both have."""
    one, other = _comparable(one), _comparable(other)
    places = _places(one, other)
    places = places[: places.searchsorted(len(one))]
    pairs = one.take(to_arrow(places)), other[: len(places)]
    bits = f"int{one.type.bit_width}" if pa.types.is_floating(one.type) else one.type  # for NaN
    equal = to_numpy(pc.indices_nonzero(pc.equal(*(side.view(bits) for side in pairs))), np.int64)
    return places.take(equal), equal


def _places(dictionary: pa.Array, values: pa.Array) -> Vector:
    """Where each of some sorted values is, or would be."""
    places = np.empty(len(values), np.int64)
    firsts = _search(dictionary, _every(_SOUGHT_AT_ONCE, values)).tolist()
    for number, (low, high) in enumerate(pairwise([*firsts, len(dictionary)])):
        some = slice(number * _SOUGHT_AT_ONCE, (number + 1) * _SOUGHT_AT_ONCE)
        places[some] = low + _search(dictionary[low:high], values[some])
    return places


def merged(dictionaries: Sequence[pa.Array]) -> pa.Array:
    """One dictionary of the values of several."""
    stretches = zip(*_stretches(dictionaries))
    return pa.concat_arrays([_ranked(pa.concat_arrays(each)).values for each in stretches])


def _stretches(dictionaries: Sequence[pa.Array]) -> Iterator[list[pa.Array]]:
    """Each dictionary, cut at the same values."""
    if (count := sum(map(len, dictionaries)) // _SORTED_AT_ONCE) < 2:
        yield from ([dictionary] for dictionary in dictionaries)
        return
    known = list(map(_comparable, dictionaries))
    drawn = pa.concat_arrays([_every(256, each) for each in known])
    drawn = _ranked(drawn).values
    bounds = _every(len(drawn) // count + 1, drawn)[1:]
    for dictionary, values in zip(dictionaries, known):
        cuts = [0, *_search(values, bounds).tolist(), len(dictionary)]
        yield [dictionary[start:stop] for start, stop in pairwise(cuts)]


def _ranked(values: pa.Array) -> Coded:
    if not len(known := _comparable(values.drop_null())):
        return Coded(np.zeros(len(values), np.uint8), values[:1])
    if known.type == pa.binary():
        groups = group_texts(known)
    else:
        keys = to_numpy(known) if pa.types.is_integer(known.type) else dense_ranks(known)
        groups = group([keys], len(known))
    codes = groups.numbers.astype(code_type(len(groups) + bool(values.null_count)))
    if not values.null_count:
        return Coded(codes, values.take(to_arrow(groups.members)))
    valid, with_null = validity(values), np.full(len(values), len(groups), codes.dtype)
    with_null[valid] = codes
    members = np.append(np.flatnonzero(valid).take(groups.members), valid.argmin())
    return Coded(with_null, values.take(to_arrow(members)))


def _comparable(values: pa.Array) -> pa.Array:
    """Less a last NULL, and in the same order, as a type that Arrow can search."""
    values = values[: len(values) - values.null_count]
    if pa.types.is_temporal(values.type):
        return values.view(f"int{values.type.bit_width}")
    if pa.types.is_decimal(values.type):
        # Highest byte first, and with the sign bit flipped, they compare as bytes do.
        width = values.type.byte_width
        digits = to_numpy(values, f"V{width}").view(np.uint8).reshape(-1, width)[:, ::-1].copy()
        digits[:, 0] ^= 0x80
        values = to_arrow(digits, type=pa.binary(width))
    is_text = values.type == pa.string() or pa.types.is_fixed_size_binary(values.type)
    return values.cast(pa.binary()) if is_text else values


def _every(step: int, values: pa.Array) -> pa.Array:
    return values.take(to_arrow(np.arange(0, len(values), step)))


def _search(dictionary: pa.Array, values: pa.Array) -> Vector:
    return to_numpy(pc.search_sorted(dictionary, values), np.int64)
