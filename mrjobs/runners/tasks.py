"""One task of the local runner, as a worker runs it.

A mapper's output stays in the file that it was written to. The driver sorts an index of the lines,
and each reducer reads its own from where they lie.
"""

import os
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple


class Line(NamedTuple):
    """These sort as Hadoop sorts lines: by their first two fields."""

    key: bytes
    order: bytes
    path: str
    offset: int
    length: int


class _Indexer:
    """Stands for standard output, to which mrjob writes a line and then its end."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.lines = file, list[Line]()

    def write(self, data: bytes) -> None:
        if data != b"\n":
            key, order, *_ = *data[:256].split(b"\t", 2), b""
            self.lines.append(Line(key, order, self.file.name, self.file.tell(), len(data)))
        self.file.write(data)


@dataclass(frozen=True)
class LocalTask:
    job: str  # module:class
    args: tuple[str, ...]
    input: Sequence[bytes] | Sequence[Line]
    output: str

    def __call__(self) -> list[Line]:
        with open(self.output, "wb") as file:
            indexer = _Indexer(file)
            _job(self.job, self.args).sandbox(stdin=_fetched(self.input), stdout=indexer).execute()
        return indexer.lines


@lru_cache(1)
def _job(name: str, args: tuple[str, ...]) -> Any:
    """Kept between tasks, with the plan and the dictionaries that it has loaded."""
    return pkgutil.resolve_name(name)(list(args))


def _fetched(lines: Iterable[bytes | Line]) -> Iterator[bytes]:
    for line in lines:
        if isinstance(line, bytes):
            yield line
        else:
            with open(line.path, "rb", buffering=0) as file:
                yield os.pread(file.fileno(), line.length, line.offset)
