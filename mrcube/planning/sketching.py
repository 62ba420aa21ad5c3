"""Count each cuboid's cells: mappers thin them by hash, and reducers sketch what is left.

A sketch takes one item per call, so it cannot be shown every row of every cuboid. At level n a
mapper keeps the cells whose hash, squared, starts with n zero bits. All mappers hash alike, so they
agree on which cells those are, and the sketch's estimate times 2**n estimates the cuboid.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from mrcube.engine.arrays import Vector, looked_up
from mrcube.engine.codes import Coded
from mrcube.engine.cuboids import Cuboid, Tree, base_cuboid, dimensions_of, has, spanning_tree
from mrcube.engine.grouping import group
from mrcube.engine.hashing import hash_values

_SPACE = 1 << 32
_KEPT = 1 << 12  # at least this many cells of a cuboid, for a standard error under 1.6%
_KEPT_IN_ALL = 1 << 19  # where there are few cuboids, their errors do not average out
_KEPT_OF_BASE = 1 << 15  # in a pruned cube it can outweigh all the others
_GRID_PER_ROW = 32  # bytes
_AT_ONCE = 1 << 16  # hashes, so that they stay in the cache


@dataclass(frozen=True)
class Sample:
    level: int
    hashes: Vector


def sample_cuboids(
    columns: Sequence[Coded], cuboids: Sequence[Cuboid]
) -> Iterator[tuple[Cuboid, Sample]]:
    sampler, rows = _Sampler(columns, cuboids), _Rows.of(columns)
    tree = spanning_tree(sampler.base, cuboids, sampler.space)
    return sampler.by_rows(tree, rows, lambda: rows.summed(tree.cuboid), rows.count)


def base_hashes(columns: Sequence[Coded]) -> Vector:
    return _Rows.of(columns).summed(base_cuboid(len(columns)))


@dataclass(frozen=True)
class _Rows:
    """Enough rows to show every cell of some cuboid.

    A cell's hash is the sum of its values' hashes, so a child's is one subtraction away.
    """

    count: int
    codes: dict[int, Vector]
    tables: Sequence[Vector]  # for each dimension, the hash of each value
    _hashes: dict[int, Vector] = field(default_factory=dict)

    @staticmethod
    def of(columns: Sequence[Coded]) -> "_Rows":
        tables = [hash_values(c.values, d).astype(np.uint32) for d, c in enumerate(columns)]
        return _Rows(len(columns[0].codes), dict(enumerate(c.codes for c in columns)), tables)

    def summed(self, cuboid: Cuboid) -> Vector:
        for dimension in set(dimensions_of(cuboid)) - self._hashes.keys():
            self._hashes[dimension] = looked_up(self.tables[dimension], self.codes[dimension])
        hashes = [self._hashes[dimension] for dimension in dimensions_of(cuboid)]
        return reduce(np.add, hashes or [np.zeros(self.count, np.uint32)])


class _Sampler:
    """Walks the tree of cuboids by rows, and by grid once a cuboid has few possible cells."""

    def __init__(self, columns: Sequence[Coded], cuboids: Sequence[Cuboid]) -> None:
        self.base, self.sizes = base_cuboid(len(columns)), [len(c.values) for c in columns]
        self.space = {c: math.prod(self.sizes[d] for d in dimensions_of(c)) for c in cuboids}
        self.kept = max(_KEPT, _KEPT_IN_ALL // len(cuboids))

    def wanted(self, cuboid: Cuboid) -> int:
        return max(self.kept, _KEPT_OF_BASE) if cuboid == self.base else self.kept

    def by_rows(
        self, tree: Tree, rows: _Rows, hashed: Callable[[], Vector], bound: float
    ) -> Iterator[tuple[Cuboid, Sample]]:
        """`bound` is about the most cells that these rows can fall in."""
        cuboid, space = tree.cuboid, self.space[tree.cuboid]
        if rows.count and space <= rows.count * min(tree.nodes, _GRID_PER_ROW):
            yield from self.by_grid(tree, self.grid(cuboid, rows), rows.tables)
            return
        hashes, bound = hashed(), min(bound, space)
        # Dropping repeats costs a few passes over the rows, and saves one for each descendant.
        if 4 * bound < rows.count and (tree.nodes > 4 or bound < 4 * self.wanted(cuboid)):
            codes = {d: rows.codes[d] for d in dimensions_of(cuboid)}
            kept = group(list(codes.values()), rows.count).members
            rows = _Rows(len(kept), {d: c.take(kept) for d, c in codes.items()}, rows.tables)
            hashes = hashes.take(kept)
        sample = _thinned(hashes, min(bound, rows.count), self.wanted(cuboid))
        yield cuboid, sample

        def below(child: Cuboid) -> Vector:
            near = 2 * child.bit_count() >= cuboid.bit_count()
            return hashes - rows.summed(cuboid & ~child) if near else rows.summed(child)

        for child in tree.children:
            cells = len(sample.hashes) << sample.level
            yield from self.by_rows(child, rows, partial(below, child.cuboid), cells)

    def axes(self, cuboid: Cuboid) -> list[int]:
        """Short ones first: they are dropped most often, and NumPy folds outer axes fastest."""
        varied = (dimension for dimension in dimensions_of(cuboid) if self.sizes[dimension] > 1)
        return sorted(varied, key=self.sizes.__getitem__)

    def grid(self, cuboid: Cuboid, rows: _Rows) -> Vector:
        """A flag for each possible cell, set where a row falls."""
        places = np.zeros(rows.count, np.min_scalar_type(self.space[cuboid]))
        for dimension in self.axes(cuboid):
            places *= self.sizes[dimension]
            places += rows.codes[dimension]
        grid = np.zeros(self.space[cuboid], np.uint8)
        grid[places.astype(np.intp)] = 1
        return grid.reshape([self.sizes[dimension] for dimension in self.axes(cuboid)])

    def by_grid(
        self, tree: Tree, grid: Vector, tables: Sequence[Vector]
    ) -> Iterator[tuple[Cuboid, Sample]]:
        level = _level(int(np.count_nonzero(grid.view(bool))), self.wanted(tree.cuboid))
        dimensions = sorted(dimensions_of(tree.cuboid), key=self.sizes.__getitem__)
        yield tree.cuboid, Sample(level, _flagged(grid, [tables[d] for d in dimensions], level))
        axes = self.axes(tree.cuboid)
        for child in tree.children:
            dropped = tuple(n for n, d in enumerate(axes) if not has(child.cuboid, d))
            yield from self.by_grid(child, np.bitwise_or.reduce(grid, dropped), tables)


def _flagged(grid: Vector, tables: list[Vector], level: int) -> Vector:
    """The hashes of a grid's cells that a level keeps, worked out a few lines at a time."""
    across = down = np.zeros(1, np.uint32)
    for table in reversed(tables):
        if len(across) < _AT_ONCE // 16:
            across = np.add.outer(table, across).ravel()
        else:
            down = np.add.outer(table, down).ravel()
    lines, step, found = grid.reshape(len(down), -1), max(_AT_ONCE // len(across), 1), []
    for start in range(0, len(down), step):
        hashes = np.add.outer(down[start : start + step], across).ravel()
        kept = _is_kept(hashes, level) & lines[start : start + step].ravel().view(bool)
        found.append(hashes.take(np.flatnonzero(kept)))
    return np.concatenate(found)


def lowest(hashes: Vector, count: int) -> Vector:
    """A row for each of the lowest distinct hashes, in their order."""
    limit = _distinct(hashes)[:count].max(initial=0)
    rows = np.flatnonzero(hashes <= limit)
    return rows.take(group([hashes.take(rows)], len(rows)).members)


def _level(cells: float, wanted: int) -> int:
    """The highest level that still leaves the wanted number of cells."""
    return max(int(cells / wanted).bit_length() - 1, 0)


def _thinned(hashes: Vector, bound: float, wanted: int) -> Sample:
    while True:
        level = _level(bound, wanted)
        kept = _distinct(_at_level(hashes, level))
        if not level or len(kept) >= 0.9 * wanted:
            return Sample(level, kept)
        bound = len(kept) << level


def _is_kept(hashes: Vector, level: int) -> Vector:
    """The square decides. By the sum itself, cells that share values would be kept in clumps."""
    return hashes * hashes <= (_SPACE - 1) >> level


def _at_level(hashes: Vector, level: int) -> Vector:
    return hashes.take(np.flatnonzero(_is_kept(hashes, level))) if level else hashes


def _distinct(hashes: Vector) -> Vector:
    hashes = np.sort(hashes)
    return np.append(hashes[:1], hashes[1:].compress(hashes[1:] != hashes[:-1]))


def estimate(samples: Iterable[Sample], precise: bool) -> float:
    """A cuboid's cells, from every mapper's sample. Those of the highest level must come first."""
    from datasketches import hll_sketch, tgt_hll_type

    sketch = hll_sketch(17 if precise else 14, tgt_hll_type.HLL_8)
    level, pending = None, list[Vector]()

    def flush() -> None:
        deque(map(sketch.update, _distinct(np.concatenate(pending)).tolist()), 0)
        pending.clear()

    for sample in samples:
        level = sample.level if level is None else level
        if len(pending) == 64:
            flush()
        pending.append(_at_level(sample.hashes, level))
    flush()
    # Past a hundred million cells, enough of them share a 32-bit hash to be worth adding back.
    filled = min(sketch.get_estimate() * 2 ** (level or 0) / _SPACE, 0.999)
    return -_SPACE * math.log1p(-filled)
