"""Hash whole columns. The same value gets the same hash in every task."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_numpy, validity
from mrcube.engine.codes import Coded
from mrcube.engine.texts import Bytes

_AT_ONCE = 1 << 14  # values, so that their words stay in the cache


def scramble(words: Vector) -> Vector:
    """MurmurHash3's finaliser: each input bit flips about half of the output bits."""
    words = (words ^ words >> 33) * np.uint64(0xFF51AFD7ED558CCD)
    words = (words ^ words >> 33) * np.uint64(0xC4CEB9FE1A85EC53)
    return words ^ words >> 33


def hash_values(values: pa.Array, seed: int) -> Vector:
    """A 64-bit hash of each value, NULL included."""
    if not len(values):
        return to_numpy(values, np.uint64)
    salt = scramble(np.array([seed + 1], np.uint64))
    if pa.types.is_integer(values.type):
        hashes = scramble(to_numpy(values).astype(np.uint64) + scramble(salt))
    else:
        parts = (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
        hashes = np.concatenate([_hash_bytes(Bytes(part), salt) for part in parts])
    return np.where(validity(values), hashes, salt) if values.null_count else hashes


def _hash_bytes(content: Bytes, salt: Vector) -> Vector:
    hashes = scramble(content.lengths.astype(np.uint64) + salt)
    rows, position = np.arange(len(hashes)), 0
    while len(rows):
        hashes[rows] = scramble(hashes.take(rows) + content.word(rows, position))
        position += 8
        rows = rows.compress(content.lengths.take(rows) > position)
    return hashes


def hash_rows(columns: Sequence[Coded]) -> Vector:
    """A 64-bit hash of each row. Each distinct value is hashed once."""
    hashes = (hash_values(column.values, n).take(column.codes) for n, column in enumerate(columns))
    return scramble(sum(hashes, np.zeros(len(columns[0].codes), np.uint64)))
