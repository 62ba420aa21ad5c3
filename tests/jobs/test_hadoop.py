"""On Apache's own HDFS and YARN. Each job costs about 15 seconds, so the tests share theirs."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrcube
from mrcube.storage import files
from tests.support import (
    PLAIN_MEASURES,
    ROOT,
    as_file,
    assert_cube_equals,
    assert_same,
    build,
    cells,
    command,
    definition,
    sales,
    save,
)

pytestmark = pytest.mark.xdist_group("cluster")

FAULTY = [
    f"--python-bin={sys.executable} {Path(__file__).with_name('faults.py')}",
    *(f"-Dmapreduce.{kind}.speculative=true" for kind in ("map", "reduce")),
]
MEASURES = PLAIN_MEASURES | {
    "w": "sum(weight)",
    "d": "count(distinct customer)",
    "h": "approx_count_distinct(customer)",
    "q": "approx_quantile(weight)",
    "t": "top_n(customer, sum(quantity), 3)",
    "s": "stddev(weight)",
}


def yarn(hdfs, path):
    port = int(hdfs.split(":")[2].split("/")[0]) + 9
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/ws/v1/cluster/{path}") as reply:
        return (json.load(reply)["apps"] or {}).get("app", [])


def test_the_same_cube_as_inline_and_local_though_tasks_fail(hdfs, tmp_path):
    table = sales(3000)
    defined = definition(save(table, f"{hdfs}/t.parquet", row_group_size=1000), measures=MEASURES)
    settings = {"mapper_input_rows": 1000, "region_cells": 3000, "redistribute": "rand"}
    cube = build(defined, f"{hdfs}/cube", "hadoop", settings=settings, runner_options=FAULTY)

    assert_cube_equals(cube, table, magnitude=1e5)
    for runner in ("inline", "local"):
        assert cells(build(defined, tmp_path / runner, runner, settings=settings)).equals(
            cells(cube)
        )
    (segment,) = cube.info()["segments"]
    assert len(segment["regions"]) > 1
    stored = {
        e.path
        for top in ("segments", "scratch")
        for e in files.listing(f"{hdfs}/cube/{top}", True)
        if not e.is_folder
    }
    assert {path for path in stored if not path.endswith("segment.json")} == {
        cube.store.path(p) for p in segment["regions"]
    }


def test_redistribute_script_on_hadoop_though_tasks_fail(hdfs):
    save(sales(), f"{hdfs}/in/t.parquet", row_group_size=500)
    args = [
        ROOT / "scripts" / "redistribute.sh",
        f"{hdfs}/in",
        f"{hdfs}/out",
        "--rows",
        "700",
        "-r",
        "hadoop",
        *FAULTY,
    ]
    subprocess.run(args, check=True, env=os.environ | {"PYTHON": sys.executable})
    success, *parts = files.listing(f"{hdfs}/out")
    assert (success.name, len(parts)) == ("_SUCCESS", 3)
    assert_same(
        pa.concat_tables(pq.read_table(pa.BufferReader(files.read(p.path))) for p in parts), sales()
    )


def test_a_merge_with_a_packed_environment(hdfs, tmp_path):
    defined = definition(save(sales(), tmp_path / "t.parquet"), partition="day")
    for start, stop in [("2024-01-01", "2024-01-05"), ("2024-01-05", "2024-02-01")]:
        cube = build(defined, f"{hdfs}/cube", start=start, stop=stop)
    # CI packs a real one. Otherwise a launcher stands in, since packing downloads every library.
    if not (archive := os.environ.get("MRCUBE_TEST_ARCHIVE")):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        (tmp_path / "bin" / "python").chmod(0o755)
        subprocess.run(
            ["tar", "-czf", archive := tmp_path / "env.tar.gz", "-C", tmp_path, "bin"], check=True
        )
    mrcube.merge(
        f"{hdfs}/cube",
        runner="hadoop",
        runner_options=["--archives", f"{archive}#env", "--python-bin", "env/bin/python"],
    )
    assert_cube_equals(cube, sales())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "row 3, column 'x': 'oops'"),
        (["--python-bin=/no/python"], "could not start mrcube with /no/python.*pack_env.sh"),
    ],
)
def test_a_failed_task_gives_its_own_error(options, message, hdfs):
    files.write(f"{hdfs}/t.csv", b"d,x\na,1\nb,oops\n")
    with pytest.raises(
        mrcube.Error, match=f"step 1 of 9, flat-table, failed: .*{message}"
    ) as caught:
        build(
            definition(f"{hdfs}/t.csv", ["d"], {"s": "sum(x)"}),
            f"{hdfs}/cube",
            "hadoop",
            runner_options=[*options, "-Dmapreduce.map.maxattempts=2"],
        )
    assert "java" not in str(caught.value)


def test_sigterm_kills_the_yarn_job(hdfs, tmp_path):
    path = as_file(definition(save(sales(), f"{hdfs}/t.parquet")), tmp_path / "t.yaml")
    with subprocess.Popen(
        [sys.executable, "-m", "mrcube", "build", path, "--out", f"{hdfs}/cube", "-r", "hadoop"]
    ) as driver:
        while not (running := yarn(hdfs, "apps?states=ACCEPTED")):
            assert driver.poll() is None
            time.sleep(0.1)
        driver.send_signal(signal.SIGTERM)
        assert driver.wait(120) == 130
    assert running[0]["id"] in [app["id"] for app in yarn(hdfs, "apps?finalStatus=KILLED")]
    assert not files.listing(f"{hdfs}/cube/scratch")


def test_what_can_be_known_early_is_refused_early(hdfs, tmp_path):
    local = as_file(definition(save(sales(), tmp_path / "t.parquet")), tmp_path / "local.yaml")
    remote = as_file(definition(save(sales(), f"{hdfs}/t.parquet")), tmp_path / "remote.yaml")
    for args, message in [
        ([local, "--out", f"{hdfs}/cube"], "cannot see"),
        (
            [remote, "--out", f"{hdfs}/cube", "--hadoop-streaming-jar", "/no.jar"],
            "streaming jar was not found",
        ),
        ([remote, "--out", "hdfs://127.0.0.1:9/cube"], "hdfs://127.0.0.1:9/cube"),
        ([remote, "--out", f"{hdfs}/t.parquet/cube"], "t.parquet"),
    ]:
        done = command("build", *args, "-r", "hadoop")
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
        assert message in done.stderr


def test_without_hadoop_the_error_says_so(tmp_path):
    bare = {name: value for name, value in os.environ.items() if "HADOOP" not in name} | {
        "PATH": str(tmp_path)
    }
    done = command(
        "build",
        as_file(definition("hdfs:///t"), tmp_path / "t.yaml"),
        "--out",
        "hdfs:///c",
        "-r",
        "hadoop",
        env=bare,
    )
    assert "there is no `hadoop` command" in done.stderr
