"""Chores that a thread repeats while the real work goes on."""

import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def every(seconds: float, action: Callable[[], None], vital: bool = False) -> Iterator[None]:
    """An action that fails is tried again. If it is `vital`, its error is raised at the end."""
    done, failures = threading.Event(), list[OSError]()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except OSError as error:
                failures[:] = [error]

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    if vital and failures:
        raise failures[0]
