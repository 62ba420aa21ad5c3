"""What a file format provides."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from mrcube.definition.model import Reading
from mrcube.errors import SourceError
from mrcube.sources.discovery import File
from mrcube.sources.table import Dialect, Request, Span, Table
from mrcube.storage import files

T = TypeVar("T")


@dataclass(frozen=True)
class Survey:
    """What a look at the files shows."""

    schemas: dict[str, pa.Schema]  # by file
    spans: list[Span]
    counted: bool = False
    complete: bool = True  # each schema has all of its file's columns
    sample: pa.Table | None = None  # of text columns that may hold something else
    dialect: Dialect = Dialect()  # noqa: RUF009  (it is frozen)

    @staticmethod
    def of(
        found: Sequence[File], seen: Sequence[tuple[pa.Schema, list[Span]]], counted: bool = False
    ) -> "Survey":
        """From each file's own schema and spans."""
        schemas = {file.path: schema for file, (schema, _) in zip(found, seen)}
        return Survey(schemas, [span for _, spans in seen for span in spans], counted)


class Container(ABC):
    """What tasks need of a kind of file."""

    @abstractmethod
    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        """The span, about `size` bytes at a time, with those columns that its file has.

        The `coded` columns are best dictionary-encoded.
        """

    def write(self, table: Table, stem: str, batches: Iterable[pa.Table]) -> list[Span]:
        """Write rows that were read from `table` to files whose paths start with `stem`."""
        path, rows = f"{stem}.parquet", 0
        with files.open_output(path) as sink, pq.ParquetWriter(sink, table.schema) as writer:
            for batch in batches:
                writer.write_table(batch)
                rows += len(batch)
        return [Span(path, 0, 0, rows)]

    def rows_before(self, table: Table, span: Span) -> int:
        """For the row number in a message, so it may be slow."""
        before = Span(span.path, 0, span.start, 0)
        batches = (
            self.read(table, before, table.schema.names[:1], (), 8 << 20) if span.start else ()
        )
        return sum(map(len, batches))


class Format(Container):
    """A kind of file that users bring, and that the driver must look at first."""

    extensions: ClassVar[tuple[str, ...]]
    magic: ClassVar[bytes | None] = None
    typed: ClassVar[bool] = True  # the files tell numbers from text

    @abstractmethod
    def survey(self, found: Sequence[File], reading: Reading, request: Request, key: str) -> Survey:
        """Runs once, in the driver."""


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Say which file a library's error is about."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError) as error:
        if isinstance(error, MemoryError):
            raise
        raise SourceError(
            f"{path} cannot be read: {str(error).strip().rstrip('.')}. If it is damaged or cut "
            "short, copy it again. If it is not data, narrow the path; if it is in another format, "
            "set `format`."
        ) from None


def each(found: Sequence[File], look: Callable[[File], T]) -> list[T]:
    """Look at every file, many at once where each look is a round trip."""

    def named_look(file: File) -> T:
        with naming(file.path):
            return look(file)

    if files.is_local(found[0].path):
        return list(map(named_look, found))
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(named_look, found))


def own_names(
    in_file: Sequence[str], names: Sequence[str] | None, columns: Iterable[str]
) -> dict[str, str]:
    """The file's own name for each of these columns that it has."""
    known = dict(zip(names or in_file, in_file))
    folded = {name.lower(): own for name, own in known.items()}
    found = {column: known.get(column, folded.get(column.lower())) for column in columns}
    return {column: own for column, own in found.items() if own is not None}


def renamed(schema: pa.Schema, names: Sequence[str] | None) -> pa.Schema:
    return pa.schema(zip(names, schema.types)) if names else schema
