"""The first job of a merge: segments' base cuboids become the flat table."""

from collections.abc import Iterator

import pyarrow as pa

from mrcube.engine.arrays import whole
from mrcube.planning import memory, pieces
from mrcube.planning.pieces import Piece
from mrcube.sources.reading import regrouped
from mrcube.storage.segment_reader import SegmentReader
from mrjobs.flat_table import FlatTable


class Unpack(FlatTable):
    """A span's path is a segment's id, and its range is of that segment's regions."""

    step = "unpack"

    def pieces(self, task: int) -> Iterator[Piece]:
        settings, dimensions = self.plan.settings, len(self.plan.shape.dimensions)
        limits = settings.mapper_input_rows, memory.batch_bytes(settings)
        for records in regrouped(self.restored(task), *limits):
            yield Piece.of_columns(list(map(whole, records.columns)), dimensions)

    def restored(self, task: int) -> Iterator[pa.Table]:
        build, shape = self.plan, self.plan.shape
        segments = {segment.id: segment for segment in build.replaces}
        stored = {build.layout.column_of(each): each for each in build.layout.aggregates}
        dimensions, names = shape.definition.dimensions, pieces.schema(shape).names
        for span in build.table.chunks[task]:
            reader = SegmentReader(build.store, segments[span.path])
            for region in reader.regions[span.start : span.stop]:
                for cells in region.cuboid(shape.cuboids[0], [*dimensions, *stored]):
                    states = [each.restore(whole(cells[name])) for name, each in stored.items()]
                    yield pa.table([*cells.columns[: len(dimensions)], *states], names)


if __name__ == "__main__":
    Unpack.run()
