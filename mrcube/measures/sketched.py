"""What the measures that are stored as DataSketches sketches share."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import to_arrow
from mrcube.engine.grouping import Groups
from mrcube.measures import lists
from mrcube.measures.base import Aggregate, State


class Sketched(Aggregate):
    """A cell holds raw items, which fold as flat arrays, until they are many: then a sketch."""

    nullable = False
    most_items: ClassVar[int]

    @abstractmethod
    def fold_items(self, items: pa.ListArray, groups: Groups) -> pa.ListArray: ...

    @abstractmethod
    def sketches(self, items: pa.ListArray) -> Iterable[bytes]:
        """A sketch of each cell's items."""

    @abstractmethod
    def merged(self, sketches: Sequence[bytes]) -> bytes: ...

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        return pa.binary()

    def of_values(self, values: pa.Array) -> State:
        return _state(lists.of_values(values), pa.nulls(len(values), pa.binary()))

    def fold(self, state: State, groups: Groups) -> State:
        items, sketches = state.flatten()
        items, held = self.fold_items(items, groups), lists.of_values(sketches)
        counts = lists.lengths(items)
        large = counts > self.most_items
        large[lists.owners(held, groups)] = True
        if not large.any():
            return _state(items, pa.nulls(len(groups), pa.binary()))
        cells = to_arrow(np.flatnonzero(large))
        earlier = lists.concatenation(held, groups).take(cells).to_pylist()
        parts = zip(self.sketches(items.take(cells)), earlier)
        made = pa.array([self.merged([new, *old]) if old else new for new, old in parts], "binary")
        small = items.take(to_arrow(np.flatnonzero(~large))).flatten()
        places = to_arrow(np.cumsum(large, dtype=np.intp) - 1, large)
        return _state(lists.of_lengths(np.where(large, 0, counts), small), made.take(places))

    def store(self, state: State, type: pa.DataType) -> pa.Array:
        items, sketches = state.flatten()
        small = lists.serialized(items, self.sketches)
        if sketches.null_count == len(sketches):
            return small
        return sketches.fill_null(small)

    def restore(self, column: pa.Array) -> State:
        return _state(
            lists.of_lengths(np.zeros(len(column), np.int32), pa.array([], pa.int64())), column
        )


def _state(items: pa.ListArray, sketches: pa.Array) -> State:
    return pa.StructArray.from_arrays([items, sketches], ["items", "sketch"])


def present(groups: pa.ListArray) -> Iterable[list[Any]]:
    """Each group's sketches, as a query hands them over: with NULL for the cells filtered out."""
    return (list(filter(None, cells or ())) for cells in groups.to_pylist())
