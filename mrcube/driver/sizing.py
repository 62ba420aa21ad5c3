"""The two steps between the jobs: settle the statistics, and plan the regions from them."""

import math

from msgspec.structs import replace

from mrcube.engine.codes import encode, recode, unify
from mrcube.engine.cuboids import dimensions_of
from mrcube.planning import pieces
from mrcube.planning.regions import plan_regions
from mrcube.planning.work import Build
from mrcube.storage import files
from mrjobs.runners.session import Session


def settle_statistics(build: Build, session: Session) -> Build:
    """Hold each estimate to what the dictionaries and the row count prove."""
    assert build.statistics
    records, cells = sum(map(pieces.records, build.table.chunks)), {}
    for cuboid, estimate in build.statistics.cells.items():
        counts = [build.statistics.cardinalities[d] for d in dimensions_of(cuboid)]
        cells[cuboid] = max(min(estimate, records, math.prod(counts)), max(counts, default=1))
    return replace(build, statistics=replace(build.statistics, cells=cells))


def cut_regions(build: Build, session: Session) -> Build:
    assert build.statistics
    drawn = files.read_batch(build.statistics.sample).columns
    dictionaries = (files.read_batch(path).column(0) for path in build.statistics.dictionaries)
    plan = plan_regions(
        build.shape.cuboids,
        build.statistics,
        [recode(unify([encode(column)]), values) for column, values in zip(drawn, dictionaries)],
        [pieces.records(split) for split in build.table.chunks],
        build.source_rows,
        build.layout,
        build.settings,
    )
    return replace(build, region_plan=plan)
