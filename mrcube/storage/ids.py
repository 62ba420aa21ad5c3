"""Append-only dictionaries that give each value of an exact distinct count its id for good.

A dictionary is a numbered run of sorted files, and a value's id is its position in them. New values
are committed by creating the next file, so two builds never give one id to two values.
"""

import contextlib
import io

import numpy as np
import pyarrow as pa
import xxhash

from mrcube.engine.arrays import Vector, to_arrow
from mrcube.engine.dictionaries import matches
from mrcube.errors import BuildError
from mrcube.storage import files
from mrcube.storage.metadata import StoredFile
from mrcube.storage.store import Store

_MOST_IDS = 1 << 32


def too_many(name: str, max_bytes: int) -> BuildError:
    return BuildError(
        f"the distinct values of {name} take more than the {max_bytes >> 20} MB that a task has "
        "for them. Raise task_memory_mb, or count them with approx_count_distinct."
    )


def assign(
    store: Store, name: str, values: pa.Array, max_bytes: int
) -> tuple[Vector, list[StoredFile]]:
    """The id of each of these sorted values, and the files of the dictionary that has them."""
    folder = f"ids/{xxhash.xxh3_64_hexdigest(f'{name} {values.type}'.lower().encode())}"
    ids, stored, known = np.full(len(values), -1), list[StoredFile](), 0
    while True:
        while files.stat(store.path(path := f"{folder}/{len(stored):06}.arrow")):
            part, file = _read(store, path)
            ours, theirs = matches(values, part)
            ids[ours], known = known + theirs, known + len(part)
            stored.append(file)
        if not len(missing := np.flatnonzero(ids < 0)):
            return ids, stored
        new = values if len(missing) == len(values) else values.take(to_arrow(missing))
        size = sum(file.bytes for file in stored) + new.nbytes
        if size > max_bytes or known + len(new) > _MOST_IDS:
            raise too_many(name, max_bytes)
        with contextlib.suppress(FileExistsError):  # either way, the file is read next
            files.create(store.path(path), _serialized(new))


def _serialized(values: pa.Array) -> bytes:
    sink, batch = io.BytesIO(), pa.record_batch([values], ["value"])
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    sink.write(xxhash.xxh3_64_digest(sink.getbuffer()))
    return sink.getvalue()


def _read(store: Store, path: str) -> tuple[pa.Array, StoredFile]:
    data = files.read(store.path(path))
    file = StoredFile(path, len(data), xxhash.xxh3_64_hexdigest(data))
    if xxhash.xxh3_64_digest(memoryview(data)[:-8]) != data[-8:]:
        raise store.damaged(file, "its checksum is wrong")
    return pa.ipc.open_stream(data).read_next_batch().column(0), file
