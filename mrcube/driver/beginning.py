"""Everything that is checked and settled before a build's first job."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from mrcube.definition import loading
from mrcube.definition.groups import cuboids_of
from mrcube.definition.model import Definition
from mrcube.errors import Error, StorageError
from mrcube.planning.work import Build
from mrcube.sources import lookups
from mrcube.sources.discovery import reaches
from mrcube.sources.flat_plan import plan_flat_table
from mrcube.sources.frames import with_frame
from mrcube.storage import files, leases, segments
from mrcube.storage.metadata import Segment, Shape, Version
from mrcube.storage.store import Store
from mrjobs.runners.session import Session


@dataclass(frozen=True)
class Order:
    """What the user has asked to have built."""

    definition: loading.DefinitionLike
    settings: Mapping[str, Any] = field(default_factory=dict)
    start: segments.Moment = None
    stop: segments.Moment = None
    force: bool = False
    frame: Any = None  # an Arrow table or a data frame, in place of source.path
    pinned: pa.Schema | None = None  # the column types, where the cube is elsewhere


def begin(order: Order, out: str, session: Session) -> Build:
    """The first state of a build. If this fails, it leaves nothing behind."""
    definition = loading.load(order.definition, order.settings, needs_path=order.frame is None)
    window = segments.window_of(definition, order.start, order.stop)
    store, id = Store(files.absolute(out)), files.unique_name()
    session.check_paths([store.root, *definition.source.paths])
    version = _own_version(store, definition)
    replaces = segments.replaced_by(version, window, order.force)
    # A build that leaves none of the old segments is free to change what the cube is.
    others = version.segments if version else ()
    fresh = replaces == others and (order.force or not window or not others)
    earlier = version.shape if version and not fresh else None
    chosen = earlier.cuboids if earlier and any(each.source_rows for each in others) else None
    if earlier:
        segments.check_same_meaning(earlier.definition, definition)

    scratch = session.scratch_for(leases.scratch_of(store, id))
    with _claimed(store, id, scratch):
        read = definition if order.frame is None else with_frame(definition, order.frame, scratch)
        pinned = earlier.used if earlier else order.pinned
        with loading.blaming(loading.origin_of(order.definition)):
            table, flat = plan_flat_table(read, window, pinned, scratch)
        shape = Shape.of(definition, chosen or tuple(cuboids_of(definition)), flat)
        if window and flat.partition and flat.used.field(flat.partition).type == pa.date32():
            segments.check_whole_days(window)
        if earlier:
            segments.check_same_shape(earlier, shape)
        checksums = {join.name: lookups.checksum(join) for join in flat.joins} if window else {}
        return Build(
            settings=definition.build,
            out=store.root,
            scratch=scratch,
            table=table,
            id=id,
            shape=shape,
            flat=flat,
            window=window,
            force=order.force,
            replaces=replaces,
            chooses_cuboids=not chosen,
            lookups=checksums,
            notes=(*table.notes, *_changed_lookups(store, others if earlier else (), checksums)),
        )


def _own_version(store: Store, definition: Definition) -> Version | None:
    """The cube that is there now, if any. Refuses a place that is not this cube's to use."""
    store.check_claimable()
    for table in (definition.source, *definition.lookups.values()):
        for path in table.paths:
            if reaches(path, store.root):
                raise Error(
                    f"{store.root} is inside {path}, so the next build would read the cube as "
                    "data. Give --out a folder elsewhere."
                )
    version = store.latest()
    if version and version.shape.definition.name != definition.name:
        raise StorageError(
            f"{store.root} holds the cube {version.shape.definition.name!r}, not "
            f"{definition.name!r}. Give --out another folder."
        )
    return version


@contextlib.contextmanager
def _claimed(store: Store, id: str, scratch: str) -> Iterator[None]:
    was_there, was_cube = files.stat(store.root), store.is_cube()
    store.claim()
    try:
        leases.renew(store, id)
        yield
    except BaseException:
        files.remove(scratch)
        files.remove(leases.scratch_of(store, id))
        if not was_cube:
            store.release(keep_folder=bool(was_there))
        raise


def _changed_lookups(
    store: Store, earlier: Sequence[Segment], checksums: Mapping[str, str]
) -> Iterator[str]:
    for segment in earlier[-1:] if checksums else ():
        for name, checksum in store.manifest(segment).lookups.items():
            if checksums.get(name, checksum) != checksum:
                yield (
                    f"lookup {name} has changed since {segment.label} was built. Earlier segments "
                    "keep the values that they were built with."
                )
