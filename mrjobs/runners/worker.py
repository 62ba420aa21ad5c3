"""The process that imports the jobs once, and forks a warm worker for each socket it is sent."""

import contextlib
import gc
import os
import pickle
import signal
import socket

from mrcube.startup import skip_pandas


def _serve(channel: socket.socket) -> None:
    """Run each call that arrives, and send back its result or its error."""
    from mrjobs.protocols import Failure

    with channel.makefile("rb") as calls:
        while calls.peek(1):
            try:
                result = pickle.load(calls)()
            except Exception as error:
                result = Failure.of(error).error()
            channel.sendall(pickle.dumps(result))


def main() -> None:
    skip_pandas()
    gc.disable()
    import datasketches  # noqa: F401
    import numpy.random  # noqa: F401

    from mrjobs import cubing, fact_distinct, flat_table  # noqa: F401

    gc.freeze()
    gc.enable()
    driver, workers = socket.socket(fileno=0), []
    with contextlib.suppress(OSError):
        while descriptors := socket.recv_fds(driver, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as channel:
                if not (worker := os.fork()):
                    try:
                        _serve(channel)
                    finally:
                        os._exit(0)
                workers.append(worker)
    # The driver has finished or died, so stop even in mid-task.
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    for worker in workers:
        os.waitpid(worker, 0)
    os._exit(0)


if __name__ == "__main__":
    main()
