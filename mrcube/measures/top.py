"""top_n(key, sum(x), n): a cell's n keys with the largest sums, and a bound on all the others.

While cubing a cell keeps every key, so its stored sums are exact. Only when stored cells are
folded, by a query or a merge, can a key be missing from some of them. Its `slack` then says how
far its sum may fall short.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import Vector, plain, to_arrow, to_numpy, validity
from mrcube.engine.codes import canonical
from mrcube.engine.grouping import Groups, group
from mrcube.errors import DefinitionError
from mrcube.measures import integers, lists
from mrcube.measures.base import Aggregate, Measure, State, expect, split_arguments
from mrcube.measures.total import Sum

_SUM = Sum(("the value",))


@dataclass(frozen=True)
class _Cells:
    counts: Vector  # of each cell's entries
    rest: Vector  # no key that a cell leaves out has a larger sum there; NaN if it leaves none out
    keys: pa.Array
    sums: State
    slack: Vector  # NaN where the sum is exact

    @staticmethod
    def of(state: State) -> "_Cells":
        entries, rest = state.flatten()
        keys, sums, slack = entries.flatten().flatten()
        return _Cells(lists.lengths(entries), _with_nan(rest), keys, sums, _with_nan(slack))

    def state(self) -> State:
        columns = [self.keys, self.sums, to_arrow(self.slack, ~np.isnan(self.slack))]
        entries = lists.of_lengths(
            self.counts, pa.StructArray.from_arrays(columns, ["key", "sum", "slack"])
        )
        return pa.StructArray.from_arrays(
            [entries, to_arrow(self.rest, ~np.isnan(self.rest))], ["top", "rest"]
        )

    def ceilings(self) -> Vector:
        """The most that each entry's sum can be, in the state's own units."""
        known = _ranked(self.sums)
        with np.errstate(invalid="ignore"):
            loose = np.where(known == -np.inf, 0, known) + self.slack
            ceilings = np.where(np.isnan(self.slack), known, loose)
            # Past 2**53 a double no longer holds every integer, so round up.
            return np.where(
                np.isfinite(ceilings) & (abs(ceilings) > 2.0**53),
                ceilings + abs(ceilings) * 1e-12,
                ceilings,
            )

    def best(self, n: int) -> "_Cells":
        """Each cell's n largest sums, largest first."""
        cells, ranks = np.arange(len(self.counts)).repeat(self.counts), _ranked(self.sums)
        near = np.flatnonzero(ranks >= self._floors(ranks, n).take(cells))
        entries = pa.table({"cell": to_arrow(cells), "rank": to_arrow(ranks), "sum": self.sums})
        keys = [("cell", "ascending"), ("rank", "descending"), ("sum", "descending")]
        order = to_numpy(pc.sort_indices(entries.take(to_arrow(near)), keys), np.int64)
        kept = near.take(order[_places(np.bincount(cells.take(near))) < n])
        rest, dropped = self.rest.copy(), self.ceilings()
        dropped[kept] = np.nan
        np.fmax.at(rest, cells, dropped)
        rows = to_arrow(kept)
        return _Cells(
            np.minimum(self.counts, n),
            rest,
            self.keys.take(rows),
            self.sums.take(rows),
            self.slack[kept],
        )

    def _floors(self, ranks: Vector, n: int) -> Vector:
        """A rank that each cell's n best reach: deal its entries into n hands, and take the
        lowest of their highest. Only the few entries above it need sorting.
        """
        hands = np.minimum(self.counts, n)
        highest, floors = np.full(hands.sum(), -np.inf), np.full(len(hands), np.inf)
        firsts = (np.cumsum(hands) - hands).repeat(self.counts)
        np.maximum.at(highest, firsts + _places(self.counts) % n, ranks)
        np.minimum.at(floors, np.arange(len(hands)).repeat(hands), highest)
        return floors


@dataclass(frozen=True)
class Top(Aggregate):
    n: int

    uses = ("identity", "numbers")
    nullable = False

    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        entry = pa.struct(
            {"key": inputs[0], "sum": _SUM.stored_type(inputs[1:], weight), "slack": pa.float64()}
        )
        return pa.struct({"top": pa.list_(entry), "rest": pa.float64()})

    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        unknown = np.full(rows, np.nan)
        return _Cells(
            np.ones(rows, np.int32), unknown, canonical(inputs[0]), _SUM.restore(inputs[1]), unknown
        ).state()

    def fold(self, state: State, groups: Groups) -> State:
        cells = _Cells.of(state)
        owners = groups.numbers.repeat(cells.counts)
        numbers, keys = lists.as_numbers(cells.keys)
        entries = group([owners, numbers], len(owners))
        owners = owners.take(entries.members)
        rest, slack = np.full(len(groups), np.nan), np.full(len(entries), np.nan)
        if (cut := ~np.isnan(cells.rest)).any():
            # A key may be absent from a cell altogether, so a cell's bound on it is at least zero.
            bounds = np.fmax(cells.rest, 0)
            total = groups.reduce(np.add, bounds, 0)
            rest = np.where(total > 0, total, groups.reduce(np.fmax, cells.rest, np.nan))
            exact = cut.repeat(cells.counts) & np.isnan(cells.slack)
            cut_cells = groups.reduce(np.add, cut.astype(np.int64), 0)
            missed = cut_cells[owners] > entries.reduce(np.add, exact.astype(np.int64), 0)
            with np.errstate(invalid="ignore"):
                known = bounds.repeat(cells.counts) - np.fmax(cells.slack, 0)
                unknown = total[owners] - entries.reduce(np.add, known, 0)
                slack = np.where(missed, np.nan_to_num(unknown, nan=np.inf), np.nan)
        counts = np.bincount(owners, minlength=len(groups))
        keys, sums = keys.take(to_arrow(entries.members)), _SUM.fold(cells.sums, entries)
        return _Cells(counts, rest, keys, sums, slack).state()

    def weigh(self, state: State) -> float:
        return _SUM.weigh(_Cells.of(state).sums)

    def store(self, state: State, type: pa.DataType) -> pa.Array:
        cells, entry = _Cells.of(state).best(self.n), type["top"].type.value_type
        keys = plain(cells.keys).cast(entry["key"].type)
        sums = integers.rescaled(cells.sums, entry["sum"].type)
        return replace(cells, keys=keys, sums=sums).state()

    def restore(self, column: pa.Array) -> State:
        cells = _Cells.of(column)
        return replace(cells, keys=plain(cells.keys), sums=_SUM.restore(cells.sums)).state()

    def leaders(self, column: pa.Array, count: int, ties_matter: bool) -> tuple[pa.Table, bool]:
        """The top keys and sums over these stored cells, and whether the bounds prove them."""
        best = _Cells.of(self.fold(self.restore(column), group([], len(column))))
        entry = column.type["top"].type.value_type
        complete = np.isnan(best.rest[0])
        best = best if complete else best.best(count)
        last = _ranked(best.sums).min(initial=np.inf)
        last -= abs(last) * 1e-12 if 2.0**53 < abs(last) < np.inf else 0
        level = last == best.rest[0] and np.isfinite(last) and not ties_matter
        clear = last > best.rest[0] or level
        proven = complete or (best.counts[0] == count and np.isnan(best.slack).all() and clear)
        keys, sums = plain(best.keys).cast(entry["key"].type), best.sums
        if pa.types.is_decimal(type := entry["sum"].type):
            sums = integers.rescaled(sums, pa.decimal128(38, type.scale))
        return pa.table({"key": keys, "sum": sums}), bool(proven)


def _places(counts: Vector) -> Vector:
    """Each entry's position in its cell."""
    return np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)


def _filled(numbers: Vector, array: pa.Array, filling: float) -> Vector:
    """`numbers`, with a filling where the array is NULL."""
    return np.where(validity(array), numbers, filling) if array.null_count else numbers


def _with_nan(numbers: pa.Array) -> Vector:
    return _filled(to_numpy(numbers), numbers, np.nan)


def _ranked(sums: State) -> Vector:
    """Sums in DuckDB's descending order: NaN is first, and NULL last."""
    numbers = to_numpy(sums.cast(pa.float64(), safe=False))
    return _filled(np.where(np.isnan(numbers), np.inf, numbers), sums, -np.inf)


def top_n(arguments: Sequence[str]) -> Measure:
    example = "top_n(key, sum(x), 100) or top_n(key, count(*), 100)"
    key, call, n = expect(arguments, 3, example)
    summed = re.fullmatch(r"(?is)sum\s*\((.*)\)|count\s*\(\s*\*\s*\)", call)
    if not summed or not n.isdecimal() or not 0 < int(n) < 1 << 31:
        raise DefinitionError(f"these arguments do not fit. Write it like {example}.")
    (value,) = expect(split_arguments(summed[1] or "1") or (), 1, example)
    return Measure({"": Top((key, value), int(n))}, None)
