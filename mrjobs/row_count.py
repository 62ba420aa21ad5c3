"""Count each chunk's rows, and the rows of each value when they are to be dealt by value."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mrcube.planning import memory, splits
from mrcube.planning.work import Work
from mrcube.sources import reading
from mrcube.storage import files
from mrjobs.base import Pairs
from mrjobs.runners.session import Session
from mrjobs.table_job import TableJob


class Counted(Struct, frozen=True):
    rows: list[int]  # of each span
    tally: str


class RowCount(TableJob):
    step = "row-count"

    def mapper(self, _: None, task: int) -> Pairs:
        work, by, size = self.plan, self.plan.dealt_by, memory.batch_bytes(self.plan.settings)
        rows, tally = [], splits.tally(np.empty(0, np.uint64), np.empty(0))
        for span in work.table.chunks[task]:
            rows.append(0)
            for batch in reading.read(work.table, (span,), by, size, coded=by):
                rows[-1] += len(batch)
                if by:
                    more = splits.tally(splits.value_hashes(batch, by), np.ones(len(batch)))
                    tally = splits.added([tally, more])
        path = work.scratch_file("tallies/chunk") if by else ""
        if by:
            files.write_batch(path, tally)
        yield None, Counted(rows, path)

    @classmethod
    def advance(cls, work: Work, session: Session) -> Work:
        if work.table.counted and (work.tallies or not work.dealt_by):
            return work  # a footer, or the step before, has said it
        work, reports = session.scan(cls, work)
        counts = reports.of("map", Counted).values()
        chunks = tuple(
            tuple(replace(span, rows=rows) for span, rows in zip(chunk, counted.rows))
            for chunk, counted in zip(work.table.chunks, counts)
        )
        table = replace(work.table, chunks=chunks, counted=True)
        return replace(work, table=table, tallies=tuple(counted.tally for counted in counts))

    def summary(self, work: Work) -> str:
        return str(sum(work.table.chunk_rows))


if __name__ == "__main__":
    RowCount.run()
