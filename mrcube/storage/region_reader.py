"""Read cells back from a region file. Damage is an error that names the file."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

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
    def __init__(self, store: Store, region: Region) -> None:
        self.store, self.region = store, region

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
            # By position, because the reader takes a dot in a name for a path.
            positions = [footer.schema.names.index(name) for name in columns]
            for number, together in groupby(runs, lambda run: run.row_group):
                cells = parquet.reader.read_row_group(number, positions, use_threads=False)
                if len(cells) != footer.row_group(number).num_rows:
                    raise OSError("a row group is cut short")
                pieces += [cells.slice(run.offset, run.cells) for run in together]
        return pa.concat_tables(pieces)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        try:
            with files.open_input(self.store.path(self.region.file.path)) as file:
                yield file
        except FileNotFoundError:
            raise self.store.damaged(self.region.file, "it is missing") from None
        except (OSError, pa.ArrowInvalid, pa.ArrowIndexError, pa.ArrowNotImplementedError) as error:
            raise self.store.damaged(self.region.file, error) from None
