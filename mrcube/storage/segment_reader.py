"""A segment's manifest and regions, each read when it is first needed and then kept."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from mrcube.engine.cuboids import Cuboid
from mrcube.storage.metadata import Segment
from mrcube.storage.region_reader import RegionReader
from mrcube.storage.store import Store


class SegmentReader:
    def __init__(self, store: Store, segment: Segment) -> None:
        self.store, self.segment, self.manifest = store, segment, store.manifest(segment)
        self.regions = [
            RegionReader(store, region, self.manifest.schema) for region in self.manifest.regions
        ]

    @cached_property
    def cells(self) -> Counter[Cuboid]:
        cells: Counter[Cuboid] = Counter()
        for run in (run for region in self.manifest.regions for run in region.runs):
            cells[run.cuboid] += run.cells
        return cells


class SegmentReaders:
    """Segments never change, so what has been read of one holds for every version that has it."""

    def __init__(self, store: Store) -> None:
        self._store, self._readers = store, dict[str, SegmentReader]()

    def of(self, segment: Segment) -> SegmentReader:
        if segment.id not in self._readers:
            self._readers[segment.id] = SegmentReader(self._store, segment)
        return self._readers[segment.id]

    def keep_only(self, segments: Sequence[Segment]) -> None:
        self._readers = {s.id: self._readers[s.id] for s in segments if s.id in self._readers}
