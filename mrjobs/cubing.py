"""In-memory cubing (KYLIN-607): mappers cube their split, and each reducer finishes a region.

The region plan cuts the tree of cuboids. Mappers compute the roots above the cut, and send each
range of a root to its region. The reducer merges the range, and computes what hangs below it.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from mrcube.engine.cells import Cells, descend, merge
from mrcube.engine.cuboids import Cuboid, spanning_tree
from mrcube.engine.dictionaries import recode
from mrcube.measures import lists
from mrcube.planning import memory, pieces
from mrcube.planning.work import Build, RegionPlan
from mrcube.sources.table import Span
from mrcube.storage import files
from mrcube.storage.metadata import Region, region_schema
from mrcube.storage.region_writer import RegionWriter
from mrjobs.base import Job, Pairs
from mrjobs.protocols import Block
from mrjobs.runners.session import Session


class Shuffled(Struct):
    cells: int
    bytes: int
    regions: set[int]


class Cubing(Job[Build]):
    step = "cubing"

    def mapper(self, _: None, split: int) -> Pairs:
        build, plan, layout = self.plan, self.region_plan, self.plan.layout
        parts: dict[Cuboid, list[int]] = {}
        for number, part in enumerate(plan.parts):
            parts.setdefault(part.root, []).append(number)
        base, spans = build.shape.cuboids[0], build.table.chunks[split]
        tree = spanning_tree(base, parts, plan.cells)
        limit = memory.cells_that_fit(base, len(parts), plan.footprint.bytes(1), build.settings)
        shuffled = Shuffled(0, 0, set())
        portions = pieces.portions(spans, limit, memory.batch_bytes(build.settings))
        for portion, some in enumerate(portions):
            for cells in descend(self.base_cells(some), tree, layout.aggregates):
                batch = cells.to_batch()
                for number in parts.get(cells.cuboid, ()):
                    part = plan.parts[number]
                    start, stop = cells.position(part.low), cells.position(part.high)
                    # With no rows at all, an empty block still makes a file that has the schema.
                    if start < stop or not build.table.chunks[0][0].rows:
                        shuffled.cells += stop - start
                        shuffled.regions.add(part.region)
                        for block in Block.cut((number, split, portion), batch[start:stop]):
                            shuffled.bytes += len(block.data)
                            yield part.region, block
        yield None, shuffled

    def base_cells(self, spans: list[Span]) -> Cells:
        piece = pieces.load(spans, len(self.dictionaries))
        order = self.region_plan.key_order
        codes = {d: recode(piece.dimensions[d], self.dictionaries[d]) for d in order}
        assert self.plan.statistics
        for number, path in self.plan.statistics.identified.items():
            values, ids = files.read_batch(path).columns
            piece.states[number] = lists.with_ids(piece.states[number], values, ids)
        cells = Cells(codes, tuple(piece.states))
        return cells.roll_up(cells.cuboid, self.plan.layout.aggregates)

    def reducer(self, region: int, blocks: Iterator[Block]) -> Pairs:
        build = self.plan
        path = f"{build.folder}/region-{region:05}-{files.unique_name()}.parquet"
        schema, order = region_schema(build.shape, build.weights), self.region_plan.key_order
        writer = RegionWriter(schema, build.layout, self.dictionaries, order)
        yield None, writer.write(build.store, path, self.finished(blocks))

    def finished(self, blocks: Iterator[Block]) -> Iterator[Cells]:
        plan, folders = self.region_plan, self.plan.layout.aggregates
        for number, own in groupby(blocks, lambda block: block.order[0]):
            part = plan.parts[number]
            family = set(plan.families[part.family])
            received = (Cells.from_batch(block.batch()) for block in own)
            root = merge(received, folders, memory.merge_bytes(self.plan.settings))
            for cells in descend(root, spanning_tree(part.root, family, plan.cells), folders):
                if cells.cuboid in family:
                    yield cells

    @property
    def region_plan(self) -> RegionPlan:
        assert self.plan.region_plan, "the region plan comes before cubing"
        return self.plan.region_plan

    @cached_property
    def dictionaries(self) -> list[pa.Array]:
        assert self.plan.statistics
        return [files.read_batch(path).column(0) for path in self.plan.statistics.dictionaries]

    @classmethod
    def advance(cls, build: Build, session: Session) -> Build:
        assert build.region_plan
        reports = session.run(cls, build, len(build.table.chunks), build.region_plan.regions)
        shuffled = reports.of("map", Shuffled).values()
        sent_to = [region for each in shuffled for region in each.regions]
        return replace(
            build,
            regions=tuple(reports.of("reduce", Region, sent_to).values()),
            shuffled_cells=sum(each.cells for each in shuffled),
            shuffled_bytes=sum(each.bytes for each in shuffled),
        )

    def summary(self, build: Build) -> str:
        cells = sum(region.cells for region in build.regions)
        return f"{cells:,} cells in {len(build.regions):,} regions"


if __name__ == "__main__":
    Cubing.run()
