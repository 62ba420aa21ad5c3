"""Stands for Python in a task: the first attempt of each first task dies after part of its work."""

import os
import runpy
import sys

from mrjobs import cubing, redistribute


def failing_once(method):
    def run(job, key, value):
        attempt = os.environ["mapreduce_task_attempt_id"]  # noqa: SIM112
        for pair in method(job, key, value):
            yield pair
            if attempt.endswith("_000000_0"):
                sys.stdout.flush()
                os._exit(3)

    return run


if __name__ == "__main__":
    sys.argv = sys.argv[1:]
    jobs = {"cubing.py": cubing.Cubing, "redistribute.py": redistribute.Redistribute}
    if job := jobs.get(sys.argv[0]):
        job.mapper, job.reducer = failing_once(job.mapper), failing_once(job.reducer)
        job.run()
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
