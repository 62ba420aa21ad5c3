import datetime
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.csv
import pytest

import mrcube
from mrcube.driver.beginning import Order, begin
from mrcube.driver.steps import run_steps
from mrcube.errors import StorageError
from mrcube.storage import files
from mrjobs.runners.registry import open_session
from tests.storage.history import MEASURES, between, day, ranges
from tests.support import (
    assert_answers,
    assert_cube_equals,
    assert_same,
    build,
    command,
    definition,
    oracle,
    sales,
    save,
)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_answers_as_its_raw_rows_do(seed, tmp_path):
    """The model is the flat rows of each segment, as they were when it was built."""
    chance, model, out = random.Random(seed), {}, tmp_path / "cube"
    lookups = {"shop": {"path": str(tmp_path / "shop.parquet"), "keys": {"store": "id"}}}
    defined = definition(
        tmp_path / "t.parquet",
        ["day", "store"],
        MEASURES,
        partition="day",
        lookups=lookups,
        derived=["town"],
    )
    for turn in range(22):
        action = (
            chance.choice(["build"] * 4 + ["lookup", "merge", "drop", "gc"]) if model else "build"
        )
        start = chance.randint(1, 9)
        stop = start + chance.randint(1, 2 if action == "build" else 6)
        touched = [key for key in model if key[0] < stop and start < key[1]]
        cuts = any(a < start or stop < b for a, b in touched)
        if action == "lookup" or not turn:
            shop = pa.table({"id": range(1, 12), "town": [chance.choice("abc") for _ in range(11)]})
            save(shop, tmp_path / "shop.parquet")
        try:
            if action == "build":
                source = sales(300, seed=turn)
                save(source, tmp_path / "t.parquet")
                build(defined, out, start=day(start), stop=day(stop))
                rows = (
                    oracle(t=between(source, start, stop), shop=shop)
                    .sql("FROM t LEFT JOIN shop ON store = id")
                    .to_arrow_table()
                )
                model = {key: old for key, old in model.items() if key not in touched} | {
                    (start, stop): rows
                }
            elif action == "drop" and touched:
                mrcube.drop(out, day(start), day(stop))
                model = {key: old for key, old in model.items() if key not in touched}
            elif action == "merge":
                mrcube.merge(out, start=day(start), stop=day(stop), runner="inline")
            elif action == "gc":
                mrcube.gc(out, keep_minutes=0)
        except StorageError as error:
            assert (
                "smallest range" in str(error)
                if cuts
                else action == "merge" and "lookup changed" in str(error)
            )
        if action == "merge":
            model = {
                (a, b): pa.concat_tables(old for key, old in model.items() if a <= key[0] < b)
                for a, b in ranges(out)
            }
        assert ranges(out) == sorted(model)
        database = oracle(t=pa.concat_tables([rows[:0], *model.values()]))
        sql = f"SELECT town, count(*), avg(price), count(DISTINCT customer) FROM t WHERE day >= '{day(start)}' OR store = 2 GROUP BY ROLLUP (town)"
        assert_answers(mrcube.open(out), database, sql)
    assert mrcube.verify(out).sound


def test_a_merge_equals_a_fresh_build_and_never_crosses_a_gap(cube, tmp_path):
    (tmp_path / "t.parquet").unlink()
    assert "gap" in command("info", cube).stdout
    assert "Merged t [2024-01-01, 2024-01-05)" in command("merge", cube).stdout
    assert ranges(cube) == [(1, 5), (7, 9)]
    mrcube.drop(cube, day(7), day(9))
    assert_cube_equals(mrcube.open(cube), between(sales(), 1, 5))


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (
            {"start": day(2), "stop": day(8)},
            "smallest range that would do is --from 2024-01-01 --to 2024-01-09",
        ),
        ({"start": day(20), "stop": day(21)}, "no rows in this range"),
        ({}, "would replace all 3"),
        ({"start": "", "stop": ""}, "--from is missing or empty"),
        ({"start": day(1)}, "--to is missing or empty"),
        ({"start": day(3), "stop": day(3)}, "is empty"),
        ({"start": "2024-01-05T06:00", "stop": day(6)}, "as dates"),
    ],
)
def test_no_history_is_lost_by_accident(cube, defined, order, message):
    with pytest.raises(mrcube.Error, match=message):
        build(defined, cube, **order)
    assert ranges(cube) == [(1, 3), (3, 5), (7, 9)]


def test_replacing_tells_the_rows_before_and_after(cube, defined, tmp_path):
    save(sales(100), tmp_path / "t.parquet")
    outcome = mrcube.build(defined, cube, start=day(1), stop=day(6), runner="inline")
    assert (
        f"2 segments: {len(between(sales(), 1, 5))} rows before, {len(between(sales(100), 1, 6))} after"
        in str(outcome)
    )
    assert build(defined, cube, force=True).info()["segments"][0]["source_rows"] == 100


def test_rows_with_no_date_are_never_dropped_in_silence(cube, defined, tmp_path):
    save(
        pa.concat_tables([sales(), sales(1).set_column(0, "day", pa.nulls(1, pa.date32()))]),
        tmp_path / "t.parquet",
        row_group_size=1000,
    )
    with pytest.raises(mrcube.Error, match=r"day is NULL in 1 .*IS NOT NULL"):
        build(defined, cube, start=day(5), stop=day(6))


def test_a_change_of_meaning_or_type_is_refused_and_a_move_is_not(cube, defined, tmp_path):
    def add(table, **change):
        build(
            defined | {"source": {"path": save(table, tmp_path / "moved.parquet")}} | change,
            cube,
            start=day(5),
            stop=day(6),
        )

    with pytest.raises(
        StorageError, match=r"measures.qty was sum\(quantity\) and is now sum\(store\).*new folder"
    ):
        add(sales(), measures=MEASURES | {"qty": "sum(store)"})
    with pytest.raises(StorageError, match="column region was text and is now integer"):
        add(sales().set_column(1, "region", sales()["store"]))
    add(
        sales().set_column(5, "quantity", sales()["quantity"].cast(pa.int8())),
        build={"algorithm": "inmem"},
    )


def test_the_first_segment_pins_the_types_of_text(tmp_path):
    defined = definition(tmp_path / "t.csv", ["zip"], {"s": "sum(x)"}, partition="day")
    for number, line in enumerate(["02108,1.5", "10001,2"], 1):
        (tmp_path / "t.csv").write_text(f"day,zip,x\n{day(number)},{line}\n")
        cube = build(defined, tmp_path / "cube", start=day(number), stop=day(number + 1))
    assert_same(
        cube.query("SELECT zip, sum(x) FROM t GROUP BY 1"), [("02108", 1.5), ("10001", 2.0)]
    )


def test_sums_of_different_widths_add_up_across_segments(tmp_path):
    table = pa.table(
        {"day": [day(1), day(2), day(2)], "x": [1, 2**63 - 1, 2**63 - 1], "y": [1, -5, 2]}
    )
    defined = definition(
        save(table, tmp_path / "t.parquet"),
        ["day"],
        {"s": "sum(x)", "d": "count(distinct y)"},
        partition="day",
    )
    for number in (1, 2):
        cube = build(defined, tmp_path / "cube", start=day(number), stop=day(number + 1))
    for _ in range(2):
        assert_answers(cube, oracle(t=table), "SELECT sum(x), count(DISTINCT y) FROM t")
        mrcube.merge(tmp_path / "cube", runner="inline")


def test_a_build_says_when_a_lookup_has_changed(defined, tmp_path):
    defined |= {
        "lookups": {"area": {"path": str(tmp_path / "area.csv"), "keys": {"region": "name"}}},
        "derived": ["head"],
    }
    notes = []
    for number, rows in enumerate(["north,a\nsouth,b", "south,b\nnorth,a", "north,c\nsouth,b"], 1):
        (tmp_path / "area.csv").write_text(f"name,head\n{rows}")
        notes.append(
            str(
                mrcube.build(
                    defined,
                    tmp_path / "cube",
                    start=day(number),
                    stop=day(number + 1),
                    runner="inline",
                )
            )
        )
    assert ["lookup area has changed" in note for note in notes] == [False, False, True]


def test_of_racing_builds_those_of_different_ranges_land_and_one_of_the_same(anywhere, defined):
    with open_session("inline") as session:
        first, other, same = (
            begin(Order(defined, start=day(a), stop=day(b)), anywhere, session)
            for a, b in [(1, 4), (4, 9), (1, 4)]
        )
        run_steps(other, session)
        run_steps(first, session)
        with pytest.raises(StorageError, match="another build"):
            run_steps(same, session)
    assert_answers(
        mrcube.open(anywhere),
        oracle(t=between(sales(), 1, 9)),
        "SELECT count(*), count(DISTINCT customer) FROM t",
    )
    assert len(files.listing(f"{anywhere}/segments")) == 2
    assert mrcube.verify(anywhere).sound
    mrcube.merge(anywhere, runner="inline")
    assert mrcube.gc(anywhere).files == 0 < mrcube.gc(anywhere, keep_minutes=0).files
    assert_cube_equals(mrcube.open(anywhere), between(sales(), 1, 9))
    with pytest.raises(FileExistsError):
        files.create(f"{anywhere}/versions/0000000001.json", b"a number is never free again")


def test_builds_that_run_at_once_never_give_one_id_to_two_values(tmp_path):
    table = pa.table(
        {"day": [day(1 + n % 4) for n in range(4000)], "customer": [f"c{n}" for n in range(4000)]}
    )
    defined = definition(
        save(table, tmp_path / "t.parquet"),
        ["day"],
        {"d": "count(distinct customer)"},
        partition="day",
    )
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: mrcube.build(defined, tmp_path / "cube", start=day(n), stop=day(n + 1)),
                range(1, 5),
            )
        )
    assert (
        mrcube.open(tmp_path / "cube").query("SELECT count(DISTINCT customer) FROM t")[0][0].as_py()
        == 4000
    )


def test_a_merge_commits_only_if_its_inputs_are_still_current(cube, defined):
    def progress(step, share):
        if (step, share) == ("publish", 0):
            build(defined, cube, start=day(1), stop=day(3))

    with pytest.raises(StorageError, match="another build"):
        mrcube.merge(cube, runner="inline", progress=progress)
    assert ranges(cube) == [(1, 3), (3, 5), (7, 9)]


def test_no_row_is_counted_twice_or_missed_where_the_clocks_change(tmp_path):
    first = datetime.datetime(2024, 3, 10, 6, tzinfo=datetime.UTC)
    table = pa.table({"moment": [first + datetime.timedelta(minutes=10 * n) for n in range(12)]})
    defined = definition(
        save(table, tmp_path / "t.parquet"),
        ["moment"],
        {"n": "count(*)"},
        partition="moment",
        timezone="America/New_York",
    )
    for start, stop in [("00:00", "02:30"), ("02:30", "03:00"), ("03:00", "06:00")]:
        cube = build(
            defined,
            tmp_path / "cube",
            start=f"2024-03-10T{start}",
            stop=f"2024-03-10T{stop}",
            force=True,
        )
    assert [segment["source_rows"] for segment in cube.info()["segments"]] == [6, 0, 6]
    with pytest.raises(mrcube.Error, match="repeat"):
        build(defined, tmp_path / "cube", start="2024-11-03T06:00Z", stop="2024-11-03T09:00Z")


def test_an_empty_day_needs_force_and_leaves_the_choice_of_cuboids_open(tmp_path):
    pyarrow.csv.write_csv(sales(), tmp_path / "t.csv")
    defined = definition(
        tmp_path / "t.csv",
        ["day", "region", "store"],
        partition="day",
        build={"max_expansion": 1.3},
    )
    with pytest.raises(mrcube.Error, match="no rows in this range"):
        build(defined, tmp_path / "odd #[1]*", start=day(20), stop=day(21))
    build(defined, tmp_path / "odd #[1]*", start=day(20), stop=day(21), force=True)
    assert (
        1
        < len(build(defined, tmp_path / "odd #[1]*", start=day(1), stop=day(20)).info()["cuboids"])
        < 8
    )
    assert mrcube.verify(tmp_path / "odd #[1]*").sound


def test_an_empty_source_does_not_replace_a_cube_and_a_cube_is_never_its_own_source(
    defined, tmp_path
):
    build(defined, tmp_path / "cube")
    with pytest.raises(mrcube.Error, match="is inside"):
        build(defined | {"source": {"path": f"{tmp_path}/**/*.parquet"}}, tmp_path / "cube")
    build(defined | {"source": {"path": f"{tmp_path}/*.parquet"}}, tmp_path / "cube")
    save(sales(0), tmp_path / "t.parquet")
    with pytest.raises(mrcube.Error, match="no rows"):
        build(defined, tmp_path / "cube")
