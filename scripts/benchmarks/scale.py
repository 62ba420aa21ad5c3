"""The headline workloads on one core, at ten times their rows, and in little memory."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import data
import workloads
from timing import DATA, fresh, row, saved, timed
from workloads import Workload

import mrcube

ROUNDS = 3

# The CLI, which also leaves its own peak memory in a file.
_DRIVER = """
import pathlib, resource, sys
from mrcube.cli import main
peak = pathlib.Path(sys.argv.pop())
main()
peak.write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10))
"""


@dataclass(frozen=True)
class Built:
    seconds: float
    largest_mb: float
    driver_mb: int
    rows: int
    cells: int


def build(workload: Workload, *prefix: str) -> Built:
    path, out, peak = saved("cube.yaml", workload.definition()), fresh("mrcube"), fresh("peak")
    timing = timed(*prefix, sys.executable, "-c", _DRIVER, "build", path, "--out", out, peak)
    (segment,) = mrcube.open(out).info()["segments"]
    size = segment["source_rows"], segment["cells"]
    return Built(timing.seconds, timing.megabytes, int(peak.read_text()), *size)


def show(name: str, runs: list[Built], *more: str) -> None:
    sizes = f"{runs[0].rows:,}", f"{runs[0].cells:,}"
    peaks = max(run.largest_mb for run in runs), max(run.driver_mb for run in runs)
    row(name, *sizes, f"{median(run.seconds for run in runs):.2f}", *map(round, peaks), *more)


def times(these: list[Built], those: list[Built]) -> str:
    return f"{median(a.seconds / b.seconds for a, b in zip(these, those)):.2f}x"


def tenfold(name: str, workload: Workload) -> Path:
    if name == "expand":  # ten years, so that the cube grows too
        sql = f"SELECT f.* REPLACE (month + 12 * copy AS month) FROM '{workload.path}' f, range(10) r(copy)"
        return data.made(DATA, "expand-10.parquet", sql)
    return data.linked(DATA, data.tpch_flat(DATA, 5), 10 if name == "reduce" else 2)


if __name__ == "__main__":
    row("workload", "rows", "cells", "seconds", "largest MB", "driver MB", "time", "rows and cells")
    for name, make in workloads.HEADLINE.items():
        plain = make()
        large = replace(plain, path=tenfold(name, plain))
        rounds = [
            (build(plain), build(plain, "taskset", "-c", "0"), build(large)) for _ in range(ROUNDS)
        ]
        two, one, ten = map(list, zip(*rounds))
        growth = (ten[0].rows + ten[0].cells) / (two[0].rows + two[0].cells)
        show(name, two)
        show(f"{name}, one core", one, times(one, two))
        show(f"{name}, tenfold", ten, times(ten, two), f"{growth:.2f}x")
    show(
        "wide, 512 MB", [build(replace(workloads.wide(), more={"build": {"task_memory_mb": 512}}))]
    )
