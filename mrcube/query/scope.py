"""One SELECT over source rows: what its names mean, and its expressions over the flat table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from mrcube.errors import QueryError
from mrcube.query import needs, trees
from mrcube.query.aggregates import Call
from mrcube.query.catalog import Catalog
from mrcube.query.rows import Column, Rows
from mrcube.sources.syntax import VOLATILE, Extent, Sql, function_name

_UNSUPPORTED = (
    *(exp.PositionalColumn, exp.TableSample, exp.WithinGroup, exp.Lateral, exp.AggFunc),
    exp.Comprehension,  # its variable would pass for a column
)
_BY_NAME = ("columns", "struct_pack", "struct_insert", "struct_update", "alias")  # we rename them
_SPREADING = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
_RESOLVED = "resolved"  # marks a reference that an inner SELECT has taken for its own


@dataclass(frozen=True)
class Reference:
    node: exp.Column
    column: Column
    extent: Extent


def needs_rows(catalog: Catalog) -> QueryError:
    return QueryError(
        f"this needs the source rows of {catalog.definition.name}, and a cube keeps only their "
        "aggregates. Aggregate them first, with GROUP BY or DISTINCT on dimensions."
    )


@dataclass(frozen=True)
class Scope:
    sql: Sql
    catalog: Catalog
    select: exp.Select
    rows: Rows

    @cached_property
    def _own(self) -> set[int]:
        return set(map(id, trees.own_nodes(self.select)))

    @cached_property
    def _aliases(self) -> set[str]:
        return trees.aliases(self.select)

    def _is_nested(self, node: exp.Expr) -> bool:
        """Whether it is in a subquery. Asking for its SELECT would climb a long OR each time."""
        return id(node) not in self._own and node.parent_select is not self.select

    def check_supported(self) -> None:
        for node in trees.own_nodes(self.select):
            method = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func)
            if method or isinstance(node, _UNSUPPORTED) or function_name(node) in _BY_NAME:
                raise QueryError(
                    f"{node.sql('duckdb')} is not supported on source rows. Write it out plainly."
                )
        for clause in trees.clauses(self.select):
            for node in clause.walk() if clause.arg_key != "order" else ():
                if function_name(node) in VOLATILE:
                    raise QueryError(
                        f"{node.name}() differs for each source row, and a cube has no source "
                        "rows. Call it in an outer query, on the aggregated result."
                    )
                if (
                    self._is_nested(node)
                    and self._is_aggregate(node)
                    and any(self.references(node))
                ):
                    raise QueryError(
                        f"{node.sql('duckdb')} aggregates the outer query's rows from inside a "
                        "subquery. Move it out of the subquery."
                    )

    def _is_aggregate(self, node: exp.Expr) -> bool:
        name = function_name(node)
        return bool(name and self.catalog.is_aggregate(name, len(trees.arguments(node))))

    def calls(self) -> Iterator[exp.Expr]:
        """The aggregate calls, each with its FILTER. Window functions are not among them."""
        for node in trees.own_nodes(self.select):
            if self._is_aggregate(node):
                call = trees.wrapper(node, exp.Filter) or node
                if not trees.wrapper(call, exp.Window):
                    yield call

    def aggregates(self) -> bool:
        """Whether the result no longer has a row for each source row."""
        clauses = self.select.args
        if clauses.get("group") or clauses.get("having") or list(self.calls()):
            return True
        if any(isinstance(node, exp.Window) for node in trees.own_nodes(self.select)):
            return False
        if distinct := clauses.get("distinct"):
            return not distinct.args.get("on")
        return trees.is_a_set(self.select) and trees.is_plain(self.select)

    def references(self, root: exp.Expr, rows: Rows | None = None) -> Iterator[Reference]:
        """The input's columns that are named under a node."""
        rows = rows or self.rows
        for node in root.find_all(exp.Column):
            hidden = self._is_nested(node) and trees.is_hidden(node, self.select)
            if hidden or node.is_star or _RESOLVED in node.meta:
                continue
            name = node.name.lower()
            if found := rows.resolve(node):
                yield Reference(node, *found)
            elif not node.table and rows.has_table(name) and name not in self._aliases:
                raise needs_rows(self.catalog)  # the whole row, as a struct

    def mark_resolved(self) -> None:
        for reference in [r for c in trees.clauses(self.select) for r in self.references(c)]:
            reference.node.meta[_RESOLVED] = True

    def flat(self, node: exp.Expr, earlier: Rows | None = None) -> str:
        """An expression as SQL over the flat table. `earlier` are aliases that it may use."""
        found = [*self.references(node), *(self.references(node, earlier) if earlier else ())]
        return self.sql.text_of(node, [(each.extent, each.column.sql) for each in found])

    def movable(self, node: exp.Expr, earlier: Rows | None = None) -> str:
        """As `flat`, for text that will run elsewhere, where no other name means the same."""
        text = self.flat(node, earlier)
        unsure = [r.node for r in self.references(node) if self._is_nested(r.node)]
        outside = needs.parsed(text).tree.walk(prune=lambda each: isinstance(each, exp.Select))
        loose = [each for each in outside if isinstance(each, exp.Column)]
        for column in (*(c for c in unsure if not c.table), *loose):
            if not column.parts[0].name.startswith("@"):
                raise QueryError(
                    f"{column.sql('duckdb')} is not plainly a column of the table. Write it as "
                    "table.column, or write out the expression that it stands for."
                )
        return text if isinstance(node, exp.Column) else f"({text})"

    def projection(self) -> Rows:
        """The result of a SELECT that only filters and computes."""
        for node in trees.own_nodes(self.select):
            if isinstance(node, (exp.Window, exp.Unnest)) or function_name(node) in _SPREADING:
                raise needs_rows(self.catalog)
        if not trees.is_plain(self.select):
            raise needs_rows(self.catalog)
        columns: list[Column] = []
        for item in self.select.expressions:
            if trees.is_star(item):
                columns += self._starred(item)
            else:
                name = trees.name_of(item, self.sql)
                columns.append(Column("", name, self.movable(item.unalias(), Rows(tuple(columns)))))
        filters = self.rows.filters
        if where := self.select.args.get("where"):
            filters += (self.movable(where.this, Rows(tuple(columns))),)
        return Rows(tuple(columns), filters)

    def _starred(self, item: exp.Expr) -> list[Column]:
        star, table = item.find(exp.Star), item.text("table").lower()
        if not star or any(value for key, value in star.args.items() if key != "except_"):
            raise QueryError(
                f"{item.sql('duckdb')} is not supported on source rows. List the columns."
            )
        excluded = {column.name.lower() for column in star.args.get("except_") or ()}
        chosen = (c for c in self.rows.columns if (c.table == table if table else not c.shadowed))
        return [column for column in chosen if column.name.lower() not in excluded]

    def call(self, node: exp.Expr) -> Call:
        function, condition = node, None
        if isinstance(node, exp.Filter):
            function, condition = node.this, self.movable(node.expression.this)
        arguments = trees.arguments(function)
        ordered = [each for each in arguments if isinstance(each, exp.Order)]
        marks = [*function.expressions, *(each.this for each in ordered)]
        return Call(
            function="ordered " * bool(ordered) + function.name.lower(),
            distinct=any(isinstance(each, exp.Distinct) for each in marks),
            arguments=tuple("*" if a.is_star else self.flat(a) for a in arguments if not ordered),
            condition=condition,
            text=self.movable(node),
        )
