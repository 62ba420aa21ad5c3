"""The two steps between the jobs: settle the statistics, and plan the regions from them."""

import math
import shutil

import pyarrow as pa
from msgspec.structs import replace

from mrcube.engine.arrays import to_arrow
from mrcube.engine.cuboids import dimensions_of
from mrcube.engine.dictionaries import in_order, recode
from mrcube.errors import BuildError
from mrcube.planning import memory, pieces
from mrcube.planning.footprint import Footprint, in_memory
from mrcube.planning.regions import plan_regions
from mrcube.planning.selection import within_expansion
from mrcube.planning.sizes import estimate_bytes
from mrcube.planning.work import Build
from mrcube.storage import files, ids
from mrcube.wording import in_bytes
from mrjobs.runners.session import Session


def settle_statistics(build: Build, session: Session) -> Build:
    """Hold each estimate to what the counts prove, choose the cuboids, and commit new ids."""
    assert build.statistics
    records, cells = sum(map(pieces.records, build.table.chunks)), {}
    for cuboid, estimate in build.statistics.cells.items():
        counts = [build.statistics.cardinalities[d] for d in dimensions_of(cuboid)]
        cells[cuboid] = max(min(estimate, records, math.prod(counts)), max(counts, default=1))
    shape = build.shape
    if build.chooses_cuboids and build.settings.max_expansion and records:
        shape = replace(shape, cuboids=within_expansion(cells, build.settings.max_expansion))

    identified, stored = {}, list(build.ids)
    for number, path in build.statistics.identified.items():
        values = files.read_batch(path).column(0)
        name = ", ".join(build.layout.aggregates[number].arguments)
        room = memory.dictionary_bytes(build.settings)
        given, parts = ids.assign(build.store, name, values, room)
        identified[number] = build.scratch_file("statistics/ids")
        pairs = pa.record_batch({"value": values, "id": to_arrow(given)})
        files.write_batch(identified[number], pairs)
        stored += parts
    statistics = replace(build.statistics, cells=cells, identified=identified)
    return replace(build, shape=shape, statistics=statistics, ids=tuple(stored))


def cut_regions(build: Build, session: Session) -> Build:
    assert build.statistics
    sample = files.read_batch(build.statistics.sample).columns
    states = files.read_batch(build.statistics.states).columns
    dictionaries = (files.read_batch(path).column(0) for path in build.statistics.dictionaries)
    plan = plan_regions(
        build.shape.cuboids,
        build.statistics,
        [recode(in_order(column), values) for column, values in zip(sample, dictionaries)],
        [pieces.records(split) for split in build.table.chunks],
        Footprint.of(build.layout.aggregates, states, in_memory),
        build.settings,
    )
    build = replace(build, region_plan=plan)
    return replace(build, estimated_bytes=estimate_bytes(build, sample, states))


def cut_regions_that_fit(build: Build, session: Session) -> Build:
    build = cut_regions(build, session)
    needed = sum(build.estimated_bytes.values())
    if files.is_local(build.out) and needed > (free := shutil.disk_usage(build.out).free):
        raise BuildError(
            f"the cube would take about {in_bytes(needed)}, and {build.out} has {in_bytes(free)} "
            "free. `mrcube plan` shows which dimensions cost the most, and how to prune them."
        )
    return build
