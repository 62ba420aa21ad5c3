"""What the jobs share. A job's own file is left with its mapper, its reducer and `advance`."""

import argparse
import contextlib
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from mrjob.job import MRJob
from mrjob.step import MRStep

from mrcube import errors
from mrcube.periodic import every
from mrcube.planning.work import Build, Work
from mrcube.startup import skip_pandas
from mrcube.storage import codec, files
from mrcube.storage.metadata import Task
from mrjobs.protocols import Block, Failure, Report, ReportProtocol, ShuffleProtocol, TaskProtocol
from mrjobs.runners.registry import RUNNERS
from mrjobs.runners.session import Session

W = TypeVar("W", bound=Work)
Pairs = Iterator[tuple[Any, Any]]

_HEARTBEAT_SECONDS = 60  # Hadoop kills a task that is silent for 600


class Job(MRJob, Generic[W]):
    """Mappers get a task's number, and yield blocks by key. Reducers get a key's blocks in order.

    Either may also yield figures, as `None, struct`. They reach `advance` as reports.
    """

    step: ClassVar[str]
    SORT_VALUES = True
    INPUT_PROTOCOL = TaskProtocol
    OUTPUT_PROTOCOL = ReportProtocol

    @classmethod
    def advance(cls, work: W, session: Session) -> W:
        """The driver's side: run the job if it is needed, and take in its reports."""
        raise NotImplementedError

    def configure_args(self) -> None:
        # With no width, argparse asks the terminal for it at each of mrjob's hundred options.
        self.arg_parser.formatter_class = partial(argparse.HelpFormatter, width=100)
        super().configure_args()
        self.add_file_arg("--plan", help="for tasks: the state of the build")
        self.add_passthru_arg("--reducers", type=int, default=1, help="for tasks")
        self.arg_parser.add_argument("--state", help="the file that one step leaves for the next")
        self.arg_parser._option_string_actions["-r"].choices = list(RUNNERS)

    @cached_property
    def plan(self) -> W:
        return codec.loads(Path(self.options.plan).read_bytes(), Work | Build)  # type: ignore[arg-type, return-value]

    @property
    def reduces(self) -> bool:
        return type(self).reducer is not MRJob.reducer

    def internal_protocol(self) -> ShuffleProtocol:
        return ShuffleProtocol(self.options.reducers)

    def sort_values(self) -> bool:
        return self.reduces

    def steps(self) -> list[MRStep]:
        return [MRStep(mapper=self._map, **({"reducer": self._reduce} if self.reduces else {}))]

    def _map(self, _: None, task: int) -> Pairs:
        for key, value in self._reported("map", task, lambda: self.mapper(None, task)):
            if self.reduces and isinstance(value, Report):
                key, value = task % self.options.reducers, Block((), codec.dumps(value))
            yield key, value

    def _reduce(self, key: int, blocks: Iterator[Block]) -> Pairs:
        for block in blocks:
            if block.order:
                rest = chain([block], blocks)
                yield from self._reported("reduce", key, partial(self.reducer, key, rest))
            else:
                yield None, codec.loads(block.data, Report)

    def _reported(self, kind: str, number: int, work: Callable[[], Pairs]) -> Pairs:
        started, figures = time.time(), None
        for key, value in work():
            if isinstance(value, Block):
                yield key, value
            else:
                figures = value
        task = Task(kind, number, started, time.time() - started)
        yield None, Report(task, msgspec.Raw(codec.dumps(figures)))

    def execute(self) -> None:
        if not self.is_task():
            from mrjobs.standalone import run_alone

            return run_alone(self)
        try:
            with every(_HEARTBEAT_SECONDS, lambda: self.set_status("working")):
                super().execute()
        except Exception as error:
            with contextlib.suppress(OSError):
                path = self.plan.scratch_file("failures/task", ".json")
                files.write(path, codec.dumps(Failure.of(error)))
            raise

    @classmethod
    def run(cls) -> None:
        skip_pandas()
        super().run()

    def first_state(self, session: Session) -> W:
        """The state to start from when the job runs alone and no step has run before it."""
        raise errors.Error(
            f"{self.step} works on a build that has begun. Run `mrcube step begin --definition "
            "YAML --out CUBE --state FILE`, and then each job with --state FILE, as "
            "scripts/build_cube.sh does."
        )

    def summary(self, work: W) -> str:
        """What the job prints when it runs alone."""
        return f"{self.step}: {sum(work.table.chunk_rows):,} rows"

    @classmethod
    def module(cls) -> str:
        """The name to import the job by, even when it runs as `__main__`."""
        if cls.__module__ == "__main__":
            return f"mrjobs.{Path(cls.mr_job_script()).stem}"
        return cls.__module__
