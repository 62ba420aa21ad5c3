"""A bar for each step, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """Off a terminal, as under cron, each step is one line when it ends."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description:<14}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console, bars = Console(file=sys.stderr), dict[str, TaskID]()
    with Progress(
        *columns, console=console, redirect_stdout=False, redirect_stderr=False
    ) as progress:

        def show(step: str, share: float) -> None:
            if step not in bars:
                bars[step] = progress.add_task(step, total=1)
            progress.update(bars[step], completed=share)

        yield show


class _Lines:
    def __init__(self) -> None:
        self._started: dict[str, float] = {}

    def __call__(self, step: str, share: float) -> None:
        if share == 0:
            self._started.setdefault(step, time.monotonic())
        elif share == 1 and step in self._started:
            print(f"{step:<14}{time.monotonic() - self._started.pop(step):6.2f} s", file=sys.stderr)
