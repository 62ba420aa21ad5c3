"""A warm worker: it runs the calls that arrive on standard input, until that closes."""

import gc
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from mrcube.startup import skip_pandas


def _listen(source: BinaryIO, calls: "queue.SimpleQueue[Callable[[], Any]]") -> None:
    try:
        while True:
            calls.put(pickle.load(source))
    finally:
        os._exit(1)  # the driver has gone, however it died, so stop even in mid-task


def main() -> None:
    skip_pandas()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not reach the driver's pipe
    gc.disable()
    from mrjobs import cubing, fact_distinct, flat_table  # noqa: F401
    from mrjobs.protocols import Failure

    gc.freeze()
    gc.enable()
    calls: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, calls), daemon=True).start()
    while True:
        call = calls.get()
        try:
            result = call()
        except Exception as error:
            result = Failure.of(error).error()
        pickle.dump(result, results)
        results.flush()


if __name__ == "__main__":
    main()
