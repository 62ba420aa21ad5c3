"""Worker processes that stay warm from one job to the next.

They are forked from a fresh Python and not from the driver, whose host may have threads. This
module imports nothing heavy, so that the two can do their imports side by side.
"""

import contextlib
import os
import pickle
import selectors
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from mrcube.errors import BuildError
from mrcube.startup import TASK_ENVIRONMENT

T = TypeVar("T")

_early: ContextVar["Pool | None"] = ContextVar("early", default=None)  # one for each thread


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_bytes() -> int:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):  # no container, or one with no limit
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


class Pool:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment, self._workers = environment, list[socket.socket]()
        self._orders, theirs = _socket_pair()
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            self._parent = subprocess.Popen(
                [sys.executable, "-P", "-m", "mrjobs.runners.worker"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,  # a stray print must not reach the results
                env={**os.environ, "PYTHONPATH": path, **environment},
                process_group=0,  # Ctrl-C is for the driver, which then ends them
            )

    @property
    def closed(self) -> bool:
        return self._parent.returncode is not None

    def run(self, calls: Sequence[Callable[[], T]], workers: int) -> Iterator[T]:
        """Each call's result, as it finishes. The first error is raised here."""
        waiting = list(reversed(calls))
        with selectors.DefaultSelector() as busy:
            while len(self._workers) < min(workers, len(calls)):
                self._fork()
            idle = self._workers[::-1]
            while waiting or busy.get_map():
                while waiting and idle:
                    with _expecting_life():
                        idle[-1].sendall(pickle.dumps(waiting.pop()))
                    busy.register(idle[-1], selectors.EVENT_READ, idle.pop())
                for ready, _ in busy.select():
                    idle.append(busy.unregister(ready.fileobj).data)
                    yield _result(idle[-1])

    def _fork(self) -> None:
        ours, theirs = _socket_pair()
        self._workers.append(ours)
        with theirs, _expecting_life():
            socket.send_fds(self._orders, [b"."], [theirs.fileno()])

    def close(self) -> None:
        """When this returns, no worker is running."""
        if not self._workers:
            self._parent.kill()  # it may still be importing
        with contextlib.suppress(OSError), self._orders:
            self._orders.shutdown(socket.SHUT_RDWR)
        self._parent.wait()
        for worker in self._workers:
            worker.close()


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Start a pool now, for `pool_for` to hand over."""
    with contextlib.closing(Pool(TASK_ENVIRONMENT)) as pool:
        _early.set(pool)
        yield


def pool_for(environment: Mapping[str, str]) -> Pool:
    if (early := _early.get()) and early.environment == environment and not early.closed:
        return early
    return Pool(environment)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # whatever default timeout the host has set
    return pair


@contextlib.contextmanager
def _expecting_life() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError, pickle.UnpicklingError):
        raise BuildError(
            "a worker was killed, or crashed. If the machine ran out of memory, lower "
            "task_memory_mb or --num-cores."
        ) from None


def _result(worker: socket.socket) -> Any:
    with _expecting_life(), worker.makefile("rb") as stream:
        result = pickle.load(stream)
    if isinstance(result, Exception):
        raise result
    return result
