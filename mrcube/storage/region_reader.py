"""Read cells back from a region file. Damage is an error that names the file."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from mrcube.engine.cuboids import Cuboid
from mrcube.storage import files
from mrcube.storage.metadata import Region, Run
from mrcube.storage.store import Store


def footer_checksum(file: pa.NativeFile) -> str:
    """Parquet's own checksums cover the pages, and not the footer that says where they are."""
    size = file.size()
    length = min(int.from_bytes(file.read_at(4, size - 8), "little") + 8, size)
    return xxhash.xxh3_64_hexdigest(file.read_at(length, size - length))


class RegionReader:
    def __init__(self, store: Store, region: Region, schema: pa.Schema) -> None:
        self.store, self.region, self.schema = store, region, schema

    @cached_property
    def runs(self) -> dict[Cuboid, list[Run]]:
        runs: dict[Cuboid, list[Run]] = {}
        for run in self.region.runs:
            runs.setdefault(run.cuboid, []).append(run)
        return runs

    @cached_property
    def footer(self) -> pq.FileMetaData:
        with self._opened() as file:
            if (
                file.size() != self.region.file.bytes
                or footer_checksum(file) != self.region.footer_checksum
            ):
                raise OSError("it is not as it was written")
            return pq.read_metadata(file)

    def bounds(self, run: Run, column: int) -> tuple[Any, Any]:
        """The least and the greatest value in a run's row group, or None if not recorded."""
        known = self.footer.row_group(run.row_group).column(column).statistics
        if not (known and known.has_min_max):
            return None, None
        # Python's own dates and times cannot hold every one of Arrow's.
        ticks = pa.types.is_temporal(self.schema.types[column])
        return (known.min_raw, known.max_raw) if ticks else (known.min, known.max)

    def bytes(self, runs: Sequence[Run], columns: Sequence[str]) -> int:
        groups = map(self.footer.row_group, {run.row_group for run in runs})
        positions = self._leaves(columns)
        return sum(group.column(n).total_compressed_size for group in groups for n in positions)

    def read(
        self, runs: Sequence[Run], columns: Sequence[str], coded: Sequence[str] = ()
    ) -> pa.Table:
        footer, pieces = self.footer, []
        with self._opened() as file:
            parquet = pq.ParquetFile(
                file,
                metadata=footer,
                read_dictionary=coded,
                pre_buffer=not files.is_local(self.store.root),
                page_checksum_verification=True,
            )
            positions = self._leaves(columns)
            for number, together in groupby(runs, lambda run: run.row_group):
                cells = parquet.reader.read_row_group(number, positions, use_threads=False)
                if len(cells) != footer.row_group(number).num_rows:
                    raise OSError("a row group is cut short")
                pieces += [cells.slice(run.offset, run.cells) for run in together]
        cells = pa.concat_tables(pieces)
        for position, field in enumerate(map(self.schema.field, columns)):
            if pa.types.is_duration(field.type):  # Parquet keeps only their number
                cells = cells.set_column(position, field, cells.column(position).cast(field.type))
        return cells

    def cuboid(self, cuboid: Cuboid, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The region's cells of one cuboid, a row group at a time."""
        return (self.read([run], columns) for run in self.runs.get(cuboid, ()))

    def _leaves(self, columns: Sequence[str]) -> list[int]:
        """Parquet's own columns, by position: its reader takes a dot in a name for a path."""
        return [n for name in columns for n, owner in enumerate(self._owners) if owner == name]

    @cached_property
    def _owners(self) -> list[str]:
        return [field.name for field in self.schema for _ in range(_leaf_count(field.type))]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        try:
            with files.open_input(self.store.path(self.region.file.path)) as file:
                yield file
        except FileNotFoundError:
            raise self.store.damaged(self.region.file, "it is missing") from None
        except (OSError, pa.ArrowInvalid, pa.ArrowIndexError, pa.ArrowNotImplementedError) as error:
            raise self.store.damaged(self.region.file, error) from None


def _leaf_count(type: pa.DataType) -> int:
    return sum(_leaf_count(type.field(n).type) for n in range(type.num_fields)) or 1
