"""DB-API 2.0 (PEP 249). A cube is read-only, so there are no transactions."""

import datetime
import os
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Self

from mrcube import errors
from mrcube.cube import Cube

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

Row = tuple[Any, ...]


class Warning(Exception): ...


Error = errors.Error


class InterfaceError(Error): ...


class DatabaseError(Error): ...


class DataError(DatabaseError): ...


class OperationalError(DatabaseError): ...


class IntegrityError(DatabaseError): ...


class InternalError(DatabaseError): ...


class ProgrammingError(DatabaseError): ...


class NotSupportedError(DatabaseError): ...


class _Kind:
    """Equal to the name of each DuckDB type of this kind."""

    def __init__(self, *words: str) -> None:
        self._words = words

    def __eq__(self, type: object) -> bool:
        return isinstance(type, str) and type.removeprefix("U").startswith(self._words)


STRING, BINARY, ROWID = _Kind("VARCHAR"), _Kind("BLOB"), _Kind()
NUMBER = _Kind("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
DATETIME = _Kind("DATE", "TIME")
Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = Date.fromtimestamp, Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return Time(*time.localtime(ticks)[3:6])


def connect(cube: str | os.PathLike[str]) -> "Connection":
    try:
        return Connection(Cube(os.fspath(cube)))
    except (errors.StorageError, OSError) as error:
        raise OperationalError(str(error)) from None


class _Closable:
    closed = False

    def close(self) -> None:
        self.closed = True

    def check_open(self) -> None:
        if self.closed:
            raise InterfaceError(f"this {type(self).__name__.lower()} is closed.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Connection(_Closable):
    def __init__(self, cube: Cube) -> None:
        self.cube = cube

    def cursor(self) -> "Cursor":
        self.check_open()
        return Cursor(self)

    def execute(self, operation: str, parameters: Any = None) -> "Cursor":
        return self.cursor().execute(operation, parameters)

    def commit(self) -> None:
        self.check_open()

    rollback = commit


class Cursor(_Closable):
    arraysize = 1

    def __init__(self, connection: Connection) -> None:
        self.connection, self.rowcount = connection, -1
        self.description: list[Row] | None = None
        self._rows: Iterator[Row] = iter(())

    def execute(self, operation: str, parameters: Any = None) -> Self:
        self.check_open()
        self.connection.check_open()
        self.description, self.rowcount = None, -1
        try:
            answer = self.connection.cube.engine().answer(operation, parameters)
        except errors.QueryError as error:
            raise ProgrammingError(str(error)) from None
        except (errors.StorageError, OSError) as error:
            raise OperationalError(str(error)) from None
        columns = zip(answer.table.column_names, answer.types)
        self.description = [(name, type, None, None, None, None, True) for name, type in columns]
        self.rowcount, self._rows = len(answer.table), zip(*answer.columns())
        return self

    def executemany(self, operation: str, parameters: Sequence[Any]) -> None:
        raise NotSupportedError("a cube is read-only. Call execute() for each query.")

    def __iter__(self) -> Iterator[Row]:
        self.check_open()
        if self.description is None:
            raise ProgrammingError("there is nothing to fetch. Call execute() first.")
        return self._rows

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def setinputsizes(self, sizes: object) -> None: ...

    def setoutputsize(self, size: object, column: object = None) -> None: ...
