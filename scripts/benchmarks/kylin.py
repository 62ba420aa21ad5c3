"""Kylin's two published results: kylin.py 1656, or on the test cluster, kylin.py 607 expand|reduce."""

import os
import sys
import time
from dataclasses import replace

import data
import workloads
from by_layer import Layer
from timing import DATA, fresh, row

import mrcube
from mrcube.driver.beginning import Order, begin
from mrcube.driver.steps import STEPS, run_steps
from mrcube.storage import files
from mrjobs.runners.registry import open_session


def redistribution() -> None:
    """Ten files of 180,000 rows, and one of ten times that."""
    folder, flat, rows = DATA / "skewed", data.tpch_flat(DATA, 1), 180_000
    folder.mkdir(exist_ok=True)
    for n, size in enumerate([rows] * 10 + [10 * rows]):
        sql = f"FROM '{flat}' LIMIT {size} OFFSET {n * rows}"
        data.made(folder, f"{n}.parquet", sql, f"(ROW_GROUP_SIZE {10 * rows + 4096})")
    definition = replace(workloads.wide(), path=folder).definition()
    row("redistribute", "largest split", "slowest fact-distinct mapper", "the step's cost")
    for how, limit in [("none", 10 * rows), ("rand", rows), ("auto", rows)]:
        out = fresh("mrcube")
        # With memory for the large file whole, which a task would otherwise cut for itself.
        settings = {"redistribute": how, "mapper_input_rows": limit, "task_memory_mb": 4096}
        outcome = mrcube.build(definition, out, settings=settings)
        steps = {step.name: step for step in outcome.steps}
        slowest = max(task.seconds for task in steps["fact-distinct"].tasks if task.kind == "map")
        largest = max(mrcube.open(out).info()["segments"][0]["build"]["mapper_rows"])
        row(how, f"{largest:,}", f"{slowest:.3f}", f"{steps['redistribute'].seconds:.2f}")


def fast_cubing(name: str) -> None:
    root = f"{os.environ['MRCUBE_TEST_HDFS']}/benchmark-{files.unique_name()}"
    by_layer = {name: action for name, action in STEPS.items() if name != "publish"} | {
        "cubing": Layer.advance
    }
    reducing = replace(workloads.reduce(), path=data.tpch_flat(DATA, 1))
    workload = {"expand": workloads.expand(), "reduce": reducing}[name]
    files.copy(str(workload.path), source := f"{root}/{workload.path.name}")
    order = Order(workload.definition() | {"source": {"path": source}})
    row("build", "seconds", "cells", "shuffled MB")
    for label, steps in [("mrcube", STEPS), ("by layer", by_layer)]:
        start = time.perf_counter()
        with open_session("hadoop") as session:
            build = run_steps(
                begin(order, f"{root}/{files.unique_name()}", session), session, steps
            )
        cells = sum(region.cells for region in build.regions)
        row(
            label,
            f"{time.perf_counter() - start:.0f}",
            f"{cells:,}",
            f"{build.shuffled_bytes / 1e6:,.0f}",
        )
    files.remove(root)


if __name__ == "__main__":
    {"1656": redistribution, "607": fast_cubing}[sys.argv[1]](*sys.argv[2:])
