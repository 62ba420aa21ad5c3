"""Collect each dimension's distinct values, and estimate each cuboid's cells with HyperLogLog."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mrcube.engine.arrays import concatenated, to_arrow, to_numpy
from mrcube.engine.cuboids import Cuboid
from mrcube.engine.dictionaries import in_order, merged
from mrcube.errors import BuildError
from mrcube.planning import memory, pieces, sketching
from mrcube.planning.pieces import Piece
from mrcube.planning.work import Build, Statistics
from mrcube.sources.table import Span
from mrcube.storage import files, ids
from mrjobs.base import Job, Pairs
from mrjobs.protocols import Block
from mrjobs.runners.session import Session

# Keys. A dictionary's is its position, so that the longest tasks start first.
_SAMPLE = 100_000
_STATES = _SAMPLE + 1
_SKETCHES = range(_STATES + 1, _STATES + 5)
_LEVELS = 32
_WORD = 1 << 32  # the numbers of a block's order are below this
_SHARED_RECORDS = 3_000_000
_FEWEST_SAMPLES, _MOST_SAMPLES = 1 << 12, 1 << 17
_STATE_BYTES = 1 << 20


class Collected(Struct, frozen=True):
    cells: dict[Cuboid, float] = {}
    path: str = ""
    values: int = 0


class FactDistinct(Job[Build]):
    step = "fact-distinct"

    def mapper(self, _: None, task: int) -> Pairs:
        dimensions = len(self.plan.shape.dimensions)
        settings = self.plan.settings
        limits = memory.records_to_sketch(dimensions, settings), memory.batch_bytes(settings)
        for number, spans in enumerate(pieces.portions(_tasks(self.plan)[task], *limits)):
            yield from self.collect(pieces.load(spans, dimensions), (task, number))

    def collect(self, piece: Piece, order: tuple[int, int]) -> Pairs:
        columns = piece.dimensions
        counted = [in_order(piece.states[n].flatten()) for n in self.plan.identified]
        for key, column in enumerate([*columns, *counted]):
            for block in Block.cut(order, _unnamed([column.values])):
                yield key, block

        for cuboid, sample in sketching.sample_cuboids(columns, self.plan.shape.cuboids):
            key = _SKETCHES[cuboid.bit_count() % len(_SKETCHES)]
            first = (*divmod(cuboid, _WORD), _LEVELS - sample.level)
            yield key, Block((*first, *order), sample.hashes.tobytes())

        hashes = sketching.base_hashes(columns)
        rows = sketching.lowest(hashes, _sample_size(self.plan))
        drawn = [to_arrow(hashes[rows]), *(column.take(rows).decoded() for column in columns)]
        for block in Block.cut(order, _unnamed(drawn)):
            yield _SAMPLE, block

        rows = to_arrow(rows[: _states_that_fit(piece.states)])
        drawn = [column.take(rows) for column in (to_arrow(hashes), *piece.states)]
        for block in Block.cut(order, _unnamed(drawn)):
            yield _STATES, block

    def reducer(self, key: int, blocks: Iterator[Block]) -> Pairs:
        if key in _SKETCHES:
            yield None, Collected(cells=dict(self.estimates(blocks)))
            return
        batch = self.dictionary(key, blocks) if key < _SAMPLE else self.sample(key, blocks)
        path = self.plan.scratch_file(f"statistics/{key}")
        files.write_batch(path, batch)
        yield None, Collected(path=path, values=len(batch))

    def estimates(self, blocks: Iterator[Block]) -> Iterator[tuple[Cuboid, float]]:
        cuboids = self.plan.shape.cuboids
        for (high, low), own in groupby(blocks, lambda block: block.order[:2]):
            cuboid = high * _WORD + low
            precise = cuboid == cuboids[0] or len(cuboids) < 32
            yield cuboid, sketching.estimate(map(_sample_in, own), precise)

    def sample(self, key: int, blocks: Iterator[Block]) -> pa.RecordBatch:
        """The base cells with the lowest hashes: an even draw, however often each one occurs."""
        kept, highest = list[pa.Array](), _WORD - 1
        for batch in map(Block.batch, blocks):
            low = batch[: to_numpy(batch.column(0)).searchsorted(highest, "right")].columns
            columns = list(map(concatenated, zip(kept, low))) or low
            size = _sample_size(self.plan) if key == _SAMPLE else _states_that_fit(columns)
            rows = to_arrow(sketching.lowest(to_numpy(columns[0]), size))
            kept = [column.take(rows) for column in columns]
            highest = kept[0][-1].as_py() if len(rows) == size else highest
        return _unnamed(kept[1:])

    def dictionary(self, dimension: int, blocks: Iterator[Block]) -> pa.RecordBatch:
        limit = memory.dictionary_bytes(self.plan.settings)
        held: list[pa.Array] = []

        def fold() -> None:
            held[:] = [merged(held)]
            if held[0].nbytes > limit:
                raise _too_many(self.plan, dimension, limit)

        for block in blocks:
            held.append(block.batch().column(0))
            if sum(values.nbytes for values in held) > 1.2 * limit:
                fold()
        fold()
        return _unnamed(held)

    @classmethod
    def advance(cls, build: Build, session: Session) -> Build:
        dimensions = len(build.shape.dimensions)
        keys = dimensions + len(build.identified) + _SKETCHES.stop - _SAMPLE
        tasks = len(_tasks(build))
        reports = session.run(cls, build, tasks, min(-(-tasks // 8), keys))
        collected = reports.of("reduce", Collected)
        dictionaries = [collected[key] for key in range(dimensions)]
        cells = {cuboid: n for each in collected.values() for cuboid, n in each.cells.items()}
        statistics = Statistics(
            cells={cuboid: cells[cuboid] for cuboid in build.shape.cuboids},
            dictionaries=tuple(each.path for each in dictionaries),
            cardinalities=tuple(each.values for each in dictionaries),
            identified={n: collected[k].path for k, n in enumerate(build.identified, dimensions)},
            sample=collected[_SAMPLE].path,
            states=collected[_STATES].path,
        )
        return replace(build, statistics=statistics)


def _sample_in(block: Block) -> sketching.Sample:
    return sketching.Sample(_LEVELS - block.order[2], np.frombuffer(block.data, np.uint32))


def _unnamed(columns: list[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(columns, [""] * len(columns))


def _tasks(build: Build) -> list[list[Span]]:
    """A task for each split. Splits share one where they mostly show the same cells over again."""
    plain = all(each.is_scalar for each in build.layout.aggregates)  # others grow with their rows
    counts = list(map(pieces.records, build.table.chunks)) if plain else build.table.chunk_rows
    shared = _SHARED_RECORDS if plain and sum(counts) > 6 * _SHARED_RECORDS else 0
    tasks: list[list[Span]] = []
    room = 0
    for split, records, rows in zip(build.table.chunks, counts, build.table.chunk_rows):
        if records > room or not tasks:
            tasks.append([])
            room = max(shared, build.settings.mapper_input_rows if records < rows else 0)
        tasks[-1] += split
        room -= records
    return tasks


def _too_many(build: Build, position: int, limit: int) -> BuildError:
    dimensions = build.shape.dimensions
    if position >= len(dimensions):
        aggregate = build.layout.aggregates[build.identified[position - len(dimensions)]]
        return ids.too_many(", ".join(aggregate.arguments), limit)
    return BuildError(
        f"the distinct values of {dimensions[position]!r} take more than the {limit >> 20} MB that "
        "a task has for them. Raise task_memory_mb, or count them with a measure instead of making "
        "them a dimension."
    )


def _states_that_fit(states: Sequence[pa.Array]) -> int:
    """A collapsed record's state can hold a million values, and the driver reads this sample."""
    size = sum(state.nbytes for state in states)
    return min(max(len(states[0]) * _STATE_BYTES // max(size, 1), 1), _FEWEST_SAMPLES)


def _sample_size(build: Build) -> int:
    """Enough for dozens of base cells in each region, however large the cube turns out."""
    most_cells = len(build.shape.cuboids) * sum(map(pieces.records, build.table.chunks))
    return min(max(16 * most_cells // build.settings.region_cells, _FEWEST_SAMPLES), _MOST_SAMPLES)


if __name__ == "__main__":
    FactDistinct.run()
