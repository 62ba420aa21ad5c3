"""What is built. Each workload is a function, so that only those asked for make their data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import data
import pyarrow.orc
import pyarrow.parquet
from timing import DATA


@dataclass(frozen=True)
class Workload:
    path: Path
    dimensions: list[str]
    measures: dict[str, str]
    more: dict[str, Any] = field(default_factory=dict)  # of the definition
    peers: tuple[str, ...] = ("duckdb",)
    peer: dict[str, Any] = field(default_factory=dict)  # where the peers' SQL differs

    def definition(self) -> dict[str, Any]:
        ours = {"dimensions": self.dimensions, "measures": self.measures}
        return {"name": "t", "source": {"path": str(self.path)}, **ours, **self.more}

    def job(self) -> dict[str, Any]:
        theirs = {"dimensions": self.dimensions, "measures": self.measures}
        return {"path": str(self.path), "from": f"'{self.path}'", **theirs, **self.peer}


BOTH = ("duckdb", "polars")
FLIGHTS = ["month", "day", "hour", "minute", "carrier", "origin", "dest", "tailnum"]
ORDERS = ["order_year", "order_priority", "return_flag", "ship_mode", "market_segment"]
REDUCE = [*ORDERS, "line_status", "ship_instruct", "customer_region"]
WIDE = [*ORDERS, "order_month", "customer_nation", "supplier_region", "part_mfgr"]
COUNT = {"n": "count(*)"}
TPCH = COUNT | {"q": "sum(quantity)", "p": "sum(extendedprice)", "d": "max(discount)"}
PLAIN = COUNT | {"s": "sum(x)"}
HEAVY = "if({n} = 500, greatest({u} - 0.9, 0) * 10, {u}) * {n}"
SIX = [200, 50, 30, 12, 7, 3]


def expand() -> Workload:
    measures = COUNT | {
        "miles": "sum(distance)",
        "late": "sum(arr_delay)",
        "worst": "max(dep_delay)",
    }
    return Workload(data.flights(DATA), FLIGHTS, measures, peers=BOTH)


def reduce() -> Workload:
    return Workload(data.tpch_flat(DATA, 5), REDUCE, TPCH, peers=BOTH)


def wide() -> Workload:
    return Workload(data.tpch_flat(DATA, 1), WIDE, TPCH, peers=BOTH)


def synthetic(
    name: str, rows: int, values: list[int], measures: dict[str, str] = PLAIN, **how: str
) -> Workload:
    path = data.made(DATA, f"{name}.parquet", data.synthetic(rows, values, **how))
    return Workload(path, [f"d{n}" for n in range(len(values))], measures)


def small_files() -> Workload:
    sql = data.synthetic(5_000_000, [100, 30, 7, 3], more=", i // 1000 AS part")
    path = data.made(DATA, "small-files", sql, "(FORMAT parquet, PARTITION_BY part)")
    return Workload(path, ["d0", "d1", "d2", "d3"], PLAIN, peer={"from": f"'{path}/*/*.parquet'"})


def thirty_dimensions() -> Workload:
    workload = synthetic("thirty", 100_000, [2 + n % 9 for n in range(30)])
    sets = [
        workload.dimensions,
        *(c for n in range(4) for c in combinations(workload.dimensions, n)),
    ]
    grouping = f"GROUPING SETS ({', '.join('(' + ', '.join(each) + ')' for each in sets)})"
    more = {"aggregation_groups": [{"max_dimensions": 3}]}
    return replace(workload, more=more, peer={"grouping": grouping})


def long_text() -> Workload:
    workload = synthetic("text", 10_000_000, [12, 3], more=", 'user-' || (hash(i) >> 24) AS id")
    return replace(workload, dimensions=["id", "d0", "d1"])


def measures(name: str, column: str, functions: list[str], columns: int = 1) -> Workload:
    more = "".join(f", {column.format(n)} AS m{n}" for n in range(columns))
    calls = {f"{f}{n}": f"{f}(m{n})" for f in functions for n in range(columns)}
    return synthetic(name, 2_000_000, SIX, COUNT | calls, more=more)


def sketch(ours: str, theirs: str | None = None) -> Workload:
    dimensions = ["month", "day", "hour", "carrier", "origin", "dest"]
    peer = {"measures": COUNT | {"m": theirs or ours}}
    return Workload(data.flights(DATA), dimensions, COUNT | {"m": ours}, peer=peer)


def long_urls() -> Workload:
    page = "(hash(i) % 7) || '/items/detail/' || md5((hash(i) % 900000)::VARCHAR)"
    more = f", 'https://example.org/shop/' || {page} AS id"
    return replace(synthetic("urls", 3_000_000, [12, 3], more=more), dimensions=["id", "d0", "d1"])


def long_source() -> Workload:
    return synthetic("long", 100_000_000, [2, 100, 30, 60])


def small_sketch(ours: str, theirs: str | None = None) -> Workload:
    return replace(sketch(ours, theirs), path=data.tpch_flat(DATA, 1), dimensions=ORDERS[:4])


def hive_text() -> Workload:
    parquet = data.tpch_flat(DATA, 1)
    options = "(FORMAT csv, HEADER false, DELIMITER '\x01')"
    path = data.made(DATA, "flat.txt", f"FROM '{parquet}' LIMIT 2000000", options)
    names = pyarrow.parquet.read_schema(parquet).names
    source = {"source": {"path": str(path), "names": names}}
    peer = {"from": f"read_csv('{path}', delim = '\x01', header = false, names = {names})"}
    return Workload(path, REDUCE, TPCH, more=source, peer=peer)


def distinct_customers() -> Workload:
    return Workload(
        data.tpch_flat(DATA, 1), REDUCE, COUNT | {"m": "count(distinct customer)"}, peers=()
    )


def saved_as(name: str, scale: int, rows: int) -> Workload:
    path = data.made(DATA, name, f"FROM '{data.tpch_flat(DATA, scale)}' LIMIT {rows}")
    return Workload(path, REDUCE, TPCH)


def orc() -> Workload:
    """DuckDB has no ORC reader of its own, so it reads the same rows from Parquet."""
    parquet, path = data.tpch_flat(DATA, 1), DATA / "flat.orc"
    if not path.exists():
        pyarrow.orc.write_table(pyarrow.parquet.read_table(parquet), path, compression="snappy")
    return Workload(path, REDUCE, TPCH, peer={"from": f"'{parquet}'"})


def star(scale: int) -> Workload:
    folder = data.tpch(DATA, scale)
    keys = {
        "orders": ("l_orderkey", "o_orderkey"),
        "customer": ("o_custkey", "c_custkey"),
        "nation": ("c_nationkey", "n_nationkey"),
        "region": ("n_regionkey", "r_regionkey"),
    }
    lookups = {
        name: {"path": f"{folder}/{name}.parquet", "keys": dict([pair]), "join": "inner"}
        for name, pair in keys.items()
    }
    joins = " ".join(
        f"JOIN '{folder}/{name}.parquet' ON {a} = {b}" for name, (a, b) in keys.items()
    )
    flags = ["l_returnflag", "l_linestatus", "l_shipmode", "l_shipinstruct"]
    return Workload(
        folder / "lineitem.parquet",
        ["order_year", "o_orderpriority", *flags, "c_mktsegment", "r_name"],
        {name: call.replace("(", "(l_").replace("l_*", "*") for name, call in TPCH.items()},
        more={"lookups": lookups, "columns": {"order_year": "year(o_orderdate)"}},
        peer={
            "from": f"(SELECT *, year(o_orderdate) AS order_year FROM '{folder}/lineitem.parquet' {joins})"
        },
    )


HEADLINE: dict[str, Callable[[], Workload]] = {"expand": expand, "reduce": reduce, "wide": wide}
OTHERS: dict[str, Callable[[], Workload]] = {
    "1000-rows": lambda: synthetic("tiny", 1000, [20, 10, 5, 3]),
    "100M-rows": long_source,
    "93-cells": lambda: replace(long_source(), dimensions=["d0", "d2"]),
    "5000-files": small_files,
    "12-dimensions": lambda: synthetic("twelve", 30_000, [12, 10, 7, 5, 5, 4, 4, 3, 3, 2, 2, 2]),
    "30-dimensions": thirty_dimensions,
    "10M-texts": long_text,
    "long-urls": long_urls,
    "zipf": lambda: synthetic("zipf", 3_000_000, [5000, *SIX], draw="{n} ^ {u}"),
    "one-heavy-value": lambda: synthetic("heavy", 6_000_000, [500, *SIX], draw=HEAVY),
    "20-measures": lambda: measures(
        "twenty", "(hash(-i * 64 - {}) % 9999)::INT", ["sum", "max"], 10
    ),
    "floats": lambda: measures("floats", "hash(-i * 64 - {}) / 2 ^ 60", ["sum", "min", "max"]),
    "wide-decimals": lambda: measures(
        "decimals", "(hash(-i * 64 - {}) / 2 ^ 40)::DECIMAL(38, 18)", ["sum", "max"]
    ),
    "mostly-null": lambda: measures(
        "nulls", "if(hash(-i * 64 - {}) % 50 = 0, i, NULL)", ["sum", "max"], 2
    ),
    "star-6M": lambda: star(1),
    "star-30M": lambda: star(5),
    "csv-1GB": lambda: saved_as("flat.csv", 5, 8_000_000),
    "csv-gz": lambda: saved_as("flat.csv.gz", 1, 2_000_000),
    "jsonl": lambda: saved_as("flat.jsonl", 1, 2_000_000),
    "hive": hive_text,
    "orc": orc,
}
SKETCHES: dict[str, Callable[[], Workload]] = {
    "distinct": lambda: sketch("count(distinct tailnum)"),
    "hll": lambda: sketch("approx_count_distinct(tailnum)"),
    "quantile": lambda: sketch("approx_quantile(arr_delay)", "approx_quantile(arr_delay, 0.5)"),
    "top-n": lambda: sketch("top_n(tailnum, sum(distance), 100)", "approx_top_k(tailnum, 10)"),
    "stddev": lambda: sketch("stddev(arr_delay)"),
    "small-distinct": lambda: small_sketch("count(distinct customer)"),
    "small-hll": lambda: small_sketch("approx_count_distinct(customer)"),
    "small-quantile": lambda: small_sketch(
        "approx_quantile(extendedprice)", "approx_quantile(extendedprice, 0.5)"
    ),
    "small-top-n": lambda: small_sketch(
        "top_n(customer, sum(quantity), 10)", "approx_top_k(customer, 10)"
    ),
    "distinct-customers": distinct_customers,
}
SUITES = {"headline": HEADLINE, "others": OTHERS, "sketches": SKETCHES}
