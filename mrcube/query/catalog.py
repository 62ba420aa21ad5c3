"""What one version of a cube offers a query, and what DuckDB makes of SQL over its raw columns."""

from collections.abc import Collection, Mapping
from functools import cache, cached_property, wraps
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from mrcube.definition import names
from mrcube.definition.names import quote
from mrcube.engine.arrays import whole
from mrcube.errors import QueryError
from mrcube.measures.base import Function
from mrcube.measures.layout import Layout
from mrcube.sources import sql
from mrcube.sources.expressions import Expression
from mrcube.sources.flattening import flat_name
from mrcube.storage.metadata import Version, region_schema


def flat(column: str) -> str:
    """A flat-table column in rewritten SQL. The mark keeps it apart from the query's own names."""
    return quote(f"@{column}")


def stored(column: str) -> str:
    """A measure's column in rewritten SQL."""
    return quote(f"#{column}")


class Catalog:
    def __init__(self, version: Version, database: duckdb.DuckDBPyConnection) -> None:
        self.version, self.shape, self.database = version, version.shape, database
        self.definition = version.shape.definition
        self.layout = Layout.of(self.definition)
        self.type_of = cache(lambda expression: self.type_with(expression, {}))
        self.register = cache(self._register)
        self.is_aggregate = cache(self._is_aggregate)
        # DuckDB cannot take in a decimal of over 38 digits, even in a column that nothing names.
        self.columns = pa.schema(
            field.with_type(pa.string()) if pa.types.is_decimal256(field.type) else field
            for field in self.shape.schema
        )

    @cached_property
    def hosts(self) -> dict[str, tuple[int, ...]]:
        """For each column that a query may filter or group on, the dimensions that give it."""
        hosts = {column: s.hosts for s in self.shape.snapshots for column in s.columns}
        return hosts | {column: (n,) for n, column in enumerate(self.shape.dimensions)}

    @cached_property
    def region_schema(self) -> pa.Schema:
        return region_schema(self.shape, [0] * len(self.layout.aggregates))

    def usable(self) -> dict[str, str]:
        """The table's columns that some query can be answered with."""
        texts = [*self.layout.arguments, *map(quote, self.hosts)]
        mentioned = {name for text in texts for name in Expression.parse(text, "").names}
        used = {flat_name(name, self.columns.names, self.definition.name) for name in mentioned}
        by_column = {column: name for name, column in self.table(self.definition.name).items()}
        return {name: column for column, name in by_column.items() if column in used}

    def unmatched(self, lookup: str) -> int:
        return sum(s.dropped.get(f"lookups.{lookup}", 0) for s in self.version.segments)

    def same_as(self, column: str) -> str:
        """An available column that a join makes equal to this one, or else the column itself."""
        for lookup, pairs in self.shape.joins.items():
            matched = self.definition.lookups[lookup].join == "inner" or not self.unmatched(lookup)
            for pair in pairs:
                alike = len({self.columns.field(name).type for name in pair}) == 1
                if matched and alike and column in pair and column not in self.hosts:
                    column = next((name for name in pair if name in self.hosts), column)
        return column

    def table(self, name: str, joined: Collection[str] = ()) -> dict[str, str]:
        """The flat column behind each of a table's columns, where some lookups are joined too."""
        if name in self.shape.joins:
            prefix = f"{name}."
            return {c.removeprefix(prefix): c for c in self.columns.names if c.startswith(prefix)}
        columns = {column: column for column in self.columns.names}
        for spelling in (*self.definition.dimensions, *self.definition.derived):
            column = flat_name(spelling, self.columns.names, name)
            if (
                column
                and column.partition(".")[0] not in joined
                and not names.find(spelling, columns)
            ):
                columns[spelling] = column
        return columns

    def describe(
        self, text: str, parameters: Mapping[str, Any], joined: Collection[str]
    ) -> list[tuple[str, str]]:
        """Each result column's name and type, as on the raw tables. Finds ordinary mistakes."""
        with self.database.cursor() as cursor:
            for name in (self.definition.name, *joined):
                fields = {
                    n: self.columns.field(c).type for n, c in self.table(name, joined).items()
                }
                for lookup in self.shape.joins if name == self.definition.name else ():
                    # So that `lookup.column` means something even without the join.
                    if lookup not in joined and not names.find(lookup, fields):
                        own = self.table(lookup).items()
                        fields[lookup] = pa.struct((n, self.columns.field(c).type) for n, c in own)
                cursor.register(name, sql.Stream(pa.Table.from_batches([], pa.schema(fields))))
            return _described(cursor, text, parameters)

    def type_with(self, expression: str, parameters: Mapping[str, Any]) -> str:
        schema = pa.schema((f"@{field.name}", field.type) for field in self.columns)
        with self.database.cursor() as cursor:
            cursor.register("flat", sql.Stream(pa.Table.from_batches([], schema)))
            return _described(cursor, f"SELECT {expression} FROM flat", parameters)[0][1]

    def _register(self, function: Function) -> None:
        @wraps(function.call)  # DuckDB counts its parameters
        def call(*columns: pa.ChunkedArray) -> pa.Array:
            return function.call(*map(whole, columns))

        parameters = list[Any](map(duckdb.sqltype, function.parameters))
        self.database.create_function(
            function.name,
            call,
            parameters,
            duckdb.sqltype(function.returns),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )

    def _is_aggregate(self, function: str, arguments: int) -> bool:
        """Ask DuckDB, so that no aggregate, even one added later, runs on cells unseen."""
        call = f"{quote(function)}({', '.join(['NULL'] * arguments)})"
        try:
            with self.database.cursor() as cursor:
                cursor.execute(f"DESCRIBE SELECT 1 WHERE {call} IS NULL")
        except duckdb.Error as error:
            return "cannot contain aggregates" in str(error)
        return False


def run(cursor: duckdb.DuckDBPyConnection, text: str, parameters: Mapping[str, Any]) -> pa.Table:
    """Run a query with those of the parameters that it still uses."""
    try:
        (statement,) = cursor.extract_statements(text)
        used = {name: parameters[name] for name in statement.named_parameters}
        return cursor.sql(text, params=used or None).to_arrow_table()
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise QueryError(sql.reason(error)) from None


def _described(
    cursor: duckdb.DuckDBPyConnection, text: str, parameters: Mapping[str, Any]
) -> list[tuple[str, str]]:
    columns = run(cursor, f"DESCRIBE {text}", parameters).columns[:2]
    return list(zip(*(column.to_pylist() for column in columns)))
