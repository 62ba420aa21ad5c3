import numpy as np
import pyarrow as pa
import pytest

import mrcube
from mrcube.planning import collapsing
from mrcube.planning.footprint import Footprint
from tests.support import assert_cube_equals, build, definition, sales, save


@pytest.fixture(autouse=True)
def collapse_small_pieces(monkeypatch):
    monkeypatch.setattr(collapsing, "_WORTH_COLLAPSING", 8)


def built(table, folder, *shape, limit):
    path = save(table, folder / "t.parquet", row_group_size=limit // 2)
    cube = build(definition(path, *shape), folder / "cube", settings={"mapper_input_rows": limit})
    assert_cube_equals(cube, table, magnitude=1e6)
    record = cube.info()["segments"][0]["build"]
    assert sum(record["mapper_rows"]) == len(table)
    assert max(record["mapper_rows"]) <= limit
    return record


def test_chunks_that_share_a_task_shuffle_their_cells_once(tmp_path):
    record = built(sales(32_000), tmp_path, ["region", "store"], limit=1000)
    assert len(record["chunk_rows"]) == 8
    assert record["shuffled_cells"] < 16 * 5 * 13  # apart, each of 32 would send 5 * 13


@pytest.mark.parametrize("seed", range(8))
def test_no_split_passes_the_limit_however_the_rows_fall_in_cells(seed, tmp_path):
    random = np.random.default_rng(seed)
    runs = [
        random.integers(0, random.choice([1, 3, 40, 5000]), random.integers(1, 1500))
        for _ in range(12)
    ]
    keys = pa.array(np.concatenate(runs))
    table = pa.table({"number": keys, "text": keys.cast(pa.string()), "x": range(len(keys))})
    built(table, tmp_path, ["number", "text"], {"n": "count(*)", "s": "sum(x)"}, limit=200)


def test_the_driver_is_shown_a_bounded_sample_of_large_states(tmp_path, monkeypatch):
    shown, of = [], Footprint.of

    def noting(aggregates, states, size):
        shown.append(sum(state.nbytes for state in states))
        return of(aggregates, states, size)

    monkeypatch.setattr(Footprint, "of", noting)
    table = pa.table({"d": np.arange(1_000_000) % 50, "x": np.arange(1_000_000) << 20})
    defined = definition(save(table, tmp_path / "t.parquet"), ["d"], {"m": "count(distinct x)"})
    assert mrcube.plan(defined, runner="inline")["estimated_cells"] == 51
    assert 0 < max(shown) < table.nbytes / 8
