import errno
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pyarrow as pa
import pytest

import mrcube
from mrcube.driver import sizing
from mrcube.storage import leases, systems
from tests.support import as_file, assert_cube_equals, build, cube_of, definition, sales, save


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def slow(tmp_path):
    """A small cube, and the command that replaces it with one that takes a while."""
    cube_of(sales(), tmp_path)
    table = pa.table({f"d{n}": np.random.default_rng(n).integers(0, 40, 60_000) for n in range(8)})
    defined = definition(
        save(table, tmp_path / "big.parquet"), table.column_names, {"n": "count(*)"}
    )
    return [
        sys.executable,
        "-m",
        "mrcube",
        "build",
        as_file(defined, tmp_path / "big.yaml"),
        "--out",
        tmp_path / "cube",
    ]


def at_cubing(command):
    def as_in_the_foreground():  # a background job inherits a Ctrl-C that is ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    driver = psutil.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=as_in_the_foreground,
    )
    for line in driver.stderr:
        if line.startswith("region-plan"):
            time.sleep(0.15)
            return driver, driver.children(recursive=True)
    raise AssertionError("the build ended early")


def assert_gone(workers):
    psutil.wait_procs(workers, timeout=10)
    assert not [w for w in workers if w.is_running() and w.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_the_old_cube_and_no_worker(stop, slow, tmp_path):
    before = tree(tmp_path / "cube")
    driver, workers = at_cubing(slow)
    driver.send_signal(stop)
    assert driver.communicate()[1].strip() == "Interrupted."
    assert driver.returncode == 130
    assert_gone(workers)
    assert tree(tmp_path / "cube") == before
    assert_cube_equals(mrcube.open(tmp_path / "cube"), sales())


def test_a_dead_worker_is_an_error_and_not_a_hang(slow):
    driver, workers = at_cubing(slow)
    for worker in workers:
        worker.kill()
    assert "step 7 of 9, cubing, failed: a worker was killed" in driver.communicate(timeout=60)[1]


def test_workers_die_with_their_driver_and_gc_clears_what_is_left(slow, tmp_path, monkeypatch):
    before = tree(tmp_path / "cube")
    driver, workers = at_cubing(slow)
    driver.kill()
    driver.communicate()
    assert_gone(workers)
    assert mrcube.gc(tmp_path / "cube", 0).files == 0  # its lease still holds
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0)
    mrcube.gc(tmp_path / "cube")
    assert tree(tmp_path / "cube") == before


@pytest.mark.parametrize("seed", range(int(os.environ.get("MRCUBE_KILLS", "4"))))
def test_a_kill_at_any_moment_leaves_the_old_version_or_the_new(seed, tmp_path):
    chance, table, out = random.Random(seed), sales(4000), tmp_path / "cube"
    measures = {"n": "count(*)", "buyers": "count(distinct customer)"}
    path = as_file(
        definition(save(table, tmp_path / "t.parquet"), measures=measures, partition="day"),
        tmp_path / "t.yaml",
    )
    build(path, out, start="2024-01-01", stop="2024-01-03")
    build(path, out, start="2024-01-03", stop="2024-01-05")
    args = (
        ["merge", out]
        if seed % 2
        else ["build", path, "--out", out, "--from", "2024-01-03", "--to", "2024-01-09"]
    )
    command = [sys.executable, "-m", "mrcube", *args]

    def state():
        return [(s["from"][-1], s["to"][-1]) for s in mrcube.open(out).info()["segments"]]

    old, new = [("1", "3"), ("3", "5")], [("1", "5")] if seed % 2 else [("1", "3"), ("3", "9")]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as driver:
        for _ in range(chance.randrange(8)):  # a line for each step that ends
            driver.stderr.readline()
        time.sleep(chance.random() * 0.03)
        workers = driver.children(recursive=True)
        chance.choice([driver, *workers[-1:]]).kill()
        driver.communicate(timeout=60)
    assert_gone(workers)
    assert state() in (old, new)
    assert mrcube.verify(out, path, runner="inline").sound
    subprocess.run(command, check=True, capture_output=True)
    assert state() == new


@pytest.mark.parametrize("written", range(0, 19, 2))
def test_a_disk_that_fills_leaves_the_old_cube(written, tmp_path, monkeypatch):
    cube = cube_of(sales(), tmp_path)
    path, before, room = (
        save(sales(seed=1), tmp_path / "new.parquet"),
        tree(tmp_path / "cube"),
        iter(range(written)),
    )
    opened = systems.FileSystem.open_output

    def open_output(system, path):
        if next(room, None) is None or ".draft" in path:
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(system, path)

    with monkeypatch.context() as patch, pytest.raises((mrcube.Error, OSError), match="No space"):
        patch.setattr(systems.FileSystem, "open_output", open_output)
        build(definition(path), tmp_path / "cube")
    assert_cube_equals(cube, sales())
    assert set(before) <= set(tree(tmp_path / "cube"))
    assert_cube_equals(build(definition(path), tmp_path / "cube"), sales(seed=1))


def test_a_cube_that_cannot_fit_stops_before_cubing(tmp_path, monkeypatch):
    monkeypatch.setattr(sizing.shutil, "disk_usage", lambda path: type("Usage", (), {"free": 100}))
    with pytest.raises(mrcube.Error, match=r"region-plan, failed.*100 B free.*mrcube plan"):
        cube_of(sales(), tmp_path)


def test_out_never_touches_what_is_not_this_cube(tmp_path):
    defined = definition(save(sales(), tmp_path / "t.parquet"))
    (tmp_path / "mine" / "scratch").mkdir(parents=True)
    (tmp_path / "mine" / "scratch" / "thesis.txt").write_text("draft")
    build(defined | {"name": "other"}, tmp_path / "other")
    before = tree(tmp_path)
    for out, message in [
        ("mine", "not a cube"),
        ("t.parquet", "not a cube"),
        ("other", "holds the cube 'other'"),
    ]:
        with pytest.raises(mrcube.Error, match=message):
            build(defined, tmp_path / out, force=True)
    with pytest.raises(mrcube.Error, match="not a cube"):
        mrcube.gc(tmp_path / "mine")
    with pytest.raises(mrcube.Error, match="no column 'regoin'"):
        build(defined | {"dimensions": ["regoin"]}, tmp_path / "new")
    assert tree(tmp_path) == before


def test_a_script_needs_no_main_guard_and_no_fork(tmp_path):
    defined = definition(save(sales(), tmp_path / "t.parquet"))
    script = (
        f"import os\ndel os.fork\nimport mrcube\nprint('once')\nmrcube.build({defined!r}, 'cube')"
    )
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("once\n", "")
    assert_cube_equals(mrcube.open(tmp_path / "cube"), sales())
