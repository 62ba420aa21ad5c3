"""Count today's source rows in the range of each segment, to find those that are stale."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from mrcube.engine.arrays import plain, to_numpy, whole
from mrcube.planning.work import Build
from mrcube.sources.table import Window
from mrcube.storage import segments
from mrjobs.base import Job, Pairs
from mrjobs.runners.session import Session


class Recount(Job[Build]):
    """The segments are the plan's `replaces`, and come back with the rows that they would have."""

    step = "recount"

    def mapper(self, _: None, task: int) -> Pairs:
        build, flat = self.plan, self.plan.flat
        assert flat
        counts = np.zeros(len(build.replaces), np.int64)
        for rows in build.flat_rows(task, Counter()):
            if not build.window:
                counts += len(rows)
                continue
            values = plain(whole(rows[flat.partition]))
            ticks = f"i{values.type.byte_width}"
            windows = (
                Window("", *segments.ends(segment), flat.timezone) for segment in build.replaces
            )
            bounds = [window.ticks(values.type) for window in windows]
            counts += np.diff(np.sort(to_numpy(values, ticks)).searchsorted(bounds))[:, 0]
        yield None, counts.tolist()

    @classmethod
    def advance(cls, build: Build, session: Session) -> Build:
        build, reports = session.scan(cls, build)
        counts = reports.of("map", list[int]).values()
        today = (
            replace(s, source_rows=sum(c[n] for c in counts)) for n, s in enumerate(build.replaces)
        )
        return replace(build, replaces=tuple(today))


if __name__ == "__main__":
    Recount.run()
