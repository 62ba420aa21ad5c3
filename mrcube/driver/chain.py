"""The driver's own steps, one at a time, for a script that runs the jobs between them."""

from collections.abc import Sequence
from typing import Any

from mrcube.driver.beginning import Order, begin
from mrcube.driver.outcome import Outcome
from mrcube.driver.publishing import clean_up
from mrcube.driver.steps import CLEAN_UP, STEPS
from mrcube.errors import Error
from mrcube.planning.work import Build
from mrcube.storage import leases
from mrjobs.runners.registry import open_session
from mrjobs.standalone import State


def run_step(
    name: str,
    state: str,
    runner: str,
    runner_options: Sequence[str],
    definition: str | None,
    out: str | None,
    **order: Any,
) -> Outcome | None:
    if name == "begin" and not (definition and out):
        raise Error("begin needs --definition and --out.")
    earlier = None if name == "begin" else State.load(state)
    if earlier:
        runner, runner_options = earlier.runner, earlier.runner_options
    with open_session(runner, runner_options) as session:
        if earlier:
            build = earlier.work
        else:
            build = begin(Order(str(definition), **order), str(out), session)
        if not isinstance(build, Build):
            raise Error(
                f"{state} is not the state of a cube's build. Start with `mrcube step begin`."
            )
        if name == CLEAN_UP:
            clean_up(build, session)
        elif earlier:
            with leases.held(build.store, build.id):
                build = session.step(name, STEPS[name], build)
    State(build, runner, tuple(runner_options)).save(state)
    return Outcome.of(build) if name == "publish" else None
