import json
import os
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrcube
from tests.support import ROOT, as_file, assert_same, build, cells, command, definition, sales, save


def script(name, *args):
    env = os.environ | {"PYTHON": sys.executable}
    return subprocess.run(
        [ROOT / "scripts" / name, *map(str, args)], capture_output=True, text=True, env=env
    )


def test_the_chain_of_jobs_gives_the_cube_that_build_does(tmp_path):
    measures = {"w": "sum(weight)", "d": "count(distinct customer)"}
    path = as_file(
        definition(save(sales(), tmp_path / "t.parquet"), measures=measures), tmp_path / "t.yaml"
    )
    done = script(
        "build_cube.sh",
        path,
        "--out",
        tmp_path / "chained",
        "--set",
        "mapper_input_rows=700",
        "--set",
        "redistribute=store",
    )
    assert done.stdout.startswith("Built t"), done.stderr
    direct = build(
        path, tmp_path / "direct", settings={"mapper_input_rows": 700, "redistribute": "store"}
    )
    assert cells(mrcube.open(tmp_path / "chained")).equals(cells(direct))
    assert not list((tmp_path / "chained" / "scratch").iterdir())


def test_redistribute_keeps_every_row_and_column_and_refuses_a_used_folder(tmp_path):
    table = sales(1001).append_column("nested", pa.array([{"n": [n]} for n in range(1001)]))
    save(table[:900], tmp_path / "in" / "a.parquet")
    save(table[900:], tmp_path / "in" / "b.parquet")
    assert (
        script("redistribute.sh", tmp_path / "in", tmp_path / "out", "--rows", 300).stdout
        == "1,001 rows in 4 splits\n"
    )
    success, *parts = sorted((tmp_path / "out").iterdir())
    assert success.name == "_SUCCESS"
    assert sorted(pq.read_metadata(part).num_rows for part in parts) == [250, 250, 250, 251]
    assert_same(pq.read_table(parts), table)
    again = script("redistribute.sh", tmp_path / "in", tmp_path / "out")
    assert (again.returncode, "is not empty" in again.stderr) == (1, True)


def test_whole_values_stay_together_and_only_one_above_the_limit_is_cut(tmp_path):
    save(
        pa.table({"k": [0] * 250 + list(range(1, 30)) * 20}),
        tmp_path / "t.parquet",
        row_group_size=70,
    )
    command(
        tmp_path / "t.parquet",
        "--out",
        tmp_path / "out",
        "--rows",
        100,
        "--by",
        "K",
        "-r",
        "inline",
        module="mrjobs.redistribute",
        check=True,
    )
    parts = f"read_parquet('{tmp_path}/out/*.parquet', filename = true)"
    assert duckdb.sql(
        f"SELECT k, count(DISTINCT filename) AS n FROM {parts} GROUP BY 1 HAVING n > 1"
    ).fetchall() == [(0, 3)]
    assert duckdb.sql(
        f"SELECT max(n), sum(n) FROM (SELECT count(*) AS n FROM {parts} GROUP BY filename)"
    ).fetchall() == [(100, 830)]


@pytest.mark.parametrize(
    ("name", "header", "lines"),
    [
        ("t.csv", ["zip;note"], ["02108;1,50", '7;"a;""b"""', ";NA", '9;""']),
        ("000000_0", [], ['007\x01"', "\\N\x01"]),
        ("t.jsonl", [], [json.dumps({"a": 1.10, "b": [n]}) for n in range(3)]),
    ],
)
def test_text_comes_out_as_it_went_in(name, header, lines, tmp_path):
    (tmp_path / name).write_text("\n".join(header + lines * 10))
    assert command(tmp_path / name, module="mrjobs.row_count").stdout == f"{len(lines) * 10}\n"
    command(
        tmp_path / name,
        "--out",
        tmp_path / "out",
        "--rows",
        12,
        "-r",
        "inline",
        module="mrjobs.redistribute",
        check=True,
    )
    parts = [part.read_text().splitlines() for part in (tmp_path / "out").glob("part-*")]
    assert all(part[: len(header)] == header for part in parts)
    assert sorted(line for part in parts for line in part[len(header) :]) == sorted(lines * 10)


def test_a_cubes_job_says_how_to_begin():
    assert "mrcube step begin" in command(module="mrjobs.cubing").stderr
