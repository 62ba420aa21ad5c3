"""SQL with which DuckDB or Spark reads a cube's live files, and counts nothing twice."""

import glob
import re

from mrcube.definition.names import literal, quote
from mrcube.errors import StorageError
from mrcube.measures import registry
from mrcube.measures.count import ROWS
from mrcube.measures.layout import Layout
from mrcube.storage.metadata import Version
from mrcube.storage.segment_reader import SegmentReaders


def views(version: Version, readers: SegmentReaders, engine: str) -> str:
    definition, layout = version.shape.definition, Layout.of(version.shape.definition)
    segments = [readers.of(segment) for segment in version.segments]
    paths = [s.store.path(region.file.path) for s in segments for region in s.manifest.regions]
    if not paths:
        raise StorageError(
            f"{definition.name} has no segments, so there is nothing to view. Build one."
        )
    name = quote if engine == "duckdb" else _backticked
    keys = ", ".join(map(name, ["grouping_id", *definition.dimensions]))
    stored = ", ".join(name(column) for column, each in layout.columns.items() if each.is_scalar)
    if engine == "duckdb":
        listed = ",\n  ".join(literal(glob.escape(path)) for path in paths)
        cells = (
            f"SELECT {keys}, {stored}\nFROM read_parquet([\n  {listed}\n], union_by_name = true, "
            "hive_partitioning = false)"
        )
    else:
        escaped = (re.sub(r"[][{}*?\\]", r"\\\g<0>", path) for path in paths)
        cells = "\nUNION ALL\n".join(
            f"SELECT {keys}, {stored} FROM parquet.{name(path)}" for path in escaped
        )

    measures = []
    declared = {} if ROWS in layout.measures else {layout.column_of(ROWS): "count(*)"}
    for measure_name, sql in (definition.measures | declared).items():
        measure = registry.parse(sql)
        if measure.roll_up and not measure.function:
            columns = (name(measure_name + suffix) for suffix in measure.columns)
            measures.append(f"{measure.roll_up.format(*columns)} AS {name(measure_name)}")
    by_segment, cube = name(f"{definition.name}_cells"), name(f"{definition.name}_cube")
    return (
        "-- Each segment's own cells.\n"
        f"CREATE OR REPLACE TEMPORARY VIEW {by_segment} AS\n{cells};\n\n"
        "-- The cube, as GROUP BY CUBE would give it. Choose one cuboid by its grouping_id.\n"
        f"CREATE OR REPLACE TEMPORARY VIEW {cube} AS\nSELECT {keys},\n  "
        + ",\n  ".join(measures)
        + "\n"
        f"FROM {by_segment}\nGROUP BY {keys};"
    )


def _backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
