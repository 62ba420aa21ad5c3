"""Admit one SELECT, and give its parameters names that survive rewriting."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import duckdb
from sqlglot import exp
from sqlglot.tokens import TokenType

from mrcube.errors import QueryError
from mrcube.sources import sql
from mrcube.sources.syntax import Sql, function_name

MAX_LENGTH = 100_000
Parameters = Sequence[Any] | Mapping[str, Any] | None

_TABLE_FUNCTIONS = ("range", "generate_series", "unnest")


def admit(
    text: str, given: Parameters, database: duckdb.DuckDBPyConnection
) -> tuple[Sql, dict[str, Any]]:
    if len(text) > MAX_LENGTH:
        raise QueryError(
            f"the SQL is over {MAX_LENGTH:,} characters. Pass long lists as parameters."
        )
    try:
        with database.cursor() as cursor:
            statements = cursor.extract_statements(text)
        only_select = [statement.type for statement in statements] == [duckdb.StatementType.SELECT]
        parsed = Sql(text) if only_select else None
    except (duckdb.Error, ValueError) as error:
        raise QueryError(sql.reason(error)) from None
    if (
        not parsed
        or not isinstance(parsed.tree, (exp.Query, exp.Values))
        or parsed.tree.find(exp.Pivot, exp.Describe, exp.Summarize, exp.Show)
    ):
        raise QueryError("a cube answers one SELECT at a time, and no other statement or PIVOT.")
    for table in parsed.tree.find_all(exp.Table):
        if (
            not isinstance(table.this, exp.Identifier)
            and function_name(table.this) not in _TABLE_FUNCTIONS
        ):
            raise QueryError(
                f"a query can read only its cube, so {table.sql('duckdb')} is refused."
            )

    if isinstance(given, str) or not isinstance(given, Iterable | None):
        raise QueryError("give the parameters as a list or as a mapping.")
    listed = () if given is None else given
    pairs = listed.items() if isinstance(listed, Mapping) else enumerate(listed, 1)
    values = {str(name).lower(): value for name, value in pairs}
    wanted = {name.lower() for name in statements[0].named_parameters}
    if wanted - values.keys() or (values.keys() - wanted and not isinstance(given, Mapping)):
        raise QueryError(
            f"the SQL takes the parameters {sorted(wanted)}, and was given {sorted(values)}. Pass "
            "a list for ? and $1, or a mapping for $name."
        )
    parameters = {f"p{name}": value for name, value in values.items()}
    return (_named(parsed) if wanted else parsed), parameters


def _named(parsed: Sql) -> Sql:
    """Rewriting moves, repeats and drops text, so positions cannot stand for parameters."""
    count = 0
    for token, following in zip(parsed.tokens, [*parsed.tokens[1:], None]):
        if token.token_type in (TokenType.PLACEHOLDER, TokenType.QDCOLON):
            count += 1
            parsed.edits.append(((token.start, token.start + 1), f"$p{count} "))
        elif token.token_type == TokenType.PARAMETER and token.text == "$" and following:
            parsed.edits.append(((token.start, following.end + 1), f"$p{following.text.lower()}"))
    return Sql(parsed.edited())
