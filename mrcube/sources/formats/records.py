"""Between delimited text and columns of text. What does not split cleanly is an error."""

import csv
import re
from bisect import bisect_left
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mrcube.sources.table import Dialect

_PROBE = "\x00end"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|$)")
_TITLE_LINES = 50


@dataclass
class OpenQuote(Exception):
    """The text ends inside a quoted value."""

    rows: pa.Table


@dataclass
class BadRow(Exception):
    row: int
    problem: str


@dataclass(frozen=True)
class Header:
    names: list[str]
    end: int  # the byte after it
    lines: int  # up to and including it
    padded: bool = False
    text: bytes = b""

    def cleared_from(self, data: bytes, delimiter: str) -> bytes:
        """Files that were joined with `cat` have their header again among the rows."""
        if not self.text or self.text not in data:
            return data
        line = rb"(?<![^\r\n])(?:\xef\xbb\xbf)?%b(?![^\r\n])" % re.escape(self.text)
        quoted = rb'(?<![^\r\n%b])"(?:[^"]++|"")*+' % re.escape(delimiter).encode()
        return re.sub(b'%b|(%b"?)' % (line, quoted), rb"\1", data)


def leading_rows(data: bytes, dialect: Dialect) -> list[Header]:
    """The first few records, each as the header that it may be."""
    first = [line[0] for line in islice(_LINE.finditer(data), _TITLE_LINES)]
    reader = csv.reader(
        (line[: csv.field_size_limit()].decode(errors="replace") for line in first),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=dialect.delimiter != " ",
    )
    return [
        Header(
            [f.strip() for f in fields], sum(map(len, first[: reader.line_num])), reader.line_num
        )
        for fields in reader
        if fields
    ]


def is_padded(line: str, delimiter: str) -> bool:
    bare = re.sub(r'"[^"]*"', "", line)
    return 0 < bare.count(delimiter) == bare.count(f"{delimiter} ")


def find_header(data: bytes, dialect: Dialect) -> Header | None:
    """The first record with the most of the names that mark the header."""
    marks = {name.lower() for name in dialect.header or ()}
    rows = leading_rows(data, dialect)
    scores = [len(marks.intersection(map(str.lower, row.names))) for row in rows]
    if not any(scores):
        return None
    best = scores.index(max(scores))
    # One name is no proof where a full row stands above it: that row may be data, or the header.
    full = (len(row.names) >= len(rows[best].names) and all(row.names) for row in rows[:best])
    return None if scores[best] < 2 and any(full) else rows[best]


def boundary(dialect: Dialect, width: int) -> re.Pattern[bytes]:
    """A line end that is very likely outside quotes, because well-formed records follow it."""
    delimiter = re.escape(dialect.delimiter)
    field = rf'(?: *+"(?:[^"]++|"")*+"|[^"\r\n{delimiter}]*+)'
    records = rf"(?=(?:{field}(?:{delimiter}{field}){{{width - 1}}}[\r\n]+){{3}})"
    return re.compile(rf"[\r\n]{records if dialect.quoted else ''}".encode())


def split(
    data: bytes, dialect: Dialect, width: int, types: Mapping[int, pa.DataType], strict: bool = True
) -> pa.Table:
    """The columns at these positions, named by position. Rows with nothing in them are left out."""
    if dialect.padded:
        padding = rf'("[^"]*")|({re.escape(dialect.delimiter)}) +'
        data = re.sub(padding.encode(), rb"\1\2", data)
    if dialect.escape:  # Arrow would take a backslash out wherever it stands
        data = re.sub(rb'(\\["\\])|(\\)', rb"\1\2\2", data)
    table = _split(data, dialect, width, types or {0: pa.binary()})
    if dialect.quoted and b'"' in data and (dialect.escape or not _pairs_up(data, dialect)):
        _check_quotes(data, dialect, width, types if strict else ())
    if dialect.quoted and all(column.null_count for column in table.columns):
        empty = _all_null(table)
        if pc.any(empty).as_py():  # only now is it worth reading the other columns
            everything = _split(
                data, dialect, width, dict.fromkeys(range(width), pa.binary()), [""]
            )
            table = table.filter(pc.invert(_all_null(everything)))
    return table.select(range(len(types)))


def _pairs_up(data: bytes, dialect: Dialect) -> bool:
    """Whether, taken in turn, the quotes all open and close fields. A doubled one does both."""
    text = np.frombuffer(b"\n%b\n" % data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    quotes[::2] -= 1
    quotes[1::2] += 1
    outside = text.take(quotes).tobytes()
    return not (len(quotes) % 2 or outside.translate(None, f'"\r\n{dialect.delimiter}'.encode()))


def _check_quotes(data: bytes, dialect: Dialect, width: int, used: Container[int]) -> None:
    """Arrow lets text follow a closing quote. It drops the quotes, and any rows between them."""
    delimiter = rf"\x{ord(dialect.delimiter):02x}"
    inside = r'(?:[^"\\{0}]|\\[^{0}\x00]|"")*' if dialect.escape else '(?:[^"{0}]|"")*'
    bare = rf'[^"\r\n{delimiter}][^\r\n{delimiter}]*'
    sound = rf'"{inside.format("")}" *|{bare}'
    harmless = '"' + inside.format(r"\r\n") + f'"{bare}'
    fields = (f"(?:{sound})?" if n in used else f"(?:{sound}|{harmless})?" for n in range(width))
    rows = rf"^(?P<sound>(?:(?:{delimiter.join(fields)}|[ \t{delimiter}]*)[\r\n])*)"
    block = pa.array([data + b"\n"])
    if pc.match_substring_regex(block, rows + "$").false_count:
        before = pc.extract_regex(block, rows)[0]["sound"].as_py()
        raise BadRow(
            len(_split(before, dialect, width, {0: pa.binary()})),
            "a value starts with a quote and does not end with one (if quotes are ordinary "
            "characters here, set format: hive with its delimiter and header; if they are written "
            "\\\", set escape: '\\')",
        )


def _all_null(table: pa.Table) -> pa.ChunkedArray:
    empty = table.column(0).is_null()
    for column in table.columns[1:]:
        empty = pc.and_(empty, column.is_null())
    return empty


def _split(
    data: bytes,
    dialect: Dialect,
    width: int,
    types: Mapping[int, pa.DataType],
    nulls: Sequence[str] | None = None,
) -> pa.Table:
    # Arrow accepts a quote that is never closed. A last row that is one field too wide shows it:
    # that row is reported, unless the quote has swallowed it.
    probe = _PROBE + dialect.delimiter * width
    data += f"\n{probe}\n".encode()
    closed, skipped, bad = False, list[int](), list[BadRow]()

    def odd_row(row: arrow_csv.InvalidRow) -> str:
        nonlocal closed
        if row.text == probe:
            closed = True
        elif row.text.strip(f"{dialect.delimiter} \t") and _PROBE not in row.text:
            problem = f"it has {row.actual_columns} fields, not {width}: {row.text[:80]!r}"
            bad.append(BadRow(row.number - 1 - len(skipped), problem))
            return "error"
        skipped.append(row.number)
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(width))),
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quoted and '"',
                escape_char=dialect.escape or False,
                invalid_row_handler=odd_row,
            ),
            arrow_csv.ConvertOptions(
                column_types={str(position): type for position, type in types.items()},
                include_columns=list(map(str, types)),
                null_values=nulls or dialect.nulls,
                strings_can_be_null=True,
                quoted_strings_can_be_null=dialect.quoted_nulls,
            ),
        )
    except pa.ArrowInvalid as error:
        if not bad and (row := re.search(r"Row #(\d+).*invalid UTF8", str(error))):
            raise UnicodeError(int(row[1]) - 1 - bisect_left(skipped, int(row[1]))) from None
        raise bad[0] if bad else error from None
    if not closed:
        raise OpenQuote(table)
    return table


def as_lines(batch: pa.Table, dialect: Dialect) -> pa.Array:
    """Each row as a line, quoted only where it must be."""
    fields = []
    for column in batch.columns:
        if dialect.quoted:
            special = pc.match_substring_regex(
                column, rf'^$|^ |["\r\n{re.escape(dialect.delimiter)}]'
            )
            quoted = pc.binary_join_element_wise(
                '"', pc.replace_substring(column, '"', '""'), '"', ""
            )
            column = pc.if_else(special, quoted, column)
        fields.append(column.fill_null(dialect.nulls[0]))
    return pc.binary_join_element_wise(*fields, dialect.delimiter)
