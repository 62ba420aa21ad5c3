"""Build each workload beside its peers, in turn, and check that the cells agree."""

import argparse
import sys
from pathlib import Path
from statistics import mean, median

import duckdb
import numpy as np
from timing import DATA, MRCUBE, OUT, Timing, fresh, row, saved, timed
from workloads import SUITES, Workload

import mrcube


def fingerprint(files: str, workload: Workload) -> list[tuple[int, ...]]:
    """The number of cells, and for each plain measure a sum that ties its values to their keys."""
    key = ", ".join(f"{name}::VARCHAR" for name in ["grouping_id", *workload.dimensions])
    plain = [name for name in workload.measures if name != "m"]
    sums = ", ".join(f"sum(weight * {name}::DOUBLE)" for name in plain)
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        weighted = f"SELECT *, hash({key}) % 1021 AS weight FROM read_parquet('{files}', union_by_name = true)"
        return database.sql(
            f"SELECT count(*), {sums} FROM ({weighted}) GROUP BY grouping_id ORDER BY grouping_id"
        ).fetchall()


def check_cells(workload: Workload) -> None:
    ours = np.array(fingerprint(f"{OUT}/mrcube/segments/*/region-*", workload), float)
    for peer in workload.peers:
        theirs = np.array(fingerprint(f"{OUT}/{peer}/*.parquet", workload), float)
        # Polars sums a group of NULLs to zero, which adds nothing either.
        np.testing.assert_allclose(
            np.nan_to_num(ours), np.nan_to_num(theirs), rtol=1e-9, err_msg=peer
        )


def figures(timings: list[Timing]) -> str:
    return f"{median(t.seconds for t in timings):.2f} ({max(t.megabytes for t in timings):,.0f})"


def run(name: str, workload: Workload, rounds: int, with_peers: bool) -> None:
    definition, job = saved("cube.yaml", workload.definition()), saved("job.json", workload.job())
    peers = workload.peers if with_peers else ()
    times: dict[str, list[Timing]] = {engine: [] for engine in ("mrcube", *peers)}
    for _ in range(rounds):
        times["mrcube"].append(timed(*MRCUBE, "build", definition, "--out", fresh("mrcube")))
        for peer in peers:
            times[peer].append(
                timed(sys.executable, Path(__file__).with_name("peers.py"), peer, job, fresh(peer))
            )
    if peers:
        check_cells(workload)
    (segment,) = mrcube.open(OUT / "mrcube").info()["segments"]
    build, cells = segment["build"], segment["cells"]
    errors = np.abs(np.array(build["cuboid_estimates"]) / segment["cuboid_cells"] - 1)
    ratios = {
        p: median(a.seconds / b.seconds for a, b in zip(times[p], times["mrcube"])) for p in peers
    }
    row(
        name,
        f"{segment['source_rows']:,}",
        f"{cells:,}",
        figures(times["mrcube"]),
        "; ".join(f"{peer} {figures(times[peer])} **{ratios[peer]:.2f}x**" for peer in peers),
        f"{build['shuffled_cells'] / cells:.2f}",
        f"{build['estimated_cells'] / cells - 1:+.2%}, {np.mean(errors <= 0.05):.1%}",
        ", ".join(
            f"{max(segment[k]) / mean(segment[k]):.2f}" for k in ("region_cells", "region_bytes")
        ),
        " ".join(
            f"{s['name'][:4]} {s['seconds']:.2f}" for s in build["steps"] if s["seconds"] > 0.05
        ),
    )


def main() -> None:
    known = {name: make for suite in SUITES.values() for name, make in suite.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*SUITES, *known]))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    DATA.mkdir(exist_ok=True)
    row(
        "workload",
        "rows",
        "cells",
        "seconds (MB)",
        "peers",
        "shuffled",
        "estimate, within 5%",
        "largest region, in cells and bytes",
        "steps",
    )
    for name in (
        each for given in options.names or ["headline"] for each in SUITES.get(given, [given])
    ):
        run(name, known[name](), options.rounds, not options.no_peers)


if __name__ == "__main__":
    main()
