"""Deal rows into even splits (KYLIN-1656), in a way that a retried task repeats (KYLIN-3388)."""

import posixpath
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrcube.engine.arrays import to_arrow, to_numpy, whole
from mrcube.errors import BuildError, Error
from mrcube.planning import memory, splits
from mrcube.planning.work import Build, Work
from mrcube.sources import reading
from mrcube.sources.formats.registry import CONTAINERS
from mrcube.sources.table import Chunk
from mrcube.storage import files
from mrjobs.base import Pairs
from mrjobs.protocols import Block
from mrjobs.row_count import RowCount
from mrjobs.runners.session import Session
from mrjobs.table_job import TableJob


class Redistribute(TableJob):
    step = "redistribute"

    def mapper(self, _: None, task: int) -> Pairs:
        work, table, limit = self.plan, self.plan.table, self.plan.settings.mapper_input_rows
        first_row, size = sum(table.chunk_rows[:task]), memory.batch_bytes(work.settings)
        dealer = work.dealt_by and splits.ValueDealer(files.read_batch(work.tallies[task]), limit)
        batches = reading.read(table, table.chunks[task], table.schema.names, size)
        for number, rows in enumerate(reading.regrouped(batches, 1 << 20, size)):
            if dealer:
                dealt = dealer.deal(splits.value_hashes(rows, work.dealt_by))
            else:
                dealt = splits.at_random(first_row, len(rows), self.options.reducers)
            first_row += len(rows)
            narrow = dealt.astype(np.min_scalar_type(self.options.reducers))  # sorts by radix
            order = to_arrow(np.argsort(narrow, kind="stable"))
            columns = [whole(column).take(order) for column in rows.columns]
            batch = pa.record_batch(columns, rows.column_names)
            counts = np.bincount(dealt)
            starts = np.cumsum(counts) - counts
            for split in np.flatnonzero(counts).tolist():
                for block in Block.cut((task, number), batch.slice(starts[split], counts[split])):
                    yield split, block

    def reducer(self, split: int, blocks: Iterator[Block]) -> Pairs:
        batches = (pa.table(block.batch()) for block in blocks)
        yield None, _write(self.plan, split, batches)

    @classmethod
    def advance(cls, work: Work, session: Session) -> Work:
        if not work.out:
            raise Error("give --out, the folder that the rows are dealt into.")
        work = RowCount.advance(work, session)
        how, limit = work.settings.redistribute, work.settings.mapper_input_rows
        rows = sum(work.table.chunk_rows)
        if how == "none":
            return work
        if isinstance(work, Build) and (how == "auto" or not rows):
            chunks = splits.evened([span for chunk in work.table.chunks for span in chunk], limit)
            return replace(work, table=replace(work.table, chunks=tuple(chunks)))

        count = splits.split_count(rows, limit)
        if work.dealt_by and rows:
            work, count = _seated(work)
        reports = session.run(cls, work, len(work.table.chunks), count)
        chunks = list(reports.of("reduce", Chunk).values()) or [_write(work, 0, iter([]))]
        work = replace(work, table=replace(work.table, chunks=tuple(chunks)), tallies=())
        if (written := sum(work.table.chunk_rows)) != rows:
            raise BuildError(
                f"{rows:,} rows were counted and {written:,} were written. If the input changed "
                "meanwhile, run this again."
            )
        return work if isinstance(work, Build) else _delivered(work)

    def summary(self, work: Work) -> str:
        return f"{sum(work.table.chunk_rows):,} rows in {len(work.table.chunks):,} splits"


def _write(work: Work, split: int, batches: Iterator[pa.Table]) -> Chunk:
    format = CONTAINERS[work.table.format]
    joined = reading.regrouped(batches, 1 << 20, memory.batch_bytes(work.settings))
    return tuple(format.write(work.table, work.scratch_file(f"splits/{split}", ""), joined))


def _seated(work: Work) -> tuple[Work, int]:
    """Turn each chunk's tally into its first seat for each value. Also gives the split count."""
    total, limit = files.read_batch(work.tallies[0]), work.settings.mapper_input_rows
    for path in work.tallies[1:]:
        total = splits.added([total, files.read_batch(path)])
    seats, paths = splits.seat_values(total, limit), []
    for tally in map(files.read_batch, work.tallies):
        values = np.searchsorted(to_numpy(total["hash"]), to_numpy(tally["hash"]))
        paths.append(work.scratch_file("seats/chunk"))
        first = pa.record_batch({"hash": tally["hash"], "seat": to_arrow(seats[values])})
        files.write_batch(paths[-1], first)
        seats[values] += to_numpy(tally["rows"])
    return replace(work, tallies=tuple(paths)), splits.split_count(int(seats.max()), limit)


def _delivered(work: Work) -> Work:
    """Move the winning attempts' files into place, and only then say that the folder is whole."""
    for number, (span,) in enumerate(work.table.chunks):
        name = f"part-{number:05}{posixpath.splitext(span.path)[1]}"
        files.move(span.path, files.join(work.out, name))
    files.remove(work.scratch)
    files.write(files.join(work.out, "_SUCCESS"), b"")
    return work


if __name__ == "__main__":
    Redistribute.run()
