"""Walk a query from the inside out, and rewrite each SELECT that aggregates the cube's rows."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from mrcube.definition import names
from mrcube.errors import QueryError, suggest
from mrcube.query import trees
from mrcube.query.aggregates import Aggregates
from mrcube.query.aggregation import Scan, aggregate
from mrcube.query.rows import Rows, table_rows
from mrcube.query.scope import Scope, needs_rows
from mrcube.sources.syntax import Sql, extent_of


class Rewriter:
    def __init__(self, sql: Sql, aggregates: Aggregates, parameters: Mapping[str, Any]) -> None:
        self.sql, self.aggregates, self.parameters = sql, aggregates, parameters
        self.catalog, self.name = aggregates.catalog, aggregates.catalog.definition.name
        self.tables = [self.name, *self.catalog.shape.joins]
        self.scans: list[Scan] = []
        self._outputs: dict[int, Rows | None] = {}
        if twice := names.repeated(cte.alias for cte in sql.tree.find_all(exp.CTE)):
            raise QueryError(f"two WITH clauses define {twice!r}. Rename one.")

    def lookups(self) -> set[str]:
        """The lookups that the query names. Any other table but the cube's own is an error."""
        named = set()
        for table in self.sql.tree.find_all(exp.Table):
            if isinstance(table.this, exp.Identifier) and not trees.cte_of(table):
                found = names.find(table.name, self.tables)
                if not found or table.db.lower() not in ("", "main"):
                    hint = suggest(table.name, self.tables)
                    raise QueryError(f"there is no table {table.name!r} in this cube. {hint}")
                schema = table.parts[0].meta["start"], table.this.meta["start"]
                self.sql.edits += [(schema, "")] if table.db else []
                named.add(found)
        return named - {self.name}

    def rewritten(self) -> str:
        for select in self.sql.tree.find_all(exp.Select):
            if self.output(select) and not trees.feeds_a_select(select):
                raise needs_rows(self.catalog)
        return self.sql.edited()

    def output(self, select: exp.Expr) -> Rows | None:
        """Rewrite a SELECT, once. Gives its result if that is still source rows."""
        if isinstance(select, exp.Select) and id(select) not in self._outputs:
            self._outputs[id(select)] = None  # a recursive CTE meets itself
            for inner in select.find_all(exp.Select):
                if inner.parent_select is select:
                    self.output(inner)
            if rows := self.input(select):
                scope = Scope(self.sql, self.catalog, select, rows)
                scope.check_supported()
                if scope.aggregates():
                    table = f"cells_{len(self.scans) + 1}"
                    self.scans.append(aggregate(scope, table, self.aggregates, self.parameters))
                else:
                    self._outputs[id(select)] = scope.projection()
                scope.mark_resolved()
            if select is not self.sql.tree:
                self.keep_names(select)
        return self._outputs.get(id(select))

    def keep_names(self, select: exp.Select) -> None:
        """An item with no alias is named after its text, and the query around it can see that."""
        for item in select.expressions:
            if not isinstance(item, (exp.Alias, exp.Column, exp.Star)) and "extent" in item.meta:
                start, stop = extent_of(item)
                if self.sql.text_of(item) != self.sql.text[start:stop]:
                    alias = f" AS {names.quote(trees.name_of(item, self.sql))} "
                    self.sql.edits.append(((stop, stop), alias))

    def input(self, select: exp.Select) -> Rows | None:
        """What a SELECT reads, if that is source rows."""
        if not (sources := [clause.this for clause in trees.from_clauses(select)]):
            return None
        if self.stored_table(sources[0]) == self.name:
            if any(map(trees.cte_of, sources)) or sources[0].args.get("joins"):
                raise needs_rows(self.catalog)
            return table_rows(self.catalog, sources[0], select.args.get("joins") or [])
        first, *others = map(self.derived_rows, sources)
        if others and (first or any(others)):
            raise needs_rows(self.catalog)
        return first

    def stored_table(self, source: exp.Expr) -> str | None:
        named = isinstance(source, exp.Table) and not trees.cte_of(source)
        return names.find(source.name, self.tables) if named else None

    def derived_rows(self, source: exp.Expr) -> Rows | None:
        if cte := trees.cte_of(source):
            rows = self.bracketed(cte.this)
            return rows and rows.aliased(cte).aliased(source)
        if table := self.stored_table(source.unnest()):
            raise QueryError(
                f"{table} cannot be read by itself here. Start FROM {self.name}, join only its "
                "lookups, and aggregate before any other join."
            )
        rows = self.bracketed(source)
        return rows and rows.aliased(source)

    def bracketed(self, node: exp.Expr) -> Rows | None:
        """Brackets can carry a LIMIT or a sample of their own."""
        if not isinstance(node, exp.Subquery):
            return self.output(node)
        rows = self.bracketed(node.this)
        if rows and any(value for key, value in node.args.items() if key not in ("this", "alias")):
            raise needs_rows(self.catalog)
        return rows
