"""Check that a cube's files are as they were written, and that its cuboids agree."""

import math
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import concatenated, to_numpy, whole
from mrcube.engine.cuboids import Cuboid, dimensions_of
from mrcube.engine.grouping import Groups
from mrcube.errors import StorageError
from mrcube.measures.base import Aggregate
from mrcube.measures.layout import Layout
from mrcube.storage import segments
from mrcube.storage.metadata import Segment, Shape, StoredFile, Version
from mrcube.storage.region_reader import RegionReader
from mrcube.storage.segment_reader import SegmentReader
from mrcube.storage.store import Store
from mrcube.wording import counted

_FLOAT_TOLERANCE = 1e-9  # of the sum of magnitudes


@dataclass(frozen=True)
class Verdict:
    path: str
    version: Version
    faults: Sequence[str]
    stale: Sequence[tuple[Segment, int]] = ()  # each with its rows in today's source
    definition: str | None = None

    @property
    def sound(self) -> bool:
        return not (self.faults or self.stale)

    def __str__(self) -> str:
        lines = list(self.faults)
        for segment, rows in self.stale:
            command = shlex.join(["mrcube", "build", str(self.definition), "--out", self.path])
            ranged = f" {segments.flags(*segments.ends(segment))}" if segment.start else ""
            lines += [
                f"{segment.label} was built from {counted(segment.source_rows, 'row')}, and the "
                f"source now has {rows:,}:",
                f"  {command}{ranged}{' --force' * (not rows)}",
            ]
        cells = sum(segment.cells for segment in self.version.segments)
        summary = (
            f"{counted(len(self.version.segments), 'segment')} and {counted(cells, 'cell')} are "
            "sound"
        )
        return "\n".join(lines) or summary + (", and match the source." if self.definition else ".")


def faults(store: Store, version: Version) -> Iterator[str]:
    checked: set[StoredFile] = set()
    for segment in version.segments:
        try:
            reader = SegmentReader(store, segment)
            manifest = reader.manifest
            stored = [
                *(region.file for region in manifest.regions),
                *manifest.snapshots,
                *manifest.ids,
            ]
            damaged = [
                fault for file in stored if file not in checked and (fault := _damage(store, file))
            ]
            checked.update(stored)
            yield from damaged or _disagreements(reader, version.shape)
        except StorageError as error:
            yield str(error)


def _damage(store: Store, file: StoredFile) -> str | None:
    try:
        return (
            None
            if store.measure(file.path) == file
            else str(store.damaged(file, "its checksum is wrong"))
        )
    except FileNotFoundError:
        return str(store.damaged(file, "it is missing"))


def _disagreements(reader: SegmentReader, shape: Shape) -> Iterator[str]:
    """Every cuboid must fold to the same grand total as the base, and that to the row count."""
    layout, segment = Layout.of(shape.definition), reader.segment
    columns = {layout.column_of(each): each for each in layout.aggregates if each.is_scalar}
    partial: dict[Cuboid, list[list[pa.Array]]] = {cuboid: [] for cuboid in shape.cuboids}
    magnitudes = dict.fromkeys(columns, 0.0)

    def fold_region(region: RegionReader) -> list[tuple[Cuboid, list[pa.Array], list[float]]]:
        found = []
        for cuboid in region.runs:
            for cells in region.cuboid(cuboid, list(columns)):
                states = [each.restore(whole(cells[name])) for name, each in columns.items()]
                found.append(
                    (
                        cuboid,
                        list(map(_total, columns.values(), states)),
                        list(map(_magnitude, states)),
                    )
                )
        return found

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for cuboid, totals, sizes in (
            each for found in pool.map(fold_region, reader.regions) for each in found
        ):
            partial.setdefault(cuboid, []).append(totals)
            for name, size in zip(columns, sizes if cuboid == shape.cuboids[0] else ()):
                magnitudes[name] += size

    def grand_total(cuboid: Cuboid) -> list[object]:
        folded = zip(columns.values(), zip(*partial[cuboid]))
        return [_total(each, concatenated(parts))[0].as_py() for each, parts in folded] or [0]

    base = grand_total(shape.cuboids[0])
    if base[0] != segment.source_rows:
        yield f"{segment.label}: the base cuboid has {base[0]:,} rows, not {segment.source_rows:,}."
    for cuboid in shape.cuboids[1:]:
        for name, ours, theirs in zip(columns, grand_total(cuboid), base):
            if not _agree(ours, theirs, magnitudes[name]):
                listed = ", ".join(shape.definition.dimensions[d] for d in dimensions_of(cuboid))
                yield (
                    f"{segment.label}: {name} is {ours} in the cuboid ({listed}), and {theirs} in "
                    "the base."
                )


def _total(aggregate: Aggregate, state: pa.Array) -> pa.Array:
    return aggregate.fold(state, Groups(np.zeros(len(state), np.intp), np.zeros(1, np.intp)))


def _magnitude(state: pa.Array) -> float:
    return (
        float(np.abs(to_numpy(state.drop_null())).sum())
        if pa.types.is_floating(state.type)
        else 0.0
    )


def _agree(one: object, other: object, magnitude: float) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return not math.isfinite(magnitude) or abs(one - other) <= _FLOAT_TOLERANCE * magnitude
    return one == other
