"""What travels between tasks. Hadoop streaming moves lines, so batches go as base64."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa
import pybase64

from mrcube import errors
from mrcube.storage import codec
from mrcube.storage.metadata import Task

_BLOCK_BYTES = 3 << 20
_HASH_SPACE = 1 << 31


@dataclass(frozen=True)
class Block:
    """Data for a reducer. A key's blocks arrive sorted by `order`, on every runner."""

    order: tuple[int, ...]
    data: bytes | pa.Buffer

    @staticmethod
    def cut(order: tuple[int, ...], batch: pa.RecordBatch) -> Iterator["Block"]:
        """A batch as blocks that are short enough to be lines. There is at least one."""
        count = max(min(-(-batch.nbytes // _BLOCK_BYTES), len(batch)), 1)
        for n in range(count):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch[len(batch) * n // count : len(batch) * (n + 1) // count])
            yield Block((*order, n), sink.getvalue())

    def batch(self) -> pa.RecordBatch:
        return pa.ipc.open_stream(self.data).read_next_batch()


class Report(msgspec.Struct, frozen=True):
    """A task's output. Only the winning attempt's is kept, so only the files it names count."""

    task: Task
    figures: msgspec.Raw


class Failure(msgspec.Struct, frozen=True):
    """A task's own error, which it leaves in the scratch folder for the driver."""

    kind: str
    message: str

    @staticmethod
    def of(error: BaseException) -> "Failure":
        if isinstance(error, errors.Error):
            return Failure(type(error).__name__, str(error))
        if isinstance(error, MemoryError):
            return Failure("BuildError", "a task ran out of memory. Lower task_memory_mb.")
        if isinstance(error, OSError):
            return Failure("BuildError", errors.explain(error))
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Failure("BuildError", f"{error!r} at {Path(place.filename).name}:{place.lineno}")

    def error(self) -> errors.Error:
        return getattr(errors, self.kind)(self.message)


class TaskProtocol:
    """A mapper's input: a line with the number of its task in the plan."""

    def read(self, line: bytes) -> tuple[None, int]:
        return None, int(line.split()[-1])  # Hadoop puts the line's offset first

    def write(self, key: None, task: int) -> bytes:
        return b"%d" % task


class ShuffleProtocol:
    """key, order and data. A mapper's report rides along as a block with no order."""

    def __init__(self, reducers: int) -> None:
        self._reducers = max(reducers, 1)

    def read(self, line: bytes) -> tuple[int, Block]:
        key, order = line[:256].split(b"\t", 2)[:2]
        data = pybase64.b64decode(memoryview(line)[len(key) + len(order) + 2 :], validate=True)
        return int(key[:6]), Block(tuple(int(n, 16) for n in order.split(b".")[1:]), data)

    def write(self, key: int, block: Block) -> bytes:
        order = b"".join(b".%08x" % n for n in block.order)
        data = pybase64.b64encode(block.data)
        return b"\t".join([routed(key, self._reducers), b"-" + order, data])


class ReportProtocol:
    def read(self, line: bytes) -> tuple[None, Report]:
        return None, codec.loads(line, Report)

    def write(self, key: None, report: Report) -> bytes:
        # Hadoop would take a tab for the end of a key, and JSON never holds a bare one.
        return codec.dumps(report)


def routed(key: int, reducers: int) -> bytes:
    """The key, with a suffix that makes Hadoop send it to reducer `key % reducers`.

    KeyFieldBasedPartitioner reads a key's bytes as digits in base 31. So four more digits can add
    any amount below 31**4 to its hash, and one such amount gives the remainder that is wanted.
    """
    prefix, hashed = b"%06d" % key, 0
    for byte in prefix + b"0000":
        hashed = (31 * hashed + byte) % _HASH_SPACE
    extra = (key - hashed) % reducers
    if hashed + extra >= _HASH_SPACE:
        extra = _HASH_SPACE - hashed + key % reducers
    return prefix + bytes(ord("0") + extra // 31**place % 31 for place in (3, 2, 1, 0))
