import datetime
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from mrcube.errors import QueryError
from tests.support import assert_answers, build, cube_of, definition, oracle, sales, save

TABLE = sales(3000)
DIMENSIONS = ["day", "region", "store", "product"]
MEASURES = {
    "mean": "avg(price)",
    "dearest": "max(price)",
    "qty": "sum(quantity)",
    "counted": "count(quantity)",
    "lightest": "min(weight)",
    "revenue": "sum(price * quantity)",
    "buyers": "count(distinct customer)",
    "spread": "stddev(weight)",
}


def lines(name):
    return Path(__file__).with_name(name).read_text().splitlines()


@pytest.fixture(scope="module")
def database():
    return oracle(t=TABLE)


@pytest.fixture(scope="module", params=["full", "pruned, in segments"])
def cube(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cube")
    if request.param == "full":
        return cube_of(TABLE, folder, DIMENSIONS, MEASURES, settings={"region_cells": 3000})
    groups = [{"mandatory": ["region"], "joints": [["store", "product"]]}]
    defined = definition(
        save(TABLE, folder / "t.parquet"),
        DIMENSIONS,
        MEASURES,
        partition="day",
        aggregation_groups=groups,
    )
    for start, stop in [
        ("01-01", "01-04"),
        ("01-04", "01-05"),
        ("01-05", "02-01"),
        ("03-01", "03-02"),
    ]:
        cube = build(
            defined, folder / "cube", start=f"2024-{start}", stop=f"2024-{stop}", force=True
        )
    return cube


@pytest.mark.parametrize("sql", lines("answered.sql"))
def test_answers_equal_duckdbs_on_the_raw_rows(cube, database, sql):
    assert_answers(cube, database, sql)


@pytest.mark.parametrize("line", lines("refused.sql"))
def test_what_cannot_be_exact_is_refused_with_the_reason(cube, line):
    sql, _, reason = line.rpartition(" --")
    with pytest.raises(QueryError) as caught:
        cube.query(sql)
    assert reason.strip() in str(caught.value)


def random_query(chance):
    """Some SQL, and whether it has a trap that a cube may refuse."""
    traps = chance.random() < 0.25

    def pick(*options, trap=()):
        return chance.choice([*options, *(trap if traps else ())])

    def condition(depth=2):
        if depth and chance.random() < 0.5:
            return pick("({} AND {})", "({} OR {})", "NOT ({} AND {})").format(
                condition(depth - 1), condition(depth - 1)
            )
        compare, day = (
            pick("=", "<>", "<", "<=", ">", ">="),
            f"'2024-01-{chance.randint(1, 11):02}'",
        )
        return pick(
            f"store {compare} {chance.randint(0, 13)}",
            f"day {compare} {day}",
            f"DATE {day} {compare} date_trunc('week', day)",
            f"product {compare} 'p{chance.randint(0, 30)}'",
            f"region {pick('IN', 'NOT IN')} ('north', {pick('NULL', chr(39) * 2)})",
            f"{pick('region', 'store')} IS {pick('', 'NOT')} NULL",
            "product LIKE 'p1%'",
            "store > 99",
            trap=["quantity > 3", "customer = 'c1'", "random() < 2"],
        )

    def aggregate():
        call = pick(
            *(
                "count(*)",
                "sum(price)",
                "avg(price)",
                "count(price)",
                "max(price)",
                "avg(quantity)",
            ),
            *(
                "min(weight)",
                "sum(store)",
                "max(product)",
                "count(DISTINCT region)",
                "variance(weight)",
            ),
            "count(DISTINCT customer)",
            f"sum(CASE WHEN {condition(1)} THEN quantity {pick('', 'ELSE 0', 'ELSE 2')} END)",
            trap=["sum(weight)", "median(store)", "min(price)", "count(region || customer)"],
        )
        return call + pick("", "", f" FILTER (WHERE {condition(1)})")

    keys = chance.sample(
        [
            "region",
            "store",
            "product",
            "day",
            "store % 3",
            "coalesce(region, 'z')",
            "dayofweek(day)",
            *["customer"] * traps,
        ],
        chance.randrange(4),
    )
    source = pick(
        "t",
        "t",
        f"(SELECT * FROM t WHERE {condition()})",
        trap=["t JOIN (SELECT store FROM t LIMIT 9) USING (store)"],
    )
    listed = ", ".join(keys)
    grouping = keys and pick(
        "ALL",
        listed,
        f"ROLLUP ({listed})",
        f"CUBE ({listed})",
        ", ".join(str(n + 1) for n in range(len(keys))),
    )
    sql = f"SELECT {', '.join([*keys, *(aggregate() for _ in range(chance.randint(1, 3)))])} FROM {source}"
    sql += pick("", f" WHERE {condition()}") + (f" GROUP BY {grouping}" if keys else "")
    return sql + pick("", "", " HAVING count(*) > 5"), traps


@pytest.mark.parametrize("seed", range(6))
def test_random_queries_are_exact_or_refused(cube, database, seed):
    chance = random.Random(seed)
    for sql, traps in (random_query(chance) for _ in range(25)):
        try:
            assert_answers(cube, database, sql)
        except QueryError as error:
            assert traps, f"{sql}\n{error}"


def test_order_and_limit(cube, database):
    sql = (
        "SELECT product, sum(price) FROM t GROUP BY 1 ORDER BY sum(price) DESC, 1 LIMIT 5 OFFSET 2"
    )
    assert_answers(cube, database, sql, ordered=True)


def test_parameters_are_bound_wherever_rewriting_moves_them(cube, database):
    sql = "SELECT ?::INT AS a, avg(price) FILTER (store > ?) AS b FROM (SELECT * FROM t WHERE day >= ?) WHERE region <> ?"
    assert_answers(cube, database, sql, [7, 3, datetime.date(2024, 1, 5), "x' OR 1=1 --"])
    assert_answers(
        cube,
        database,
        "SELECT count(*) FROM t WHERE region = $Where OR product = $where",
        {"where": "p3"},
    )
    with pytest.raises(QueryError, match="takes the parameters"):
        cube.query("SELECT count(*) FROM t WHERE store = ?", [1, 2])


def test_duckdb_itself_can_reach_no_file(cube):
    with pytest.raises(duckdb.PermissionException):
        cube.engine().catalog.database.execute(f"SELECT * FROM read_text('{__file__}')")


def test_threads_can_share_a_cube(cube, database):
    sql = "SELECT count(DISTINCT customer) FROM t WHERE store = {}"
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: cube.query(sql.format(n))[0][0].as_py(), range(12)))
    assert answers == [database.sql(sql.format(n)).fetchall()[0][0] for n in range(12)]


def test_explain_shows_the_smallest_cuboid_and_the_segments_that_are_left(cube):
    explained = cube.explain("SELECT store, sum(price) FROM t WHERE day = '2024-01-04' GROUP BY 1")
    full = len(cube.info()["segments"]) == 1
    assert (
        "cuboid (day, store), 1 of 1" if full else "cuboid (day, region, store, product), 1 of 4"
    ) in explained
    assert '"#mean__sum"' in explained


def test_row_groups_that_a_filter_rules_out_are_not_read(tmp_path):
    table = pa.table(
        {"id": np.arange(300_000), "name": pa.array(np.arange(300_000)).cast(pa.string())}
    )
    cube = cube_of(table, tmp_path, ["id", "name"], {"n": "count(*)"})
    for condition in ("id = 7", "name = '299999'", "id BETWEEN 5 AND 9"):
        sql = f"SELECT count(*) FROM t WHERE {condition}"
        assert int(cube.explain(sql).split(", ")[2].split()[0].replace(",", "")) < 140_000
        assert_answers(cube, oracle(t=table), sql)
    assert_answers(cube, oracle(t=table), "SELECT count(*) FROM t WHERE name = 7")
