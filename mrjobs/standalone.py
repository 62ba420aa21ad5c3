"""Run one job from the shell. A state file carries the work from one job to the next."""

import contextlib
from pathlib import Path
from typing import Any

from mrcube.planning.work import Build, Work
from mrcube.startup import as_command
from mrcube.storage import codec, files, leases
from mrjobs.base import Job
from mrjobs.runners.registry import open_session


def load_state(path: str) -> Any:
    return codec.loads(Path(path).read_bytes(), Work | Build)  # type: ignore[arg-type]


def save_state(path: str, work: Work) -> None:
    Path(path).write_bytes(codec.dumps(work))


def run_alone(job: Job[Any]) -> None:
    state = job.options.state
    with as_command(), open_session(job.options.runner or "local", job._cl_args) as session:
        work = load_state(state) if state and not job.options.args else job.first_state(session)
        keep = isinstance(work, Build)  # so that the job can be tried again
        try:
            session.check(work)
            with (
                leases.held(work.store, work.id)
                if isinstance(work, Build)
                else contextlib.nullcontext()
            ):
                work = session.step(job.step, job.advance, work)
            if state:
                save_state(state, work)
                keep = True
        finally:
            session.stop()
            if not keep:
                files.remove(work.scratch)
        print(job.summary(work))
