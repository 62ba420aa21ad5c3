"""The flat table's own files: one Arrow batch each. A span is a range of records."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa

from mrcube.engine.arrays import whole
from mrcube.sources.formats.base import Container
from mrcube.sources.table import Span, Table
from mrcube.storage import files


class Pieces(Container):
    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        piece = files.read_batch(span.path)[span.start : span.stop]
        yield pa.Table.from_batches([piece.select(columns)])

    def write(self, table: Table, stem: str, batches: Iterable[pa.Table]) -> list[Span]:
        return [
            write_piece(f"{stem}-{n}.arrow", batch, len(batch)) for n, batch in enumerate(batches)
        ]


def write_piece(path: str, records: pa.Table, source_rows: int) -> Span:
    files.write_batch(
        path, pa.record_batch(list(map(whole, records.columns)), records.column_names)
    )
    return Span(
        path, 0, len(records), source_rows, record_bytes=records.nbytes / max(len(records), 1)
    )
