"""The state of a build. Each step takes it and gives the next, and tasks get it as their plan."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
from msgspec import Struct

from mrcube.definition import names
from mrcube.definition.model import Settings
from mrcube.engine.cuboids import Cuboid
from mrcube.measures.layout import Layout
from mrcube.planning import memory
from mrcube.planning.footprint import Footprint
from mrcube.sources.flattening import FlatPlan, flatten
from mrcube.sources.table import Table, Window
from mrcube.storage import files
from mrcube.storage.metadata import Region, Segment, Shape, Step, StoredFile
from mrcube.storage.store import Store


class Work(Struct, frozen=True, kw_only=True, tag=True):
    """All that counting and redistributing need, cube or no cube."""

    settings: Settings
    out: str
    scratch: str
    table: Table  # the source, then the flat table, then its splits
    tallies: tuple[str, ...] = ()  # for each chunk, a file of the rows of each value dealt by
    steps: tuple[Step, ...] = ()

    @property
    def dealt_by(self) -> list[str]:
        """The columns whose values are kept together, as the table spells them."""
        return [
            names.require(name, self.table.schema.names, "redistribute")
            for name in self.settings.dealt_by
        ]

    def scratch_file(self, stem: str, suffix: str = ".arrow") -> str:
        """A name that no other attempt at the same task will use."""
        return files.join(self.scratch, f"{stem}-{files.unique_name()}{suffix}")


class Statistics(Struct, frozen=True, kw_only=True):
    cells: dict[Cuboid, float]
    dictionaries: tuple[str, ...]  # a file for each dimension
    cardinalities: tuple[int, ...]
    sample: str  # a file of the dimensions of some base cells, drawn evenly
    states: str  # and one of the states of a record in some of them
    identified: dict[int, str] = {}  # by aggregate, a file of its values and later their ids


class Part(Struct, frozen=True, array_like=True):
    """A range of a root's cells, from which one reducer finishes a family of cuboids."""

    root: Cuboid
    low: tuple[int, ...]  # the leading codes of the first key
    high: tuple[int, ...]  # and of the first key past the range
    family: int
    region: int


class RegionPlan(Struct, frozen=True, kw_only=True):
    algorithm: str
    shuffles: dict[str, int]  # the cells that each algorithm is expected to shuffle
    key_order: tuple[int, ...]  # dimensions, by falling cardinality
    cells: dict[Cuboid, float]  # of every cuboid and root
    footprint: Footprint  # in memory
    families: tuple[tuple[Cuboid, ...], ...]
    parts: tuple[Part, ...]
    regions: int


class Build(Work, frozen=True, kw_only=True):
    id: str  # of the segment
    shape: Shape
    flat: FlatPlan | None  # None when merging
    window: Window | None
    force: bool
    replaces: tuple[Segment, ...]
    chooses_cuboids: bool  # no earlier segment has
    lookups: dict[str, str]  # the checksum of each
    notes: tuple[str, ...] = ()  # for the summary

    # From the flat table.
    chunk_rows: tuple[int, ...] = ()
    dropped: dict[str, int] = {}
    weights: tuple[float, ...] = ()
    snapshots: tuple[StoredFile, ...] = ()
    # From the later steps.
    statistics: Statistics | None = None
    ids: tuple[StoredFile, ...] = ()
    region_plan: RegionPlan | None = None
    estimated_bytes: dict[Cuboid, float] = {}
    regions: tuple[Region, ...] = ()
    shuffled_cells: int = 0
    shuffled_bytes: int = 0
    segment: Segment | None = None

    @property
    def store(self) -> Store:
        return Store(self.out)

    @property
    def folder(self) -> str:
        return f"segments/{self.id}"

    @property
    def layout(self) -> Layout:
        return Layout.of(self.shape.definition)

    @property
    def source_rows(self) -> int:
        return sum(self.table.chunk_rows)

    def flat_rows(self, task: int, dropped: Counter[str]) -> Iterator[pa.Table]:
        """The flat table's rows from one chunk of the source, in batches that fit in a task."""
        assert self.flat, "a merge has no source"
        limits = self.settings.mapper_input_rows, memory.batch_bytes(self.settings)
        return flatten(self.flat, self.table, self.table.chunks[task], self.window, limits, dropped)

    @property
    def identified(self) -> list[int]:
        """The aggregates whose values need ids. Those of a merge have them already."""
        aggregates = enumerate(self.layout.aggregates if self.flat else ())
        return [n for n, each in aggregates if each.needs_ids(self.shape.inputs(each))]
