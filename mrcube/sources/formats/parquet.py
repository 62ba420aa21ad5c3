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
                parquet = _open(source)
            schema, footer = parquet.schema_arrow, parquet.metadata
            groups: Iterable[int] = range(footer.num_row_groups)
            if request.window:
                groups = _overlapping(parquet, reading.names, request.window)
            spans = [Span(file.path, n, n + 1, footer.row_group(n).num_rows) for n in groups]
            return renamed(schema, reading.names), spans

        schemas, spans = zip(*each(found, look))
        by_file = {file.path: schema for file, schema in zip(found, schemas)}
        return Survey(by_file, [span for some in spans for span in some], counted=True)

    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        with files.open_input(span.path) as source:
            parquet = _open(source)
            footer, schema = parquet.metadata, parquet.schema_arrow
            own = own_names(schema.names, table.names, columns)
            leaves = {footer.schema.column(i).path: i for i in range(footer.num_columns)}
            # Text that the file holds as a dictionary is handed over without being looked at.
            first = footer.row_group(span.start)
            as_codes = [
                leaves[name]
                for column, name in own.items()
                if column in coded and name in leaves and _is_coded(first.column(leaves[name]))
            ]
            parquet = _open(source, footer, as_codes) if as_codes else parquet
            read = (first.column(leaves[name]) for name in own.values() if name in leaves)
            stored = sum(column.total_uncompressed_size for column in read)
            row_bytes = 16 * len(own) + 1 + stored / max(first.num_rows, 1)
            for number in range(span.start, span.stop):
                for batch in parquet.iter_batches(
                    max(int(size / row_bytes), 1), [number], list(own.values()), use_threads=False
                ):
                    yield (
                        pa.Table.from_batches([batch])
                        .select(own.values())
                        .rename_columns(list(own))
                    )

    def write(self, table: Table, stem: str, batches: Iterable[pa.Table]) -> list[Span]:
        path, rows = f"{stem}.parquet", 0
        with files.open_output(path) as sink, pq.ParquetWriter(sink, table.schema) as writer:
            for batch in batches:
                writer.write_table(batch)
                rows += len(batch)
        return [Span(path, 0, 0, rows)]


def _open(
    source: pa.NativeFile, footer: object = None, coded: Sequence[int] = ()
) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        metadata=footer,
        read_dictionary=coded,
        coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 wraps round
        pre_buffer=False,
        buffer_size=1 << 20,
        page_checksum_verification=True,
    )


def _is_coded(column: pq.ColumnChunkMetaData) -> bool:
    small = column.total_uncompressed_size < 8 * column.num_values + 4096
    return column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page and small


def _overlapping(
    parquet: pq.ParquetFile, names: Sequence[str] | None, window: Window
) -> Iterator[int]:
    """The row groups that statistics cannot rule out. Those with NULLs stay, to be reported."""
    schema, footer = parquet.schema_arrow, parquet.metadata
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
