import bz2
import csv
import datetime
import gzip
import io
from functools import partial
from random import Random

import pyarrow as pa
import pytest

import mrcube
from mrcube.sources.formats import records
from mrcube.sources.table import Dialect
from tests.support import assert_cube_equals, build, definition

CLEAN = """day,country,zip,price,quantity
2024-01-13,NA,02108,1200.5,3
2024-01-02,"South, East",10001,3.25,
2024-02-28,,02108,-0.5,4
"""
TABLE = pa.table(
    {
        "day": [datetime.date(2024, 1, 13), datetime.date(2024, 1, 2), datetime.date(2024, 2, 28)],
        "country": ["NA", "South, East", None],
        "zip": ["02108", "10001", "02108"],
        "price": [1200.5, 3.25, -0.5],
        "quantity": [3, None, 4],
    }
)
MEASURES = {"n": "count(*)", "p": "sum(price)", "q": "sum(quantity)"}


def rewritten(text=CLEAN, change=str, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(
        [change(cell) for cell in row] for row in csv.reader(io.StringIO(text))
    )
    return out.getvalue()


def dates_as(format):
    def change(cell):
        return (
            datetime.date.fromisoformat(cell).strftime(format) if cell.startswith("2024") else cell
        )

    return rewritten(change=change)


def cube_from(
    data,
    folder,
    name="t.csv",
    dimensions=("day", "country", "zip"),
    measures=MEASURES,
    settings=None,
    **source,
):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return build(
        definition(folder / name, dimensions, measures, source), folder / "cube", settings=settings
    )


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "semicolons": rewritten(delimiter=";"),
    "tabs": rewritten(delimiter="\t"),
    "all quoted": rewritten(quoting=csv.QUOTE_ALL),
    "decimal commas": rewritten(delimiter=";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "title": "Sales report\n\n" + CLEAN,
    "title as a row": "Sales report,,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("3\n", "3\n\n,,,,\n   \n", 1) + ",,,,\n\n",
    "padded": CLEAN.replace(", ", "~").replace(",", ", ").replace("~", ", "),
    "capitals": CLEAN.replace("day,country", "DAY,Country "),
    "day first": dates_as("%d/%m/%Y"),
    "month first": dates_as("%m/%d/%Y"),
    "dots": dates_as("%d.%m.%Y"),
    "month names": dates_as("%d %b %Y"),
    "joined with cat": CLEAN.replace("3\n", "3\n\ufeffday,country,zip,price,quantity\r\n", 1),
    "n/a": CLEAN.replace("3.25,", "3.25,N/A"),
    "na": CLEAN.replace("3.25,", "3.25,NA"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_cube(way, tmp_path):
    assert_cube_equals(cube_from(SAVED[way], tmp_path), TABLE)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("zst", lambda data: pa.compress(data, "zstd", True)),
    ],
)
def test_compressed_files_and_one_that_is_cut_short(suffix, compress, tmp_path):
    data = compress(CLEAN.encode())
    assert_cube_equals(cube_from(data, tmp_path, f"t.csv.{suffix}"), TABLE)
    with pytest.raises(mrcube.Error, match=rf"t.csv.{suffix} cannot be read"):
        cube_from(data[:-9], tmp_path, f"t.csv.{suffix}")


@pytest.mark.parametrize(
    ("data", "message", "setting"),
    [
        (
            "day,x\n01/02/2024,1200\n",
            r"column 'day'.*source.date_format",
            {"date_format": "%m/%d/%Y"},
        ),
        (
            'day,x\n2024-01-02,"1,200"\n',
            r"column 'x'.*'1,200'.*source.decimal_mark",
            {"decimal_mark": "."},
        ),
        ("day;x\n2024-01-02;1.200\n", "source.decimal_mark", {"decimal_mark": ","}),
        ("day,x\n2024-01-02,1200\n".encode("utf-16"), "source.encoding", {"encoding": "utf-16"}),
        (
            "day,x\n2024-01-02,1\xa0200\n".encode("cp1252"),
            r"row 2.*source.encoding",
            {"encoding": "cp1252"},
        ),
        (
            "day,x\n2024-01-02,1200\n2024-01-02,-\n",
            r"row 3, column 'x': '-'.*source.nulls",
            {"nulls": ["-"]},
        ),
    ],
)
def test_what_is_unclear_names_the_setting_that_settles_it(data, message, setting, tmp_path):
    with pytest.raises(mrcube.Error, match=message):
        cube_from(data, tmp_path, dimensions=["day"], measures={"s": "sum(x)"})
    cube = cube_from(data, tmp_path, dimensions=["day"], measures={"s": "sum(x)"}, **setting)
    assert cube.query("SELECT day, sum(x) AS s FROM t GROUP BY 1").to_pylist() == [
        {"day": datetime.date(2024, 1, 2), "s": 1200}
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("7,2024-01-01,oops", r"t.csv, row 300,002, column 'x': 'oops'"),
        ("007,2024-01-01,1", r"t.csv, row 300,002, column 'code': '007'.*source.types"),
        ("7,2024-02-30,1", r"t.csv, row 300,002, column 'day': '2024-02-30'"),
        ("7,2024-01-01", r"t.csv, row 300,002: it has 2 fields, not 3"),
        ('7,"2024-01-01', "after row 300,00[01]: a quoted value is never closed"),
        ('"7,2024-01-01,1\n"7,2024-01-01,1', "row 300,002: a value starts with a quote"),
    ],
)
def test_a_bad_cell_far_into_a_file_is_named(line, message, tmp_path):
    data = "code,day,x\n" + "7,2024-01-01,1\n" * 300_000 + line + "\n7,2024-01-01,1\n"
    with pytest.raises(mrcube.Error, match=message):
        cube_from(
            data,
            tmp_path,
            dimensions=["code", "day"],
            measures={"s": "sum(x)"},
            settings={"mapper_input_rows": 90_000},
        )


@pytest.mark.parametrize(
    "note", ['one\ntwo "quoted", three\r\n', "1,a\n2,b\n3,c\n4,d\n5,e\n" * 9, ""]
)
def test_many_tasks_read_one_file_and_quoted_line_ends_survive(note, tmp_path):
    table = pa.table(
        {"x": range(600), "note": [f"{note}{n % 3 or ''}" if n % 5 else None for n in range(600)]}
    )
    text = "x,note\n" + "".join(
        f"{x}," + ("" if n is None else '"' + n.replace('"', '""') + '"') + "\n"
        for x, n in zip(*table.to_pydict().values())
    )
    cube = cube_from(
        text,
        tmp_path,
        dimensions=["note"],
        measures={"s": "sum(x)"},
        settings={"mapper_input_rows": 150},
        types={"note": "text"},
    )
    assert_cube_equals(cube, table)
    assert len(cube.info()["segments"][0]["build"]["chunk_rows"]) > 3 or note.startswith("1,a")


def test_declared_decimals_never_pass_through_a_float(tmp_path):
    cube = cube_from(
        "d,x\n1,12345678901234567890.123456789012345678\n1,1e-18\n",
        tmp_path,
        dimensions=["d"],
        measures={"s": "sum(x)"},
        types={"x": "decimal(38, 18)"},
    )
    assert (
        str(cube.query("SELECT sum(x) FROM t")[0][0]) == "12345678901234567890.123456789012345679"
    )


def test_stray_quotes_never_swallow_rows(tmp_path):
    data = "size\tx\n" + "small\t1\n" * 9000 + '"12 inch\t2\nlarge\t3\n"14 inch\t4\n'
    shape = {"dimensions": ["size"], "measures": {"s": "sum(x)"}}
    with pytest.raises(mrcube.Error, match=r"row 9,002.*format: hive"):
        cube_from(data, tmp_path, **shape)
    cube = cube_from(data, tmp_path, **shape, format="hive", delimiter="\t", header=True)
    assert cube.query("SELECT sum(x) FROM t")[0][0].as_py() == 9009


def test_quotes_pass_just_where_the_strict_csv_module_reads_them():
    random, verdicts = Random(7), set()
    fields = ["a", "", '"a"', '""', '"a,b"', '"a""b"', '"a\nb"', 'a"', '"a"b', '"a', 'a"b"']
    for _ in range(400):
        rows = ["x," + ",".join(random.choices(fields, k=2)) for _ in range(3)]
        data, types = "\n".join(rows), dict.fromkeys(range(3), pa.string())
        try:
            expected = list(csv.reader(io.StringIO(data), strict=True))
        except csv.Error:
            expected = []
        verdicts.add(sound := {len(row) for row in expected} == {3})
        split = partial(records.split, data.encode(), Dialect(nulls=("NULL",)), 3, types)
        if sound:
            assert [list(row.values()) for row in split().to_pylist()] == expected
        else:
            with pytest.raises((records.BadRow, records.OpenQuote)):
                split()
    assert verdicts == {True, False}


def test_a_row_like_the_header_is_data_where_every_column_is_text(tmp_path):
    cube = cube_from("a,b\na,b\nb,c\n", tmp_path, dimensions=["a"], measures={"n": "count(*)"})
    assert_cube_equals(cube, pa.table({"a": ["a", "b"]}))


def test_a_build_says_which_file_lacks_a_column(tmp_path):
    (tmp_path / "1.csv").write_text("d,kind,x\n1,a,5\n")
    (tmp_path / "2.csv").write_text("d,kind,amount\n1,a,7\n")
    defined = definition(tmp_path / "*.csv", ["d", "kind"], {"s": "sum(x)"})
    outcome = mrcube.build(defined, tmp_path / "cube", runner="inline")
    assert outcome.notes == (f"x is not in {tmp_path}/2.csv, so it is NULL there",)


def test_text_after_a_closing_quote_is_refused_only_in_a_column_that_is_used(tmp_path):
    data = "name,x\n" + '"a, b",1\n' * 9000 + '"Big" Joe,2\n'
    assert cube_from(data, tmp_path, dimensions=["x"], measures={"n": "count(*)"})
    with pytest.raises(mrcube.Error, match="row 9,002: a value starts with a quote"):
        cube_from(data, tmp_path, dimensions=["name"], measures={"n": "count(*)"})


@pytest.mark.parametrize("rows_before", [0, 20_000])
def test_quotes_that_a_backslash_escapes(rows_before, tmp_path):
    data = "note,x\n" + '"a",1\n' * rows_before + '"say \\"hi\\" ok",1\n"",2\n'
    shape = {"dimensions": ["note"], "measures": {"n": "count(*)"}}
    if rows_before:  # too late for the sample to show
        with pytest.raises(mrcube.Error, match=r"row 20,002.*set escape"):
            cube_from(data, tmp_path, **shape)
        shape["escape"] = "\\"
    notes = ["a"] * rows_before + ['say "hi" ok', ""]
    assert_cube_equals(cube_from(data, tmp_path, **shape), pa.table({"note": notes}))


def test_a_header_inside_a_quoted_value_stays(tmp_path):
    data = 'note,x\n"see:\nnote,x\nend",1\nnote,x\nb,2\n'
    cube = cube_from(data, tmp_path, dimensions=["note"], measures={"s": "sum(x)"})
    assert_cube_equals(cube, pa.table({"note": ["see:\nnote,x\nend", "b"], "x": [1, 2]}))
