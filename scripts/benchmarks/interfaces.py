"""Each command as a whole process: from the CLI, from Python, and the same work in DuckDB."""

import shutil
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import workloads
from timing import MRCUBE, fresh, row, saved, timed

import mrcube

ROUNDS = 3
_DUCKDB = "import duckdb, sys; duckdb.execute('SET enable_progress_bar = false'); duckdb.execute(sys.argv[1]).fetchall()"


def compare(name: str, workload: workloads.Workload, day: str, cuts: list[str]) -> None:
    whole = str(saved("cube.yaml", workload.definition()))
    by_day = replace(workload, more={"columns": {"cut": day}, "partition": "cut"})
    cube, parts, out = fresh("cube"), fresh("parts"), fresh("work")
    mrcube.build(whole, cube)
    for start, stop in pairwise(cuts):
        mrcube.build(by_day.definition(), parts, start=start, stop=stop)

    keys, measures = ", ".join(workload.dimensions), workload.measures
    calls = ", ".join(measures.values())
    again = ", ".join(
        f"{c.partition('(')[0].replace('count', 'sum')}({n})" for n, c in measures.items()
    )
    cubed = f"SELECT grouping({keys}) AS id, {keys}, {calls} FROM '{workload.path}' GROUP BY CUBE ({keys})"
    query = (
        f"SELECT {workload.dimensions[0]}, {workload.dimensions[4]}, {calls} FROM {{}} GROUP BY ALL"
    )
    merged = f"SELECT grouping_id, {keys}, {again} FROM {regions(parts)} GROUP BY ALL"
    commands = {
        "build": (
            ["build", whole, "--out", out / "new"],
            f"build({whole!r}, '{out}/new')",
            f"COPY ({cubed}) TO '{out}/new.parquet'",
        ),
        "plan": (["plan", whole], f"plan({whole!r})", f"SELECT id, count(*) FROM ({cubed}) GROUP BY 1"),
        "query": (
            ["query", cube, query.format("t")],
            f"open('{cube}').query({query.format('t')!r})",
            query.format(f"'{workload.path}'"),
        ),
        "verify": (["verify", cube], f"verify('{cube}')", f"SELECT {again} FROM {regions(cube)} GROUP BY grouping_id"),
        "merge": (["merge", out / "parts"], f"merge('{out}/parts')", f"COPY ({merged}) TO '{out}/new.parquet'"),
    }  # fmt: skip

    def seconds(*command: object) -> float:
        shutil.copytree(
            parts, fresh("work") / "parts", copy_function=lambda a, b: Path(b).hardlink_to(a)
        )
        return timed(*command).seconds

    for command, (args, call, sql) in commands.items():
        ways = (
            [*MRCUBE, *args],
            [sys.executable, "-c", f"import mrcube; mrcube.{call}"],
            [sys.executable, "-c", _DUCKDB, sql],
        )
        rounds = [[seconds(*way) for way in ways] for _ in range(ROUNDS)]
        row(name, command, *(f"{median(each):.2f}" for each in zip(*rounds)))


def regions(cube: Path) -> str:
    return f"read_parquet('{cube}/segments/*/region-*.parquet')"


if __name__ == "__main__":
    row("cube", "command", "CLI", "Python", "DuckDB")
    quarters = ["2013-01-01", "2013-04-01", "2013-07-01", "2013-10-01", "2014-01-01"]
    compare("expand", workloads.expand(), "make_date(year, month, 1)", quarters)
    years = [f"{year}-01-01" for year in range(1992, 2001, 2)]
    compare("reduce", workloads.reduce(), "make_date(order_year, 1, 1)", years)
