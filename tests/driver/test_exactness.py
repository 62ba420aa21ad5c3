import datetime
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import mrcube
from tests.support import assert_cube_equals, build, cells, choice, cube_of, definition, sales, save

BIG = 2**63 - 1
COLUMNS = {
    "text": (["", None, "a\tb", "line\nbreak\r", "日本語 👩‍🎨", "NULL", "\0", " a "], pa.string()),
    "large_text": (["x", "y", None], pa.large_string()),
    "bytes": ([b"", b"\xff\x00", None], pa.binary()),
    "tiny": ([-128, 127, 0, None], pa.int8()),
    "huge": ([BIG, -BIG - 1, BIG - 1, 1, None], pa.int64()),
    "unsigned": ([2**64 - 1, 0, 7, None], pa.uint64()),
    "real": ([0.0, -0.0, float("nan"), -float("nan"), 1.5, None], pa.float64()),
    "single": ([0.25, -0.0, 0.0, float("inf"), None], pa.float32()),
    "money": ([Decimal("1.10"), Decimal("-99999.99"), None], pa.decimal128(7, 2)),
    "fine": (
        [Decimal("12345678901234.123456789012345678"), Decimal("-1e-18"), None],
        pa.decimal128(38, 18),
    ),
    "flag": ([True, False, None], pa.bool_()),
    "date": ([datetime.date(1, 1, 1), datetime.date(9999, 12, 31), None], pa.date32()),
    "moment": ([0, 1_700_000_000_000_001, -5, None], pa.timestamp("us")),
    "instant": ([0, 1_700_000_000, None], pa.timestamp("s", "Asia/Tokyo")),
    "clock": ([datetime.time(0), datetime.time(23, 59, 59, 5), None], pa.time64("us")),
    "nothing": ([None], pa.int32()),
}
NUMBERS = ["tiny", "huge", "unsigned", "real", "single", "money", "fine", "nothing"]


@pytest.mark.parametrize("seed", range(48))
def test_any_types_and_any_plan_give_the_cells_of_duckdb(seed, tmp_path):
    random = np.random.default_rng(seed)
    rows = [0, 1, 40, 700][seed % 4 if seed < 8 else 2 + seed % 2]
    table = pa.table(
        {
            name: choice(random, values, rows, type, skew=seed % 3)
            for name, (values, type) in COLUMNS.items()
        }
    )
    dimensions = random.choice(list(COLUMNS), random.integers(1, 5), replace=False).tolist()
    measures = {"n": "count(*)"} if seed % 2 else {}
    measures |= {f"{f}_{c}": f"{f}({c})" for f in ("sum", "avg") for c in random.choice(NUMBERS, 3)}
    measures |= {
        f"{f}_{c}": f"{f}({c})"
        for f in ("min", "max", "count")
        for c in random.choice(list(COLUMNS), 3)
    }
    settings = {
        "algorithm": ["inmem", "partitioned", "auto"][random.integers(3)],
        "redistribute": ["auto", "rand", "none", dimensions[:1], dimensions[-2:]][
            random.integers(5)
        ],
        "mapper_input_rows": int(random.choice([rows // 6 + 1, 10**6])),
        "region_cells": int(random.choice([25, 200, 10**6])),
    }
    groups = [{"mandatory": dimensions[:1]}, {"max_dimensions": 1}][: random.integers(3)]

    cube = cube_of(
        table, tmp_path, dimensions, measures, settings=settings, aggregation_groups=groups
    )

    assert_cube_equals(cube, table, magnitude=rows)
    assert max(cube.info()["segments"][0]["build"]["mapper_rows"]) <= settings["mapper_input_rows"]
    assert mrcube.verify(tmp_path / "cube").sound


def test_collapsed_pieces_keep_every_type_exact(tmp_path):
    random = np.random.default_rng(0)
    table = pa.table({name: choice(random, v, 90_000, type) for name, (v, type) in COLUMNS.items()})
    measures = {f"sum_{c}": f"sum({c})" for c in NUMBERS} | {
        f"min_{c}": f"min({c})" for c in COLUMNS
    }
    cube = cube_of(
        table, tmp_path, ["text", "real", "tiny"], measures, settings={"mapper_input_rows": 40_000}
    )
    assert_cube_equals(cube, table, magnitude=1e5)


def test_uuids_and_durations_are_dimensions(tmp_path):
    ids = pa.array([uuid.UUID(int=n % 2).bytes for n in range(5)], pa.uuid())
    table = pa.table({"id": ids, "wait": pa.array([1, 1, 2, 2, None], pa.duration("s"))})
    cube = cube_of(table, tmp_path, ["id", "wait"], {"n": "count(*)", "first": "min(id)"})
    assert cube.query("SELECT id::TEXT, count(*) AS n FROM t GROUP BY 1 ORDER BY 1")[
        "n"
    ].to_pylist() == [3, 2]
    assert cube.query("SELECT max(wait)::TEXT AS w FROM t")["w"].to_pylist() == ["00:00:02"]


@pytest.mark.parametrize("algorithm", ["inmem", "partitioned"])
def test_keys_wider_than_64_bits(algorithm, tmp_path):
    random = np.random.default_rng(1)
    table = pa.table({f"d{n}": random.integers(0, 300, 500).repeat(2) for n in range(20)})
    groups = [{"max_dimensions": 1}, {"joints": [table.column_names[:10], table.column_names[10:]]}]
    settings = {"algorithm": algorithm, "mapper_input_rows": 333, "region_cells": 400}
    cube = cube_of(
        table,
        tmp_path,
        table.column_names,
        {"n": "count(*)"},
        aggregation_groups=groups,
        settings=settings,
    )
    assert_cube_equals(cube, table)


def test_a_dimension_with_millions_of_values(tmp_path):
    ids = np.random.default_rng(2).permutation(2_200_000)
    table = pa.table({"id": pa.array(ids).cast(pa.string()), "parity": ids % 2, "x": ids})
    path = save(table, tmp_path / "t.parquet")
    stored = cells(
        build(definition(path, ["id", "parity"], {"x": "sum(x)"}), tmp_path / "cube", "local")
    )
    by_id = stored.filter(pa.compute.field("grouping_id") < 2)
    assert len(by_id) == len(stored) - 3 == 2 * len(table)
    assert by_id["id"].cast(pa.int64()).equals(by_id["x"])


@pytest.mark.parametrize("heavy", [1, 3])
def test_values_that_hold_most_rows_are_cut_again(heavy, tmp_path):
    random = np.random.default_rng(heavy)
    columns = {f"d{n}": random.integers(0, 40 - 5 * n, 6000) for n in range(5)}
    for name in list(columns)[:heavy]:
        columns[name][:5400] = 7
    table = pa.table(columns)
    cube = cube_of(
        table, tmp_path, list(columns), {"n": "count(*)"}, settings={"region_cells": 3000}
    )
    sizes = cube.info()["segments"][0]["region_cells"]
    assert_cube_equals(cube, table)
    assert len(sizes) > 5
    assert max(sizes) <= 2 * np.mean(sizes)


def test_sums_are_int64_until_they_need_more(tmp_path):
    table = pa.table({"d": [1, 1], "small": [BIG // 4, 1], "large": [BIG, BIG]})
    stored = cells(cube_of(table, tmp_path, ["d"], {"a": "sum(small)", "b": "sum(large)"}))
    assert stored.select(["a", "b"]).schema.types == [pa.int64(), pa.decimal128(38, 0)]
    assert stored["b"][0].as_py() == 2 * BIG


@pytest.mark.parametrize("rows", [2, 5])
def test_a_sum_past_38_digits_fails_the_build(rows, tmp_path):
    table = pa.table({"d": [1] * rows, "x": pa.array([6 * 10**37] * rows, pa.decimal128(38, 0))})
    with pytest.raises(mrcube.Error, match="38 digits"):
        cube_of(table, tmp_path, ["d"], {"total": "sum(x)"})


@pytest.mark.parametrize("redistribute", ["auto", "rand", "store"])
def test_every_local_runner_gives_the_same_cells_to_the_last_bit(redistribute, tmp_path):
    table = sales(3000)
    defined = definition(
        save(table, tmp_path / "t.parquet", row_group_size=700), measures={"w": "sum(weight)"}
    )
    settings = {"mapper_input_rows": 1000, "region_cells": 900, "redistribute": redistribute}
    runners = ["inline", "local", "mrjob-local"][: 3 if redistribute == "rand" else 2]
    first, *others = (build(defined, tmp_path / r, r, settings=settings) for r in runners)
    assert_cube_equals(first, table, magnitude=1e5)
    assert all(cells(other).equals(cells(first)) for other in others)
