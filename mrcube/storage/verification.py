"""Check that a cube's files are as they were written, and that its cuboids agree."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from mrcube.engine.arrays import concatenated, to_numpy, whole
from mrcube.engine.cuboids import Cuboid, dimensions_of
from mrcube.engine.grouping import group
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
    checked: set[StoredFile] = set()  # segments share the files of ids
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for segment in version.segments:
            try:
                reader = SegmentReader(store, segment)
                unchecked = [file for file in reader.manifest.files if file not in checked]
                checked.update(unchecked)
                damaged = list(filter(None, pool.map(partial(_damage, store), unchecked)))
                yield from damaged or _disagreements(reader, version.shape, pool)
            except StorageError as error:
                yield str(error)


def _damage(store: Store, file: StoredFile) -> str | None:
    try:
        if store.measure(file.path) == file:
            return None
    except FileNotFoundError:
        return str(store.damaged(file, "it is missing"))
    return str(store.damaged(file, "its checksum is wrong"))


@dataclass(frozen=True)
class _Subtotal:
    """Of some cells of one cuboid. Each list has an entry for each plain measure."""

    cuboid: Cuboid
    totals: list[pa.Array]
    magnitudes: list[float]


def _subtotals(columns: dict[str, Aggregate], region: RegionReader) -> list[_Subtotal]:
    found = []
    for cuboid in region.runs:
        for cells in region.cuboid(cuboid, list(columns)):
            states = [each.restore(whole(cells[n]).drop_null()) for n, each in columns.items()]
            totals = list(map(_total, columns.values(), states))
            found.append(_Subtotal(cuboid, totals, list(map(_magnitude, states))))
    return found


def _disagreements(reader: SegmentReader, shape: Shape, pool: Executor) -> Iterator[str]:
    """Every cuboid must fold to the same grand total as the base, and that to the row count."""
    layout, segment = Layout.of(shape.definition), reader.segment
    columns = {layout.column_of(each): each for each in layout.aggregates if each.is_scalar}
    subtotals = defaultdict[Cuboid, list[_Subtotal]](list)
    for part in chain.from_iterable(pool.map(partial(_subtotals, columns), reader.regions)):
        subtotals[part.cuboid].append(part)

    def grand_total(cuboid: Cuboid) -> list[object]:
        folded = zip(columns.values(), zip(*(part.totals for part in subtotals[cuboid])))
        return [_total(each, concatenated(parts))[0].as_py() for each, parts in folded] or [0]

    base = grand_total(shape.cuboids[0])
    magnitudes = [*map(sum, zip(*(part.magnitudes for part in subtotals[shape.cuboids[0]])))] or [0]
    if base[0] != segment.source_rows:
        yield f"{segment.label}: the base cuboid has {base[0]:,} rows, not {segment.source_rows:,}."
    for cuboid in shape.cuboids[1:]:
        listed = ", ".join(shape.definition.dimensions[d] for d in dimensions_of(cuboid))
        for name, ours, theirs, magnitude in zip(columns, grand_total(cuboid), base, magnitudes):
            if not _agree(ours, theirs, magnitude):
                yield (
                    f"{segment.label}: {name} is {ours} in the cuboid ({listed}), and {theirs} in "
                    "the base."
                )


def _total(aggregate: Aggregate, state: pa.Array) -> pa.Array:
    return aggregate.fold(state, group([], len(state)))


def _magnitude(state: pa.Array) -> float:
    return float(np.abs(to_numpy(state)).sum()) if pa.types.is_floating(state.type) else 0.0


def _agree(one: object, other: object, magnitude: float) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return not math.isfinite(magnitude) or abs(one - other) <= _FLOAT_TOLERANCE * magnitude
    return one == other
