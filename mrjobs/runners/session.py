"""One build's use of a runner: what its jobs share, and how each is started and heard from."""

import contextlib
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from mrjob.job import MRJob
from mrjob.runner import MRJobRunner
from mrjob.step import StepFailedException
from mrjob.util import to_lines
from msgspec.structs import replace

from mrcube.errors import BuildError, CutInsideQuotes, Error
from mrcube.planning.work import Work
from mrcube.sources.opening import uncut
from mrcube.startup import TASK_ENVIRONMENT, sigterm_as_interrupt
from mrcube.storage import codec, files
from mrcube.storage.metadata import Step, Task
from mrjobs.protocols import Failure, Report

T = TypeVar("T")
W = TypeVar("W", bound=Work)

Progress = Callable[[str, float], None]
"""Told the name of the current step, and the share of it that is done."""

logging.getLogger("mrjob").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Reports:
    all: list[Report]

    def of(
        self, kind: str, figures: type[T], expected: Sequence[int] | None = None
    ) -> dict[int, T]:
        """The figures of the map or the reduce tasks, by task or key. Each reports exactly once."""
        reports = sorted((r for r in self.all if r.task.kind == kind), key=lambda r: r.task.number)
        numbers = [report.task.number for report in reports]
        if numbers != sorted(set(numbers if expected is None else expected)):
            raise BuildError(
                f"the runner lost or repeated the output of {kind} tasks: it gave {numbers}. "
                "Nothing was published. Run the build again."
            )
        return {report.task.number: codec.loads(report.figures, figures) for report in reports}


class Session:
    """A subclass for each runner. Leaving the `with` block ends all that the session started."""

    alias: ClassVar[str]  # mrjob's name for the runner

    def __init__(self, args: Sequence[str], progress: Progress | None) -> None:
        self.args = list(args)
        self.progress = progress or (lambda step, share: None)
        self.resources = contextlib.ExitStack()
        self._step, self._tasks = "", list[Task]()

    def __enter__(self) -> Self:
        self._signals = sigterm_as_interrupt()
        self._signals.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self.stop()
        finally:
            self._signals.__exit__(None, None, None)

    def stop(self) -> None:
        """End every task, so that none writes a file after the clean-up."""
        self.resources.close()

    def temporary_folder(self) -> str:
        """For work that has no folder of its own: a new place that every task can reach."""
        return files.join(tempfile.gettempdir(), f"mrcube-{files.unique_name()}")

    def scratch_for(self, inside_output: str) -> str:
        """Beside the output, unless that is a long way from the tasks."""
        return inside_output if files.is_local(inside_output) else self.temporary_folder()

    def check_paths(self, paths: Sequence[str]) -> None:
        """Refuse, before anything is read or written, places that tasks cannot reach."""

    def step(self, name: str, action: Callable[[W, "Session"], W], work: W) -> W:
        """Run one step, and add its times to the state."""
        self._step, self._tasks, started = name, [], time.time()
        self.advanced(0)
        work = action(work, self)
        self.advanced(1)
        step = Step(name, started, time.time() - started, tuple(self._tasks))
        return replace(work, steps=(*work.steps, step))

    def advanced(self, share: float) -> None:
        self.progress(self._step, share)

    def run(self, job_class: type[MRJob], work: Work, tasks: int, reducers: int = 0) -> Reports:
        """Run a job with a mapper for each of so many tasks."""
        if not tasks:
            return Reports([])
        failures = files.join(work.scratch, "failures")
        with tempfile.TemporaryDirectory(prefix="mrcube-", dir=self.local_folder(work)) as folder:
            Path(folder, "plan.json").write_bytes(codec.dumps(work))
            Path(folder, "tasks.txt").write_text("".join(f"{task}\n" for task in range(tasks)))
            job = self.job(job_class, work, folder, reducers)
            try:
                with self.runner(job, work) as runner:
                    lines = filter(bytes.strip, self.output(runner))
                    reports = Reports([codec.loads(line, Report) for line in lines])
            except Exception as error:
                raise _cause(error, failures) from None
        files.remove(failures)  # of attempts that were tried again
        reports.of("map", Any, range(tasks))
        self._tasks += [report.task for report in reports.all]
        return reports

    def scan(self, job_class: type[MRJob], work: W) -> tuple[W, Reports]:
        """Run a mapper for each chunk. If a text file was cut in the wrong place, cut less."""
        try:
            return work, self.run(job_class, work, len(work.table.chunks))
        except CutInsideQuotes:
            files.remove(files.join(work.scratch, "failures"))
            work = replace(work, table=uncut(work.table))
            return work, self.run(job_class, work, len(work.table.chunks))

    def local_folder(self, work: Work) -> str | None:
        """Where the runner keeps its own files, a local shuffle among them."""
        # mrjob reads these characters in a path as a glob, a variable or the start of a name.
        if not files.is_local(work.scratch) or set(work.scratch) & set("*?[$#"):
            return None
        Path(work.scratch).mkdir(parents=True, exist_ok=True)
        return work.scratch

    def job(self, job_class: type[MRJob], work: Work, folder: str, reducers: int) -> MRJob:
        """The user's options come after ours, and so win."""
        environment = [f"--cmdenv={name}={value}" for name, value in TASK_ENVIRONMENT.items()]
        ours = [*environment, f"--local-tmp-dir={folder}", *self.options(work, reducers)]
        plan = [f"--plan={folder}/plan.json", f"--reducers={reducers}", "-r", self.alias]
        try:
            job = job_class([*ours, *self.args, *plan]).sandbox()
        except ValueError as error:
            raise Error(f"{error}. Options that mrcube does not know must be mrjob's.") from None
        job.options.args = [f"{folder}/tasks.txt"]
        return job

    def options(self, work: Work, reducers: int) -> list[str]:
        """The mrjob options that this runner needs."""
        return []

    def runner(self, job: MRJob, work: Work) -> MRJobRunner:
        return job._runner_class()(**job._runner_kwargs())

    def output(self, runner: MRJobRunner) -> list[bytes]:
        runner.run()
        return list(to_lines(runner.cat_output()))


def _cause(error: Exception, failures: str) -> Exception:
    """A task's own error, if one left it, in place of the runner's."""
    if isinstance(error, Error):
        return error
    if left := files.listing(failures):
        latest = max(left, key=lambda entry: entry.modified)
        with contextlib.suppress(ValueError):  # a full disk leaves the file empty
            return codec.loads(files.read(latest.path), Failure).error()
    if isinstance(error, StepFailedException):
        return BuildError(f"{error.reason}. Pass --verbose to see the runner's log.")
    return Failure.of(error).error()
