"""The Python API. Each function imports what it needs, so that no command pays for another's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mrcube.cube import Cube
    from mrcube.dbapi import Connection
    from mrcube.definition.loading import DefinitionLike
    from mrcube.driver.outcome import Outcome
    from mrcube.storage.garbage import Collected
    from mrcube.storage.metadata import Segment
    from mrcube.storage.segments import Moment
    from mrcube.storage.store import Store
    from mrcube.storage.verification import Verdict
    from mrjobs.runners.session import Progress, Session

Path = str | os.PathLike[str]


@contextlib.contextmanager
def _session(runner: str, options: Sequence[str], progress: Progress | None) -> Iterator[Session]:
    from mrjobs.runners import pool, registry

    with (
        pool.head_start() if runner == "local" else contextlib.nullcontext(),
        registry.open_session(runner, options, progress) as session,
    ):
        yield session


def _store(cube: Path) -> Store:
    from mrcube.storage import files
    from mrcube.storage.store import Store

    return Store(files.absolute(cube))


def build(
    definition: DefinitionLike,
    out: Path,
    *,
    source: Any = None,
    start: Moment = None,
    stop: Moment = None,
    force: bool = False,
    settings: Mapping[str, Any] | None = None,
    runner: str = "local",
    runner_options: Sequence[str] = (),
    progress: Progress | None = None,
) -> Outcome:
    """Build a cube, or the segment [start, stop) of one.

    `definition` is a YAML file, or the same thing as a dict. `source` is an Arrow table or a data
    frame to read in place of `source.path`. `settings` override the definition's `build:`, and
    `runner_options` are mrjob's command-line options.
    """
    with _session(runner, runner_options, progress) as session:
        from mrcube.driver.beginning import Order, begin
        from mrcube.driver.outcome import Outcome
        from mrcube.driver.steps import run_steps

        order = Order(definition, settings or {}, start, stop, force, source)
        return Outcome.of(run_steps(begin(order, os.fspath(out), session), session))


def plan(
    definition: DefinitionLike,
    *,
    source: Any = None,
    start: Moment = None,
    stop: Moment = None,
    settings: Mapping[str, Any] | None = None,
    runner: str = "local",
    runner_options: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, Any]:
    """What `mrcube plan --json` prints: the cube's estimated size, and advice. Saves nothing."""
    with _session(runner, runner_options, progress) as session:
        from mrcube.driver import dry_runs
        from mrcube.driver.beginning import Order
        from mrcube.planning.forecast import forecast

        order = Order(definition, settings or {}, start, stop, force=True, frame=source)
        return forecast(dry_runs.plan(order, session))


def merge(
    cube: Path,
    *,
    start: Moment = None,
    stop: Moment = None,
    settings: Mapping[str, Any] | None = None,
    runner: str = "local",
    runner_options: Sequence[str] = (),
    progress: Progress | None = None,
) -> list[Outcome]:
    """Join each run of neighbouring segments, within [start, stop) if that is given."""
    with _session(runner, runner_options, progress) as session:
        from mrcube.driver import merging
        from mrcube.driver.outcome import Outcome

        builds = merging.merge(_store(cube), start, stop, settings or {}, session)
        return list(map(Outcome.of, builds))


def drop(cube: Path, start: Moment, stop: Moment) -> tuple[Segment, ...]:
    """Remove the segments in [start, stop), and give them."""
    from mrcube.storage import segments

    return segments.drop(_store(cube), start, stop)


def verify(
    cube: Path,
    source: DefinitionLike | None = None,
    *,
    runner: str = "local",
    runner_options: Sequence[str] = (),
) -> Verdict:
    """Check a cube's files and sums, and with `source`, each range's rows in that definition."""
    from mrcube.storage.verification import Verdict, faults

    store = _store(cube)
    version = store.current()
    found = list(faults(store, version))
    if source is None:
        return Verdict(os.fspath(cube), version, found)
    with _session(runner, runner_options, None) as session:
        from mrcube.definition.loading import origin_of
        from mrcube.driver.dry_runs import recount

        stale = recount(version, source, session)
        return Verdict(os.fspath(cube), version, found, stale, origin_of(source))


def gc(cube: Path, keep_minutes: float = 60) -> Collected:
    """Delete files that only failed builds need, or versions replaced more than so long ago."""
    from mrcube.storage.garbage import collect

    return collect(_store(cube), keep_minutes * 60)


def connect(cube: Path) -> Connection:
    """A DB-API 2.0 connection to a cube."""
    from mrcube.dbapi import connect

    return connect(cube)


def open(cube: Path) -> Cube:
    """Open a cube for queries. This reads its metadata, and none of its cells."""
    from mrcube.cube import Cube

    return Cube(os.fspath(cube))
