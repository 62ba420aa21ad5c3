"""Point one aggregating SELECT at cells: swap its FROM, and turn its calls into roll-ups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from mrcube.definition.names import quote, repeated
from mrcube.errors import QueryError
from mrcube.query import needs, trees
from mrcube.query.aggregates import Aggregates
from mrcube.query.catalog import stored
from mrcube.query.scope import Reference, Scope
from mrcube.query.top import Ranking, ranking_of
from mrcube.sources.syntax import extent_of


@dataclass(frozen=True)
class Scan:
    """The cells that one aggregation reads."""

    table: str  # in the rewritten SQL
    columns: list[str]  # of the flat table
    measures: list[str]  # of the region files
    filters: list[str]  # which the query applies itself, and which may rule cells out beforehand
    ranking: Ranking | None


def aggregate(
    scope: Scope, table: str, aggregates: Aggregates, parameters: Mapping[str, Any]
) -> Scan:
    nodes, where = list(scope.calls()), scope.select.args.get("where")
    calls = {id(node): scope.call(node) for node in nodes}
    outside = list(_outside_calls(scope, nodes))
    keys = [r.column.sql for clause, r in outside if clause in ("expressions", "group")]
    ranking = ranking_of(scope.select, calls, keys, aggregates, parameters)
    shown = _shown(scope, table, [reference for _, reference in outside], bool(nodes))
    filters, early = list(scope.rows.filters), list(scope.rows.filters)

    if ranking:
        # The filters pick cells beforehand, and the cells' leaders then stand for the table.
        if where:
            filters.append(scope.movable(where.this))
            scope.sql.edits.insert(0, (extent_of(where.this), " true "))
        shown = {name: stored("key") for name, text in shown.items() if text == ranking.key}
        types = (aggregates.type_of(call.text, parameters) for call in calls.values())
        rolled = [f"CAST(sum({stored('sum')}) AS {type})" for type in types]
        read, early = [*filters, stored(ranking.column)], []
    else:
        filters += [scope.flat(where.this)] if where else []
        rolled = [aggregates.rewritten(call, parameters) for call in calls.values()]
        read = [*shown.values(), *early, *rolled]
    for text in read:
        needs.require(text, scope.catalog)

    items = [f"{text} AS {quote(name)}" for name, text in shown.items()]
    items += ["*"] if nodes or not items else []
    condition = f" WHERE {' AND '.join(early)}" if early else ""
    cells = f" FROM (SELECT {', '.join(items)} FROM {stored(table)}{condition}) AS {table} "
    rolled = [f" {text} " for text in rolled]
    starts, stops = zip(*map(extent_of, trees.from_clauses(scope.select)))
    scope.sql.edits[:0] = [((min(starts), max(stops)), cells), *zip(map(extent_of, nodes), rolled)]
    return Scan(table, needs.marked(read, "@"), needs.marked(read, "#"), filters, ranking)


def _outside_calls(scope: Scope, calls: list[exp.Expr]) -> Iterator[tuple[str | None, Reference]]:
    """The input's columns that are named outside aggregate calls, each with its clause."""
    inside, aliases = {id(n) for call in calls for n in call.walk()}, trees.aliases(scope.select)
    for clause in trees.clauses(scope.select):
        # After grouping, a name that is also an alias is the alias or a column grouped on already.
        late = clause.arg_key in ("having", "order", "qualify")
        for reference in scope.references(clause):
            node = reference.node
            if id(node) not in inside and (
                node.table or not late or node.name.lower() not in aliases
            ):
                yield clause.arg_key, reference


def _shown(
    scope: Scope, table: str, references: list[Reference], has_calls: bool
) -> dict[str, str]:
    """The columns that the cells must show, by name, each as SQL over the flat table.

    They keep their names, so that DuckDB settles column against alias as it would on raw rows.
    """
    shown = {}
    if stars := list(filter(trees.is_star, scope.select.expressions)):
        if has_calls or not all(isinstance(star, exp.Star) for star in stars):
            raise QueryError("* cannot be used beside aggregates. List the columns.")
        if twice := repeated(column.name for column in scope.rows.columns):
            raise QueryError(f"* gives two columns named {twice!r}. List the columns.")
        shown = {column.name: column.sql for column in scope.rows.columns}
    for reference in references:
        node, column = reference.node, reference.column
        unique = scope.rows.named(column.name) == column
        name = column.name if unique else f"{column.table}.{column.name}"
        shown[name] = column.sql
        if node.table:
            alias = f" AS {quote(node.name)}" if node.parent is scope.select else ""
            whole = reference.extent == extent_of(node)
            scope.sql.edits.append((reference.extent, f" {table}.{quote(name)}{alias * whole} "))
    return shown
