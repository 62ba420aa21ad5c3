"""What a cube records of itself. docs/storage.md describes each field."""

from collections.abc import Sequence
from datetime import datetime

import pyarrow as pa
from msgspec import Struct

from mrcube.definition.model import Definition
from mrcube.engine.cuboids import Cuboid
from mrcube.measures.base import Aggregate
from mrcube.measures.layout import Layout
from mrcube.sources.flattening import FlatPlan, Snapshot

FORMAT = 1


class StoredFile(Struct, frozen=True):
    path: str  # from the cube's folder
    bytes: int
    checksum: str


class Run(Struct, frozen=True, array_like=True):
    """Cells of one cuboid that lie together in one row group."""

    cuboid: Cuboid
    row_group: int
    offset: int
    cells: int


class Region(Struct, frozen=True):
    file: StoredFile
    footer_checksum: str
    runs: tuple[Run, ...]

    @property
    def cells(self) -> int:
        return sum(run.cells for run in self.runs)


class Task(Struct, frozen=True):
    kind: str  # map or reduce
    number: int
    started: float  # seconds since 1970
    seconds: float


class Step(Struct, frozen=True):
    name: str
    started: float
    seconds: float
    tasks: tuple[Task, ...] = ()


class BuildRecord(Struct, frozen=True, kw_only=True):
    algorithm: str
    estimates: tuple[int, ...]  # cells, for each of the version's cuboids
    shuffled_cells: int
    shuffled_bytes: int
    chunk_rows: tuple[int, ...]  # before redistribution
    mapper_rows: tuple[int, ...]  # after it
    steps: tuple[Step, ...]


class Manifest(Struct, frozen=True, kw_only=True):
    """A segment's contents. It is read only when a query needs the segment."""

    schema: pa.Schema
    regions: tuple[Region, ...]
    snapshots: tuple[StoredFile, ...]
    ids: tuple[StoredFile, ...]  # the dictionaries of exact distinct counts, so far
    weights: tuple[float, ...]  # for each aggregate
    lookups: dict[str, str]  # the checksum of each, as it was
    build: BuildRecord

    @property
    def files(self) -> list[StoredFile]:
        return [*(region.file for region in self.regions), *self.snapshots, *self.ids]


class Segment(Struct, frozen=True, kw_only=True):
    id: str
    start: datetime | None  # on the wall clock of the definition's time zone
    stop: datetime | None
    source_rows: int
    cells: int
    bytes: int
    dropped: dict[str, int]  # rows that the filter removed, or that found no match in a lookup
    manifest: StoredFile

    @property
    def label(self) -> str:
        return range_label(self.start, self.stop)


class Shape(Struct, frozen=True, kw_only=True):
    """What every segment of a cube agrees on."""

    definition: Definition
    cuboids: tuple[Cuboid, ...]
    schema: pa.Schema  # of the flat table
    used: pa.Schema  # the columns and expressions that the cells depend on
    dimensions: tuple[str, ...]  # as the flat table names them
    arguments: dict[str, str]  # the column of `used` for each of the measures' arguments
    partition: str | None
    joins: dict[str, tuple[tuple[str, str], ...]]  # for each lookup, the pairs of equal columns
    snapshots: tuple[Snapshot, ...]

    @staticmethod
    def of(definition: Definition, cuboids: tuple[Cuboid, ...], flat: FlatPlan) -> "Shape":
        return Shape(
            definition=definition,
            cuboids=cuboids,
            schema=flat.schema,
            used=flat.used,
            dimensions=flat.dimensions,
            arguments=flat.arguments,
            partition=flat.partition,
            joins={join.name: join.pairs for join in flat.joins},
            snapshots=flat.snapshots,
        )

    def inputs(self, aggregate: Aggregate) -> list[pa.DataType]:
        return [self.used.field(self.arguments[each]).type for each in aggregate.arguments]


class Version(Struct, frozen=True, kw_only=True):
    """The whole state of a cube at one moment."""

    format: int = FORMAT
    number: int
    shape: Shape
    segments: tuple[Segment, ...]


def region_schema(shape: Shape, weights: Sequence[float]) -> pa.Schema:
    """The columns of a segment's files. `weights` decide how wide its sums are."""
    layout = Layout.of(shape.definition)
    fields = [pa.field("grouping_id", pa.int64(), nullable=False)]
    for name, column in zip(shape.definition.dimensions, shape.dimensions):
        fields.append(pa.field(name, shape.used.field(column).type))
    for name, aggregate in layout.columns.items():
        type = aggregate.stored_type(
            shape.inputs(aggregate), weights[layout.aggregates.index(aggregate)]
        )
        fields.append(pa.field(name, type, nullable=aggregate.nullable))
    return pa.schema(fields)


def moment_label(moment: datetime) -> str:
    return moment.isoformat().removesuffix("T00:00:00")


def range_label(start: datetime | None, stop: datetime | None) -> str:
    return f"[{moment_label(start)}, {moment_label(stop)})" if start and stop else "all time"
