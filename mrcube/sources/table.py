"""A table as the driver has pinned it down, so that every task reads it the same way."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mrcube.definition.model import Names
from mrcube.errors import Error


class Span(Struct, frozen=True, omit_defaults=True):
    """Part of a file, in its format's own unit: row groups, stripes, bytes or records."""

    path: str
    start: int
    stop: int
    rows: int  # source rows; an estimate until the table is counted
    constants: dict[str, str | None] = {}  # from key=value folders
    record_bytes: float = 0  # of a piece, on average


Chunk: TypeAlias = tuple[Span, ...]
"""What one task reads."""


def as_chunk(spans: Iterable[Span]) -> Chunk:
    """Neighbours become one span, so that their file is opened once."""
    chunk: list[Span] = []
    for span in spans:
        if chunk and (chunk[-1].path, chunk[-1].stop) == (span.path, span.start):
            chunk[-1] = replace(chunk[-1], stop=span.stop, rows=chunk[-1].rows + span.rows)
        else:
            chunk.append(span)
    return tuple(chunk)


class Dialect(Struct, frozen=True, omit_defaults=True):
    """How a text file is laid out."""

    delimiter: str = ","
    quoted: bool = True
    escape: str | None = None
    encoding: str = "utf-8"
    header: Names | None = None  # the names that mark the header line, if there is one
    padded: bool = False  # spaces follow each delimiter
    nulls: Names = ("",)
    quoted_nulls: bool = False


class Spelling(Struct, frozen=True, omit_defaults=True):
    """How a column's values are written as text."""

    nulls: Names = ()
    date_format: str | None = None
    decimal_mark: str = "."
    may_be_code: bool = False  # taken for a number only because no value had a leading zero


class Table(Struct, frozen=True, kw_only=True):
    key: str  # where the definition describes it, for messages
    format: str
    schema: pa.Schema
    chunks: tuple[Chunk, ...]
    counted: bool = False  # every span's rows are exact
    names: Names | None = None  # for the files' columns, by position
    dialect: Dialect = Dialect()
    spellings: dict[str, Spelling] = {}
    unclear: dict[str, str] = {}  # unused columns that could be read two ways, and so stay text
    notes: tuple[str, ...] = ()  # for the summary of a build

    @property
    def chunk_rows(self) -> list[int]:
        return [sum(span.rows for span in chunk) for chunk in self.chunks]


class Window(Struct, frozen=True):
    """The half-open range of a segment, on the wall clock of the definition's time zone."""

    column: str
    start: datetime
    stop: datetime
    timezone: str

    def bounds(self, type: pa.DataType) -> pa.Array:
        """The start and the stop as values of a date or timestamp column."""
        zone = ZoneInfo(self.timezone) if getattr(type, "tz", None) else None
        moments = [_instant(moment, zone) if zone else moment for moment in (self.start, self.stop)]
        try:
            return pa.array(moments).cast(type)
        except pa.ArrowInvalid:
            raise Error(
                f"the partition column is {type}, which cannot hold {self.start} or {self.stop}. "
                "Give a nearer range, in whole seconds."
            ) from None

    def ticks(self, type: pa.DataType) -> list[int]:
        """The same, as the integers that such a column stores."""
        return self.bounds(type).view(f"int{type.bit_width}").to_pylist()


def _instant(moment: datetime, zone: ZoneInfo) -> datetime:
    """When the zone's clocks first show this time or a later one. They skip some in spring."""
    while (late := moment.replace(tzinfo=zone)).utcoffset() < late.replace(fold=1).utcoffset():  # type: ignore[operator]
        moment = moment.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return late


@dataclass(frozen=True)
class Request:
    """What the caller will do with a table. Column names are in lower case."""

    chunk_rows: int
    used: frozenset[str] | None = None  # None when any column may be
    numbers: frozenset[str] = frozenset()  # added up, so never codes
    computed: frozenset[str] = frozenset()  # compared or calculated with, so not text by accident
    pinned: dict[str, pa.DataType] = field(default_factory=dict)  # by earlier segments
    window: Window | None = None
    verbatim: bool = False  # leave text as text
