"""The SQLAlchemy dialect: create_engine("mrcube:///path/to/cube")."""

import os
from typing import Any

import pyarrow as pa
from sqlalchemy import exc, types
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGIdentifierPreparer, PGTypeCompiler
from sqlalchemy.engine import URL, Connection, default

from mrcube import dbapi
from mrcube.definition import names
from mrcube.query.catalog import Catalog
from mrcube.storage import files

_TYPES: dict[Any, Any] = {
    pa.types.is_boolean: types.Boolean,
    pa.types.is_integer: types.BigInteger,
    pa.types.is_floating: types.Double,
    pa.types.is_date: types.Date,
    pa.types.is_time: types.Time,
    pa.types.is_string: types.String,
    pa.types.is_binary: types.LargeBinary,
}


class _Compiler(PGCompiler):
    """DuckDB speaks PostgreSQL's SQL, except that / is true division."""

    def visit_truediv_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return self._generate_generic_binary(binary, " / ", **options)

    def visit_floordiv_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        return f"floor({self.visit_truediv_binary(binary, operator, **options)})"


class _Preparer(PGIdentifierPreparer):
    reserved_words = PGIdentifierPreparer.reserved_words | {
        *("anti", "asof", "at", "by", "describe", "glob", "lambda", "pivot", "positional"),
        *("qualify", "semi", "show", "summarize", "unpack", "unpivot"),
    }


class CubeDialect(default.DefaultDialect):
    name = driver = "mrcube"
    statement_compiler = _Compiler
    type_compiler_cls = PGTypeCompiler
    preparer = _Preparer
    supports_statement_cache = supports_native_boolean = supports_native_decimal = True
    _backslash_escapes = False

    def __init__(self, **options: Any) -> None:
        # Numbered, so that an expression with a parameter is the same in SELECT and in GROUP BY.
        super().__init__(**{"paramstyle": "numeric_dollar", **options})

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def create_connect_args(self, url: URL) -> tuple[list[str], dict[str, Any]]:
        """Three slashes then a path. It is from the root unless it is there from this folder."""
        path = url.database or ""
        as_given = not files.is_local(path) or os.path.exists(path)
        return [path if as_given else f"/{path.lstrip('/')}"], {}

    def get_table_names(
        self, connection: Connection, schema: str | None = None, **_: Any
    ) -> list[str]:
        return [_catalog(connection).definition.name] if schema in (None, "main") else []

    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> bool:
        return names.find(table_name, self.get_table_names(connection, schema)) is not None

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> list[Any]:
        """What a query can use: dimensions, derived ones, and those that measures read."""
        if not self.has_table(connection, table_name, schema):
            raise exc.NoSuchTableError(table_name)
        catalog = _catalog(connection)
        return [
            {
                "name": name,
                "type": _type(catalog.columns.field(column).type),
                "nullable": True,
                "default": None,
            }
            for name, column in catalog.usable().items()
        ]

    def get_schema_names(self, connection: Connection, **_: Any) -> list[str]:
        return ["main"]

    def get_pk_constraint(self, *args: Any, **_: Any) -> Any:
        return {"constrained_columns": [], "name": None}

    def _nothing(self, *args: Any, **_: Any) -> list[Any]:
        return []

    get_view_names = get_foreign_keys = get_indexes = get_unique_constraints = _nothing


def _catalog(connection: Connection) -> Catalog:
    return connection.connection.cube.engine().catalog


def _type(type: pa.DataType) -> Any:
    if pa.types.is_decimal(type):
        return types.Numeric(type.precision, type.scale)
    if pa.types.is_timestamp(type):
        return types.DateTime(timezone=bool(type.tz))
    return next((kind() for matches, kind in _TYPES.items() if matches(type)), types.NullType())
