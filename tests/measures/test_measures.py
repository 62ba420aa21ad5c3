import random
from decimal import Decimal

import datasketches
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyroaring
import pytest

import mrcube
from mrcube.errors import QueryError
from mrcube.planning import memory
from tests.support import (
    assert_answers,
    assert_same,
    build,
    cells,
    choice,
    cube_of,
    definition,
    oracle,
    sales,
    save,
)

VALUES = {
    "small": ([0, 1, 70_000, 2**32 - 1, None], pa.int64()),
    "signed": ([-1, 0, 2**40, -(2**63), None], pa.int64()),
    "unsigned": ([2**64 - 1, 3, None], pa.uint64()),
    "left": (["ab", "a", "", "1:a", None], pa.string()),
    "right": (["c", "bc", "", None], pa.string()),
    "real": ([0.0, -0.0, float("nan"), 2.5, None], pa.float64()),
    "money": ([Decimal("1.10"), Decimal("2.00"), None], pa.decimal128(20, 2)),
    "flag": ([True, False, None], pa.bool_()),
    "moment": ([1, 2, 3, None], pa.timestamp("us")),
    "blob": ([b"\xff", b"", None], pa.binary()),
}


def in_segments(table, folder, dimensions, measures, settings=None):
    defined = definition(save(table, folder / "t.parquet"), dimensions, measures, partition="day")
    for start, stop in [("2024-01-05", "2024-02-01"), ("2024-01-01", "2024-01-05")]:
        cube = build(defined, folder / "cube", start=start, stop=stop, settings=settings)
    return cube


def grand_total(cube, column):
    stored = cells(cube)
    return stored.filter(pc.field("grouping_id") == pc.max(stored["grouping_id"]))[column][
        0
    ].as_py()


@pytest.mark.parametrize("seed", range(6))
def test_exact_measures_equal_duckdb_across_segments_and_after_a_merge(seed, tmp_path):
    chance, table = np.random.default_rng(seed), sales(600, seed)
    for name, (values, type) in VALUES.items():
        table = table.append_column(name, choice(chance, values, len(table), type, skew=1))
    table = table.append_column("far", pa.array(1e9 + chance.integers(0, 2000, len(table))))
    calls = [f'count(DISTINCT "{name}")' for name in VALUES]
    calls += ['count(DISTINCT ("left", "right"))', "count(DISTINCT (real, moment, blob))"]
    calls += ["stddev(weight)", "var_pop(quantity)", "stddev_pop(far)", "variance(price)"]
    settings = {
        "algorithm": ["inmem", "partitioned"][seed % 2],
        "redistribute": ["auto", "rand", "store"][seed % 3],
        "mapper_input_rows": 130,
        "region_cells": 2000,
    }
    cube = in_segments(
        table,
        tmp_path,
        ["region", "store"],
        {f"m{n}": call for n, call in enumerate(calls)},
        settings,
    )
    for _ in range(2):
        for grouping in ("region", "region, store"):
            sql = f"SELECT {grouping}, grouping({grouping}), {', '.join(calls)} FROM t GROUP BY ROLLUP ({grouping})"
            assert_answers(cube, oracle(t=table), sql)
        mrcube.merge(tmp_path / "cube", runner="inline")


def test_a_cell_is_a_portable_bitmap_in_which_integers_are_their_own_ids(tmp_path):
    cube = cube_of(sales(), tmp_path, ["region"], {"stores": "count(distinct store)"})
    assert list(pyroaring.BitMap.deserialize(grand_total(cube, "stores"))) == list(range(1, 13))


def test_too_many_values_are_refused_before_cubing(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "dictionary_bytes", lambda settings: 1000)
    with pytest.raises(
        mrcube.Error, match=r"fact-distinct, failed.*customer.*approx_count_distinct"
    ):
        cube_of(sales(), tmp_path, ["region"], {"buyers": "count(distinct customer)"})


@pytest.mark.parametrize("type", [pa.int32(), pa.string(), pa.float64()])
def test_an_hll_cell_unions_with_the_librarys_own_sketch_of_the_same_values(type, tmp_path):
    values = pa.array(np.arange(20_000)).cast(type)
    table = pa.table({"d": np.minimum(np.arange(20_000), 50), "x": values})
    cube = cube_of(
        table,
        tmp_path,
        ["d"],
        {"h": "approx_count_distinct(x, 12)"},
        settings={"mapper_input_rows": 7000},
    )
    own, union = datasketches.hll_sketch(12), datasketches.hll_union(12)
    for value in values.to_pylist():
        own.update(value)
    for sketch in (own, datasketches.hll_sketch.deserialize(grand_total(cube, "h"))):
        union.update(sketch)
    assert union.get_estimate() == pytest.approx(20_000, rel=0.05)
    assert np.median(pc.binary_length(cells(cube)["h"])) <= 12


def test_estimates_keep_their_bounds_and_have_no_bias_after_merging(tmp_path):
    chance, groups, rows = np.random.default_rng(0), 60, 360_000
    table = pa.table(
        {
            "day": sales(rows)["day"],
            "seed": chance.integers(0, groups, rows),
            "part": chance.integers(0, 4, rows),
            "x": chance.integers(0, 2**40, rows),
            "y": chance.lognormal(0, 2, rows),
        }
    )
    cube = in_segments(
        table,
        tmp_path,
        ["seed", "part"],
        {"h": "approx_count_distinct(x, 10)", "q": "approx_quantile(y)"},
    )
    mrcube.merge(tmp_path / "cube", runner="inline")
    ranks = [0.01, 0.25, 0.5, 0.9, 0.999]
    answer = cube.query(
        f"SELECT approx_count_distinct(x) / count(*) - 1 AS e, approx_quantile(y, {ranks}) AS q FROM t WHERE part >= 0 GROUP BY seed ORDER BY seed"
    )
    errors, standard = answer["e"].to_numpy(), 1.04 / 2**5
    assert np.abs(errors).max() < 3.5 * standard
    assert abs(errors.mean()) < 3 * standard / groups**0.5
    by_seed = (
        np.sort(table["y"].to_numpy()[table["seed"].to_numpy() == seed]) for seed in range(groups)
    )
    missed = np.array(
        [
            y.searchsorted(found) / len(y) - ranks
            for y, found in zip(by_seed, answer["q"].to_pylist())
        ]
    )
    assert np.abs(missed).max() < 0.01
    assert np.abs(missed.mean(axis=0)).max() < 0.002


def test_an_exact_function_is_never_answered_from_a_sketch(tmp_path):
    cube = cube_of(
        sales(),
        tmp_path,
        ["region"],
        {"h": "approx_count_distinct(customer)", "q": "approx_quantile(price)"},
    )
    for exact, instead in [
        ("count(DISTINCT customer)", "approx_count_distinct(customer)"),
        ("quantile_cont(price, 0.9)", "approx_quantile(price, 0.9)"),
    ]:
        with pytest.raises(QueryError) as caught:
            cube.query(f"SELECT {exact} FROM t")
        assert instead in str(caught.value)
        assert cube.query(f"SELECT {instead} FROM t")[0][0].as_py() > 0
        assert not cube.query(f"SELECT {instead} FROM t WHERE region = 'none'")[0][0].as_py()


@pytest.mark.parametrize("seed", range(8))
def test_top_n_is_exact_or_refused(seed, tmp_path):
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    table = sales(1500, seed).drop_columns("customer")
    amounts = [range(1, 50), range(-50, 50), range(-50, 0), [*map(float, range(30)), None]][
        seed % 4
    ]
    table = table.append_column(
        "who", choice(numbers, [None, *"abcdefghijklmnopqrstuvw"], len(table), skew=1.5)
    )
    table = table.append_column("x", choice(numbers, list(amounts), len(table)))
    settings = {"algorithm": ["inmem", "partitioned"][seed // 4], "mapper_input_rows": 400}
    cube, database, answered = (
        in_segments(
            table, tmp_path, ["region", "store"], {"top": "top_n(who, sum(x), 8)"}, settings
        ),
        oracle(t=table),
        0,
    )
    for attempt in range(40):
        if attempt == 20:
            mrcube.merge(tmp_path / "cube", runner="inline")
        where = chance.choice(
            [
                "true",
                "region = 'north'",
                f"store = {chance.randint(1, 12)}",
                "store < 4",
                "store > 10 AND region = ''",
                "false",
            ]
        )
        sql = f"SELECT who, sum(x) AS s FROM t WHERE {where} GROUP BY who ORDER BY s DESC, who LIMIT {chance.randint(1, 9)}"
        try:
            assert_answers(cube, database, sql, ordered=True)
            answered += 1
        except QueryError as error:
            assert "approx_sum" in str(error)
            assert len(cube.query(sql.replace("sum(", "approx_sum("))) > 0
    assert answered >= 8


def test_top_n_of_one_cell_is_always_proved_and_other_shapes_are_refused(tmp_path):
    table = sales()
    cube = cube_of(
        table,
        tmp_path,
        ["region"],
        {"top": "top_n(customer, sum(price), 5)", "often": "top_n(product, count(*), 3)"},
    )
    database = oracle(t=table)
    assert_answers(
        cube,
        database,
        "SELECT customer, sum(price) FROM t WHERE region = ? GROUP BY 1 ORDER BY 2 DESC LIMIT 5",
        ["east"],
        ordered=True,
    )
    sql = "SELECT count(*) FROM t GROUP BY product ORDER BY count(*) DESC LIMIT 3"
    assert_same(cube.query(sql), database.sql(sql).fetchall(), ordered=True)
    for rest in (
        "ORDER BY 2 LIMIT 3",
        "ORDER BY 2 DESC",
        "HAVING sum(price) < 9 ORDER BY 2 DESC LIMIT 1",
    ):
        with pytest.raises(QueryError, match="knows only its top keys"):
            cube.query(f"SELECT customer, sum(price) FROM t GROUP BY 1 {rest}")
