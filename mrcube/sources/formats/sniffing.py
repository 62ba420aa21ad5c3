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
    text = "\n".join(data[:_SNIFFED].decode(errors="replace").splitlines()[:2000])
    delimiter, quote, escape = _ask_duckdb(text, delimiter_of(reading, key))
    field_start = rf"(^|{re.escape(delimiter)})"
    dialect = Dialect(
        delimiter=delimiter,
        # Quotes that DuckDB saw, and found to enclose nothing, are ordinary characters.
        quoted=delimiter != "\t" or quote == '"' or not re.search(f'{field_start}"', text, re.M),
        escape="\\" if escape == "\\" and '""' not in text.replace('\\""', "") else None,
        encoding=encoding_of(reading, key),
        nulls=("", *(reading.nulls or ())),
    )
    header = None
    if reading.header or (reading.header is None and not reading.names):
        header = _header(data, dialect, request)
        if not header:
            raise SourceError(f"{path} has no header line. Export it again.")
        dialect = replace(dialect, header=tuple(filter(None, header.names)))
    lines = (
        data[:_SNIFFED].decode(errors="replace").splitlines()[header.lines - 1 if header else 0 :]
    )
    bare = [re.sub(r'"[^"]*"', "Q", line) for line in lines[:20] if line.strip(f"{delimiter} ")]
    first = bare[0] if bare else ""
    return replace(
        dialect,
        padded=0 < first.count(delimiter) == first.count(f"{delimiter} "),
        # Where even numbers are quoted, "" is the only way to write a missing value.
        quoted_nulls=all(set(line) <= {"Q", delimiter} for line in bare)
        and bool(re.search(r'"-?[\d.,]+"', text)),
    )


def _ask_duckdb(text: str, delimiter: str | None) -> tuple[str, str, str]:
    import duckdb

    options = "all_varchar = true, ignore_errors = true, comment = ''" + ", delim = $2" * bool(
        delimiter
    )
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
