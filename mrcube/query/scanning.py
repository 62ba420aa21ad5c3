"""Read the cells that an aggregation needs: one cuboid, and only its useful parts."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mrcube.definition.names import quote
from mrcube.engine.arrays import to_arrow
from mrcube.engine.cuboids import Cuboid, covers, cuboid_of, dimensions_of
from mrcube.measures.count import ROWS
from mrcube.query.aggregation import Scan
from mrcube.query.catalog import Catalog, flat
from mrcube.query.pruning import Pruner
from mrcube.sources import types
from mrcube.sources.table import Window
from mrcube.storage import segments, snapshots
from mrcube.storage.metadata import Run, Segment
from mrcube.storage.region_reader import RegionReader
from mrcube.storage.segment_reader import SegmentReaders

_WORTH_THREADS = 50_000  # cells


@dataclass(frozen=True)
class _Read:
    segment: int
    region: RegionReader
    runs: list[Run]


class Scanner:
    """The plan of one scan. Making it reads metadata and footers, and no cells."""

    def __init__(
        self, scan: Scan, catalog: Catalog, readers: SegmentReaders, parameters: Mapping[str, Any]
    ) -> None:
        self.scan, self.catalog, self.parameters = scan, catalog, parameters
        self.dimensions = sorted({d for column in scan.columns for d in catalog.hosts[column]})
        self.segments = [readers.of(segment) for segment in self._segments()]
        self.cuboid = self._smallest(cuboid_of(self.dimensions))
        self.reads = self._without_ruled_out(
            [
                _Read(number, region, region.runs[self.cuboid])
                for number, segment in enumerate(self.segments)
                for region in segment.regions
                if self.cuboid in region.runs
            ]
        )
        self.names = {
            catalog.definition.dimensions[d]: f"@{catalog.shape.dimensions[d]}"
            for d in self.dimensions
        }
        # With no column at all there would be no rows to count.
        self.names |= {
            name: f"#{name}"
            for name in scan.measures or [catalog.layout.column_of(ROWS)] * (not self.names)
        }

    def _pruner(self, column: str | None) -> Pruner | None:
        if not (column and self.scan.filters and column in self.scan.columns):
            return None
        pruner = Pruner(self.catalog, self.scan.filters, column, self.parameters)
        return pruner if pruner.condition else None

    def _segments(self) -> list[Segment]:
        filled = [segment for segment in self.catalog.version.segments if segment.source_rows]
        ranged = filled and filled[0].start
        if not (ranged and (pruner := self._pruner(self.catalog.shape.partition))):
            return filled
        zone = self.catalog.definition.timezone
        ticks = [Window("", *segments.ends(each), zone).ticks(pruner.type) for each in filled]
        kept = pruner.kept([start for start, _ in ticks], [stop - 1 for _, stop in ticks])
        return [segment for segment, keep in zip(filled, kept) if keep]

    def _smallest(self, wanted: Cuboid) -> Cuboid:
        cuboids = self.catalog.shape.cuboids
        if wanted in cuboids:
            return wanted
        ancestors = [cuboid for cuboid in reversed(cuboids) if covers(cuboid, wanted)]
        return min(ancestors, key=lambda cuboid: sum(s.cells.get(cuboid, 0) for s in self.segments))

    def _without_ruled_out(self, reads: list[_Read]) -> list[_Read]:
        for dimension in self.dimensions if sum(len(read.runs) for read in reads) > 1 else ():
            if pruner := self._pruner(self.catalog.shape.dimensions[dimension]):
                ranges = [
                    read.region.bounds(run, 1 + dimension) for read in reads for run in read.runs
                ]
                if any(least is not None for least, _ in ranges):
                    kept = iter(pruner.kept(*zip(*ranges)))
                    reads = [
                        _Read(r.segment, r.region, [run for run in r.runs if next(kept)])
                        for r in reads
                    ]
        return [read for read in reads if read.runs]

    @property
    def cells(self) -> int:
        return sum(run.cells for read in self.reads for run in read.runs)

    @property
    def bytes(self) -> int:
        return sum(read.region.bytes(read.runs, list(self.names)) for read in self.reads)

    @property
    def cuboid_names(self) -> list[str]:
        return [self.catalog.definition.dimensions[d] for d in dimensions_of(self.cuboid)]

    def relation(self) -> tuple[str, dict[str, pa.Table]]:
        """SQL for the cells with their derived columns, and the tables that it reads."""
        shape, name = self.catalog.shape, f"{self.scan.table}_read"
        wanted = [
            (n, s) for n, s in enumerate(shape.snapshots) if set(s.columns) & set(self.scan.columns)
        ]
        tables = {name: self._read_cells(numbered=bool(wanted))}
        items, joins = [f"{name}.*"], ""
        for number, snapshot in wanted:
            hosts, derived = [shape.dimensions[host] for host in snapshot.hosts], f"{name}_{number}"
            fields = pa.schema(map(shape.used.field, [*hosts, *snapshot.columns]))
            parts = [snapshots.read(s.store, s.manifest.snapshots[number]) for s in self.segments]
            marked = [f"@{column}" for column in fields.names]
            tables[derived] = pa.concat_tables(
                _numbered(part.rename_columns(marked), n)
                for n, part in enumerate(parts or [fields.empty_table()])
            )
            items += [f"{derived}.{flat(column)}" for column in snapshot.columns]
            same = (
                f"{name}.{key} IS NOT DISTINCT FROM {derived}.{key}"
                for key in [quote("#"), *map(flat, hosts)]
            )
            joins += f" JOIN {derived} ON {' AND '.join(same)}"
        return f"SELECT {', '.join(items)} FROM {name}{joins}", tables

    def _read_cells(self, numbered: bool) -> pa.Table:
        empty = self.catalog.region_schema
        texts = [
            n
            for n, marked in self.names.items()
            if marked[0] == "@" and empty.field(n).type == pa.string()
        ]
        coded = texts if self.cells > _WORTH_THREADS else []

        def read(one: _Read) -> pa.Table:
            cells = one.region.read(one.runs, list(self.names), coded)
            cells = cells.rename_columns(list(self.names.values()))
            return _numbered(cells, one.segment) if numbered else cells

        if not self.reads:
            cells = pa.schema(
                (marked, types.normal(empty.field(n).type)) for n, marked in self.names.items()
            )
            return _numbered(cells.empty_table(), 0) if numbered else cells.empty_table()
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            parts = list((pool.map if self.cells > _WORTH_THREADS else map)(read, self.reads))
        # A sum may be wider in one segment than in another.
        cells = pa.concat_tables(parts, promote_options="permissive")
        return cells if coded else cells.combine_chunks()


def _numbered(table: pa.Table, segment: int) -> pa.Table:
    return table.append_column("#", to_arrow(np.full(len(table), segment, np.int32)))
