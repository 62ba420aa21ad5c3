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
            footer, owners = reader.metadata, [path[0] for path in reader.column_paths]
            own = own_names(reader.schema_arrow.names, table.names, columns)
            leaves = [n for name in own.values() for n, owner in enumerate(owners) if owner == name]
            first = footer.row_group(span.start)
            # Text that the file holds as a dictionary is handed over without being looked at.
            keys = {own.get(column) for column in coded}
            if as_codes := [n for n in leaves if owners[n] in keys and _is_coded(first.column(n))]:
                reader = _open(source, footer, as_codes)
            stored = sum(first.column(n).total_uncompressed_size for n in leaves)
            fitting = max(int(size / (16 * len(own) + 1 + stored / max(first.num_rows, 1))), 1)
            for number in range(span.start, span.stop):
                if footer.row_group(number).num_rows <= fitting:
                    batches: Iterable[pa.Table] = [
                        reader.read_row_group(number, leaves, use_threads=False)
                    ]
                else:
                    batches = map(pa.table, reader.iter_batches(fitting, [number], leaves, False))
                for batch in batches:
                    yield batch.rename_columns(list(own))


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


def _is_coded(column: pq.ColumnChunkMetaData) -> bool:
    small = column.total_uncompressed_size < 8 * column.num_values + 4096
    return column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page and small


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
