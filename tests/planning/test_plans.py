import numpy as np
import pyarrow as pa
import pytest
import yaml

import mrcube
from mrcube.planning.selection import greedy
from tests.support import (
    assert_answers,
    assert_cube_equals,
    build,
    cube_of,
    definition,
    oracle,
    sales,
    save,
)


def record(cube):
    return cube.info()["segments"][0]


@pytest.mark.parametrize("redistribute", ["auto", "rand"])
def test_uneven_files_become_even_splits(redistribute, tmp_path):
    table = sales(1303)
    for n, (start, stop) in enumerate([(0, 1000), (1000, 1100), (1100, 1101), (1101, 1303)]):
        save(table[start:stop], tmp_path / "data" / f"{n}.parquet")
    cube = build(
        definition(tmp_path / "data"),
        tmp_path / "cube",
        settings={"mapper_input_rows": 300, "redistribute": redistribute},
    )
    assert sorted(record(cube)["build"]["mapper_rows"]) == [260, 260, 261, 261, 261]
    steps = {step["name"]: step["task_seconds"] for step in record(cube)["build"]["steps"]}
    assert bool(steps["redistribute"]) == (redistribute == "rand")
    assert_cube_equals(cube, table)


def test_dealing_by_a_mandatory_dimension_shuffles_one_cubes_worth(tmp_path):
    settings = {"mapper_input_rows": 700, "redistribute": ["product"], "algorithm": "inmem"}
    segment = record(
        cube_of(
            sales(4000),
            tmp_path,
            aggregation_groups=[{"mandatory": ["product"]}],
            settings=settings,
        )
    )
    assert len(segment["build"]["mapper_rows"]) > 5
    assert segment["build"]["shuffled_cells"] == segment["cells"]


@pytest.mark.parametrize("skew", [None, 1.3])
def test_estimates_are_close_and_an_expanding_cube_shuffles_little(skew, tmp_path):
    random = np.random.default_rng(3)
    sizes = [900, 60, 31, 12, 7, 3, 2]
    table = pa.table(
        {
            f"d{n}": (random.zipf(skew, 120_000) if skew else random.integers(0, 10**6, 120_000))
            % size
            for n, size in enumerate(sizes)
        }
    )
    segment = record(
        cube_of(
            table,
            tmp_path,
            table.column_names,
            {"n": "count(*)"},
            settings={"mapper_input_rows": 50_000},
        )
    )
    errors = np.abs(np.array(segment["build"]["cuboid_estimates"]) / segment["cuboid_cells"] - 1)
    assert segment["build"]["estimated_cells"] == pytest.approx(segment["cells"], rel=0.02)
    assert np.mean(errors <= 0.05) >= 0.99
    assert segment["build"]["shuffled_cells"] <= 0.2 * segment["cells"]
    assert max(segment["region_cells"]) <= 2 * np.mean(segment["region_cells"])


def test_the_textbook_case_of_greedy_selection():
    a, b, c = 1, 2, 4
    cells = {a | b | c: 2000, a | b: 400, a | c: 900, b | c: 700, a: 20, b: 60, c: 40, 0: 1}
    assert list(greedy(cells, np.inf, per_cell=False))[:3] == [
        (a | b, 6400),
        (b | c, 2600),
        (a | c, 1100),
    ]


def test_max_expansion_keeps_a_budget_and_every_answer_and_its_first_choice(tmp_path):
    table, dimensions = sales(6000), ["day", "region", "store", "product"]
    defined = definition(save(table, tmp_path / "t.parquet"), dimensions, partition="day")
    cube = build(
        defined,
        tmp_path / "cube",
        start="2024-01-01",
        stop="2024-01-09",
        settings={"max_expansion": 1.3},
    )
    chosen, segment = cube.info()["cuboids"], record(cube)
    assert 1 < len(chosen) < 16
    assert segment["cells"] <= 1.32 * segment["cuboid_cells"][0]
    build(
        defined,
        tmp_path / "cube",
        start="2024-01-09",
        stop="2024-02-01",
        settings={"max_expansion": 9},
    )
    assert cube.info()["cuboids"] == chosen
    for columns in ("day", "store, product", "day, region, product"):
        assert_answers(cube, oracle(t=table), f"SELECT {columns}, avg(price) FROM t GROUP BY ALL")


def test_a_plan_saves_nothing_and_its_advice_saves_what_it_says(tmp_path):
    cities = np.random.default_rng(0).integers(0, 200, 5000)
    table = pa.table(
        {
            "city": cities,
            "state": cities // 10,
            "country": cities // 50,
            "size": np.arange(5000) % 7,
            "label": np.arange(5000) % 7 * 2,
        }
    )
    defined = definition(save(table, tmp_path / "t.parquet"), table.column_names, {"n": "count(*)"})
    plan = mrcube.plan(defined, runner="inline")
    assert [path.name for path in tmp_path.iterdir()] == ["t.parquet"]
    assert {(a["kind"], *a["dimensions"]) for a in plan["advice"]} == {
        ("hierarchy", "country", "state", "city"),
        ("joint", "size", "label"),
    }
    for number, advice in enumerate(plan["advice"]):
        pruned = record(build(defined | yaml.safe_load(advice["yaml"]), tmp_path / f"cube{number}"))
        assert pruned["cells"] == pytest.approx(
            plan["estimated_cells"] - advice["cells_saved"], rel=0.02
        )


def test_a_plan_offers_derived_for_a_lookups_column(tmp_path):
    stores = save(
        pa.table({"id": range(13), "town": [f"t{n % 5}" for n in range(13)]}),
        tmp_path / "s.parquet",
    )
    lookups = {"shop": {"path": stores, "keys": {"store": "id"}}}
    defined = definition(
        save(sales(), tmp_path / "t.parquet"), ["store", "region", "shop.town"], lookups=lookups
    )
    (advice,) = (
        a for a in mrcube.plan(defined, runner="inline")["advice"] if a["kind"] == "derived"
    )
    assert build(defined | yaml.safe_load(advice["yaml"]), tmp_path / "cube").info()["derived"] == [
        "shop.town"
    ]
