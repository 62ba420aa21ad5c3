"""Append-only dictionaries that give each value of an exact distinct count its id for good.

A dictionary is a numbered run of files, and a value's id is its position in them. New values are
committed by creating the next file, so two builds never give one id to two values.
"""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from mrcube.engine.arrays import Vector, to_arrow, to_numpy, validity, whole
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
    """The id of each of these distinct values, and the files of the dictionary that has them."""
    folder = f"ids/{xxhash.xxh3_64_hexdigest(f'{name} {values.type}'.lower().encode())}"
    parts, stored = [values[:0]], list[StoredFile]()
    while True:
        while files.stat(store.path(path := f"{folder}/{len(stored):06}.arrow")):
            part, file = _read(store, path)
            parts.append(part)
            stored.append(file)
        known = pa.chunked_array(parts)
        ids = _positions(values, known)
        new = values.take(to_arrow(np.flatnonzero(ids < 0)))
        if not len(new):
            return ids, stored
        if known.nbytes + new.nbytes > max_bytes or len(known) + len(new) > _MOST_IDS:
            raise too_many(name, max_bytes)
        data = _serialized(new)
        with contextlib.suppress(FileExistsError):  # either way, the file is read next
            files.create(store.path(path), data + xxhash.xxh3_64_digest(data))


def _positions(values: pa.Array, known: pa.ChunkedArray) -> Vector:
    """Where each of these distinct values is among the known ones, or -1."""
    found = whole(pc.index_in(known, value_set=values))
    rows = np.flatnonzero(validity(found)) if found.null_count else np.arange(len(found))
    table = np.full(len(values), -1)
    table[to_numpy(found).take(rows)] = rows
    return table


def _serialized(values: pa.Array) -> bytes:
    sink, batch = pa.BufferOutputStream(), pa.record_batch([values], ["value"])
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _read(store: Store, path: str) -> tuple[pa.Array, StoredFile]:
    data = files.read(store.path(path))
    file = StoredFile(path, len(data), xxhash.xxh3_64_hexdigest(data))
    if xxhash.xxh3_64_digest(memoryview(data)[:-8]) != data[-8:]:
        raise store.damaged(file, "its checksum is wrong")
    return pa.ipc.open_stream(data).read_next_batch().column(0), file
