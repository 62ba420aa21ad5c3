"""Lookups: prepared once by the driver, and joined by each mapper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from msgspec import Struct

from mrcube.engine.arrays import Vector, plain, to_arrow, to_numpy, validity, whole
from mrcube.engine.codes import Coded, canonical, encode
from mrcube.engine.dictionaries import in_order
from mrcube.engine.grouping import group
from mrcube.engine.hashing import hash_rows
from mrcube.errors import DefinitionError, SourceError
from mrcube.sources import reading, types
from mrcube.sources.table import Table
from mrcube.storage import files


class Join(Struct, frozen=True):
    name: str
    left: tuple[str, ...]  # columns of the flat table so far
    right: tuple[str, ...]  # columns of the lookup
    inner: bool
    path: str  # the keys, and then the columns that the join adds

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """The flat table's columns that the join makes equal."""
        return tuple((left, f"{self.name}.{own}") for left, own in zip(self.left, self.right))


def key_type(left: pa.Field, right: pa.Field, key: str) -> pa.DataType:
    """The type in which two key columns are compared."""
    type = types.common(left.type, right.type)
    if type is None:
        raise DefinitionError(
            f"{key}.keys: {left.name!r} is {types.name_of(left.type)} and {right.name!r} is "
            f"{types.name_of(right.type)}. Give both the same type, under source.types or "
            f"{key}.types."
        )
    return type


def prepare(
    table: Table, keys: Sequence[pa.Field], columns: dict[str, str], path: str, max_bytes: int
) -> int:
    """Write a lookup's keys and its `columns` by their flat names. Gives their size."""
    wanted = list(dict.fromkeys([*(key.name for key in keys), *columns.values()]))
    batches, size = [], 0
    for chunk in table.chunks:
        for batch in reading.read(table, chunk, wanted, max_bytes, columns.values()):
            batches.append(batch)
            if (size := size + batch.nbytes) > max_bytes:
                raise SourceError(
                    f"{table.key}: every task holds its lookups, and this one takes more than the "
                    f"{max_bytes >> 20} MB left for them. Raise task_memory_mb, use fewer of its "
                    "columns, or join it to the source beforehand."
                )
    rows = reading.joined(batches or [pa.schema(map(table.schema.field, wanted)).empty_table()])
    for key in keys:  # NULL matches nothing
        rows = rows.filter(rows[key.name].is_valid()) if rows[key.name].null_count else rows
    key_columns = [_as_keys(whole(rows[key.name]), key.type) for key in keys]
    _check_unique(table, [key.name for key in keys], key_columns)
    added = {flat: encode(whole(rows[own])) for flat, own in columns.items()}
    batch = [*key_columns, *(column.to_arrow() for column in added.values())]
    files.write_batch(path, pa.record_batch(batch, [*[""] * len(keys), *added]))
    return size


def checksum(join: Join) -> str:
    """Of a prepared lookup's content, whatever the order of its rows."""
    content = [encode(column) for column in files.read_batch(join.path).columns]
    return xxhash.xxh3_64_hexdigest(hash_rows(content).sum().tobytes())


def _identities(values: pa.Array) -> Vector:
    return to_numpy(values) if pa.types.is_integer(values.type) else in_order(values).codes


def _as_keys(column: pa.Array, type: pa.DataType) -> pa.Array:
    try:
        return canonical(plain(plain(column).cast(type) if type != pa.uuid() else column))
    except pa.ArrowInvalid as error:  # as floats, long integers that differ would match
        raise SourceError(
            f"a join key cannot be compared as {types.name_of(type)}: {error}. Give both keys the "
            "same type, under `types`."
        ) from None


def _check_unique(table: Table, names: Sequence[str], keys: Sequence[pa.Array]) -> None:
    columns = list(map(_identities, keys))
    if (columns[0][1:] > columns[0][:-1]).all():  # as most lookups are stored
        return
    groups = group(columns, len(keys[0]))
    if len(groups) < len(groups.numbers):
        row = int(np.argmax(np.bincount(groups.numbers)[groups.numbers] > 1))
        key = ", ".join(f"{name} = {key[row].as_py()!r}" for name, key in zip(names, keys))
        raise SourceError(
            f"{table.key}: {table.chunks[0][0].path} has more than one row with {key}, so the join "
            "would count facts twice. Remove the repeats, or add a column to its keys."
        )


def join(rows: pa.Table, lookup: Join) -> tuple[pa.Table, int]:
    """The rows with the lookup's columns, and how many of them found no match."""
    index = _index(lookup.path)
    found = index.find([whole(rows[name]) for name in lookup.left])
    missed = int(np.count_nonzero(found < 0))
    if missed and lookup.inner:
        matched = np.flatnonzero(found >= 0)
        rows, found = rows.take(to_arrow(matched)), found.take(matched)
    for name, column in index.columns.items():
        rows = rows.append_column(name, Coded(column.codes.take(found), column.values).to_arrow())
    return rows, missed


class _Positions:
    """Finds values in a list of distinct ones. Gives -1 for the others, and for NULL."""

    def __init__(self, values: pa.Array) -> None:
        self.values, self.low, self.slots = values, 0, None
        if pa.types.is_signed_integer(values.type) and len(values):
            numbers = to_numpy(values).astype(np.int64, copy=False)
            self.low, high = int(numbers.min()), int(numbers.max())
            if high - self.low < 8 * len(values) + 1024:  # dense enough to address directly
                self.slots = np.full(high - self.low + 2, -1, np.int32)
                self.slots[numbers - self.low] = np.arange(len(values), dtype=np.int32)

    def of(self, column: pa.Array) -> Vector:
        if isinstance(column, pa.DictionaryArray):
            coded = encode(column)
            return self.of(coded.values).take(coded.codes)
        column = _as_keys(column, self.values.type)
        if self.slots is None:
            return to_numpy(pc.index_in(column, value_set=self.values).fill_null(-1))
        # Read as unsigned, whatever is out of range lands in the last slot, which is empty.
        offsets = (to_numpy(column).astype(np.int64, copy=False) - self.low).view(np.uint64)
        found = self.slots.take(np.minimum(offsets, len(self.slots) - 1).view(np.int64))
        return np.where(validity(column), found, -1) if column.null_count else found


@dataclass(frozen=True)
class _Index:
    parts: list[_Positions]  # for each key column
    prefixes: list[_Positions]  # for the first two columns together, the first three, and so on
    columns: dict[str, Coded]  # with a last row of NULLs, which position -1 picks

    def find(self, keys: Sequence[pa.Array]) -> Vector:
        found = self.parts[0].of(keys[0])
        for part, prefix, key in zip(self.parts[1:], self.prefixes, keys[1:]):
            found = prefix.of(_paired(found, part.of(key)))
        return found.astype(np.intp)


def _paired(one: Vector, other: Vector) -> pa.Array:
    """Negative, and so unknown, if either position is."""
    return to_arrow(one.astype(np.int64) << 32 | other)


@lru_cache(64)
def _index(path: str) -> _Index:
    batch = files.read_batch(path)
    named = list(zip(batch.schema.names, batch.columns))
    keys = [column for name, column in named if not name]
    # Whole keys are distinct, and `unique` keeps their order, so a key's position is its row.
    index = _Index([_Positions(key if len(keys) == 1 else pc.unique(key)) for key in keys], [], {})
    for count in range(1, len(keys)):
        pairs = _paired(index.find(keys[:count]), index.parts[count].of(keys[count]))
        index.prefixes.append(_Positions(pc.unique(pairs)))
    for name, column in named[len(keys) :]:
        codes = pa.concat_arrays([column.indices, pa.nulls(1, column.indices.type)])
        index.columns[name] = encode(pa.DictionaryArray.from_arrays(codes, column.dictionary))
    return index
