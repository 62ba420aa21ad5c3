"""Parquet. A span is a run of row groups."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from mrcube.definition.model import Reading
from mrcube.sources.discovery import File
from mrcube.sources.formats.base import Format, Survey, each, own_names, renamed
from mrcube.sources.table import Request, Span, Table, Window
from mrcube.storage import files


class Parquet(Format):
    extensions = (".parquet", ".parq", ".pq")
    magic = b"PAR1"

    def survey(self, found: Sequence[File], reading: Reading, request: Request, key: str) -> Survey:
        def look(file: File) -> tuple[pa.Schema, list[Span]]:
            with files.open_input(file.path) as source:
                reader = _open(source)
            schema, footer = renamed(reader.schema_arrow, reading.names), reader.metadata
            groups: Iterable[int] = range(footer.num_row_groups)
            if request.window:
                groups = _overlapping(reader, reading.names, request.window)
            return schema, [Span(file.path, n, n + 1, footer.row_group(n).num_rows) for n in groups]

        return Survey.of(found, each(found, look), counted=True)

    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        with files.open_input(span.path) as source:
            reader = _open(source)
            footer, paths = reader.metadata, reader.column_paths
            own = own_names(reader.schema_arrow.names, table.names, columns)
            leaves = [n for name in own.values() for n, path in enumerate(paths) if path[0] == name]
            first = footer.row_group(span.start)
            # Text that the file holds as a dictionary is handed over without being looked at.
            if as_codes := [n for n in leaves if len(paths[n]) == 1 and _is_coded(first.column(n))]:
                reader = _open(source, footer, as_codes)
            for number in range(span.start, span.stop):
                group = footer.row_group(number)
                stored = sum(group.column(n).total_uncompressed_size for n in leaves)
                fitting = max(int(size / (16 * len(own) + 1 + stored / max(group.num_rows, 1))), 1)
                if group.num_rows <= fitting:
                    batches: Iterable[pa.Table] = [
                        reader.read_row_group(number, leaves, use_threads=False)
                    ]
                else:
                    batches = map(pa.table, reader.iter_batches(fitting, [number], leaves, False))
                for batch in batches:
                    yield from _slices(batch.rename_columns(list(own)), coded, size)


def _open(
    source: pa.NativeFile, footer: object = None, coded: Sequence[int] = ()
) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    reader.open(
        source,
        metadata=footer,
        read_dictionary=coded,
        coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps round
        pre_buffer=False,
        buffer_size=1 << 20,
        page_checksum_verification=True,
        arrow_extensions_enabled=True,
    )
    return reader


def _slices(batch: pa.Table, coded: Collection[str], size: int) -> Iterator[pa.Table]:
    """Slices that stay within the size once the other columns' text is spelled out."""
    width = 1.0
    for name, type in zip(batch.column_names, batch.schema.types):
        if name not in coded and pa.types.is_dictionary(type) and len(batch):
            values = batch[name].chunk(0).dictionary
            width += values.nbytes / max(len(values), 1)
    step = max(int(size / width), 1)
    return (batch[start : start + step] for start in range(0, len(batch), step))


def _is_coded(column: pq.ColumnChunkMetaData) -> bool:
    """A writer may give up on its dictionary part way. It has not if the text is this small."""
    if column.physical_type != "BYTE_ARRAY" or not column.has_dictionary_page:
        return False
    known = column.statistics
    length = len(known.max_raw) if known and known.has_min_max else 0
    return column.total_uncompressed_size < max(8, length / 4) * column.num_values + 4096


def _overlapping(
    reader: pq.ParquetReader, names: Sequence[str] | None, window: Window
) -> Iterator[int]:
    """The row groups that statistics cannot rule out. Those with NULLs stay, to be reported."""
    schema, footer = reader.schema_arrow, reader.metadata
    name = own_names(schema.names, names, [window.column]).get(window.column)
    type = schema.field(name).type if name else pa.null()
    paths = [footer.schema.column(i).path for i in range(footer.num_columns)]
    ticked = type == pa.date32() or pa.types.is_timestamp(type)
    if not ticked or footer.schema.column(leaf := paths.index(name)).physical_type == "INT96":
        yield from range(footer.num_row_groups)
        return
    start, stop = window.ticks(type)
    for number in range(footer.num_row_groups):
        known = footer.row_group(number).column(leaf).statistics
        bounded = known and known.has_min_max and known.null_count == 0
        if not bounded or (known.min_raw < stop and known.max_raw >= start):
            yield number
