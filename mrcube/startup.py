"""How mrcube's own processes start and stop. This module imports nothing heavy."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

from mrcube.errors import Error, explain

TASK_ENVIRONMENT = {
    # A task has one core, and does no linear algebra.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # One heap for NumPy and Arrow that keeps what is freed: fresh pages cost more than the folds.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_ARENA_MAX": "1",
    # Workers are forked, which is safe only from a process with one thread.
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "SETUPTOOLS_USE_DISTUTILS": "stdlib",  # as `plain_distutils` does for the driver
}


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def skip_pandas() -> None:
    """pyarrow imports pandas wherever it is installed, which doubles the time to start."""
    sys.meta_path.insert(0, _NoPandas)


@contextlib.contextmanager
def plain_distutils() -> Iterator[None]:
    """mrjob imports distutils, which setuptools would answer by loading the whole of itself."""
    if "distutils" in sys.modules or not (spec := PathFinder.find_spec("distutils")):
        yield
        return
    sys.modules["distutils"] = module_from_spec(spec)
    try:
        yield
    finally:  # the host program may want setuptools' own
        for name in list(sys.modules):
            if name.partition(".")[0] == "distutils":
                sys.modules.pop(name, None)


def _interrupt(number: int, frame: object) -> None:
    # Supervisors often signal twice, and the second must not cut short the stopping of tasks.
    signal.signal(number, lambda number, frame: None)
    raise KeyboardInterrupt


@contextlib.contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Let SIGTERM unwind the stack as Ctrl-C does, unless the host program handles it."""
    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, _interrupt)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    """End a failed command with a message and no traceback."""
    try:
        with sigterm_as_interrupt():
            yield
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(128 + signal.SIGPIPE)
    except (Error, OSError) as error:
        sys.exit(f"Error: {explain(error) if isinstance(error, OSError) else error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
