"""Hash whole columns. The same value gets the same hash in every task."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_numpy, validity
from mrcube.engine.codes import Coded


def scramble(words: Vector) -> Vector:
    """MurmurHash3's finaliser: each input bit flips about half of the output bits."""
    words = (words ^ words >> 33) * np.uint64(0xFF51AFD7ED558CCD)
    words = (words ^ words >> 33) * np.uint64(0xC4CEB9FE1A85EC53)
    return words ^ words >> 33


class Bytes:
    """The bytes of each value of a column, read eight at a time."""

    def __init__(self, values: pa.Array) -> None:
        if pa.types.is_boolean(values.type):
            values = values.cast(pa.uint8())
        if values.type in (pa.string(), pa.binary()):
            bounds = np.frombuffer(
                values.buffers()[1], np.int32, len(values) + 1, values.offset * 4
            )
        else:
            bounds = (values.offset + np.arange(len(values) + 1)) * values.type.byte_width
        data = np.frombuffer(values.buffers()[-1] or b"", np.uint8)[bounds[0] : bounds[-1]]
        padded = np.concatenate([data, np.zeros(8, np.uint8)])
        self._words: Vector = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
        self._starts = bounds[:-1].astype(np.intp) - bounds[0]
        self.lengths = np.diff(bounds).astype(np.intp)

    def word(self, rows: Vector, position: int | Vector) -> Vector:
        """The word at a position in each of these rows, with zeros past the value's end."""
        lengths = self.lengths[rows]
        spare = 8 * (8 - np.clip(lengths - position, 0, 8)).astype(np.uint64)
        words = self._words[self._starts[rows] + np.minimum(position, lengths)]
        return words << spare >> spare  # NumPy defines a shift by 64 as zero


def hash_values(values: pa.Array, seed: int) -> Vector:
    """A 64-bit hash of each value, NULL included."""
    if not len(values):
        return to_numpy(values, np.uint64)
    salt = scramble(np.array([seed + 1], np.uint64))
    if pa.types.is_integer(values.type):
        hashes = scramble(to_numpy(values).astype(np.uint64) + scramble(salt))
    else:
        hashes = _hash_bytes(Bytes(values), salt)
    return np.where(validity(values), hashes, salt) if values.null_count else hashes


def _hash_bytes(content: Bytes, salt: Vector) -> Vector:
    hashes = scramble(content.lengths.astype(np.uint64) + salt)
    rows, position = np.arange(len(hashes)), 0
    while len(rows):
        hashes[rows] = scramble(hashes[rows] + content.word(rows, position))
        position += 8
        rows = rows.compress(content.lengths[rows] > position)
    return hashes


def hash_rows(columns: Sequence[Coded]) -> Vector:
    """A 64-bit hash of each row. Each distinct value is hashed once."""
    hashes = (hash_values(column.values, n).take(column.codes) for n, column in enumerate(columns))
    return scramble(sum(hashes, np.zeros(len(columns[0].codes), np.uint64)))
