"""ORC. A span is a run of stripes."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from mrcube.definition.model import Reading
from mrcube.engine.codes import encode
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
                if not own:
                    yield pa.table(orc.read_stripe(number, orc.schema.names[:1])).select([])
                    continue
                # A stripe cannot be read in parts, so each column shrinks before the next is read.
                arrays = {}
                for column, name in own.items():
                    arrays[column] = orc.read_stripe(number, [name]).column(0)
                    if column in coded and arrays[column].type == pa.string():
                        arrays[column] = _shrunk(arrays[column])
                yield pa.table(arrays)


def _shrunk(texts: pa.Array) -> pa.Array:
    coded = encode(texts)
    return coded.to_arrow() if 2 * len(coded.values) < len(texts) else texts


def _open(source: pa.NativeFile) -> Any:
    from pyarrow import orc

    return orc.ORCFile(source)
