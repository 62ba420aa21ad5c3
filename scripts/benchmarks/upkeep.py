"""A day's segment on a long cube, and merging a year of them."""

import datetime
import time
from itertools import pairwise
from statistics import median

import data
import workloads
from timing import DATA, MRCUBE, fresh, row, saved, timed

import mrcube


def segments() -> None:
    first, more = datetime.date(2023, 1, 1), ", DATE '2023-01-01' + (i // 100000)::INT AS day"
    source = data.made(DATA, "year.parquet", data.synthetic(36_600_000, [20, 10, 5, 3], more=more))
    workload = workloads.Workload(
        source, ["day", "d0", "d1", "d2", "d3"], workloads.PLAIN, {"partition": "day"}
    )
    path, year = saved("cube.yaml", workload.definition()), fresh("year")
    days = [first + datetime.timedelta(n) for n in range(367)]
    for start, stop in pairwise(days[:366]):
        mrcube.build(path, year, start=start, stop=stop, runner="inline")

    def build(out: object, start: int, stop: int) -> float:
        return timed(
            *MRCUBE, "build", path, "--out", out, "--from", days[start], "--to", days[stop]
        ).seconds

    pairs = [(build(fresh("empty"), 365, 366), build(year, 365, 366)) for _ in range(7)]
    row(
        "a day, on an empty cube and on 365 segments",
        *(f"{median(each):.2f}" for each in zip(*pairs)),
    )
    cube, sql = mrcube.open(year), "SELECT d0, sum(x) FROM t GROUP BY 1"
    cube.query(sql)
    start = time.perf_counter()
    cube.query(sql)
    row("a warm query over 366 segments", f"{time.perf_counter() - start:.3f}")
    merged, rebuilt = timed(*MRCUBE, "merge", year).seconds, build(fresh("empty"), 0, 366)
    row("merging 366 segments, and rebuilding them", f"{merged:.2f}", f"{rebuilt:.2f}")


if __name__ == "__main__":
    segments()
