"""What SQL over the flat table needs of the cube, and what to say when the cube lacks it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from sqlglot import exp

from mrcube.definition.names import as_sql, as_yaml
from mrcube.errors import QueryError
from mrcube.query.catalog import Catalog
from mrcube.sources.syntax import Sql, name_extent

parsed = lru_cache(1024)(Sql)
"""Shared, so never to be edited."""


def marked(texts: Iterable[str], mark: str) -> list[str]:
    """The flat (@) or stored (#) columns that pieces of rewritten SQL name."""
    columns = (column for text in texts for column in parsed(text).tree.find_all(exp.Column))
    found = (column.parts[0].name for column in columns)
    return list(dict.fromkeys(name[1:] for name in found if name.startswith(mark)))


def is_available(text: str, catalog: Catalog) -> bool:
    """Whether the expression is the same for all the rows of a base cell."""
    return all(column in catalog.hosts for column in marked([text], "@"))


def require(text: str, catalog: Catalog) -> None:
    for column in marked([text], "@"):
        if column not in catalog.hosts:
            listed = ", ".join(map(as_yaml, [*catalog.definition.dimensions, column]))
            raise QueryError(
                f"{column!r} is not a dimension of {catalog.definition.name}, so a query cannot "
                f"filter or group on it. Add it to the definition, and build again:\n"
                f"  dimensions: [{listed}]"
            )


def readable(text: str) -> str:
    """Rewritten SQL as a definition would have it."""
    sql, edits = parsed(text), []
    for column in sql.tree.find_all(exp.Column):
        name = column.parts[0].name.removeprefix("@")
        edits.append((name_extent(column.parts[0]), as_sql(name)))
    return sql.edited(more=edits)


def meaning(node: Any) -> Any:
    """Equal for expressions that differ only in brackets, case, or the order of + and *."""
    if isinstance(node, list):
        return tuple(map(meaning, node))
    if not isinstance(node, exp.Expr):
        return node
    if isinstance(node, exp.Paren):
        return meaning(node.this)
    if isinstance(node, exp.Identifier):
        return node.name.lower()
    if isinstance(node, exp.Anonymous):
        return node.name.lower(), meaning(node.expressions)
    if isinstance(node, (exp.Add, exp.Mul)):
        return node.key, *sorted(map(meaning, [node.this, node.expression]), key=repr)
    return node.key, *((key, meaning(value)) for key, value in sorted(node.args.items()) if value)
