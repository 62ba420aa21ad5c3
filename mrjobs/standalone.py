"""Run one job from the shell. A state file carries the work from one job to the next."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec

from mrcube.errors import Error
from mrcube.planning.work import Build, Work
from mrcube.startup import as_command
from mrcube.storage import codec, files, leases
from mrjobs.base import Job
from mrjobs.runners.registry import open_session


class State(msgspec.Struct, frozen=True):
    work: Work | Build
    runner: str
    runner_options: tuple[str, ...]

    @staticmethod
    def load(path: str) -> "State":
        try:
            return codec.loads(Path(path).read_bytes(), State)
        except msgspec.DecodeError:
            raise Error(
                f"{path} is not a state that an earlier step left. Run that step first."
            ) from None

    def save(self, path: str) -> None:
        Path(path).write_bytes(codec.dumps(self))


def _lease(work: Work) -> contextlib.AbstractContextManager[None]:
    return leases.held(work.store, work.id) if isinstance(work, Build) else contextlib.nullcontext()


def run_alone(job: Job[Any]) -> None:
    """The job runs where -r says, or else where the step before it did."""
    path = job.options.state
    with as_command():
        earlier = State.load(path) if path and not job.options.args else None
        runner = job.options.runner or (earlier.runner if earlier else "local")
        inherited = earlier.runner_options if earlier and earlier.runner == runner else ()
        with open_session(runner, [*inherited, *job._cl_args]) as session:
            work = earlier.work if earlier else job.first_state(session)
            keep = isinstance(work, Build)  # so that the job can be tried again
            try:
                session.check_paths([work.scratch])
                with _lease(work):
                    work = session.step(job.step, job.advance, work)
                if path:
                    State(work, runner, inherited).save(path)
                    keep = True
            finally:
                session.stop()
                if not keep:
                    files.remove(work.scratch)
        print(job.summary(work))
