"""Join neighbouring segments by cubing their base cuboids again."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from mrcube.definition import loading
from mrcube.driver.steps import STEPS, run_steps
from mrcube.planning import pieces
from mrcube.planning.work import Build
from mrcube.sources.opening import in_chunks
from mrcube.sources.table import Span, Window
from mrcube.storage import files, leases, segments, snapshots
from mrcube.storage.metadata import Segment, Shape
from mrcube.storage.store import Store
from mrjobs.runners.session import Session
from mrjobs.unpack import Unpack

MERGE_STEPS = {"unpack": Unpack.advance} | {
    name: action for name, action in STEPS.items() if name != "flat-table"
}


def merge(
    store: Store,
    start: segments.Moment,
    stop: segments.Moment,
    settings: Mapping[str, Any],
    session: Session,
) -> Iterator[Build]:
    """Merge each run of segments that has no gap, within the range if there is one."""
    version = store.current()
    definition = version.shape.definition
    chosen = segments.inside(version, segments.window_of(definition, start, stop))
    given = {**asdict(definition.build), "redistribute": "auto", **loading.overrides(settings)}
    build = loading.load_settings(given)
    shape = replace(version.shape, definition=replace(definition, build=build))
    session.check_paths([store.root])
    for run in _runs(chosen):
        if len(run) > 1:
            yield run_steps(_begin(store, shape, run, session), session, MERGE_STEPS)


def _runs(chosen: Sequence[Segment]) -> list[list[Segment]]:
    runs: list[list[Segment]] = []
    for segment in chosen:
        if not runs or runs[-1][-1].stop != segment.start:
            runs.append([])
        runs[-1].append(segment)
    return runs


def _begin(store: Store, shape: Shape, run: Sequence[Segment], session: Session) -> Build:
    manifests = list(map(store.manifest, run))
    id, settings = files.unique_name(), shape.definition.build
    spans = [
        Span(segment.id, number, number + 1, cells)
        for segment, manifest in zip(run, manifests)
        for number, region in enumerate(manifest.regions)
        if (cells := sum(each.cells for each in region.runs if each.cuboid == shape.cuboids[0]))
    ]
    derived = [
        snapshots.combined([snapshots.read(store, each.snapshots[n]) for each in manifests], kind)
        for n, kind in enumerate(shape.snapshots)
    ]
    leases.renew(store, id)
    build = Build(
        settings=replace(settings, redistribute="auto"),  # cells cannot be dealt row by row
        out=store.root,
        scratch=session.scratch_for(leases.scratch_of(store, id)),
        table=pieces.flat_table(shape, in_chunks(spans, settings.mapper_input_rows)),
        id=id,
        shape=shape,
        flat=None,
        window=Window("", segments.ends(run[0])[0], segments.ends(run[-1])[1], ""),
        force=True,
        replaces=tuple(run),
        chooses_cuboids=False,
        lookups=manifests[-1].lookups,
        dropped=dict(sum((Counter(segment.dropped) for segment in run), Counter())),
        ids=tuple(dict.fromkeys(file for manifest in manifests for file in manifest.ids)),
    )
    written = (snapshots.write(store, build.folder, n, rows) for n, rows in enumerate(derived))
    return replace(build, snapshots=tuple(written))
