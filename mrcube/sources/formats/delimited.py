"""CSV, TSV and Hive's text. A span is a range of bytes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import ClassVar

import pyarrow as pa
from msgspec.structs import replace

from mrcube.definition import names
from mrcube.definition.model import Names, Reading
from mrcube.errors import CutInsideQuotes, SourceError
from mrcube.sources.discovery import File
from mrcube.sources.formats import lines, records, sniffing
from mrcube.sources.formats.base import Format, Survey, each, naming, own_names
from mrcube.sources.table import Dialect, Request, Span, Table
from mrcube.storage import files

_SAMPLE_BYTES = 2 << 20
_SAMPLE_FILES = 8
_HEADER_BYTES = 256 << 10
_LONGEST_VALUE = 32 << 20
_CODED = pa.dictionary(pa.int32(), pa.string())


class Csv(Format):
    extensions: ClassVar[tuple[str, ...]] = (".csv", ".tsv", ".tab", ".psv")
    typed = False

    def dialect(
        self, data: bytes, path: str, reading: Reading, request: Request, key: str
    ) -> Dialect:
        return sniffing.sniff(data, path, reading, request, key)

    def survey(self, found: Sequence[File], reading: Reading, request: Request, key: str) -> Survey:
        encoding, largest = sniffing.encoding_of(reading, key), max(found, key=lambda f: f.size)
        with naming(largest.path):
            data = lines.head(largest.path, encoding, _HEADER_BYTES)
        dialect = self.dialect(data, largest.path, reading, request, key)
        seen = each(found, lambda file: _header(file.path, dialect, reading.names, key))
        headers = {file.path: header for file, header in zip(found, seen)}
        # Sample files from end to end of the list, and one for each different header.
        sampled = {tuple(header.names): path for path, header in headers.items()}.values()
        sampled_paths = {*sampled, *list(headers)[:: -(-len(found) // _SAMPLE_FILES)]}
        size = max(_SAMPLE_BYTES // len(sampled_paths), _HEADER_BYTES)
        samples = [
            _sample(path, dialect, headers[path], size, key) for path in sorted(sampled_paths)
        ]
        row_bytes = len(data) / max(data.count(b"\n"), data.count(b"\r"), 1) or 1
        return Survey(
            {path: pa.schema((n, pa.string()) for n in h.names) for path, h in headers.items()},
            [s for f in found for s in lines.spans_of(f, encoding, row_bytes, request.chunk_rows)],
            sample=pa.concat_tables(samples, promote_options="default"),
            dialect=dialect,
        )

    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        dialect = table.dialect
        header = _header(span.path, dialect, table.names, table.key)
        if dialect.header:  # files of one table may differ in this
            dialect = replace(dialect, padded=header.padded)
        own = own_names(header.names, None, columns)
        types = {
            header.names.index(n): _CODED if c in coded else pa.string() for c, n in own.items()
        }
        boundary = records.boundary(dialect, len(header.names))
        typed = table.spellings.keys() - span.constants  # if all is text, names could be values
        pending, done, closed = b"", 0, 0
        for block in lines.blocks(span, dialect.encoding, boundary, header.end):
            pending += block
            data = header.cleared_from(pending, dialect.delimiter) if typed else pending
            try:
                batch = records.split(data, dialect, len(header.names), types)
            except records.OpenQuote as cut:
                closed = done + max(len(cut.rows) - 1, 0)
                if len(pending) > _LONGEST_VALUE:
                    break
                continue
            except (records.BadRow, UnicodeError) as error:
                before = self.rows_before(table, span) + done
                raise _explained(error, span.path, before, table.key) from None
            pending, done = b"", done + len(batch)
            yield batch.rename_columns(list(own))
        if pending:
            entry = files.stat(span.path)
            if entry and (span.start, span.stop) != (0, entry.size):
                raise CutInsideQuotes(f"{span.path} was cut inside a quoted value.")
            raise SourceError(
                f"{span.path}, after row {header.lines + closed:,}: a quoted value is never "
                f"closed, or not within {_LONGEST_VALUE >> 20} MB. The file may be cut short. If "
                "not, close the quote."
            )

    def rows_before(self, table: Table, span: Span) -> int:
        header = _header(span.path, table.dialect, table.names, table.key)
        return header.lines + super().rows_before(table, span)

    def write(self, table: Table, stem: str, batches: Iterable[pa.Table]) -> list[Span]:
        dialect = table.dialect
        heading = [pa.table({name: [name] for name in table.schema.names})] * bool(dialect.header)
        path = stem + {"\t": ".tsv", "\x01": ".txt"}.get(dialect.delimiter, ".csv")
        texts = (records.as_lines(batch, dialect) for batch in chain(heading, batches))
        written = lines.write(path, texts)
        return [Span(path, 0, 0, written - len(heading))]


class HiveText(Csv):
    """Fields end at Ctrl-A, NULL is \\N, and there is no header and no quoting."""

    extensions = ()

    def dialect(
        self, data: bytes, path: str, reading: Reading, request: Request, key: str
    ) -> Dialect:
        dialect = Dialect(
            delimiter=sniffing.delimiter_of(reading, key) or "\x01",
            quoted=False,
            encoding=sniffing.encoding_of(reading, key),
            nulls=reading.nulls or ("\\N",),
        )
        if reading.header:
            return replace(dialect, header=tuple(records.leading_rows(data, dialect)[0].names))
        return dialect


def _header(path: str, dialect: Dialect, given: Names | None, key: str) -> records.Header:
    data = lines.head(path, dialect.encoding, _HEADER_BYTES)
    if not data.strip():
        return records.Header(list(given or dialect.header or ["column0"]), 0, 0)
    if not dialect.header:
        width = max((len(row.names) for row in records.leading_rows(data, dialect)[:1]), default=0)
        # A file from before the table grew has fewer columns.
        known = list(given or ())[: width or None]
        return records.Header(known + [f"column{n}" for n in range(len(known), width)], 0, 0)
    if not (header := records.find_header(data, dialect)):
        raise SourceError(
            f"{path} has no header line like the other files' ({', '.join(dialect.header[:3])}, "
            f"...). Give it their header and delimiter, or leave it out of {key}.path."
        )
    named = [*(given or ()), *header.names[len(given or ()) :]][: len(header.names)]
    named = [name or f"column{n}" for n, name in enumerate(named)]
    if twice := names.repeated(named):
        raise SourceError(
            f"{path}, row {header.lines}: two columns are named {twice!r}. Rename one, or name "
            f"them all under {key}.names and set header: true."
        )
    line = data[: header.end].splitlines()[-1]
    padded = records.is_padded(line.decode(errors="replace"), dialect.delimiter)
    return records.Header(named, header.end, header.lines, padded, line)


def _sample(path: str, dialect: Dialect, header: records.Header, size: int, key: str) -> pa.Table:
    with naming(path):
        data = lines.head(path, dialect.encoding, size)[header.end :]
    data = header.cleared_from(data, dialect.delimiter).decode(errors="replace").encode()
    types: Mapping[int, pa.DataType] = dict.fromkeys(range(len(header.names)), pa.string())
    try:
        sample = records.split(data, dialect, len(header.names), types, strict=False)
    except records.OpenQuote as cut:
        sample = cut.rows[:-1]
    except records.BadRow as error:
        raise _explained(error, path, header.lines, key) from None
    return sample.rename_columns([name.lower() for name in header.names])


def _explained(error: Exception, path: str, before: int, key: str) -> SourceError:
    if isinstance(error, records.BadRow):
        return SourceError(
            f"{path}, row {before + error.row + 1:,}: {error.problem}. Mend or remove the row, or "
            f"set {key}.delimiter if the wrong one was found."
        )
    return SourceError(
        f"{path}, row {before + error.args[0] + 1:,}: this is not UTF-8. Set {key}.encoding, for "
        "example to cp1252 or latin-1."
    )
