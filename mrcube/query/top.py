"""GROUP BY key ORDER BY sum(x) DESC LIMIT k, from a top_n measure on the key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlglot import exp

from mrcube.engine.arrays import whole
from mrcube.errors import QueryError
from mrcube.measures.top import Top
from mrcube.query import needs
from mrcube.query.aggregates import Aggregates, Call

APPROXIMATE = "approx_sum"


@dataclass(frozen=True)
class Ranking:
    aggregate: Top
    key: str  # as SQL over the flat table
    column: str
    count: int
    ties_matter: bool
    approximate: bool

    def leaders(self, cells: pa.ChunkedArray) -> pa.Table:
        table, proven = self.aggregate.leaders(whole(cells), self.count, self.ties_matter)
        if not (proven or self.approximate):
            raise QueryError(
                f"{self.column} keeps {self.aggregate.n} keys a cell, and here they do not prove "
                f"the top {self.count}. Raise its n and build again, ask for fewer, or write "
                f"{APPROXIMATE}() in place of sum() to accept an estimate."
            )
        return table


def ranking_of(
    select: exp.Select,
    calls: dict[int, Call],
    keys: list[str],
    aggregates: Aggregates,
    parameters: Mapping[str, Any],
) -> Ranking | None:
    """How top_n answers this SELECT. `keys` are the columns that it selects or groups on."""
    values = {_summed(call) for call in calls.values()}
    if (
        len(set(keys)) != 1
        or needs.is_available(keys[0], aggregates.catalog)
        or len(values) != 1
        or None in values
    ):
        return None
    arguments = (keys[0], str(values.pop()))
    found = aggregates.find(Top(arguments, 1), arguments)
    if not isinstance(found, Top):
        return None
    column = aggregates.catalog.layout.column_of(found)
    order, limit, offset = (select.args.get(clause) for clause in ("order", "limit", "offset"))
    count = _number(limit and limit.expression, parameters)
    skipped = _number(offset.expression, parameters) if offset else 0
    first = order.expressions[0] if order else None
    if (
        not (order and limit and first)
        or not first.args.get("desc")
        or first.args.get("nulls_first")
        or id(_item(first.this, select)) not in calls
        or count is None
        or skipped is None
        or limit.args.get("limit_options")
        or not _groups_by_a_column(select)
        or any(select.args.get(clause) for clause in ("having", "qualify", "distinct"))
        or select.find(exp.Window)
    ):
        key, value = map(needs.readable, arguments)
        raise QueryError(
            f"{key} is not a dimension, so the cube knows only its top keys, from {column}. Write: "
            f"GROUP BY {key} ORDER BY sum({value}) DESC LIMIT k, with no HAVING."
        )
    approximate = all(call.function == APPROXIMATE for call in calls.values())
    return Ranking(found, keys[0], column, count + skipped, len(order.expressions) > 1, approximate)


def _number(node: exp.Expr | None, parameters: Mapping[str, Any]) -> int | None:
    """A whole number, written out or passed as a parameter."""
    value = parameters.get(node.name) if isinstance(node, exp.Placeholder) else None
    return int(node.name) if node and node.is_int else value if isinstance(value, int) else None


def _summed(call: Call) -> str | None:
    if call.condition or call.distinct:
        return None
    if call.name == "count" and call.arguments in ((), ("*",), ("1",)):
        return "1"
    return call.arguments[0] if call.name in ("sum", APPROXIMATE) else None


def _item(node: exp.Expr, select: exp.Select) -> exp.Expr:
    """The expression behind an ordinal or an alias."""
    if node.is_int:
        return select.expressions[int(node.name) - 1].unalias()
    bare = isinstance(node, exp.Column) and not node.table
    return next(
        (i.this for i in select.expressions if bare and i.alias.lower() == node.name.lower()), node
    )


def _groups_by_a_column(select: exp.Select) -> bool:
    if not (clause := select.args.get("group")):
        return False
    if clause.args.get("all"):
        terms = [item.unalias() for item in select.expressions if not item.find(exp.Anonymous)]
    else:
        terms = [_item(term, select) for term in clause.expressions]
    return bool(terms) and all(isinstance(term, exp.Column) for term in terms)
