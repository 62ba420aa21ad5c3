"""The Python API. Each function imports what it needs, so that no command pays for another's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mrcube.cube import Cube
    from mrcube.definition.loading import DefinitionLike
    from mrcube.driver.outcome import Outcome
    from mrcube.storage.segments import Moment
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


def open(cube: Path) -> Cube:
    """Open a cube for queries. This reads its metadata, and none of its cells."""
    from mrcube.cube import Cube

    return Cube(os.fspath(cube))
