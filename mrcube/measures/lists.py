"""States that hold a list for each cell, as flat arrays: the items, and the cell of each."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import Vector, to_arrow, to_numpy, validity
from mrcube.engine.codes import Coded
from mrcube.engine.dictionaries import in_order, recode
from mrcube.engine.grouping import Groups, group


def lengths(lists: pa.ListArray) -> Vector:
    return np.diff(to_numpy(lists.offsets)) if len(lists) else np.empty(0, np.int32)


def of_lengths(counts: Vector, items: pa.Array) -> pa.ListArray:
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return pa.ListArray.from_arrays(to_arrow(offsets), items)


def of_values(values: pa.Array) -> pa.ListArray:
    """A list of one for each value, and an empty one for NULL."""
    if values.null_count:
        return of_lengths(validity(values).astype(np.int32), values.drop_null())
    return of_lengths(np.ones(len(values), np.int32), values)


def owners(lists: pa.ListArray, groups: Groups) -> Vector:
    """The group that each item falls in."""
    return groups.numbers.repeat(lengths(lists))


def as_numbers(items: pa.Array) -> tuple[Vector, pa.Array]:
    """A number for each item that is equal where they are, and the items in a form quick to take.

    Text is coded by the first fold in a task, and stays coded for all the later ones.
    """
    if isinstance(items, pa.DictionaryArray) and not items.null_count:
        return to_numpy(items.indices), items
    if pa.types.is_integer(items.type) and not items.null_count:
        return to_numpy(items), items
    coded = in_order(items)
    return coded.codes, Coded(coded.codes.astype(np.int32), coded.values).to_arrow()


def union(lists: pa.ListArray, groups: Groups) -> pa.ListArray:
    """Each group's distinct items."""
    cells = owners(lists, groups)
    numbers, items = as_numbers(lists.flatten())
    kept = group([cells, numbers], len(cells)).members
    return of_lengths(
        np.bincount(cells.take(kept), minlength=len(groups)), items.take(to_arrow(kept))
    )


def concatenation(lists: pa.ListArray, groups: Groups) -> pa.ListArray:
    """All of each group's items, in row order."""
    counts = np.bincount(groups.numbers, lengths(lists), len(groups)).astype(np.int32)
    return of_lengths(counts, lists.take(to_arrow(groups.order())).flatten())


def with_ids(lists: pa.ListArray, values: pa.Array, ids: pa.Array) -> pa.ListArray:
    """Each item replaced by its id."""
    return of_lengths(lengths(lists), ids.take(to_arrow(recode(in_order(lists.flatten()), values))))


def slices(lists: pa.ListArray, items: Any) -> Iterator[Any]:
    """Each cell's part of `items`, which is the flattened lists in any form that can be sliced."""
    ends = np.cumsum(lengths(lists)).tolist()
    return map(items.__getitem__, map(slice, [0, *ends], ends))


def serialized(lists: pa.ListArray, write: Callable[[pa.ListArray], Iterable[bytes]]) -> pa.Array:
    """Each cell's bytes, from a library that takes one cell at a time.

    Most cells of a sparse cuboid hold one item or none, and those are written once for each value.
    """
    counts = lengths(lists)
    singles, others = np.flatnonzero(counts == 1), np.flatnonzero(counts > 1)
    numbers, items = as_numbers(lists.take(to_arrow(singles)).flatten())
    values = group([numbers], len(numbers))
    distinct = of_lengths(
        np.minimum(np.arange(len(values) + 1), 1), items.take(to_arrow(values.members))
    )
    written = pa.array([*write(distinct), *write(lists.take(to_arrow(others)))], pa.binary())
    positions = np.zeros(len(lists), np.intp)
    positions[singles] = 1 + values.numbers
    positions[others] = len(distinct) + np.arange(len(others))
    return written.take(to_arrow(positions))
