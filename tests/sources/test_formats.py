import datetime
import json

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import orc

import mrcube
from tests.support import assert_cube_equals, build, definition, sales, save

COUNT = {"n": "count(*)", "s": "sum(x)"}


def write(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        save(data, folder / name) if isinstance(data, pa.Table) else (folder / name).write_text(
            data
        )
    return folder


def test_orc(tmp_path):
    orc.write_table(sales(5000), tmp_path / "000000_0", stripe_size=4096)
    assert_cube_equals(
        build(
            definition(tmp_path / "000000_0"),
            tmp_path / "cube",
            settings={"mapper_input_rows": 1500},
        ),
        sales(5000),
    )


def test_json_lines(tmp_path):
    rows = ({k: v for k, v in row.items() if v is not None} for row in sales().to_pylist())
    lines = (
        json.dumps(row, default=lambda v: str(v) if isinstance(v, datetime.date) else float(v))
        for row in rows
    )
    (tmp_path / "t.jsonl").write_text("\n".join(lines))
    defined = definition(
        tmp_path / "t.jsonl", ["day", "region"], source={"types": {"price": "decimal(9, 2)"}}
    )
    assert_cube_equals(
        build(defined, tmp_path / "cube", settings={"mapper_input_rows": 600}), sales()
    )


@pytest.mark.parametrize("frame", [pa.table, pa.Table.to_pandas])
def test_a_table_in_memory(frame, tmp_path):
    defined = {"name": "t", "dimensions": ["region", "day"], "measures": {"w": "max(weight)"}}
    assert_cube_equals(build(defined, tmp_path / "cube", source=frame(sales())), sales())
    assert not list((tmp_path / "cube" / "scratch").iterdir())


def test_hive_text_in_partitions(tmp_path):
    table = write(
        tmp_path / "table",
        {
            "store=007/000000_0": '"open\x011\n\\N\x01\\N\n\x012\n',
            "store=7/000000_0": "a,b\x014\n",
            "store=a%2Fb/000000_0": "NA\n",
            "store=__HIVE_DEFAULT_PARTITION__/000000_0": "z\x018\n",
            "store=7/.000000_0.crc": "junk",
            "_temporary/0/000001_0": "junk\x011\n",
            "_SUCCESS": "",
        },
    )
    expected = pa.table(
        {
            "store": ["007", "007", "007", "7", "a/b", None],
            "note": ['"open', None, "", "a,b", "NA", "z"],
            "x": [1, None, 2, 4, None, 8],
        }
    )
    assert_cube_equals(
        build(
            definition(table, ["store", "note"], COUNT, {"names": ["note", "x"]}), tmp_path / "cube"
        ),
        expected,
    )


def test_folders_and_row_groups_that_cannot_matter_are_not_read(tmp_path):
    rows = pa.table({"x": [1, 2]})
    table = write(
        tmp_path / "table",
        {
            "y=2024/m=1/a.parquet": rows,
            "y=2024/m=2/a.parquet": "not parquet",
            "y=2023/m=1/a.parquet": "nor this",
        },
    )
    filtered = definition(
        table, ["m"], COUNT, {"filter": "x > 1 AND y BETWEEN 2024 AND 2030 AND m <> 2"}
    )
    ranged = definition(
        table, ["m"], COUNT, columns={"first": "make_date(y, m, 1)"}, partition="first"
    )
    assert build(filtered, tmp_path / "a").info()["segments"][0]["source_rows"] == 1
    assert (
        build(ranged, tmp_path / "b", start="2024-01-01", stop="2024-02-01").info()["segments"][0][
            "source_rows"
        ]
        == 2
    )

    days = pa.table(
        {"day": [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)], "x": ["1", "bad"]}
    )
    defined = definition(
        save(days, tmp_path / "t.parquet", row_group_size=1),
        ["day"],
        COUNT,
        {"types": {"x": "integer"}},
        partition="day",
    )
    assert (
        build(defined, tmp_path / "c", start="2024-01-01", stop="2024-01-02").info()["segments"][0][
            "source_rows"
        ]
        == 1
    )
    with pytest.raises(mrcube.Error, match="row 2, column 'x': 'bad'"):
        build(defined, tmp_path / "d")


def test_int96_reaches_the_year_9999(tmp_path):
    table = pa.table(
        {"at": [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1)], "x": [1, 2]}
    )
    path = save(
        table.rename_columns(["_col0", "_col1"]),
        tmp_path / "t.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert_cube_equals(
        build(definition(path, ["at"], COUNT, {"names": ["at", "x"]}), tmp_path / "cube"), table
    )


@pytest.mark.parametrize("text", [False, True])
def test_files_that_differ_in_order_and_width_are_matched_by_name(text, tmp_path):
    parts = [
        pa.table({"d": ["a"], "x": pa.array([1], pa.int8())}),
        pa.table({"X": [2**40], "e": ["new"], "d": ["b"]}),
        pa.table({"d": ["c"]}),
    ]
    write(
        tmp_path / "data",
        {
            f"{n}.csv" if text else f"{n}.parquet": pd.DataFrame(p.to_pydict()).to_csv(index=False)
            if text
            else p
            for n, p in enumerate(parts)
        },
    )
    expected = pa.table({"d": ["a", "b", "c"], "e": [None, "new", None], "x": [1, 2**40, None]})
    assert_cube_equals(
        build(definition(tmp_path / "**" / "?.*", ["d", "e"], COUNT), tmp_path / "_cube"), expected
    )


@pytest.mark.parametrize(
    ("marker", "path", "kind"),
    [
        ("_delta_log/0.json", "", "Delta Lake"),
        ("_delta_log/0.json", "data/*.parquet", "Delta Lake"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        ("delete_delta_0000002_0000002/bucket_00000", "", "transactional Hive"),
    ],
)
def test_tables_with_a_log_are_refused_by_name(marker, path, kind, tmp_path):
    table = write(tmp_path / "table", {marker: "{}", "data/a.parquet": sales(5)})
    with pytest.raises(mrcube.Error, match=f"is a {kind} table"):
        build(definition(table / path), tmp_path / "cube")


def test_missing_empty_and_truncated_files_are_errors(tmp_path):
    whole = (tmp_path / save(sales(), tmp_path / "t.parquet")).read_bytes()
    (tmp_path / "t.parquet").write_bytes(whole[:-100])
    (tmp_path / "empty.csv").touch()
    for path, message in [
        ("*.orc", "matches nothing"),
        ("t.parquet", "t.parquet cannot be read"),
        ("empty.csv", "is empty"),
    ]:
        with pytest.raises(mrcube.Error, match=message):
            build(definition(tmp_path / path), tmp_path / "cube")


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"d=x/a.csv": "d,x\nown,1\n"}, {"x": 1}),
        ({"a.csv": "d,x\na,1\nb,2\n", "b.csv": "d, x\na, 4\n", "c.csv": "\n"}, {"a": 5, "b": 2}),
        ({"a.csv": "x,d\n1,a\n2,bbbb\n", "b.csv": "x, d\n4, a\n"}, {"a": 5, "bbbb": 2}),
        ({"a.csv": 'd,x\n"5\\" disk",1\nC:\\temp,2\n'}, {'5" disk': 1, "C:\\temp": 2}),
        ({"a.csv": "d,x\n1.1,1\n1.10,2\n"}, {"1.1": 1, "1.10": 2}),
        ({"a.csv": "kind,y\na,1\nd,2\nb,3\n"}, "there is no column"),
        ({"a.csv": "d,x\na,1\nb,2\nc,3\n", "b.csv": "e,1\nd,5\n"}, "b.csv has no header line"),
        ({"a.csv": "d;x\na;1,5\n", "b.csv": "d;x\nb;2.125\n"}, "decimal_mark"),
        ({"a.jsonl": '{"d":"a","x":1}', "b.jsonl": '{"D":"b","x":2}'}, "in two cases"),
        ({"a.json": '[{"d":"a","x":1}]'}, "is a JSON array"),
        ({"a.csv": "PK\x03\x04"}, "spreadsheet"),
    ],
)
def test_files_that_could_be_misread_are_read_right_or_refused(contents, expected, tmp_path):
    defined = definition(write(tmp_path / "data", contents), ["d"], COUNT)
    if isinstance(expected, str):
        with pytest.raises(mrcube.Error, match=expected):
            build(defined, tmp_path / "cube")
    else:
        answer = build(defined, tmp_path / "cube").query("SELECT d, sum(x) FROM t GROUP BY 1")
        assert dict(zip(*answer.to_pydict().values())) == expected
