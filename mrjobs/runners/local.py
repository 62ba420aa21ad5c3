"""-r local: mrjob's local runner, with warm workers and a shuffle that copies nothing."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from mrjob.local import LocalMRJobRunner

from mrcube.planning.work import Work
from mrjobs.base import Job
from mrjobs.runners.pool import Pool, cores, memory_bytes, pool_for
from mrjobs.runners.session import Session
from mrjobs.runners.tasks import Line, LocalTask


class WarmRunner(LocalMRJobRunner):
    """Makes a map task of each line of input, and a reduce task of each key."""

    pool: Pool
    workers: int
    job: str
    advanced: Callable[[float], None]

    def _run_streaming_step(self, step: dict[str, Any], step_num: int) -> None:
        self.fs.mkdir(self._output_dir_for_step(step_num))
        paths = self._input_paths_for_step(step_num)
        inputs = [[line] for path in paths for line in Path(path).read_bytes().splitlines()]
        if "reducer" not in step:
            self._run_tasks("mapper", step_num, inputs, (0, 1))
            return
        lines = sorted(self._run_tasks("mapper", step_num, inputs, (0, 0.4)))
        by_key = [list(together) for _, together in groupby(lines, lambda line: line.key)]
        self._run_tasks("reducer", step_num, by_key, (0.4, 1))

    def _run_tasks(
        self, kind: str, step_num: int, inputs: Sequence[Any], shares: tuple[float, float]
    ) -> list[Line]:
        args = (f"--step-num={step_num}", f"--{kind}", *self._mr_job_extra_args(local=True))
        tasks = []
        for number, lines in enumerate(inputs):
            output = Path(self._task_output_path(kind, step_num, number))
            output.parent.mkdir(parents=True, exist_ok=True)
            tasks.append(LocalTask(self.job, args, lines, str(output)))
        written, (first, last) = [], shares
        try:
            for done, lines in enumerate(self.pool.run(tasks, self.workers), 1):
                written += lines
                self.advanced(first + (last - first) * done / len(tasks))
        except BaseException:
            self.pool.close()  # before the folder that the other workers write to is removed
            raise
        return written


class LocalSession(Session):
    alias = "local"
    _pool: Pool | None = None

    def options(self, work: Work, reducers: int) -> list[str]:
        return ["--no-bootstrap-mrjob"]

    def runner(self, job: Job[Any], work: Work) -> WarmRunner:
        runner = WarmRunner(**job._runner_kwargs())
        if not self._pool or self._pool.closed:
            self._pool = pool_for(runner._opts["cmdenv"])
            self.resources.callback(self._pool.close)
        fitting = max(memory_bytes() // (work.settings.task_memory_mb << 20) - 1, 1)
        runner.workers = max(runner._opts["num_cores"] or min(cores(), fitting), 1)
        runner.pool, runner.advanced = self._pool, self.advanced
        runner.job = f"{job.module()}:{type(job).__name__}"
        return runner
