import numpy as np
import pyarrow as pa
import pytest

from mrcube.engine.cuboids import dimensions_of
from mrcube.engine.dictionaries import in_order
from mrcube.planning import sketching


@pytest.mark.parametrize("seed", range(4))
def test_mappers_agree_on_cells_whether_they_walk_rows_or_a_grid(seed, monkeypatch):
    random, cuboids = np.random.default_rng(seed), list(range(31, -1, -1))
    rows = np.stack([random.integers(0, n, 60_000) for n in random.permutation([1, 3, 20, 40, 90])])
    monkeypatch.setattr(sketching, "_KEPT_IN_ALL", 0)

    def samples(some, grid_per_row):
        monkeypatch.setattr(sketching, "_GRID_PER_ROW", grid_per_row)
        return dict(sketching.sample_cuboids([in_order(pa.array(c)) for c in some], cuboids))

    halves = samples(rows[:, :30_000], 32), samples(rows[:, 30_000:], 0)

    for cuboid in cuboids:
        found = sorted((half[cuboid] for half in halves), key=lambda sample: -sample.level)
        cells = len(set(zip(*rows[dimensions_of(cuboid)].tolist()))) or 1
        assert sketching.estimate(found, precise=False) == pytest.approx(cells, rel=0.06)
