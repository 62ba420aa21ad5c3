"""Cut rows into even splits: where they lie, or by dealing them out at random or by value."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrcube.engine.arrays import Vector, to_arrow, to_numpy, whole
from mrcube.engine.codes import encode
from mrcube.engine.hashing import hash_rows, scramble
from mrcube.sources.table import Chunk, Span


def split_count(rows: int, limit: int) -> int:
    return max(-(-rows // limit), 1)


def evened(pieces: Sequence[Span], limit: int) -> list[Chunk]:
    """Even splits made of slices of the flat table's pieces, so that no data moves.

    A collapsed piece cannot be cut by source rows. It stays whole, and is little work anyway.
    """
    left = sum(piece.rows for piece in pieces)
    splits: list[list[Span]] = []
    room = held = 0
    for piece in filter(lambda piece: piece.rows, pieces):
        while piece.rows:
            collapsed = piece.rows != piece.stop - piece.start
            if room <= 0 or (collapsed and held and held + piece.rows > limit):
                splits.append([])
                room, held = -(-left // split_count(left, limit)), 0
            fits = collapsed or piece.rows <= room
            taken = piece if fits else replace(piece, stop=piece.start + room, rows=room)
            splits[-1].append(taken)
            room, held, left = room - taken.rows, held + taken.rows, left - taken.rows
            piece = replace(piece, start=taken.stop, rows=piece.rows - taken.rows)
    return [tuple(split) for split in splits] or [tuple(pieces)]


def cut_by_rows(piece: Span, rows: Vector, limit: int) -> list[Span]:
    """A collapsed piece as even spans within the limit, given the rows behind each record."""
    ends, spans, start, done = np.cumsum(rows), list[Span](), 0, 0
    while (left := piece.rows - done) > limit:
        share = -(-left // split_count(left, limit))
        even, full = ends.searchsorted([done + share, done + limit + 1]).tolist()
        stop = max(min(even + 1, full), start + 1)
        spans.append(replace(piece, start=start, stop=stop, rows=int(ends[stop - 1]) - done))
        start, done = stop, int(ends[stop - 1])
    return [*spans, replace(piece, start=start, rows=left)]


def at_random(first_row: int, rows: int, splits: int) -> Vector:
    """A split for each of the table's rows from `first_row` on. It depends on nothing else.

    Each round of `splits` rows gives every split one row, so splits differ by one row at most.
    The round's number picks the permutation, so a retried task deals exactly as before.
    """
    rounds, seats = np.divmod(np.arange(first_row, first_row + rows, dtype=np.uint64), splits)
    return ((scramble(rounds) % splits + seats) % splits).astype(np.intp)


def value_hashes(rows: pa.Table, columns: Sequence[str]) -> Vector:
    """Stand-ins for values. Two that collide are merely kept together."""
    return hash_rows([encode(whole(rows[name])) for name in columns])


def tally(hashes: Vector, rows: Vector) -> pa.RecordBatch:
    """Each hash once, in order, with its rows."""
    distinct, numbers = np.unique(hashes, return_inverse=True)
    counts = np.bincount(numbers, rows, len(distinct)).astype(np.int64)
    return pa.record_batch({"hash": to_arrow(distinct), "rows": to_arrow(counts)})


def added(tallies: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    both = pa.concat_batches(tallies)
    return tally(to_numpy(both["hash"]), to_numpy(both["rows"]))


def seat_values(total: pa.RecordBatch, limit: int) -> Vector:
    """The first seat of each value, where split n has the seats from n * limit on.

    A value that would straddle two splits starts a new one, so only one above the limit is cut.
    """
    rows = to_numpy(total["rows"])
    ends = np.cumsum(rows)
    starts, seats = ends - rows, np.empty(len(rows), np.int64)
    first = free = 0
    while first < len(rows):
        room = split_count(int(rows[first]), limit) * limit
        last = int(np.searchsorted(ends, starts[first] + room, side="right"))
        seats[first:last] = free + starts[first:last] - starts[first]
        first, free = last, free + room
    return seats


class ValueDealer:
    """Deals a chunk's rows by value, from the chunk's first seat for each value."""

    def __init__(self, seats: pa.RecordBatch, limit: int) -> None:
        self._hashes, self._seats = to_numpy(seats["hash"]), to_numpy(seats["seat"]).copy()
        self._limit = limit

    def deal(self, hashes: Vector) -> Vector:
        values = np.searchsorted(self._hashes, hashes)
        order = np.argsort(values, kind="stable")
        counts = np.bincount(values, minlength=len(self._seats))
        seats = np.empty(len(values), np.int64)
        seats[order] = np.arange(len(values)) + np.repeat(
            self._seats - (np.cumsum(counts) - counts), counts
        )
        self._seats += counts
        return seats // self._limit
