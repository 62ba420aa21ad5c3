"""An open cube."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from mrcube.storage import files
from mrcube.storage.metadata import Version
from mrcube.storage.segment_reader import SegmentReaders
from mrcube.storage.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

    from mrcube.query.engine import Engine
    from mrcube.query.statement import Parameters


class Cube:
    """Each call sees one whole version: the latest when it starts. Threads may share a cube."""

    def __init__(self, path: str) -> None:
        self.store = Store(files.absolute(path))
        self.readers = SegmentReaders(self.store)
        self._lock = threading.RLock()
        self._file: files.Entry | None = None
        self._engine: Engine | None = None
        self._version = self.version()

    def version(self) -> Version:
        with self._lock:
            if not (self._file and self.store.is_latest(self._file)):
                self._version, self._engine = self.store.current(), None
                self._file = files.stat(self.store.version_path(self._version.number))
                self.readers.keep_only(self._version.segments)
            return self._version

    def engine(self) -> Engine:
        from mrcube.query.engine import Engine

        with self._lock:
            version = self.version()
            self._engine = self._engine or Engine(version, self.readers)
            return self._engine

    def query(self, sql: str, params: Parameters = None) -> pa.Table:
        """What DuckDB gives for this SQL on the raw rows, or a QueryError that says why not.

        `params` is a list for `?` and `$1`, or a mapping for `$name`.
        """
        return self.engine().answer(sql, params).table

    def explain(self, sql: str, params: Parameters = None) -> str:
        """The cuboids that the query would read, how much of them, and the rewritten SQL."""
        return self.engine().explain(sql, params)

    def info(self) -> dict[str, Any]:
        """What `mrcube info --json` prints."""
        from mrcube.display.info import info

        return info(self.version(), self.readers)
