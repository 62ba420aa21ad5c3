"""Kylin's older build, as a baseline: a round of MapReduce for each level of the cuboid tree.

It has mrcube's flat table, dictionaries, kernel, blocks and Parquet writer. As in the original,
mappers do not aggregate: they emit a record for each child of each parent cell.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from mrcube.engine.arrays import to_arrow
from mrcube.engine.cells import Cells, merge
from mrcube.engine.cuboids import Tree, has, spanning_tree
from mrcube.engine.dictionaries import recode
from mrcube.planning import memory, pieces
from mrcube.planning.work import Build
from mrcube.sources.table import Span
from mrcube.storage import files
from mrcube.storage.metadata import Region, region_schema
from mrcube.storage.region_writer import RegionWriter
from mrjobs.base import Pairs
from mrjobs.cubing import Cubing
from mrjobs.protocols import Block
from mrjobs.runners.session import Session


class Level(Struct):
    spans: tuple[Span, ...]  # `start` holds the cuboid
    region: Region


class Layer(Cubing):
    def mapper(self, _: None, task: int) -> Pairs:
        shuffled = 0
        for cells in self.records(self.plan.table.chunks[task]):
            mixed = sum(
                (c.astype(np.int64) for c in cells.codes.values()), np.zeros(len(cells), int)
            )
            batch = cells.to_batch()
            for reducer in range(self.options.reducers):
                rows = np.flatnonzero(mixed % self.options.reducers == reducer)
                for block in (
                    Block.cut((cells.cuboid, task), batch.take(to_arrow(rows))) if len(rows) else ()
                ):
                    shuffled += len(block.data)
                    yield reducer, block
        yield None, shuffled

    def records(self, spans: tuple[Span, ...]) -> Iterator[Cells]:
        build, plan = self.plan, self.region_plan
        if not build.regions:
            piece = pieces.load(spans, len(self.dictionaries))
            codes = {d: recode(piece.dimensions[d], self.dictionaries[d]) for d in plan.key_order}
            yield Cells(codes, tuple(piece.states))
            return
        children = dict(
            _children(spanning_tree(build.shape.cuboids[0], build.shape.cuboids, plan.cells))
        )
        for span in spans:
            parent = Cells.from_batch(files.read_batch(span.path))
            for child in children[span.start]:
                yield Cells({d: c for d, c in parent.codes.items() if has(child, d)}, parent.states)

    def reducer(self, key: int, blocks: Iterator[Block]) -> Pairs:
        build, spans = self.plan, []

        def finished() -> Iterator[Cells]:
            for cuboid, own in groupby(blocks, lambda block: block.order[0]):
                received = (Cells.from_batch(block.batch()) for block in own)
                cells = merge(received, build.layout.aggregates, memory.merge_bytes(build.settings))
                spans.append(Span(build.scratch_file("levels/cuboid"), cuboid, cuboid, len(cells)))
                files.write_batch(spans[-1].path, cells.to_batch())
                yield cells

        schema = region_schema(build.shape, build.weights)
        writer = RegionWriter(schema, build.layout, self.dictionaries, self.region_plan.key_order)
        path = f"{build.folder}/{files.unique_name()}.parquet"
        region = writer.write(build.store, path, finished())
        yield None, Level(tuple(spans), region)

    @classmethod
    def advance(cls, build: Build, session: Session) -> Build:
        assert build.region_plan
        for level in range(len(build.shape.dimensions), -1, -1):
            cells = sum(
                build.region_plan.cells[c] for c in build.shape.cuboids if c.bit_count() == level
            )
            reports = session.run(
                cls, build, len(build.table.chunks), int(cells // build.settings.region_cells) + 1
            )
            written = reports.of("reduce", Level).values()
            build = replace(
                build,
                table=replace(build.table, chunks=tuple(each.spans for each in written)),
                regions=(*build.regions, *(each.region for each in written)),
                shuffled_bytes=build.shuffled_bytes + sum(reports.of("map", int).values()),
            )
        return build


def _children(tree: Tree) -> Iterator[tuple[int, list[int]]]:
    yield tree.cuboid, [child.cuboid for child in tree.children]
    for child in tree.children:
        yield from _children(child)


if __name__ == "__main__":
    Layer.run()
