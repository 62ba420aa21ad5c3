"""Work out a delimited file's dialect from its first lines."""

import codecs
import re
import tempfile

from msgspec.structs import replace

from mrcube.definition.model import Reading
from mrcube.errors import DefinitionError, SourceError
from mrcube.sources.formats import records
from mrcube.sources.table import Dialect, Request

_SNIFFED = 64 << 10
_BINARY = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\x1f\x8b": "gzip. Add .gz to its name",
    b"PAR1\x15": "Parquet. Keep to one format in a table",
}


def encoding_of(reading: Reading, key: str) -> str:
    try:
        return codecs.lookup(reading.encoding or "utf-8").name.removesuffix("-sig")
    except LookupError:
        raise DefinitionError(
            f"{key}.encoding: {reading.encoding!r} is unknown. Try cp1252, latin-1 or utf-16."
        ) from None


def delimiter_of(reading: Reading, key: str) -> str | None:
    if not reading.delimiter:
        return None
    delimiter = reading.delimiter.replace("tab", "\t").encode().decode("unicode_escape")
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise DefinitionError(f"{key}.delimiter: give one ASCII character, such as ';' or \\t.")
    return delimiter


def sniff(data: bytes, path: str, reading: Reading, request: Request, key: str) -> Dialect:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SourceError(f"{path} is UTF-16, not UTF-8. Set {key}.encoding to utf-16.")
    for magic, kind in _BINARY.items():
        if data.startswith(magic):
            raise SourceError(f"{path} is not plain text but {kind}.")
    text = "\n".join(data[:_SNIFFED].decode(errors="replace").splitlines()[:2000])
    delimiter, quote, escape = _ask_duckdb(text, delimiter_of(reading, key))
    field_start = rf"(^|{re.escape(delimiter)})"
    # An empty value is no doubled quote.
    empty = rf'{field_start}""(?![^\n{re.escape(delimiter)}])'
    doubled = '""' in re.sub(rf'(?m)\\""|{empty}', "", text)
    escape = reading.escape or ('"' if doubled else escape)
    dialect = Dialect(
        delimiter=delimiter,
        # Quotes that DuckDB saw, and found to enclose nothing, are ordinary characters.
        quoted=delimiter != "\t" or quote == '"' or not re.search(f'{field_start}"', text, re.M),
        escape=escape if escape == "\\" else None,
        encoding=encoding_of(reading, key),
        nulls=("", *(reading.nulls or ())),
    )
    header = None
    first = [row.names for row in records.leading_rows(data, dialect)[:1]]
    headed = not reading.names or str(first).lower() == str([list(reading.names)]).lower()
    if reading.header or (reading.header is None and headed):
        header = _header(data, dialect, request)
        if not header:
            raise SourceError(f"{path} has no header line. Export it again.")
        dialect = replace(dialect, header=tuple(filter(None, header.names)))
    lines = data[:_SNIFFED].decode(errors="replace").splitlines()
    lines = lines[header.lines - 1 if header else 0 :][:20]
    bare = [re.sub(r'"[^"]*"', "Q", line) for line in lines if line.strip(f"{delimiter} ")]
    all_quoted = all(set(line) <= {"Q", delimiter} for line in bare)
    return replace(
        dialect,
        padded=bool(bare) and records.is_padded(bare[0], delimiter),
        # Where even numbers are quoted, "" is the only way to write a missing value.
        quoted_nulls=all_quoted and bool(re.search(r'"-?[\d.,]+"', text)),
    )


def _ask_duckdb(text: str, delimiter: str | None) -> tuple[str, str, str]:
    import duckdb

    options = "all_varchar = true, ignore_errors = true, comment = ''"
    options += ", delim = $2" if delimiter else ""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file, duckdb.connect() as database:
        file.write(text.encode() + b"\n")
        file.flush()
        query = f"SELECT Delimiter, Quote, Escape FROM sniff_csv($1, {options})"
        try:
            return database.execute(query, [file.name, *filter(None, [delimiter])]).fetchall()[0]
        except duckdb.InvalidInputException:  # reading it will say which row is at fault
            return delimiter or ",", '"', '"'


def _header(data: bytes, dialect: Dialect, request: Request) -> records.Header | None:
    """The line that names the definition's columns, or else the first that is not a title."""
    if header := records.find_header(data, replace(dialect, header=tuple(request.used or ()))):
        return header
    rows = records.leading_rows(data, dialect)
    filled = [sum(map(bool, row.names)) for row in rows]
    return next((row for row, n in zip(rows, filled) if n > max(filled) * 0.6), None)
