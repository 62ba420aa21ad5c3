"""DuckDB as a calculator: it sees the Arrow data that it is handed, and nothing else."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mrcube.definition.names import literal

if TYPE_CHECKING:
    import duckdb


def sandbox(timezone: str, threads: int | None = None) -> "duckdb.DuckDBPyConnection":
    """A database with no files, network, extensions or Python variables, and locked settings."""
    import duckdb

    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        **({"threads": threads} if threads else {}),
    }
    database = duckdb.connect(config=config)
    database.execute(
        f"SET GLOBAL TimeZone = {literal(timezone)}; SET GLOBAL Calendar = 'gregorian';"
        "SET enable_progress_bar = false; SET enable_external_access = false;"
        "SET lock_configuration = true"
    )
    return database


class Stream:
    """Hands DuckDB a bare Arrow stream. Given a pyarrow table it would load pyarrow.dataset."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self._table.schema.__arrow_c_schema__()


_calculator = cache(lambda timezone: sandbox(timezone, threads=1))


def evaluate(sql: str, rows: pa.Table, timezone: str, parameters: Sequence[Any] = ()) -> pa.Table:
    """Run SQL over a table named `rows`. Raises ValueError with DuckDB's reason if it fails."""
    import duckdb

    with _calculator(timezone).cursor() as database:
        try:
            database.register("rows", Stream(rows))
            return database.sql(sql, params=parameters or None).to_arrow_table()
        except duckdb.Error as error:
            raise ValueError(reason(error)) from None


def reason(error: Exception) -> str:
    """DuckDB's message, less the excerpt of SQL that the user did not write."""
    return " ".join(str(error).split("\n\nLINE")[0].split())
