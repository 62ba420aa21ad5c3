"""The values that derived columns had when a segment was built, by their host dimensions."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from mrcube.engine.arrays import whole
from mrcube.engine.codes import Coded
from mrcube.engine.dictionaries import in_order
from mrcube.engine.grouping import group
from mrcube.errors import StorageError
from mrcube.sources.flattening import Snapshot
from mrcube.storage.metadata import Shape, StoredFile
from mrcube.storage.store import Store


def of_rows(rows: pa.Table, snapshot: Snapshot, shape: Shape) -> pa.Table:
    """From flat rows: each key once, and then its derived columns."""
    hosts = [shape.dimensions[host] for host in snapshot.hosts]
    return _distinct(rows.select([*hosts, *snapshot.columns]))


def combined(parts: Sequence[pa.Table], snapshot: Snapshot) -> pa.Table:
    rows = _distinct(pa.concat_tables(part.rename_columns(parts[0].column_names) for part in parts))
    hosts = _coded(rows.select(range(len(snapshot.hosts))))
    keys = group([column.codes for column in hosts], len(rows)).numbers
    if len(repeats := (keys[1:] == keys[:-1]).nonzero()[0]):
        one, other = rows.slice(repeats[0], 2).to_pylist()
        raise StorageError(
            f"a lookup changed between these segments: one has {one} and another {other}. Merging "
            "would rewrite history. Merge only those on one side of the change, or build the "
            "whole range again to take today's values."
        )
    return rows


def _distinct(rows: pa.Table) -> pa.Table:
    columns = _coded(rows)
    members = group([column.codes for column in columns], len(rows)).members
    return pa.table([column.take(members).decoded() for column in columns], rows.column_names)


def _coded(rows: pa.Table) -> list[Coded]:
    return [in_order(whole(column)) for column in rows.columns]


def write(store: Store, folder: str, number: int, rows: pa.Table) -> StoredFile:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink)
    return store.write(f"{folder}/derived-{number}.parquet", sink.getvalue().to_pybytes())


def read(store: Store, file: StoredFile) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(store.read(file))).read(use_threads=False)
