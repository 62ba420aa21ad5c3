"""Make a finished segment part of its cube in one atomic commit, and clear up after a build."""

import time

from msgspec.structs import replace

from mrcube.errors import StorageError
from mrcube.planning.work import Build
from mrcube.storage import codec, files, leases, segments
from mrcube.storage.metadata import BuildRecord, Manifest, Segment, Step, Version, region_schema
from mrjobs.runners.session import Session

MANIFEST = "segment.json"


def publish(build: Build, session: Session) -> Build:
    store, started = build.store, time.time()
    kept = {
        store.path(file.path): file for file in (*(r.file for r in build.regions), *build.snapshots)
    }
    found = {entry.path: entry.size for entry in files.listing(store.path(build.folder))}
    for path, file in kept.items():
        if found.get(path) != file.bytes:
            raise StorageError(
                f"{path} was removed or changed before it was published. Build again."
            )
        files.sync(path)
    for path in found.keys() - kept.keys():  # from attempts that lost
        files.remove(path)

    steps = (*build.steps, Step("publish", started, time.time() - started))
    manifest = store.write(f"{build.folder}/{MANIFEST}", codec.dumps(_manifest(build, steps)))
    for path in (manifest.path, build.folder, "segments", ""):
        files.sync(store.path(path))
    segment = Segment(
        id=build.id,
        start=build.window.start if build.window else None,
        stop=build.window.stop if build.window else None,
        source_rows=build.source_rows,
        cells=sum(region.cells for region in build.regions),
        bytes=sum(file.bytes for file in kept.values()),
        dropped=build.dropped,
        manifest=manifest,
    )
    try:
        store.commit(lambda version: _with_segment(version, segment, build))
    except StorageError:
        files.remove(store.path(manifest.path))
        raise
    return replace(build, segment=segment)


def _manifest(build: Build, steps: tuple[Step, ...]) -> Manifest:
    assert build.statistics and build.region_plan
    return Manifest(
        schema=region_schema(build.shape, build.weights),
        regions=build.regions,
        snapshots=build.snapshots,
        ids=build.ids,
        weights=build.weights,
        lookups=build.lookups,
        build=BuildRecord(
            algorithm=build.region_plan.algorithm,
            estimates=tuple(
                round(build.statistics.cells[cuboid]) for cuboid in build.shape.cuboids
            ),
            shuffled_cells=build.shuffled_cells,
            shuffled_bytes=build.shuffled_bytes,
            chunk_rows=build.chunk_rows,
            mapper_rows=tuple(build.table.chunk_rows),
            steps=steps,
        ),
    )


def _with_segment(version: Version | None, segment: Segment, build: Build) -> Version:
    """The next version, if the range still holds just what it held when the build began."""
    start, stop = segments.ends(segment)
    current = version.segments if version else ()
    others = [s for s in current if segments.ends(s)[1] <= start or stop <= segments.ends(s)[0]]
    if {s.id for s in current} - {s.id for s in others} != {s.id for s in build.replaces}:
        raise StorageError(
            f"another build, merge or drop changed {segment.label} while this one ran, and its "
            "result stands. Nothing was published. Run this again if it is still needed."
        )
    shape = build.shape
    if version and version.shape.definition.name != shape.definition.name:
        raise StorageError(
            f"another cube was built in {build.out} meanwhile. Give --out another folder."
        )
    if version and others:
        segments.check_same_shape(version.shape, shape)
        if version.shape.cuboids != shape.cuboids and any(other.source_rows for other in others):
            raise StorageError("another build chose this cube's cuboids first. Run this again.")
        shape = replace(version.shape, definition=shape.definition, cuboids=shape.cuboids)
    return Version(
        number=0, shape=shape, segments=tuple(sorted([*others, segment], key=segments.ends))
    )


def clean_up(build: Build, session: Session) -> Build:
    """Delete the scratch files, and the segment's too unless it may have been published."""
    session.stop()
    store = build.store
    if not files.stat(store.path(build.folder, MANIFEST)):
        files.remove(store.path(build.folder))
    files.remove(build.scratch)
    files.remove(leases.scratch_of(store, build.id))
    return build
