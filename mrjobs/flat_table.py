"""Read the source once, and leave it as compact pieces that the later jobs map into memory."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mrcube.errors import SourceError
from mrcube.planning import collapsing, memory, pieces, splits
from mrcube.planning.pieces import Piece
from mrcube.planning.work import Build
from mrcube.sources.formats.pieces import write_piece
from mrcube.sources.table import Span
from mrcube.storage import files, snapshots
from mrcube.storage.metadata import StoredFile
from mrjobs.base import Job, Pairs
from mrjobs.runners.session import Session


class Flattened(Struct, frozen=True):
    pieces: list[Span]
    weights: list[float]
    dropped: dict[str, int]
    snapshots: list[str]  # a file for each, if there were any rows


class FlatTable(Job[Build]):
    step = "flat-table"

    def mapper(self, _: None, task: int) -> Pairs:
        build, layout, settings = self.plan, self.plan.layout, self.plan.settings
        self.dropped, self.seen = Counter[str](), list[pa.Table]()
        found = self.pieces(task)
        if settings.redistribute in ("auto", "none"):  # dealing is exact to the row
            limits = settings.mapper_input_rows, memory.batch_bytes(settings) // 4
            found = collapsing.collapsed(found, layout, *limits)
        written, weights = list[Span](), [0.0] * len(layout.aggregates)
        for piece in found:
            written += self.spans(piece)
            for number, aggregate in enumerate(layout.aggregates):
                weights[number] += aggregate.weigh(piece.states[number])
        paths = [build.scratch_file("snapshots/part") for _ in self.seen]
        for path, rows in zip(paths, self.seen):
            write_piece(path, rows, len(rows))
        yield None, Flattened(written, weights, self.dropped, paths)

    def pieces(self, task: int) -> Iterator[Piece]:
        return map(self.piece, self.plan.flat_rows(task, self.dropped))

    def piece(self, rows: pa.Table) -> Piece:
        shape = self.plan.shape
        found = [snapshots.of_rows(rows, snapshot, shape) for snapshot in shape.snapshots]
        pairs = zip(self.seen, found, shape.snapshots)
        self.seen = [snapshots.combined([old, new], each) for old, new, each in pairs] or found
        return Piece.of_rows(rows, shape, self.plan.layout)

    def spans(self, piece: Piece) -> list[Span]:
        span = _write(piece, self.plan)
        if not self.plan.flat:  # a merge's records are cells, whatever rows they once were
            return [span]
        return splits.cut_by_rows(span, piece.rows, self.plan.settings.mapper_input_rows)

    @classmethod
    def advance(cls, build: Build, session: Session) -> Build:
        # Text takes too long to parse for a task to be given several chunks of it.
        if build.flat and build.table.counted and build.settings.redistribute == "auto":
            table = replace(build.table, chunks=collapsing.bundled(build.table.chunks))
            build = replace(build, table=table)
        build, reports = session.scan(cls, build)
        flattened = list(reports.of("map", Flattened).values())
        chunk_rows = [sum(piece.rows for piece in each.pieces) for each in flattened]
        at_stake = build.window or any(segment.source_rows for segment in build.replaces)
        if at_stake and not sum(chunk_rows) and not build.force:
            raise SourceError(
                f"the source has no rows{' in this range' * bool(build.window)}. If its data is "
                "late, build again when it has arrived. If it really is empty, pass --force."
            )
        written = [piece for each in flattened for piece in each.pieces]
        if not written:
            nothing = Piece.of_rows(build.shape.used.empty_table(), build.shape, build.layout)
            written = [_write(nothing, build)]
        dropped = Counter(build.dropped)
        for each in flattened:
            dropped.update(each.dropped)
        weights = [[0.0] * len(build.layout.aggregates), *(each.weights for each in flattened)]
        return replace(
            build,
            table=pieces.flat_table(build.shape, [(piece,) for piece in written]),
            chunk_rows=tuple(chunk_rows),
            dropped=dict(dropped),
            weights=tuple(map(sum, zip(*weights))),
            snapshots=build.snapshots or _snapshots(build, flattened),
        )


def _write(piece: Piece, build: Build) -> Span:
    records = piece.to_table(pieces.schema(build.shape).names)
    return write_piece(build.scratch_file("flat/piece"), records, int(piece.rows.sum()))


def _snapshots(build: Build, flattened: Sequence[Flattened]) -> tuple[StoredFile, ...]:
    stored = []
    for number, snapshot in enumerate(build.shape.snapshots):
        rows = snapshots.of_rows(build.shape.used.empty_table(), snapshot, build.shape)
        for each in filter(lambda each: each.snapshots, flattened):
            seen = pa.table(files.read_batch(each.snapshots[number]))
            rows = snapshots.combined([rows, seen], snapshot)
        stored.append(snapshots.write(build.store, build.folder, number, rows))
    return tuple(stored)


if __name__ == "__main__":
    FlatTable.run()
