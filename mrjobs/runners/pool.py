"""Worker processes that stay warm from one job to the next.

They are started afresh and not forked, so the host may have threads, and they never import its
`__main__`. This module imports nothing heavy, so that they can start while the driver does.
"""

import contextlib
import os
import pickle
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from mrcube.errors import BuildError
from mrcube.startup import TASK_ENVIRONMENT

T = TypeVar("T")
Worker = subprocess.Popen[bytes]

_spare: ContextVar[list[Worker]] = ContextVar("spare")  # so each thread has its own


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):  # no container, or one with no limit
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def _start(environment: Mapping[str, str]) -> Worker:
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mrjobs.runners.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": path, **environment},
        process_group=0,  # Ctrl-C is for the driver, which then ends them
    )


def _end(workers: list[Worker]) -> None:
    for worker in workers:
        worker.kill()
    while workers:
        with contextlib.suppress(BrokenPipeError), workers.pop():
            pass


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Start the first workers now, for the pool that is about to be made."""
    workers = [_start(TASK_ENVIRONMENT) for _ in range(min(cores(), 2))]
    _spare.set(workers)
    try:
        yield
    finally:
        _end(workers)


class Pool:
    def __init__(self, size: int, environment: Mapping[str, str]) -> None:
        self._size, self._environment = size, environment
        self._workers: list[Worker] = []
        spare = _spare.get([]) if environment == TASK_ENVIRONMENT else []
        while spare and len(self._workers) < size:
            self._workers.append(spare.pop())

    def run(self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each call's position and result, as it finishes. The first error is raised here."""
        while len(self._workers) < min(self._size, len(calls)):
            self._workers.append(_start(self._environment))
        waiting, idle = list(enumerate(calls))[::-1], self._workers[::-1]
        with selectors.DefaultSelector() as busy:
            while waiting or busy.get_map():
                while waiting and idle:
                    worker, (position, call) = idle.pop(), waiting.pop()
                    assert worker.stdin and worker.stdout
                    with contextlib.suppress(BrokenPipeError):  # reading will say that it died
                        pickle.dump(call, worker.stdin)
                        worker.stdin.flush()
                    busy.register(worker.stdout, selectors.EVENT_READ, (worker, position))
                for ready, _ in busy.select():
                    worker, position = busy.unregister(ready.fileobj).data
                    idle.append(worker)
                    yield position, _result(worker)

    def close(self) -> None:
        _end(self._workers)


def _result(worker: Worker) -> Any:
    assert worker.stdout
    try:
        result = pickle.load(worker.stdout)
    except (EOFError, pickle.UnpicklingError):
        code = worker.wait()
        ending = (
            f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        )
        raise BuildError(
            f"a worker {ending}. If the machine ran out of memory, lower task_memory_mb or "
            "--num-cores."
        ) from None
    if isinstance(result, Exception):
        raise result
    return result
