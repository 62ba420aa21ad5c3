"""Fold the records that agree on every dimension early, so that the later steps see few."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise

import numpy as np

from mrcube.engine.grouping import Groups, group
from mrcube.measures.layout import Layout
from mrcube.planning.pieces import Piece
from mrcube.sources.table import Chunk, as_chunk

_WORTH_COLLAPSING = 1 << 15  # records
_FEWEST_TASKS = 8
_MOST_CHUNKS = 16  # in a task


def bundled(chunks: Sequence[Chunk]) -> tuple[Chunk, ...]:
    """Neighbouring chunks as one task, which can then collapse them together.

    The count of tasks does not follow the cores, so floats are added in one order everywhere.
    """
    tasks = max(_FEWEST_TASKS, -(-len(chunks) // _MOST_CHUNKS))
    cuts = pairwise(len(chunks) * n // tasks for n in range(tasks + 1))
    return tuple(as_chunk(chain(*chunks[start:stop])) for start, stop in cuts if start < stop)


def collapsed(
    pieces: Iterable[Piece], layout: Layout, max_rows: int, max_bytes: int
) -> Iterator[Piece]:
    """Each piece that halves is collapsed, and then folded into the next ones that do."""
    held: list[Piece] = []
    for piece, halved in map(partial(_halved, layout=layout), pieces):
        if not halved:
            yield piece
            continue
        held.append(piece)
        if sum(map(len, held)) > max_rows or sum(each.nbytes for each in held) > max_bytes:
            held = _merged(held, layout, max_rows)
            if 2 * len(held[0]) > max_rows or 2 * held[0].nbytes > max_bytes or len(held) > 1:
                yield from held
                held = []
    yield from _merged(held, layout, max_rows)


def _halved(piece: Piece, layout: Layout) -> tuple[Piece, bool]:
    if len(piece) >= _WORTH_COLLAPSING and 2 * len(groups := _groups(piece)) <= len(piece):
        return _folded(piece, groups, layout), True
    return piece, False


def _merged(pieces: list[Piece], layout: Layout, max_rows: int) -> list[Piece]:
    """As one piece, unless a record would then stand for more rows than a split may hold."""
    if len(pieces) < 2:
        return pieces
    together = Piece.joined(pieces)
    groups = _groups(together)
    if groups.reduce(np.add, together.rows, 0).max() > max_rows:
        return pieces
    return [_folded(together, groups, layout)]


def _groups(piece: Piece) -> Groups:
    return group([column.codes for column in piece.dimensions], len(piece))


def _folded(piece: Piece, groups: Groups, layout: Layout) -> Piece:
    return Piece(
        [column.take(groups.members) for column in piece.dimensions],
        [each.fold(state, groups) for each, state in zip(layout.aggregates, piece.states)],
    )
