import datetime

import pyarrow as pa
import pytest

import mrcube
from mrcube.definition.model import Settings
from tests.support import (
    as_file,
    assert_answers,
    build,
    command,
    cube_of,
    definition,
    oracle,
    rows_of,
    sales,
    save,
)

TABLES = {
    "t": sales(),
    "shop": pa.table(
        {
            "id": pa.array([*range(2, 13), None], pa.int16()),
            "town": [*"aabbccddee", None, "z"],
            "head": [*range(2, 14)],
        }
    ),
    "town": pa.table({"name": [*"abcd"], "land": ["x", "x", "y", None]}),
    "offer": pa.table(
        {
            "item": [f"p{n // 2}" for n in range(50)],
            "area": ["north", ""] * 25,
            "cut": [n % 4 for n in range(50)],
        }
    ),
    "kind": pa.table(
        {"product": [f"p{n}" for n in range(29)], "label": [f"k{n % 3}" for n in range(29)]}
    ),
}
TABLES["boss"] = TABLES["shop"]
JOINS = (
    "t LEFT JOIN shop ON store = shop.id LEFT JOIN town ON town.name = shop.town "
    "LEFT JOIN boss b ON shop.head = b.id LEFT JOIN offer o ON o.item = t.product AND region = area "
    "JOIN kind USING (product)"
)


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    folder = tmp_path_factory.mktemp("star")
    paths = {
        name: save(table, folder / f"{name}.parquet", row_group_size=500)
        for name, table in TABLES.items()
    }
    lookups = {
        "shop": {"keys": {"store": "id"}},
        "town": {"keys": {"shop.town": "name"}},
        "boss": {"keys": {"shop.head": "id"}},
        "offer": {"keys": {"product": "item", "region": "area"}},
        "kind": {"keys": {"product": "product"}, "join": "inner"},
    }
    return definition(
        paths["t"],
        ["store", "region", "product", "boss.town", "week"],
        {"net": "sum(price * (10 - coalesce(offer.cut, 0)))", "most": "max(cut)"},
        {"filter": "week < 3 AND quantity IS DISTINCT FROM 7"},
        lookups={name: {"path": paths[name], **lookup} for name, lookup in lookups.items()},
        columns={"week": "week(t.day)"},
        derived=["shop.town", "town.land", "offer.cut", "label"],
    )


@pytest.fixture(scope="module")
def cube(star, tmp_path_factory):
    return build(star, tmp_path_factory.mktemp("cube"), settings={"mapper_input_rows": 600})


@pytest.fixture(scope="module")
def database():
    return oracle(
        **TABLES
        | {
            "t": oracle(t=TABLES["t"])
            .sql("FROM t WHERE quantity IS DISTINCT FROM 7")
            .to_arrow_table()
        }
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT shop.town, b.town, count(*), sum(price * (10 - coalesce(cut, 0))) FROM {} GROUP BY ALL",
        "SELECT land, kind.label, o.cut, max(o.cut), count(land) FROM {} WHERE shop.town <> 'a' GROUP BY ALL",
        "SELECT kind.product, count(DISTINCT town.land) FROM {} GROUP BY kind.product",
        "SELECT town, sum(n) FROM (SELECT b.town, count(*) AS n FROM {} GROUP BY b.town, region) GROUP BY 1",
        "SELECT l, count(*) FROM (SELECT kind.label AS l, store FROM {}) WHERE store > 3 GROUP BY 1",
        "SELECT label, count(*) FROM t JOIN kind ON t.product = kind.product GROUP BY 1",
    ],
)
def test_queries_over_the_joins_equal_duckdbs(cube, database, sql):
    assert_answers(cube, database, sql.format(JOINS))


def test_the_flat_table_has_each_lookups_columns(cube, database):
    expected = database.sql(
        f"SELECT land, label, count(*) FROM {JOINS} GROUP BY ALL ORDER BY ALL"
    ).fetchall()
    for land in ("town.land", '"town.land"'):
        answer = cube.query(f"SELECT {land}, label, count(*) FROM t GROUP BY ALL ORDER BY ALL")
        assert list(zip(*answer.to_pydict().values())) == expected


@pytest.mark.parametrize(
    ("joins", "message"),
    [
        ("LEFT JOIN shop ON store = shop.id", "INNER JOIN kind"),
        ("LEFT JOIN kind USING (product)", "INNER JOIN kind"),
        ("JOIN kind USING (product) JOIN shop ON store = id", "LEFT JOIN shop"),
        ("JOIN kind USING (product) LEFT JOIN shop ON store = head", "ON store = shop.id"),
        ("JOIN kind ON t.product = kind.product AND label = 'k1'", "ON just that"),
    ],
)
def test_other_joins_are_refused(cube, joins, message):
    with pytest.raises(mrcube.Error, match=message):
        cube.query(f"SELECT count(*) FROM t {joins}")


def test_the_summary_counts_what_was_dropped_and_unmatched(star, tmp_path):
    summary, count = str(mrcube.build(star, tmp_path, runner="inline")), oracle(t=TABLES["t"]).sql
    unkind, sevens, shopless = count(
        "SELECT countif(product = 'p29'), countif(product <> 'p29' AND quantity = 7), countif(coalesce(store, 1) = 1) FROM t"
    ).fetchall()[0]
    assert f"no match in kind: {unkind} rows dropped" in summary
    assert f"no match in shop: {shopless} rows kept" in summary
    assert f"filter: {sevens} rows dropped" in summary


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"columns": {"week": "year(now())"}}, "columns.week: now changes from run to run"),
        ({"columns": {"week": "current_date - day"}}, "current_date changes"),
        ({"measures": {"m": "sum(random())"}}, "measures.m: random changes"),
        (
            {"measures": {"m": "sum(prise)"}},
            "measures.m: there is no column 'prise'. Did you mean 'price'?",
        ),
        ({"measures": {"m": "sum(region)"}}, "measures.m: .*needs a number"),
        ({"columns": {"week": "(SELECT 1)"}}, "no subquery"),
        ({"columns": {"week": "max(store)"}}, "columns.week"),
        ({"columns": {"week": "region::INT"}}, "t.parquet: .*north|south|east"),
        ({"dimensions": ["week"]}, "derived: 'shop.town' must be"),
        ({"partition": "store"}, "not a date"),
    ],
)
def test_mistakes_in_expressions_name_their_key(star, change, message, tmp_path):
    with pytest.raises(mrcube.Error, match=message):
        build(star | change, tmp_path)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 5, 5], r"lookups.shop: .*more than one row with id = 5"),
        (["1", "2"], "'store' is integer and 'id' is text"),
        (range(60_000), "Raise task_memory_mb"),
    ],
)
def test_a_bad_lookup_fails_before_any_job(ids, message, tmp_path, monkeypatch):
    monkeypatch.setattr(Settings, "working_bytes", 1 << 20)
    lookups = {
        "shop": {
            "path": save(pa.table({"id": ids}), tmp_path / "shop.parquet"),
            "keys": {"store": "id"},
        }
    }
    with pytest.raises(mrcube.Error, match=message) as caught:
        build(definition(save(sales(), tmp_path / "t.parquet"), lookups=lookups), tmp_path / "cube")
    assert "step" not in str(caught.value)


def test_the_definitions_time_zone_governs_and_the_machines_does_not(tmp_path, monkeypatch):
    first = datetime.datetime(2024, 3, 9, tzinfo=datetime.UTC)
    table = pa.table({"moment": [first + datetime.timedelta(hours=n) for n in range(96)]})
    defined = definition(
        save(table, tmp_path / "t.parquet"),
        ["moment", "day"],
        {"n": "count(*)"},
        columns={"day": "moment::DATE"},
        partition="moment",
        timezone="America/New_York",
    )
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    command(
        "build",
        as_file(defined, tmp_path / "t.yaml"),
        "--out",
        tmp_path / "cube",
        "--from",
        "2024-03-10",
        "--to",
        "2024-03-11",
        check=True,
    )
    sql = "SELECT day, min(hour(moment)), count(*) FROM t WHERE moment >= '2024-03-10' GROUP BY 1"
    assert (
        command("query", tmp_path / "cube", sql, "--format", "csv").stdout.split("\n")[1]
        == "2024-03-10,0,23"
    )


def test_a_column_that_is_null_and_has_no_type_is_text(tmp_path):
    measures = {"n": "count(distinct NULL)", "m": "max(NULL)"}
    cube = cube_of(sales(), tmp_path, ["nothing"], measures, columns={"nothing": "NULL"})
    answer = cube.query("SELECT nothing, count(*) FROM t GROUP BY 1")
    assert rows_of(answer) == [(None, len(sales()))]
