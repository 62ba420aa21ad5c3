"""Write cells to a region file, shaped like the result of GROUP BY CUBE."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mrcube.engine.arrays import Vector, concatenated, to_arrow
from mrcube.engine.cells import Cells
from mrcube.engine.codes import Coded, code_type
from mrcube.engine.cuboids import grouping_id
from mrcube.measures.layout import Layout
from mrcube.periodic import every
from mrcube.storage import files
from mrcube.storage.metadata import Region, Run
from mrcube.storage.region_reader import footer_checksum
from mrcube.storage.store import Store

_MOST_CELLS = 1 << 17  # in a row group
_FEW_CELLS = 1 << 12  # smaller cuboids share one, or the footer would outweigh them
_MOST_BYTES = 16 << 20
_SYNC_SECONDS = 0.1  # so that publishing finds little left to wait for


@dataclass(frozen=True)
class RegionWriter:
    schema: pa.Schema  # grouping_id, then a field for each dictionary, then the layout's columns
    layout: Layout
    dictionaries: Sequence[pa.Array]
    key_order: Sequence[int]

    def write(self, store: Store, path: str, cuboids: Iterable[Cells]) -> Region:
        schema, runs = self._as_handed_over(), []
        # Queries skip row groups by the dimensions that cells are sorted on first.
        sorted_on = [schema.names[n] for n in (0, *(1 + d for d in self.key_order[:2]))]
        with (
            files.open_output(store.path(path)) as sink,
            # Linux reports a lost write to one sync only, so none of them may be ignored.
            every(_SYNC_SECONDS, lambda: files.sync(store.path(path)), vital=True),
            _writer(sink, schema, len(self.dictionaries), sorted_on) as writer,
        ):
            for number, pieces in enumerate(_row_groups(cuboids)):
                writer.write_table(self._table(pieces, schema), 2 * _MOST_CELLS)
                offsets = accumulate(map(len, pieces), initial=0)
                runs += [Run(p.cuboid, number, at, len(p)) for p, at in zip(pieces, offsets)]
        with files.open_input(store.path(path)) as written:
            footer = footer_checksum(written)
        return Region(store.measure(path), footer, tuple(runs))

    def _as_handed_over(self) -> pa.Schema:
        """Text stays coded, unless it has more values than a row group has cells."""
        schema = self.schema
        for position, dictionary in enumerate(self.dictionaries, 1):
            if _is_text(dictionary.type) and len(dictionary) <= _MOST_CELLS:
                index = pa.from_numpy_dtype(code_type(len(dictionary) + 1))
                coded = pa.dictionary(index, dictionary.type)
                schema = schema.set(position, schema.field(position).with_type(coded))
        return schema

    def _table(self, pieces: Sequence[Cells], schema: pa.Schema) -> pa.Table:
        ids = [grouping_id(piece.cuboid, len(self.dictionaries)) for piece in pieces]
        columns = [to_arrow(np.repeat(np.array(ids, np.int64), list(map(len, pieces))))]
        for dimension, dictionary in enumerate(self.dictionaries):
            columns.append(_dimension(pieces, dimension, dictionary, schema.types[1 + dimension]))
        joined = map(concatenated, zip(*(piece.states for piece in pieces)))
        states = dict(zip(self.layout.aggregates, joined))
        for name, aggregate in self.layout.columns.items():
            columns.append(aggregate.store(states[aggregate], schema.field(name).type))
        return pa.Table.from_arrays(columns, schema=schema)


def written_bytes(measures: pa.Table) -> int:
    """What these columns would take in a region file, less its footer."""
    sink = pa.MockOutputStream()
    with _writer(sink, measures.schema, -1, []) as writer:
        start = sink.size()
        writer.write_table(measures)
        return sink.size() - start


def is_delta_coded(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_date(type) or pa.types.is_decimal64(type)


def _is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.binary())


def _writer(
    sink: pa.NativeFile, schema: pa.Schema, dimensions: int, sorted_on: list[str]
) -> pq.ParquetWriter:
    deltas = [
        field.name for field in schema if is_delta_coded(field.type) and field.name != "grouping_id"
    ]
    keys = set(schema.names[: 1 + dimensions])
    texts = {field.name for field in schema if _is_text(field.type)}
    return pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=sorted(keys - {*deltas, *texts}),
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        # A measure's deltas have no pattern left to compress, where a dimension's repeat.
        compression={name: "snappy" for name in schema.names if name not in {*deltas} - keys},
        write_statistics=sorted_on,
        write_page_checksum=True,
        data_page_version="1.0",  # its checksum also covers the NULLs
        store_decimal_as_integer=True,
        store_schema=False,
        write_batch_size=1 << 16,
        max_rows_per_page=_MOST_CELLS,
    )


def _row_groups(cuboids: Iterable[Cells]) -> Iterator[list[Cells]]:
    small: list[Cells] = []
    held = 0
    for cells in filter(len, cuboids):
        count = max(-(-len(cells) // _MOST_CELLS), min(-(-cells.nbytes // _MOST_BYTES), len(cells)))
        if len(cells) >= _FEW_CELLS or cells.nbytes > _MOST_BYTES // 16:
            for n in range(count):
                yield [cells.slice(len(cells) * n // count, len(cells) * (n + 1) // count)]
            continue
        small.append(cells)
        held += max(len(cells), cells.nbytes >> 10)
        if held >= 2 * _FEW_CELLS:
            yield small
            small, held = [], 0
    if small:
        yield small


def _dimension(
    pieces: Sequence[Cells], dimension: int, dictionary: pa.Array, type: pa.DataType
) -> pa.Array:
    null = len(dictionary) - dictionary.null_count  # NULL sorts last, so this is its code
    if not any(dimension in piece.codes for piece in pieces):
        return pa.nulls(sum(map(len, pieces)), type)

    def codes_of(piece: Cells) -> Vector:
        if dimension in piece.codes:
            return piece.codes[dimension]
        return np.full(len(piece), null, code_type(null + 1))

    codes = np.concatenate(list(map(codes_of, pieces)))
    valid = codes != null if codes.max() == null else None
    if pa.types.is_dictionary(type):
        return _as_dictionary(codes, valid, dictionary[:null], type)
    return pc.take(dictionary, to_arrow(codes, valid), boundscheck=False).cast(type)


def _as_dictionary(
    codes: Vector, valid: Vector | None, values: pa.Array, type: pa.DataType
) -> pa.Array:
    """The writer copies the whole dictionary into each row group, so it gets only what is used."""
    if len(values) > 256:
        high = int(codes.max(where=True if valid is None else valid, initial=0))
        low = min(int(codes.min()), high)
        used = Coded(np.minimum(codes, high) - low, values[low : high + 1])
        used = used.compacted() if len(used.values) > len(codes) // 8 else used
        codes, values = used.codes, used.values
    indices = to_arrow(codes.astype(type.index_type.to_pandas_dtype(), copy=False), valid)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)
