"""The rules that keep a cube's segments apart, in agreement, and safe from accidents."""

from collections.abc import Sequence
from datetime import date, datetime, time
from itertools import pairwise
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from mrcube.definition.model import Definition
from mrcube.errors import Error, StorageError
from mrcube.sources import types
from mrcube.sources.table import Window
from mrcube.storage.metadata import Segment, Shape, Version, moment_label, range_label
from mrcube.storage.store import Store

Moment = str | date | None


def window_of(definition: Definition, start: Moment, stop: Moment) -> Window | None:
    """The range that --from and --to ask for."""
    if start is None and stop is None:
        return None
    if not definition.partition:
        raise Error("a range needs a column to cut on. Add `partition:` to the definition.")
    first, last = (
        _moment(v, flag, definition.timezone) for v, flag in ((start, "--from"), (stop, "--to"))
    )
    if first >= last:
        raise Error(f"{range_label(first, last)} is empty. --to is the first moment left out.")
    return Window(definition.partition, first, last, definition.timezone)


def _moment(value: Moment, flag: str, timezone: str) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
        moment = moment.astimezone(ZoneInfo(timezone)) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        given = f"is {value!r}" if value else "is missing or empty"
        raise Error(
            f"{flag} {given}. Give both ends of the range, as 2024-01-31 or 2024-01-31T06:00."
        ) from None
    if moment.fold:
        raise Error(
            f"{flag} {value} is in the hour that clocks in {timezone} repeat, and ranges are on "
            "the wall clock. Cut before or after that hour, or set timezone: UTC."
        )
    return moment.replace(tzinfo=None)


def check_whole_days(window: Window) -> None:
    if window.start.time() != time() or window.stop.time() != time():
        raise Error(f"{window.column} is a date, so give --from and --to as dates.")


def flags(start: datetime, stop: datetime) -> str:
    return f"--from {moment_label(start)} --to {moment_label(stop)}"


def inside(version: Version | None, window: Window | None) -> tuple[Segment, ...]:
    """The segments that a range contains. It must not cut through one."""
    segments = version.segments if version else ()
    if not window:
        return segments
    if any(segment.start is None for segment in segments):
        raise StorageError(
            "this cube is one segment for all time, and a range would cut through it. Build "
            "ranges in a new folder, or build one with --force to replace that segment."
        )
    touched = [s for s in segments if ends(s)[0] < window.stop and window.start < ends(s)[1]]
    start = min([window.start, *(ends(segment)[0] for segment in touched)])
    stop = max([window.stop, *(ends(segment)[1] for segment in touched)])
    if (start, stop) != (window.start, window.stop):
        cut = next(s for s in touched if ends(s)[0] < window.start or ends(s)[1] > window.stop)
        raise StorageError(
            f"{range_label(window.start, window.stop)} cuts through the segment {cut.label}. "
            f"The smallest range that would do is {flags(start, stop)}."
        )
    return tuple(touched)


def ends(segment: Segment) -> tuple[datetime, datetime]:
    return segment.start or datetime.min, segment.stop or datetime.max


def replaced_by(version: Version | None, window: Window | None, force: bool) -> tuple[Segment, ...]:
    """The segments that a build of this range takes the place of."""
    ranged = [segment for segment in version.segments if segment.start] if version else []
    if ranged and not (window or force):
        raise StorageError(
            f"a build with no range would replace all {len(ranged)} of this cube's segments. Give "
            "--from and --to, or pass --force."
        )
    return inside(version, window if ranged or not force else None)


def drop(store: Store, start: Moment, stop: Moment) -> tuple[Segment, ...]:
    """Commit a version without the segments in a range, and give those."""
    dropped: tuple[Segment, ...] = ()

    def without(version: Version | None) -> Version:
        nonlocal dropped
        version = version or store.current()
        window = window_of(version.shape.definition, start or "", stop or "")
        if not (dropped := inside(version, window)):
            raise StorageError("no segment lies in this range. `mrcube info` lists them.")
        return replace(version, segments=tuple(s for s in version.segments if s not in dropped))

    store.commit(without)
    return dropped


def gaps(segments: Sequence[Segment]) -> list[tuple[datetime, datetime]]:
    bounds = map(ends, segments)
    return [(before[1], after[0]) for before, after in pairwise(bounds) if before[1] < after[0]]


def check_same_meaning(stored: Definition, given: Definition) -> None:
    before, after = _meaning(stored), _meaning(given)
    changes = [
        f"{key} was {before.get(key, 'absent')} and is now {after.get(key, 'absent')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
    _refuse(changes)


def check_same_shape(stored: Shape, built: Shape) -> None:
    check_same_meaning(stored.definition, built.definition)
    before = {field.name.lower(): field.type for field in stored.used}
    _refuse(
        [
            f"column {field.name} was {types.name_of(was)} and is now {types.name_of(field.type)}"
            for field in built.used
            if (was := before.get(field.name.lower(), field.type)) != field.type
        ]
    )


def _refuse(changes: Sequence[str]) -> None:
    if changes:
        raise StorageError(
            f"this build would disagree with the cube's other segments: {'; '.join(changes)}. "
            "Undo the change, or rebuild the whole cube: in a new folder, or here with --force "
            "and a range that covers every segment."
        )


def _meaning(definition: Definition) -> dict[str, str]:
    """Each key that can change a cell. Where and how the files are saved does not."""
    meaning: dict[str, object] = {
        "dimensions": list(definition.dimensions),
        "derived": list(definition.derived),
        "aggregation_groups": msgspec.json.encode(definition.aggregation_groups).decode(),
        "partition": definition.partition,
        "timezone": definition.timezone,
        "source.filter": definition.source.filter,
        "source.nulls": definition.source.nulls,
        "the order of measures": list(definition.measures),
    }
    meaning |= {f"measures.{name}": sql for name, sql in definition.measures.items()}
    meaning |= {f"columns.{name}": sql for name, sql in definition.columns.items()}
    for name, lookup in definition.lookups.items():
        meaning[f"lookups.{name}"] = f"a {lookup.join} join on {lookup.keys}"
        meaning[f"lookups.{name}.nulls"] = lookup.nulls
    return {key: str(value).strip() for key, value in meaning.items() if value}
