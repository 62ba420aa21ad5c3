"""Count each cuboid's cells: mappers thin them by hash, and reducers sketch what is left.

A sketch takes one item per call, so it cannot be shown every row of every cuboid. At level n a
mapper keeps the cells whose hash, squared, starts with n zero bits. All mappers hash alike, so they
agree on which cells those are, and the sketch's estimate times 2**n estimates the cuboid.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mrcube.engine.arrays import Vector
from mrcube.engine.codes import Coded
from mrcube.engine.cuboids import Cuboid, Tree, base_cuboid, dimensions_of, spanning_tree
from mrcube.engine.grouping import group
from mrcube.engine.hashing import hash_values

_SPACE = 1 << 32
_KEPT = 1 << 12  # at least this many cells of a cuboid, for a standard error under 1.6%
_KEPT_IN_ALL = 1 << 19  # where there are few cuboids, their errors do not average out
_KEPT_OF_BASE = 1 << 15  # in a pruned cube it can outweigh all the others


@dataclass(frozen=True)
class Sample:
    level: int
    hashes: Vector  # distinct


@dataclass(frozen=True)
class _Rows:
    """Enough rows to show every cell of some cuboid."""

    codes: dict[int, Vector]
    hashes: dict[int, Vector]

    @staticmethod
    def of(codes: dict[int, Vector], tables: Sequence[Vector]) -> "_Rows":
        return _Rows(codes, {d: tables[d].take(column) for d, column in codes.items()})


def value_hashes(columns: Sequence[Coded]) -> list[Vector]:
    """A cell's hash is the sum of its values' hashes, so a child's is one subtraction away."""
    return [hash_values(column.values, d).astype(np.uint32) for d, column in enumerate(columns)]


def sample_cuboids(
    columns: Sequence[Coded], tables: Sequence[Vector], cuboids: Sequence[Cuboid]
) -> Iterator[tuple[Cuboid, Sample]]:
    base, count = base_cuboid(len(columns)), len(columns[0].codes)
    space = {c: math.prod(len(columns[d].values) for d in dimensions_of(c)) for c in cuboids}
    kept = max(_KEPT, _KEPT_IN_ALL // len(cuboids))

    def visit(
        tree: Tree, rows: _Rows, hashes: Vector, bound: float
    ) -> Iterator[tuple[Cuboid, Sample]]:
        dimensions = dimensions_of(tree.cuboid)
        bound = min(bound, space[tree.cuboid])
        wanted = max(kept, _KEPT_OF_BASE) if tree.cuboid == base else kept
        # Dropping repeats costs a few passes over the rows, and saves one for each descendant.
        if dimensions and 4 * bound < len(hashes) and (tree.nodes > 4 or bound < 4 * wanted):
            members = group([rows.codes[d] for d in dimensions], len(hashes)).members
            rows = _Rows.of({d: rows.codes[d].take(members) for d in dimensions}, tables)
            hashes = hashes.take(members)
        sample = _thinned(hashes, min(bound, len(hashes)), wanted)
        yield tree.cuboid, sample
        for child in tree.children:
            if 2 * child.cuboid.bit_count() >= len(dimensions):
                below = hashes
                for dimension in dimensions_of(tree.cuboid & ~child.cuboid):
                    below = below - rows.hashes[dimension]
            else:
                below = _summed(rows, child.cuboid, len(hashes))
            yield from visit(child, rows, below, len(sample.hashes) << sample.level)

    rows = _Rows.of({d: column.codes for d, column in enumerate(columns)}, tables)
    yield from visit(spanning_tree(base, cuboids, space), rows, _summed(rows, base, count), count)


def base_hashes(columns: Sequence[Coded], tables: Sequence[Vector]) -> Vector:
    rows = _Rows.of({d: column.codes for d, column in enumerate(columns)}, tables)
    return _summed(rows, base_cuboid(len(columns)), len(columns[0].codes))


def lowest(hashes: Vector, count: int) -> Vector:
    """A row for each of the lowest distinct hashes."""
    limit = _distinct(hashes)[:count].max(initial=0)
    rows = np.flatnonzero(hashes <= limit)
    return rows.take(group([hashes.take(rows)], len(rows)).members)


def _summed(rows: _Rows, cuboid: Cuboid, count: int) -> Vector:
    total = np.zeros(count, np.uint32)
    for dimension in dimensions_of(cuboid):
        total += rows.hashes[dimension]
    return total


def _thinned(hashes: Vector, bound: float, wanted: int) -> Sample:
    """The highest level that still leaves the wanted number of cells."""
    while True:
        level = max(int(bound / wanted).bit_length() - 1, 0)
        kept = _distinct(_at_level(hashes, level))
        if not level or len(kept) >= 0.9 * wanted:
            return Sample(level, kept)
        bound = len(kept) << level


def _at_level(hashes: Vector, level: int) -> Vector:
    """The square decides. By the sum itself, cells that share values would be kept in clumps."""
    return hashes.take(np.flatnonzero(hashes * hashes < _SPACE >> level)) if level else hashes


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
