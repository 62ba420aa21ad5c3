"""What text formats share: compression, byte spans, and reading whole lines."""

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import whole
from mrcube.sources.discovery import File
from mrcube.sources.table import Span
from mrcube.storage import files

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
BLOCK = 1 << 20
LINE_END = re.compile(rb"[\r\n]")
_LOOKAHEAD = 256 << 10
_COMPRESSION = 4  # a guess, which only sizes chunks


def codec_of(path: str) -> str | None:
    return CODECS.get("." + path.lower().rpartition(".")[2])


def is_cuttable(path: str, encoding: str) -> bool:
    return not codec_of(path) and encoding == "utf-8"


def open_text(path: str, encoding: str) -> pa.NativeFile:
    """The file as UTF-8."""
    stream = pa.input_stream(files.open_input(path), compression=codec_of(path))
    return pa.transcoding_input_stream(stream, encoding, "utf-8")


def head(path: str, encoding: str, size: int) -> bytes:
    """Whole lines from the start of a file."""
    with open_text(path, encoding) as stream:
        data = stream.read(size)
    return (data if len(data) < size else data[: last_line_end(data)]).removeprefix(codecs.BOM_UTF8)


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1


def spans_of(file: File, encoding: str, row_bytes: float, chunk_rows: int) -> list[Span]:
    rows = math.ceil(file.size * (_COMPRESSION if codec_of(file.path) else 1) / row_bytes)
    count = math.ceil(rows / chunk_rows) if is_cuttable(file.path, encoding) else 1
    cuts = [file.size * n // count for n in range(count + 1)]
    return [Span(file.path, start, stop, rows // count) for start, stop in pairwise(cuts)]


def blocks(
    span: Span, encoding: str, boundary: re.Pattern[bytes], skip: int = 0
) -> Iterator[bytes]:
    """The span in blocks of whole lines, less the `skip` bytes of text that start the file.

    Neighbours agree on where one ends and the next starts: the first `boundary` past the cut.
    """
    with open_text(span.path, encoding) as stream:
        if stream.read(3) == codecs.BOM_UTF8:
            skip += 3
    cuttable = is_cuttable(span.path, encoding)
    with files.open_input(span.path) if cuttable else open_text(span.path, encoding) as stream:
        left = math.inf
        if cuttable:
            start, stop = (
                max(_aligned(stream, c, boundary), skip) for c in (span.start, span.stop)
            )
            stream.seek(start)
            left = stop - start
        elif skip:
            stream.read(skip)
        rest = b""
        while left > 0 and (data := stream.read(min(BLOCK, left))):
            left -= len(data)
            end = last_line_end(data) if left else len(data)
            if end:
                yield b"".join([rest, memoryview(data)[:end]])
            rest = data[end:] if end else rest + data
        if rest:
            yield rest


def _aligned(file: pa.NativeFile, cut: int, boundary: re.Pattern[bytes]) -> int:
    while 0 < cut < file.size():
        ahead = file.read_at(min(_LOOKAHEAD, file.size() - cut), cut)
        if match := boundary.search(ahead) or LINE_END.search(ahead):
            return cut + match.end()
        cut += len(ahead)
    return cut


def as_bytes(texts: pa.Array, separator: str) -> bytes:
    together = pa.ListArray.from_arrays([0, len(texts)], whole(texts))
    return pc.binary_join(together, separator)[0].as_buffer().to_pybytes()


def write(path: str, batches: Iterable[pa.Array]) -> int:
    """Write each text as a line, and count them."""
    count = 0
    with files.open_output(path) as sink:
        for lines in filter(len, batches):
            sink.write(as_bytes(lines, "\n") + b"\n")
            count += len(lines)
    return count
