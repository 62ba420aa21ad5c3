import io
import json
import os
import pty
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import as_file, command, cube_of, definition, sales, save

ODD = pa.table(
    {
        "d": ['a,"b"', "", None, "\x1b[31m[red]"],
        "x": [Decimal("0.10"), Decimal("12345678901234567890.12"), None, Decimal(-1)],
        "f": [float("nan"), 1.5, None, 1e30],
    }
)
SQL = "SELECT d, sum(x) AS x, max(f) AS f FROM t GROUP BY 1 ORDER BY 1"


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    return cube_of(
        ODD, tmp_path_factory.mktemp("cube"), ["d"], {"s": "sum(x)", "m": "max(f)"}
    ).store.root


def test_each_format_keeps_every_value(cube):
    assert command("query", cube, SQL, "--format", "csv").stdout.splitlines() == [
        "d,x,f",
        '"",12345678901234567890.12,1.5',
        "\x1b[31m[red],-1.00,1e+30",
        '"a,""b""",0.10,nan',
        ",,",
    ]
    rows = json.loads(
        command("query", cube, "-", "--format", "json", input=SQL).stdout, parse_float=Decimal
    )
    assert (rows[0]["x"], rows[2], rows[3]["d"]) == (
        ODD["x"][1].as_py(),
        {"d": 'a,"b"', "x": Decimal("0.10"), "f": "nan"},
        None,
    )
    assert json.loads(command("query", cube, f"{SQL} LIMIT 0", "--format", "json").stdout) == []
    data = subprocess.check_output(
        [sys.executable, "-m", "mrcube", "query", cube, SQL, "--format", "parquet"]
    )
    assert pq.read_table(io.BytesIO(data))["x"][0] == ODD["x"].cast(pa.decimal128(38, 2))[1]
    assert "\\x1b[31m[red]" in command("query", cube, SQL).stdout


def test_info_json_has_the_contracts_keys(cube):
    info = json.loads(command("info", cube, "--json").stdout)
    (segment,) = info["segments"]
    assert (info["dimensions"], info["cuboids"]) == (["d"], [["d"], []])
    assert [segment[key] for key in ("from", "to", "source_rows", "cells")] == [None, None, 4, 5]
    assert [segment["build"][key] for key in ("estimated_cells", "mapper_rows")] == [5, [4]]
    assert all(
        step["task_seconds"]
        for step in segment["build"]["steps"]
        if step["name"] in ("fact-distinct", "cubing")
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["info", "nowhere"], "is not a cube"),
        (["build", "none.yaml", "--out", "c"], "none.yaml: cannot be read"),
        (["build", "t.yaml", "--out", "c", "--set", "algorithm"], "KEY=VALUE"),
        (["build", "t.yaml", "--out", "c", "--forse"], "--forse"),
        (["build", "t.yaml", "--out", "t.yaml/c"], "t.yaml"),
        (["build", "t.yaml", "--out", "."], "not a cube"),
    ],
)
def test_a_failure_is_a_message_and_no_traceback(args, message, tmp_path):
    as_file(definition(save(sales(), tmp_path / "t.parquet")), tmp_path / "t.yaml")
    done = command(*args, cwd=tmp_path)
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_terminal_gets_a_bar_for_each_step_and_mrjobs_options_pass_through(tmp_path):
    path = as_file(definition(save(sales(), tmp_path / "t.parquet")), tmp_path / "t.yaml")
    screen, terminal = pty.openpty()
    args = [
        sys.executable,
        "-m",
        "mrcube",
        "build",
        path,
        "--num-cores",
        "1",
        "--out",
        tmp_path / "cube",
    ]
    with subprocess.Popen(
        args, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as driver:
        shown = b""
        while b"clean-up" not in shown and driver.poll() is None:
            shown += os.read(screen, 1 << 16)
        assert b"2,000 rows became" in driver.stdout.read()
    assert all(word in shown for word in (b"fact-distinct", b"cubing", b"100%"))
