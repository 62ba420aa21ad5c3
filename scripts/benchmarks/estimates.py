"""The error of the approximate measures and of `plan`, and the time that choosing cuboids takes."""

import math
import time

import numpy as np
import pyarrow as pa
import workloads
from timing import fresh, row

import mrcube
from mrcube.engine.cuboids import dimensions_of
from mrcube.planning.selection import within_expansion

SEEDS, ROWS, RANKS = 100, 40_000, [0.001, 0.01, 0.25, 0.5, 0.75, 0.99, 0.999]


def errors() -> None:
    """Each seed's answer is merged from 16 cells, each of which was merged from several splits."""
    random, rows = np.random.default_rng(0), SEEDS * ROWS
    seeds, y = np.arange(rows) % SEEDS, random.lognormal(0, 2, rows)
    table = pa.table(
        {"seed": seeds, "part": random.integers(0, 16, rows), "x": random.permutation(rows), "y": y}
    )
    measures = {"h": "approx_count_distinct(x)", "q": "approx_quantile(y)"}
    definition = {"name": "t", "dimensions": ["seed", "part"], "measures": measures}
    mrcube.build(definition, out := fresh("mrcube"), source=table)
    answer = mrcube.open(out).query(
        f"SELECT approx_count_distinct(x) AS h, approx_quantile(y, {RANKS}) AS q FROM t WHERE part >= 0 GROUP BY seed ORDER BY seed"
    )
    counts = answer["h"].to_numpy() / ROWS - 1
    ranks = np.array(
        [
            np.sort(y[seed::SEEDS]).searchsorted(q) / ROWS - RANKS
            for seed, q in enumerate(answer["q"].to_pylist())
        ]
    )
    row("error of", "mean", "standard deviation", "worst")
    for name, error in [("the count", counts), ("the rank", ranks)]:
        row(name, f"{error.mean():+.3%}", f"{error.std():.3%}", f"{np.abs(error).max():.3%}")


def sizes() -> None:
    for name, make in workloads.HEADLINE.items():
        definition = make().definition()
        built = mrcube.build(definition, fresh("mrcube")).segment.bytes
        error = mrcube.plan(definition)["estimated_bytes"] / built - 1
        row(f"the bytes of {name}", f"{error:+.0%}")


def selection() -> None:
    values = [12, 10, 7, 5, 5, 4, 4, 3, 3, 2, 2, 2]
    cells = {
        c: min(math.prod(values[d] for d in dimensions_of(c)), 1e6) for c in range(4095, -1, -1)
    }
    for expansion in (2, 15, 100):
        start = time.perf_counter()
        kept = within_expansion(cells, expansion)
        row(
            f"max_expansion {expansion} keeps {len(kept)} of 4,096",
            f"{time.perf_counter() - start:.2f} s",
        )


if __name__ == "__main__":
    errors()
    sizes()
    selection()
