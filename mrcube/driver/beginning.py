"""Everything that is checked and settled before a build's first job."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from mrcube.definition import loading
from mrcube.definition.groups import cuboids_of
from mrcube.definition.model import Definition
from mrcube.errors import Error, StorageError
from mrcube.planning.work import Build
from mrcube.sources import lookups, types
from mrcube.sources.discovery import reaches
from mrcube.sources.flat_plan import plan_flat_table
from mrcube.storage import files, leases, segments
from mrcube.storage.metadata import Shape, Version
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
    tables = [definition.source] * (order.frame is None)
    session.check_paths([store.root, *(path for table in tables for path in table.paths)])
    _check_apart(store, definition)
    store.check_claimable()
    version = store.latest()
    if version and version.shape.definition.name != definition.name:
        raise StorageError(
            f"{store.root} holds the cube {version.shape.definition.name!r}, not "
            f"{definition.name!r}. Give --out another folder."
        )
    replaces = segments.replaced_by(version, window, order.force)
    # A build that leaves none of the old segments is free to change what the cube is.
    kept = [segment for segment in version.segments if segment not in replaces] if version else []
    fresh = not kept and (order.force or not window or not replaces)
    settled = not fresh and any(segment.source_rows for segment in (*kept, *replaces))
    earlier = None if fresh or not version else version.shape
    if earlier:
        segments.check_same_meaning(earlier.definition, definition)

    was_there, was_cube = files.stat(store.root), store.is_cube()
    scratch = session.scratch_for(leases.scratch_of(store, id))
    store.claim()
    try:
        leases.renew(store, id)
        read = definition if order.frame is None else _with_frame(definition, order.frame, scratch)
        with loading.blaming(loading.origin_of(order.definition)):
            table, flat = plan_flat_table(
                read, window, earlier.used if earlier else order.pinned, scratch
            )
        if window and flat.partition and pa.types.is_date(flat.used.field(flat.partition).type):
            segments.check_whole_days(window)
        shape = Shape(
            definition=definition,
            cuboids=earlier.cuboids if earlier and settled else tuple(cuboids_of(definition)),
            schema=flat.schema,
            used=flat.used,
            dimensions=flat.dimensions,
            arguments=flat.arguments,
            partition=flat.partition,
            joins={
                j.name: tuple(zip(j.left, (f"{j.name}.{own}" for own in j.right)))
                for j in flat.joins
            },
            snapshots=flat.snapshots,
        )
        if earlier:
            segments.check_same_shape(earlier, shape)
    except BaseException:
        files.remove(scratch)
        files.remove(leases.scratch_of(store, id))
        if not was_cube:
            store.release(keep_folder=bool(was_there))
        raise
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
        chooses_cuboids=not settled,
        lookups=checksums,
        notes=tuple(_changed_lookups(store, version, checksums)) if version and earlier else (),
    )


def _changed_lookups(store: Store, version: Version, checksums: Mapping[str, str]) -> Iterator[str]:
    for segment in version.segments[-1:] if checksums else ():
        for name, checksum in store.manifest(segment).lookups.items():
            if checksums.get(name, checksum) != checksum:
                yield (
                    f"lookup {name} has changed since {segment.label} was built. Earlier segments "
                    "keep the values that they were built with."
                )


def _check_apart(store: Store, definition: Definition) -> None:
    for table in (definition.source, *definition.lookups.values()):
        for path in table.paths:
            if reaches(path, store.root):
                raise Error(
                    f"{store.root} is inside {path}, so the next build would read the cube as "
                    "data. Give --out a folder elsewhere."
                )


def _with_frame(definition: Definition, frame: Any, scratch: str) -> Definition:
    """Tasks read files, so a table in memory becomes one."""
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise Error(f"the source cannot be made an Arrow table: {error}") from None
    for position, column in enumerate(table.schema):
        if getattr(column.type, "extension_name", "").startswith("pandas."):
            raise Error(f"column {column.name!r} is a {column.type}. Make it text or a timestamp.")
        if pa.types.is_dictionary(column.type):  # Parquet's writer takes only some kinds
            coded = column.with_type(pa.dictionary(pa.int32(), types.normal(column.type)))
            table = table.set_column(position, coded, table.column(position).cast(coded.type))
    path = files.join(scratch, "source.parquet")
    with files.open_output(path) as sink:
        try:
            pq.write_table(table, sink, 1 << 17, compression="none", use_dictionary=False)
        except pa.ArrowNotImplementedError as error:
            raise Error(f"the source has a column that Parquet cannot hold: {error}") from None
    return replace(definition, source=replace(definition.source, path=path, format="parquet"))
