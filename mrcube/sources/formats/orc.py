"""ORC. A span is a run of stripes."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrcube.definition.model import Reading
from mrcube.sources.discovery import File
from mrcube.sources.formats.base import Format, Survey, each, own_names, renamed
from mrcube.sources.table import Request, Span, Table
from mrcube.storage import files


class Orc(Format):
    extensions = (".orc",)
    magic = b"ORC"

    def survey(self, found: Sequence[File], reading: Reading, request: Request, key: str) -> Survey:
        def look(file: File) -> tuple[pa.Schema, list[Span]]:
            with files.open_input(file.path) as source:
                orc = _open(source)
                rows = orc.nrows // max(orc.nstripes, 1)
                spans = [Span(file.path, n, n + 1, rows) for n in range(orc.nstripes)]
                return renamed(orc.schema, reading.names), spans

        return Survey.of(found, each(found, look))

    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        with files.open_input(span.path) as source:
            orc = _open(source)
            own = own_names(orc.schema.names, table.names, columns)
            for number in range(span.start, span.stop):
                stripe = orc.read_stripe(number, list(own.values()) or orc.schema.names[:1])
                yield pa.Table.from_batches([stripe]).select(own.values()).rename_columns(list(own))


def _open(source: pa.NativeFile) -> Any:
    from pyarrow import orc

    return orc.ORCFile(source)
