"""A build, from its first step to its last."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mrcube.driver.publishing import clean_up, publish
from mrcube.driver.sizing import cut_regions_that_fit, settle_statistics
from mrcube.errors import BuildError, Error, explain
from mrcube.planning.work import Build
from mrcube.storage import leases
from mrjobs.cubing import Cubing
from mrjobs.fact_distinct import FactDistinct
from mrjobs.flat_table import FlatTable
from mrjobs.redistribute import Redistribute
from mrjobs.row_count import RowCount
from mrjobs.runners.session import Session

Action = Callable[[Any, Session], Any]

STEPS: dict[str, Action] = {
    "flat-table": FlatTable.advance,
    "row-count": RowCount.advance,
    "redistribute": Redistribute.advance,
    "fact-distinct": FactDistinct.advance,
    "statistics": settle_statistics,
    "region-plan": cut_regions_that_fit,
    "cubing": Cubing.advance,
    "publish": publish,
}
CLEAN_UP = "clean-up"


def run_steps(build: Build, session: Session, steps: Mapping[str, Action] = STEPS) -> Build:
    """Run the steps in order, and then clean up, however they ended."""
    try:
        with leases.held(build.store, build.id):
            for number, (name, action) in enumerate(steps.items(), 1):
                with _failing_as(f"step {number} of {len(steps) + 1}, {name}"):
                    build = session.step(name, action, build)
    except BaseException:
        clean_up(build, session)
        raise
    return session.step(CLEAN_UP, clean_up, build)


@contextlib.contextmanager
def _failing_as(step: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{step}, failed: {error}") from None
    except OSError as error:
        raise BuildError(f"{step}, failed: {explain(error)}") from None
