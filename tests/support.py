"""Random tables, and DuckDB on their raw rows as the oracle."""

import datetime
import math
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import mrcube
from mrcube.definition.names import quote
from mrcube.storage import files

ROOT = Path(__file__).parent.parent
KYLIN = ROOT.parent / "shared" / "kylin"
needs_kylin = pytest.mark.skipif(
    not KYLIN.exists(), reason="Kylin's sample files are not beside the checkout"
)

PLAIN_MEASURES = {
    "n": "count(*)",
    "qty": "sum(quantity)",
    "mean": "avg(price)",
    "top": "max(price)",
}


def choice(random, values, rows, type=None, skew=0.0):
    weights = 1 / np.arange(1, len(values) + 1) ** skew
    return pa.array(values, type).take(random.choice(len(values), rows, p=weights / weights.sum()))


def sales(rows=2000, seed=0, days=10):
    random = np.random.default_rng(seed)
    first = datetime.date(2024, 1, 1)
    return pa.table(
        {
            "day": choice(random, [first + datetime.timedelta(n) for n in range(days)], rows),
            "region": choice(random, ["north", "south", "east", "", None], rows),
            "store": choice(random, [*range(1, 13), None], rows, skew=1),
            "product": choice(random, [f"p{n}" for n in range(30)], rows, skew=0.7),
            "customer": choice(random, [*(f"c{n}" for n in range(400)), None], rows, skew=0.8),
            "quantity": choice(random, [*range(-3, 20), None, None], rows),
            "price": choice(
                random,
                [*(Decimal(n * 37) / 100 for n in range(90)), None],
                rows,
                pa.decimal128(9, 2),
            ),
            "weight": pa.array(random.normal(50, 20, rows), mask=random.random(rows) < 0.1),
        }
    )


def save(table, path, **options):
    with files.open_output(str(path)) as sink:
        pq.write_table(table, sink, **options)
    return str(path)


def definition(
    path, dimensions=("region", "store", "product"), measures=PLAIN_MEASURES, source=(), **more
):
    return {
        "name": "t",
        "source": {"path": str(path), **dict(source)},
        "dimensions": list(dimensions),
        "measures": dict(measures),
        **more,
    }


def as_file(defined, path):
    path.write_text(yaml.safe_dump(defined, sort_keys=False))
    return str(path)


def build(defined, out, runner="inline", **options):
    mrcube.build(defined, out, runner=runner, **options)
    return mrcube.open(out)


def cube_of(table, folder, *args, settings=None, **more):
    """Save a table, and build a cube of it in this process."""
    return build(
        definition(save(table, folder / "t.parquet"), *args, **more),
        folder / "cube",
        settings=settings,
    )


def command(*args, module="mrcube", **options):
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, args)], capture_output=True, text=True, **options
    )


def oracle(timezone="UTC", **tables):
    database = duckdb.connect()
    database.execute(f"SET TimeZone = '{timezone}'")
    for name, table in tables.items():
        database.from_arrow(table).create(name)
    return database


def cells(cube):
    """Every cell of the region files, read with no help from mrcube."""
    paths = [cube.store.path(p) for segment in cube.info()["segments"] for p in segment["regions"]]
    tables = [pq.ParquetFile(pa.BufferReader(files.read(path))).read() for path in paths]
    return pa.concat_tables(tables, promote_options="permissive")


def rows_of(table):
    return list(zip(*(_python(column) for column in table.columns)))


def _python(column):
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
    return column.to_pylist()


def _key(value):
    if isinstance(value, float):
        return 2, "nan" if math.isnan(value) else f"{value + 0.0:.5e}"
    return (
        (1, f"{value:.20f}" if isinstance(value, Decimal) else f"{Decimal(value):.20f}")
        if isinstance(value, (int, Decimal))
        else (0, repr(value))
    )


def assert_same(ours, theirs, ordered=False, magnitude=0.0):
    """Exactly, except that floats may differ by 1e-9 of their own size or of `magnitude`."""
    ours, theirs = (
        rows_of(table) if isinstance(table, pa.Table) else list(table) for table in (ours, theirs)
    )
    if not ordered:
        for rows in (ours, theirs):
            rows.sort(key=lambda row: sorted(map(_key, row), key=lambda key: key[0] == 2))
    assert len(ours) == len(theirs)
    for our, their in zip(ours, theirs):
        near = [
            pytest.approx(v, rel=1e-9, abs=1e-9 * magnitude + 1e-12, nan_ok=True)
            if isinstance(v, float)
            else v
            for v in their
        ]
        assert our == their or list(our) == near


def assert_cube_equals(cube, table, magnitude=0.0):
    """The region files against GROUPING SETS on the raw rows."""
    info = cube.info()
    dimensions = ", ".join(map(quote, info["dimensions"]))
    sets = ", ".join(f"({', '.join(map(quote, cuboid))})" for cuboid in info["cuboids"])
    columns = {}
    for name, sql in info["measures"].items():
        if sql.startswith("avg"):
            columns |= {f"{name}__sum": f"sum{sql[3:]}", f"{name}__count": f"count{sql[3:]}"}
        elif sql.startswith(("count", "sum", "min", "max")) and "distinct" not in sql:
            columns[name] = sql
    expected = oracle(t=table).sql(
        f"SELECT grouping({dimensions}), {dimensions}, {', '.join(columns.values())} FROM t GROUP BY GROUPING SETS ({sets})"
    )
    stored = cells(cube).select(["grouping_id", *info["dimensions"], *columns])
    assert_same(stored, expected.to_arrow_table(), magnitude=magnitude)


def assert_answers(cube, database, sql, params=None, ordered=False):
    ours, theirs = cube.query(sql, params), database.sql(sql, params=params).to_arrow_table()
    assert ours.schema.types == theirs.schema.types, sql
    assert ours.column_names == theirs.column_names, sql
    try:
        assert_same(ours, theirs, ordered, magnitude=1e3)
    except AssertionError as error:
        raise AssertionError(f"{sql}\n{error}") from None
