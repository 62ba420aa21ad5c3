"""Dashboard queries on the reduce and wide cubes, beside DuckDB on the raw Parquet."""

import sys
import time
from collections.abc import Callable
from statistics import mean, median

import duckdb
import workloads
from timing import MRCUBE, fresh, row, saved, timed

import mrcube

PRICE = "sum(extendedprice)"
QUERIES = [
    f"SELECT count(*), {PRICE} FROM t",
    f"SELECT order_year, {PRICE} FROM t GROUP BY 1 ORDER BY 1",
    "SELECT ship_mode, count(*) FROM t WHERE order_year = 1995 GROUP BY 1",
    "SELECT return_flag, {a}, sum(quantity), max(discount) FROM t GROUP BY ALL",
    f"SELECT {{b}}, {PRICE} FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 3",
    "SELECT DISTINCT market_segment FROM t",
    f"SELECT order_year, {{c}}, {PRICE} FROM t GROUP BY ROLLUP (order_year, {{c}})",
    "SELECT ship_mode, return_flag, count(*) FROM t GROUP BY CUBE (ship_mode, return_flag)",
    f"SELECT market_segment, {PRICE} / count(*) FROM t WHERE ship_mode IN ('AIR', 'RAIL') GROUP BY 1",
    "SELECT order_year, count(*) FILTER (return_flag = 'R') / count(*) FROM t GROUP BY 1",
    "SELECT {b}, sum(CASE WHEN order_priority < '3' THEN quantity ELSE 0 END) FROM t GROUP BY 1",
    f"SELECT order_year, {PRICE} - lag({PRICE}) OVER (ORDER BY order_year) FROM t GROUP BY 1",
    f"SELECT {{a}}, {{b}}, {{c}}, {PRICE} FROM t WHERE order_year BETWEEN 1994 AND 1996 GROUP BY ALL",
    "SELECT min(order_year), max(order_year), count(DISTINCT ship_mode) FROM t",
    "SELECT {c}, ship_mode, sum(quantity) FROM t GROUP BY ALL HAVING count(*) > 1000",
    f"WITH y AS (SELECT order_year, {{b}}, {PRICE} AS s FROM t GROUP BY ALL) SELECT {{b}}, avg(s) FROM y GROUP BY 1",
    "SELECT count(*) FROM (SELECT * FROM t WHERE market_segment = 'BUILDING') WHERE return_flag <> 'N'",
    f"SELECT order_priority, {PRICE} / (SELECT {PRICE} FROM t) FROM t GROUP BY 1",
    "SELECT order_year // 2, left(order_priority, 1), max(discount) FROM t GROUP BY ALL",
    f"SELECT order_year, ship_mode, market_segment, {{a}}, {{b}}, {PRICE} FROM t WHERE return_flag = 'A' GROUP BY ALL",
]
COLUMNS = {
    "reduce": {"a": "line_status", "b": "customer_region", "c": "ship_instruct"},
    "wide": {"a": "part_mfgr", "b": "customer_nation", "c": "order_month"},
}


def warm(query: Callable[[str], object], sql: str) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        query(sql)
        times.append(1000 * (time.perf_counter() - start))
    return median(times[1:])


def compare(name: str, **settings: float) -> None:
    workload, out = workloads.HEADLINE[name](), fresh("mrcube")
    built = timed(
        *MRCUBE,
        "build",
        saved("cube.yaml", workload.definition() | {"build": settings}),
        "--out",
        out,
    )
    cube, database = mrcube.open(out), duckdb.connect()
    database.read_parquet(str(workload.path)).create_view("t")
    texts = [query.format(**COLUMNS[name]) for query in QUERIES]
    ours = [warm(cube.query, sql) for sql in texts]
    theirs = [warm(lambda sql: database.sql(sql).to_arrow_table(), sql) for sql in texts]
    ratios = [b / a for a, b in zip(ours, theirs)]
    libraries = "from mrcube.startup import skip_pandas; skip_pandas(); import click, duckdb, msgspec, numpy, pyarrow.compute, pyarrow.parquet, sqlglot.dialects.duckdb"
    whole = median(timed(*MRCUBE, "query", out, texts[2]).seconds for _ in range(7))
    imports = median(timed(sys.executable, "-c", libraries).seconds for _ in range(7))
    row(
        f"{name} {settings or ''}",
        f"{built.seconds:.1f} s, {cube.info()['segments'][0]['bytes'] / 1e6:.0f} MB",
        f"{median(ours):.1f}, {mean(ours):.1f}",
        f"{median(theirs):.0f}",
        f"{median(ratios):.1f}x",
        f"{min(ratios):.2f}x (query {ratios.index(min(ratios)) + 1})",
        f"{whole:.2f} s, of which imports {imports:.2f}",
    )


if __name__ == "__main__":
    row(
        "cube",
        "build",
        "median, mean ms",
        "DuckDB's median",
        "median ratio",
        "worst ratio",
        "process",
    )
    compare("reduce")
    compare("wide")
    compare("wide", max_expansion=2)
