"""Read a chunk of a pinned table, in the table's own columns and types whatever the file's."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import concatenated, plain, to_arrow, whole
from mrcube.errors import SourceError
from mrcube.sources import parsing, types
from mrcube.sources.formats.base import naming
from mrcube.sources.formats.registry import CONTAINERS
from mrcube.sources.table import Chunk, Span, Table


def read(
    table: Table, chunk: Chunk, columns: Sequence[str], size: int, coded: Collection[str] = ()
) -> Iterator[pa.Table]:
    """Batches as the files give them. Only `coded` columns may be dictionary arrays."""
    format = CONTAINERS[table.format]
    wanted = pa.schema(map(table.schema.field, columns))
    for span in chunk:
        done = 0
        with naming(span.path):
            for batch in filter(len, format.read(table, span, columns, coded, size)):
                # Most batches are right as they come, and in small files the checks add up.
                if not batch.schema.equals(wanted) or span.constants.keys() & columns:
                    found = dict(zip(batch.column_names, map(whole, batch.columns)))
                    arrays = {}
                    for name in columns:
                        held = name in found and name not in span.constants
                        column = found[name] if held else _absent(name, span, len(batch))
                        try:
                            arrays[name] = _conformed(column, name, table, name in coded)
                        except parsing.BadCell as bad:
                            row = format.rows_before(table, span) + done + bad.row + 1
                            raise _bad_cell(table, span, row, name, bad.value) from None
                    batch = pa.table(arrays) if arrays else batch.select([])
                done += len(batch)
                yield batch


def _absent(name: str, span: Span, rows: int) -> pa.Array:
    """A column that the file lacks: the value of its folder, or NULL."""
    value = pa.array([span.constants.get(name)], pa.string())
    return pa.DictionaryArray.from_arrays(to_arrow(np.zeros(rows, np.int32)), value, safe=False)


def _conformed(column: pa.Array, name: str, table: Table, coded: bool) -> pa.Array:
    type = table.schema.field(name).type
    values = column.dictionary if isinstance(column, pa.DictionaryArray) else column
    if type == pa.null():  # the flat table leaves open the type of a state
        return column if coded else plain(column)
    if values.type != type and values.null_count == len(values):
        return pa.nulls(len(column), type)
    if values.type != type:
        column = parsing.convert(column, type, table.spellings.get(name))
    if isinstance(column, pa.DictionaryArray) and (not coded or column.dictionary.null_count):
        return column.dictionary_decode()
    return column


def _bad_cell(table: Table, span: Span, row: int, name: str, value: object) -> SourceError:
    kind = types.name_of(table.schema.field(name).type)
    format = f", set {table.key}.date_format" * kind.startswith(("date", "timestamp"))
    return SourceError(
        f"{span.path}, row {row:,}, column {name!r}: {value!r} is not a valid {kind} like the rest "
        f"of the column. Mend the value, list it under {table.key}.nulls{format}, or set the "
        f"column's type (text for codes) under {table.key}.types."
    )


def regrouped(batches: Iterable[pa.Table], max_rows: int, max_bytes: int) -> Iterator[pa.Table]:
    """The same rows in batches as large as the limits allow."""
    held: list[pa.Table] = []
    rows, used = 0, 0.0  # that are held, and the share of a batch that they fill
    for batch in batches:
        row_bytes = (batch.get_total_buffer_size() + 8 * len(batch) * batch.num_columns) / max(
            len(batch), 1
        )
        capacity = max(min(max_rows, int(max_bytes / max(row_bytes, 1))), 1)
        while len(batch) >= (room := min(max_rows - rows, max(round((1 - used) * capacity), 1))):
            held.append(batch[:room])
            batch, rows, used = batch[room:] if len(batch) > room else batch[:0], 0, 0.0
            yield joined(held)
        if len(batch):
            held.append(batch)
            rows, used = rows + len(batch), used + len(batch) / capacity
    if held:
        yield joined(held)


def joined(batches: list[pa.Table]) -> pa.Table:
    """Join batches, and empty the list so that their memory is freed.

    Long runs of decimals stay apart: they are the widest values to copy, and are narrowed next.
    """
    names, count = batches[0].column_names, sum(map(len, batches))
    pieces = [[p for batch in batches for p in batch.column(n).chunks] for n in range(len(names))]
    batches.clear()
    columns = []
    while pieces:
        column = pieces.pop(0)
        if len({piece.type for piece in column}) > 1 or _has_coded_null(column):
            column = list(map(plain, column))
        apart = pa.types.is_decimal(column[0].type) and count > len(column) << 14
        columns.append(pa.chunked_array(column) if apart else concatenated(column))
    return pa.table(columns, names) if names else pa.table([pa.nulls(count)], [""]).select([])


def _has_coded_null(pieces: Sequence[pa.Array]) -> bool:
    """Arrow cannot join dictionaries that hold NULL."""
    coded = len(pieces) > 1 and isinstance(pieces[0], pa.DictionaryArray)
    return coded and any(piece.dictionary.null_count for piece in pieces)
