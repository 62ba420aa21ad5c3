"""The kernel: cells of one cuboid, and the walk that computes a tree of cuboids from them."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, concatenated, looked_up, narrowed, to_arrow, to_numpy
from mrcube.engine.cuboids import Cuboid, Tree, cuboid_of, has
from mrcube.engine.grouping import Groups, group


class Folder(Protocol):
    """All that the kernel needs of a measure."""

    def fold(self, state: pa.Array, groups: Groups) -> pa.Array: ...


@dataclass(frozen=True)
class Cells:
    """A column of codes for each dimension, in key order, and a column of state for each folder.

    Cells that come out of `roll_up` are distinct, and sorted by key.
    """

    codes: dict[int, Vector]
    states: tuple[pa.Array, ...]

    def __len__(self) -> int:
        return len(self.states[0])

    @property
    def cuboid(self) -> Cuboid:
        return cuboid_of(self.codes)

    @cached_property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*self.codes.values(), *self.states))

    def slice(self, start: int, stop: int) -> "Cells":
        codes = {dimension: column[start:stop] for dimension, column in self.codes.items()}
        return Cells(codes, tuple(state[start:stop] for state in self.states))

    def position(self, key: Sequence[int]) -> int:
        """How many of these sorted cells come before the given leading codes."""
        columns = list(self.codes.values())[: len(key)]
        return bisect_left(range(len(self)), list(key), key=lambda i: [c.item(i) for c in columns])

    def roll_up(self, cuboid: Cuboid, folders: Sequence[Folder]) -> "Cells":
        """Fold the cells that agree on the cuboid's dimensions."""
        kept = {dimension: c for dimension, c in self.codes.items() if has(cuboid, dimension)}
        groups = group(list(kept.values()), len(self))
        return Cells(
            {dimension: looked_up(column, groups.members) for dimension, column in kept.items()},
            tuple(folder.fold(state, groups) for folder, state in zip(folders, self.states)),
        )

    def to_batch(self) -> pa.RecordBatch:
        """The cells in few bytes, for the shuffle."""
        columns = [*map(to_arrow, self.codes.values()), *map(narrowed, self.states)]
        names = [*map(str, self.codes), *[""] * len(self.states)]
        return pa.RecordBatch.from_arrays(columns, names)

    @staticmethod
    def from_batch(batch: pa.RecordBatch) -> "Cells":
        columns = list(zip(batch.schema.names, batch.columns))
        codes = {int(name): to_numpy(column) for name, column in columns if name}
        return Cells(codes, tuple(column for name, column in columns if not name))


def concatenate(pieces: Sequence[Cells]) -> Cells:
    if len(pieces) == 1:
        return pieces[0]
    codes = {d: np.concatenate([piece.codes[d] for piece in pieces]) for d in pieces[0].codes}
    return Cells(codes, tuple(map(concatenated, zip(*(piece.states for piece in pieces)))))


def merge(pieces: Iterable[Cells], folders: Sequence[Folder], max_bytes: int) -> Cells:
    """Fold pieces of one cuboid in the order given, holding few unfolded bytes at a time."""
    held: list[Cells] = []
    unfolded = 0
    for piece in pieces:
        if unfolded > max_bytes:
            held, unfolded = [concatenate(held).roll_up(piece.cuboid, folders)], 0
        held.append(piece)
        unfolded += piece.nbytes
    held = [concatenate(held)]
    return held[0].roll_up(held[0].cuboid, folders)


def descend(cells: Cells, tree: Tree, folders: Sequence[Folder]) -> Iterator[Cells]:
    """Yield the tree's root, which is `cells`, and every cuboid below it.

    A parent is let go once its last and largest subtree starts, so at most log2(nodes) are held.
    """
    yield cells
    while tree.children:
        *others, tree = tree.children
        for child in others:
            yield from descend(cells.roll_up(child.cuboid, folders), child, folders)
        cells = cells.roll_up(tree.cuboid, folders)
        yield cells
