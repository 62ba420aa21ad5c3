import json
import os
import random
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pytest
from msgspec.structs import replace

import mrcube
from mrcube.display.views import views
from mrcube.errors import StorageError
from mrcube.storage import codec
from tests.storage.history import between, day
from tests.support import (
    PLAIN_MEASURES,
    as_file,
    assert_answers,
    assert_same,
    build,
    command,
    definition,
    oracle,
    sales,
    save,
)


def test_verify_prints_the_command_for_each_stale_segment(cube, defined, tmp_path):
    path = as_file(defined, tmp_path / "my cube.yaml")
    assert command("verify", cube, "--source", path).returncode == 0
    save(pa.concat_tables([sales(), between(sales(50, 1), 4, 7)]), tmp_path / "t.parquet")
    done = command("verify", cube, "--source", path)
    assert done.returncode == 1
    assert [line.strip() for line in done.stdout.splitlines() if "mrcube" in line] == [
        f"mrcube build '{path}' --out {cube} --from 2024-01-03 --to 2024-01-05"
    ]


def test_verify_finds_cuboids_that_do_not_add_up(cube):
    store = mrcube.open(cube).store
    version = store.current()
    segment = version.segments[0]
    manifest = json.loads(store.read(segment.manifest))
    manifest["regions"][0]["runs"][1][3] -= 1  # one cell fewer in some cuboid
    tampered = replace(segment, manifest=store.write(segment.manifest.path, codec.dumps(manifest)))
    store.commit(lambda _: replace(version, segments=(tampered,)))
    assert "in the cuboid" in mrcube.verify(cube).faults[0]


def test_damage_anywhere_in_a_region_file_is_named_and_never_a_wrong_answer(tmp_path):
    cube = build(
        definition(save(sales(200), tmp_path / "t.parquet"), ["region"]), tmp_path / "cube"
    )
    sql = "SELECT region, count(*), sum(quantity), avg(price), max(price) FROM t GROUP BY 1 ORDER BY 1"
    right, path = cube.query(sql), next((tmp_path / "cube").rglob("region-*"))
    whole, chance = path.read_bytes(), random.Random(0)
    for position in range(0, len(whole), 1 if os.environ.get("MRCUBE_KILLS") else 5):
        path.write_bytes(
            whole[:position]
            + bytes([whole[position] ^ 1 << chance.randrange(8)])
            + whole[position + 1 :]
        )
        cube.readers.keep_only(())
        try:
            assert cube.query(sql).equals(right), position
        except StorageError as error:
            assert path.name in str(error)
    assert path.name in mrcube.verify(tmp_path / "cube").faults[0]


def test_gc_spares_recent_readers_and_other_peoples_files(cube, defined):
    old = sorted(cube.glob("segments/*/*"))
    notes = [cube / "notes.txt", old[0].parent / "notes.txt", cube / "segments" / "backup"]
    for path in notes:
        path.write_text("mine")
    build(defined, cube, force=True)
    mrcube.gc(cube)
    assert all(path.exists() for path in old)
    mrcube.gc(cube, keep_minutes=0)
    assert not any(path.exists() for path in old)
    assert all(path.exists() for path in notes)
    assert mrcube.verify(cube).sound


def test_views_count_replaced_merged_and_abandoned_files_once(cube, defined, tmp_path):
    build(defined, cube, start=day(1), stop=day(3))
    mrcube.merge(cube, runner="inline")
    shutil.copytree(next(cube.glob("segments/*")), cube / "segments" / "0123456789ab")
    opened = mrcube.open(shutil.copytree(cube, tmp_path / "it's [a] copy=1"))
    database = duckdb.connect()
    database.execute(views(opened.version(), opened.readers, "duckdb"))
    rows = pa.concat_tables([between(sales(), 1, 5), between(sales(), 7, 9)])
    expected = oracle(t=rows).sql(
        f"SELECT grouping(day, region), day, region, {', '.join(PLAIN_MEASURES.values())} FROM t GROUP BY CUBE (day, region)"
    )
    assert_same(database.sql("FROM t_cube").fetchall(), expected.fetchall())


def test_a_newer_format_is_refused(cube):
    (cube / "versions" / "0000000009.json").write_text('{"format": 2, "anything": "else"}')
    with pytest.raises(StorageError, match=r"format 2.*Upgrade mrcube"):
        mrcube.open(cube)


def test_a_cube_stored_in_format_1_opens_whole(tmp_path):
    """The fixture is never regenerated: a later mrcube must read it, or migrate it."""
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "fixture")
    cube, database = mrcube.open(folder / "cube"), duckdb.connect()
    for name in ("t", "shop"):
        database.read_parquet(str(folder / f"{name}.parquet")).create(name)
    exact = "count(*), count(weight), sum(price), avg(quantity), min(product), max(weight), count(DISTINCT customer), stddev(weight)"
    for _ in range(2):
        assert mrcube.verify(folder / "cube").sound
        assert_answers(
            cube,
            database,
            f"SELECT town, region, {exact} FROM t LEFT JOIN shop ON store = id GROUP BY CUBE (town, region)",
        )
        assert_answers(
            cube, database, "SELECT product, sum(price) FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 3"
        )
        estimates = cube.query(
            "SELECT approx_count_distinct(product), approx_quantile(weight, 1) FROM t"
        )
        assert_same(
            estimates, database.sql("SELECT count(DISTINCT product), max(weight) FROM t").fetchall()
        )
        mrcube.merge(folder / "cube", runner="inline")


def test_gc_deletes_nothing_of_a_cube_whose_version_is_damaged(cube):
    stored = sorted(cube.glob("segments/*/*"))
    for damage in (
        lambda: max(cube.glob("versions/*")).write_text(""),
        lambda: shutil.rmtree(cube / "versions"),
    ):
        damage()
        with pytest.raises(StorageError):
            mrcube.gc(cube, keep_minutes=0)
    assert sorted(cube.glob("segments/*/*")) == stored
