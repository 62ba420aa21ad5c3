"""Text as 64-bit words, which NumPy can hash and sort many times faster than Arrow can text."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import Vector, to_arrow, to_numpy
from mrcube.engine.grouping import Groups

_STEP = 7  # bytes of text in a sort key; its eighth says how many are left
_FEW = 1024  # values, which Arrow sorts in the time that a round takes to start
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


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
        self._shortest = self.lengths.min()

    def word(self, rows: Vector, position: int) -> Vector:
        """The word at a position in each of these rows, with zeros past the value's end."""
        words = self._words[self._starts.take(rows) + position]
        if position + 8 > self._shortest:
            words &= _LOW_BYTES.take(self._left(rows, position))
        return words

    def sort_key(self, rows: Vector, position: int) -> Vector:
        """Orders values that agree up to a position. With the length last, "a" precedes "a\\0"."""
        keys = self.word(rows, position).byteswap(inplace=True)
        keys.view(np.uint8)[::8] = (
            self._left(rows, position) if position + 8 > self._shortest else 8
        )
        return keys

    def _left(self, rows: Vector, position: int) -> Vector:
        return np.minimum(self.lengths.take(rows) - position, 8)


def group_texts(values: pa.Array) -> Groups:
    """Group binary values, none of them NULL, in their order.

    They are sorted on their first bytes, then those that tie on their next bytes, and so on.
    """
    least, greatest = pc.min_max(values).as_py().values()
    content = Bytes(values)
    position = len(os.path.commonprefix([least, greatest]))  # noqa: RUF071
    order, starts = np.arange(len(values)), np.zeros(len(values), bool)
    starts[0] = True
    tied = np.arange(len(values))  # places in `order`
    while len(tied):
        rows, first, last = order.take(tied), starts.take(tied), len(tied) < _FEW
        keys = (
            dense_ranks(values.take(to_arrow(rows))) if last else content.sort_key(rows, position)
        )
        if (~first[1:] & (keys[1:] != keys[:-1])).any():
            moves = np.argsort(keys)
            if first[1:].any():  # each run of ties stays where it is
                runs = Groups.of_runs(first)
                moves = moves.take(Groups(runs.numbers.take(moves), runs.members).order())
            order[tied], keys = rows.take(moves), keys.take(moves)
            first[1:] |= keys[1:] != keys[:-1]
            starts[tied] = first
        alone = first & np.append(first[1:], True)
        tied, position = tied[~alone & (keys & 0xFF > _STEP) & (not last)], position + _STEP
    return Groups.of_runs(starts).unsorted(order)


def dense_ranks(values: pa.Array) -> Vector:
    return to_numpy(pc.rank(values, tiebreaker="dense"))
