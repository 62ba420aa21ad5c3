"""Work that reads the source and saves nothing: the plan of a cube, and a recount of its ranges."""

import contextlib
from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from mrcube.definition import loading
from mrcube.driver.beginning import Order, begin
from mrcube.driver.sizing import cut_regions
from mrcube.driver.steps import STEPS, run_steps
from mrcube.planning.work import Build
from mrcube.storage import files, segments
from mrcube.storage.metadata import Segment, Version
from mrjobs.recount import Recount
from mrjobs.runners.session import Session

PLAN_STEPS = dict(takewhile(lambda step: step[0] != "cubing", STEPS.items())) | {
    "region-plan": cut_regions
}


@contextlib.contextmanager
def _throwaway(session: Session) -> Iterator[str]:
    folder = session.temporary_folder()
    try:
        yield folder
    finally:
        files.remove(folder)


def plan(order: Order, session: Session) -> Build:
    with _throwaway(session) as folder:
        return run_steps(begin(order, folder, session), session, PLAN_STEPS)


def recount(
    version: Version, definition: loading.DefinitionLike, session: Session
) -> list[tuple[Segment, int]]:
    """The segments whose range now has another number of rows, each with that number."""
    segments.check_same_meaning(version.shape.definition, loading.load(definition))
    if not version.segments:
        return []
    order = Order(
        definition,
        start=version.segments[0].start,
        stop=version.segments[-1].stop,
        pinned=version.shape.used,
    )
    with _throwaway(session) as folder:
        build = replace(begin(order, folder, session), replaces=version.segments)
        today = run_steps(build, session, {"recount": Recount.advance}).replaces
    return [(old, new.source_rows) for old, new in zip(version.segments, today) if old != new]
