import pytest

from tests.storage.history import MEASURES, day
from tests.support import (
    build,
    definition,
    sales,
    save,
)


@pytest.fixture
def defined(tmp_path):
    return definition(
        save(sales(), tmp_path / "t.parquet"), ["day", "region"], MEASURES, partition="day"
    )


@pytest.fixture
def cube(defined, tmp_path):
    """Segments [1, 3), [3, 5) and [7, 9)."""
    for start in (1, 3, 7):
        build(defined, tmp_path / "cube", start=day(start), stop=day(start + 2))
    return tmp_path / "cube"
