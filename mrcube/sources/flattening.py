"""A mapper's part in the flat table: read a chunk, join its lookups, compute and filter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from mrcube.definition import names
from mrcube.definition.names import quote
from mrcube.engine.arrays import plain, to_arrow, whole
from mrcube.errors import SourceError
from mrcube.sources import lookups, reading, sql, types
from mrcube.sources.table import Chunk, Table, Window


class Snapshot(Struct, frozen=True):
    """Derived columns, and the dimensions by which a query looks them up."""

    hosts: tuple[int, ...]
    columns: tuple[str, ...]


class FlatPlan(Struct, frozen=True, kw_only=True):
    schema: pa.Schema  # every column that a query might name
    used: pa.Schema  # those that the cube depends on, and its measures' expressions
    read: tuple[str, ...]  # from the source
    joins: tuple[lookups.Join, ...]
    computed: dict[str, str]  # SQL by name, each over the columns before it
    filter: str | None
    timezone: str
    partition: str | None
    dimensions: tuple[str, ...]
    arguments: dict[str, str]  # the column for each of the measures' arguments
    snapshots: tuple[Snapshot, ...]


def flat_name(name: str, columns: Iterable[str], table: str) -> str | None:
    """The flat table's column: by its name, by table.name, or by a lookup's name for it alone."""
    columns = list(columns)
    qualifier, _, rest = name.partition(".")
    if found := names.find(name, columns):
        return found
    if qualifier.lower() == table.lower():
        return names.find(rest, columns)
    bare = [column for column in columns if column.partition(".")[2].lower() == name.lower()]
    return bare[0] if len(bare) == 1 else None


def flatten(
    plan: FlatPlan,
    source: Table,
    chunk: Chunk,
    window: Window | None,
    limits: tuple[int, int],
    dropped: Counter[str],
) -> Iterator[pa.Table]:
    """The chunk's flat rows, in batches within the limits on rows and on bytes.

    `dropped` counts the rows that the filter removes, and by lookup those that find no match.
    """
    max_rows, max_bytes = limits
    window = window and replace(window, column=plan.partition)
    batches = reading.read(source, chunk, plan.read, max_bytes, coded=plan.dimensions)
    growth = len(plan.used) / max(len(plan.read), 1)
    place = f"{chunk[0].path}{' or a file after it' * (chunk[0].path != chunk[-1].path)}"

    def flat(rows: pa.Table) -> pa.Table:
        if window and window.column in plan.read:
            rows = within(rows, window)
        for lookup in plan.joins:
            rows, missed = lookups.join(rows, lookup)
            dropped[f"lookups.{lookup.name}"] += missed
        before = len(rows)
        try:
            rows = calculate(rows, plan.computed, plan.filter, plan.timezone)
        except ValueError as error:
            raise SourceError(
                f"{place}: {error}. Mend the value, or guard the expression with try() or the "
                "filter."
            ) from None
        dropped["filter"] += before - len(rows)
        if window and window.column not in plan.read:
            rows = within(rows, window)
        if window and (nulls := plain(whole(rows[window.column])).null_count):
            raise SourceError(
                f"{place}: {window.column} is NULL in {nulls:,} or more rows, which would belong "
                "to no segment. Give them a date with coalesce() under columns, or leave them out "
                f"with source.filter: {window.column} IS NOT NULL."
            )
        return rows

    # Unlike a loop, `map` lets go of one batch before it reads the next.
    return filter(len, map(flat, reading.regrouped(batches, max_rows, int(max_bytes / growth))))


def within(rows: pa.Table, window: Window) -> pa.Table:
    """The rows in the window, and those whose value is NULL."""
    values = plain(whole(rows[window.column]))
    start, stop = window.bounds(values.type)
    inside = pc.and_(pc.greater_equal(values, start), pc.less(values, stop)).fill_null(True)
    return rows if inside.true_count == len(rows) else rows.filter(inside)


def calculate(
    rows: pa.Table, computed: Mapping[str, str], condition: str | None, timezone: str
) -> pa.Table:
    """Add the computed columns, and keep the rows that meet the condition."""
    if not (computed or condition):
        return rows
    numbered = rows.append_column("__row", to_arrow(np.arange(len(rows), dtype=np.int32)))
    # A layer for each column: DuckDB pushes the filter below those that it does not need.
    query = "rows"
    for name, text in computed.items():
        query = f"(SELECT *, {text} AS {quote(name)} FROM {query})"
    selected = ", ".join(map(quote, ["__row", *computed]))
    result = sql.evaluate(
        f"SELECT {selected} FROM {query} WHERE {condition or 'true'}", numbered, timezone
    )
    if len(result) < len(rows):
        rows = rows.take(result["__row"])
    for name in computed:
        column = whole(result[name])
        rows = rows.append_column(name, plain(column).cast(types.normal(column.type)))
    return rows
