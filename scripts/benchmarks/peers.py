"""The peers, each run as its own process: peers.py duckdb|polars JOB.json OUT."""

import itertools
import json
import sys
from pathlib import Path
from typing import Any


def duckdb_cube(job: dict[str, Any], out: Path) -> None:
    """What most people would try first."""
    import duckdb

    dimensions = ", ".join(job["dimensions"])
    measures = ", ".join(f"{call} AS {name}" for name, call in job["measures"].items())
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.sql(
        f"SELECT grouping({dimensions}) AS grouping_id, {dimensions}, {measures} "
        f"FROM {job['from']} GROUP BY {job.get('grouping') or f'CUBE ({dimensions})'}"
    ).write_parquet(str(out / "cube.parquet"))


def polars_by_layer(job: dict[str, Any], out: Path) -> None:
    """Each cuboid from its smallest parent, with text as categoricals."""
    import polars as pl

    dimensions = tuple(job["dimensions"])
    first, again = [], []
    for name, call in job["measures"].items():
        function, column = call.rstrip(")").split("(")
        if function == "count":
            first.append(pl.len().cast(pl.Int64).alias(name))
        else:
            first.append(getattr(pl.col(column), function)().alias(name))
        again.append(getattr(pl.col(name), "sum" if function == "count" else function)())

    source = pl.scan_parquet(job["path"]).with_columns(pl.col(pl.String).cast(pl.Categorical))
    layer = {dimensions: source.group_by(dimensions).agg(first).collect(engine="streaming")}
    schema = layer[dimensions].schema
    for size in range(len(dimensions), -1, -1):
        parents, layer = layer, {}
        for cuboid in itertools.combinations(dimensions, size):
            parent = min((f for p, f in parents.items() if set(cuboid) <= set(p)), key=len)
            if size < len(dimensions):
                parent = parent.group_by(cuboid).agg(again) if cuboid else parent.select(again)
            layer[cuboid] = parent
            grouping_id = sum(1 << i for i, d in enumerate(dimensions[::-1]) if d not in cuboid)
            parent.select(
                pl.lit(grouping_id, pl.Int64).alias("grouping_id"),
                *(
                    pl.col(d) if d in cuboid else pl.lit(None, schema[d]).alias(d)
                    for d in dimensions
                ),
                *job["measures"],
            ).write_parquet(out / f"{grouping_id}.parquet", compression="snappy")


if __name__ == "__main__":
    peer, job_path, folder = sys.argv[1:]
    Path(folder).mkdir()
    run = {"duckdb": duckdb_cube, "polars": polars_by_layer}[peer]
    run(json.loads(Path(job_path).read_text()), Path(folder))
