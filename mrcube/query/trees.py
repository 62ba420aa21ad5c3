"""Questions about sqlglot's trees that do not depend on any cube."""

from collections.abc import Iterator

import duckdb
from sqlglot import exp

from mrcube.sources.syntax import Sql, extent_of

_PLAIN_CLAUSES = {"expressions", "from_", "joins", "where", "order"}


def own_nodes(select: exp.Select) -> Iterator[exp.Expr]:
    """The nodes of a SELECT, without those of its subqueries."""
    nested = (exp.Select, exp.SetOperation)
    return select.walk(prune=lambda node: node is not select and isinstance(node, nested))


def clauses(select: exp.Select) -> list[exp.Expr]:
    """The parts of a SELECT that can name its input's columns."""
    return [c for c in select.iter_expressions() if c.arg_key not in ("from_", "joins", "with_")]


def from_clauses(select: exp.Select) -> list[exp.Expr]:
    """FROM, and then each JOIN."""
    return list(filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())]))


def is_plain(select: exp.Select) -> bool:
    """Whether its clauses do no more than filter, compute and sort."""
    return not any(value for key, value in select.args.items() if key not in _PLAIN_CLAUSES)


def is_star(item: exp.Expr) -> bool:
    return item.is_star and not isinstance(item, exp.Subquery)


def aliases(select: exp.Select) -> set[str]:
    return {item.alias.lower() for item in select.expressions if isinstance(item, exp.Alias)}


def arguments(call: exp.Expr) -> list[exp.Expr]:
    spread = (a.expressions if isinstance(a, exp.Distinct) else [a] for a in call.expressions)
    return [argument for some in spread for argument in some]


def wrapper(node: exp.Expr, kind: type[exp.Expr]) -> exp.Expr | None:
    """The FILTER or OVER that follows a call."""
    return node.parent if isinstance(node.parent, kind) and node.arg_key == "this" else None


def cte_of(table: exp.Expr) -> exp.CTE | None:
    """The CTE that a table's name means. Each sees those before it, and itself if recursive."""
    if not isinstance(table, exp.Table) or table.db:
        return None
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (node.index or 0) + bool(parent.args.get("recursive"))]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        for cte in visible:
            if cte.alias.lower() == table.name.lower():
                return cte
        node = parent
    return None


def feeds_a_select(select: exp.Select) -> bool:
    node = select.parent
    while isinstance(node, exp.Subquery):
        node = node.parent
    return isinstance(node, (exp.From, exp.CTE))


def is_a_set(select: exp.Select) -> bool:
    """Whether the place where a SELECT stands takes no notice of repeated rows."""
    node: exp.Expr = select
    while isinstance(node.parent, exp.Subquery) and node.parent.is_wrapper:
        node = node.parent
    if isinstance(node.parent, exp.SetOperation):
        return bool(node.parent.args.get("distinct"))
    return node.arg_key == "query" or isinstance(node.parent, (exp.Exists, exp.Any, exp.All))


def name_of(item: exp.Expr, sql: Sql) -> str:
    """The name that DuckDB gives an item of a SELECT, as the user wrote it."""
    if isinstance(item, (exp.Alias, exp.Column)):
        return item.output_name
    return duckdb.SQLExpression(sql.text[slice(*extent_of(item))]).get_name()


def is_hidden(column: exp.Column, select: exp.Select) -> bool:
    """Whether a subquery between the SELECT and the column has that table or column of its own."""
    inner = column.parent_select
    while inner and inner is not select:
        for source in (clause.this for clause in from_clauses(inner)):
            offered = [source.alias_or_name] if column.table else _columns(source)
            if (column.table or column.name).lower() in map(str.lower, offered):
                return True
        inner = inner.parent_select
    return False


def _columns(source: exp.Expr) -> list[str]:
    """Those columns of a FROM item that the text itself shows."""
    named = cte_of(source) or source
    query = named.this.unnest() if isinstance(named, (exp.CTE, exp.Subquery)) else None
    selected = query.named_selects if isinstance(query, exp.Query) else []
    return source.alias_column_names or named.alias_column_names or selected
