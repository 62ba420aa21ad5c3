"""The driver's own steps, one at a time, for a script that runs the jobs between them."""

from collections.abc import Sequence
from typing import Any

from mrcube.driver.beginning import Order, begin
from mrcube.driver.outcome import Outcome
from mrcube.driver.publishing import clean_up
from mrcube.driver.steps import CLEAN_UP, STEPS
from mrcube.errors import Error
from mrcube.storage import leases
from mrjobs.runners.registry import open_session
from mrjobs.standalone import load_state, save_state


def run_step(
    name: str,
    state: str,
    runner: str,
    runner_options: Sequence[str],
    definition: str | None,
    out: str | None,
    **order: Any,
) -> Outcome | None:
    with open_session(runner, runner_options) as session:
        if name == "begin":
            if not (definition and out):
                raise Error("begin needs --definition and --out.")
            build = begin(Order(definition, **order), out, session)
        elif name == CLEAN_UP:
            build = clean_up(load_state(state), session)
        else:
            build = load_state(state)
            with leases.held(build.store, build.id):
                build = session.step(name, STEPS[name], build)
    save_state(state, build)
    return Outcome.of(build) if name == "publish" else None
