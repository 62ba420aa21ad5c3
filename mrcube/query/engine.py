"""Answer SQL from one version of a cube: check, rewrite, read cells, and let DuckDB finish."""

import re
from dataclasses import dataclass

import pyarrow as pa

from mrcube.errors import QueryError
from mrcube.query.aggregates import Aggregates
from mrcube.query.catalog import Catalog, run, stored
from mrcube.query.rewriting import Rewriter
from mrcube.query.scanning import Scanner
from mrcube.query.statement import Parameters, admit
from mrcube.query.top import APPROXIMATE
from mrcube.sources import sql
from mrcube.storage.metadata import Version
from mrcube.storage.segment_reader import SegmentReaders
from mrcube.wording import counted, in_bytes


@dataclass(frozen=True)
class Answer:
    table: pa.Table
    types: list[str]  # as DuckDB names them

    def columns(self) -> list[list[object]]:
        """As Python values. Arrow has no 128-bit integer, so those come from decimals."""
        columns = [column.to_pylist() for column in self.table.columns]
        for values, type in zip(columns, self.types):
            if type == "HUGEINT":
                values[:] = [value if value is None else int(value) for value in values]
        return columns


@dataclass(frozen=True)
class _Plan:
    sql: str
    parameters: dict[str, object]
    columns: list[tuple[str, str]]  # the name and type of each, as on the raw rows
    scanners: list[Scanner]


class Engine:
    def __init__(self, version: Version, readers: SegmentReaders) -> None:
        self._database = sql.sandbox(version.shape.definition.timezone)
        self._database.execute(f"CREATE MACRO {APPROXIMATE}(x) AS sum(x)")
        self.catalog, self._readers = Catalog(version, self._database), readers
        self._aggregates = Aggregates(self.catalog)

    def answer(self, text: str, parameters: Parameters) -> Answer:
        plan = self._plan(text, parameters)
        with self._database.cursor() as cursor:
            for scanner in plan.scanners:
                relation, tables = scanner.relation()
                for name, table in tables.items():
                    cursor.register(name, sql.Stream(table))
                if ranking := scanner.scan.ranking:
                    chosen = " AND ".join(["true", *scanner.scan.filters])
                    text = f"SELECT {stored(ranking.column)} FROM ({relation}) WHERE {chosen}"
                    cells = run(cursor, text, plan.parameters).column(0)
                    leaders = ranking.leaders(cells).rename_columns(["#key", "#sum"])
                    cursor.register(f"#{scanner.scan.table}", sql.Stream(leaders))
                    continue
                cursor.execute(f"CREATE TEMPORARY VIEW {stored(scanner.scan.table)} AS {relation}")
            table = run(cursor, plan.sql, plan.parameters)
        names, types = zip(*plan.columns)
        if len(names) != table.num_columns:
            raise QueryError("this depends on the names of unnamed columns. Give them aliases.")
        shown = [re.sub(r"\$p(?=\w)", "$", name) if plan.parameters else name for name in names]
        return Answer(table.rename_columns(shown), list(types))

    def explain(self, text: str, parameters: Parameters) -> str:
        plan, lines = self._plan(text, parameters), []
        for scanner in plan.scanners:
            lines.append(
                f"{scanner.scan.table}: cuboid ({', '.join(scanner.cuboid_names)}), "
                f"{len(scanner.segments):,} of "
                f"{counted(len(self.catalog.version.segments), 'segment')}, "
                f"{counted(scanner.cells, 'cell')}, {in_bytes(scanner.bytes)}"
            )
        return "\n".join([*lines, "", plan.sql])

    def _plan(self, text: str, given: Parameters) -> _Plan:
        parsed, parameters = admit(text, given, self._database)
        rewriter = Rewriter(parsed, self._aggregates, parameters)
        joined = rewriter.lookups()
        columns = self.catalog.describe(parsed.edited(), parameters, joined)
        try:
            rewritten = rewriter.rewritten()
            scanners = [
                Scanner(scan, self.catalog, self._readers, parameters) for scan in rewriter.scans
            ]
        except (ValueError, RecursionError) as error:
            raise QueryError(f"{error}. Write the query more plainly.") from None
        return _Plan(rewritten, parameters, columns, scanners)
