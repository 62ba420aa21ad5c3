"""Find things in SQL with sqlglot, and change them in the user's own text.

SQL is never printed back from its tree. The printer swaps functions and operators for what it
takes to be the same, and DuckDB does not always agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokens import Token, TokenType

VOLATILE = {
    *("random", "setseed", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "currval"),
    *("setval", "stats", "vector_type", "sleep_ms", "pg_sleep", "write_log"),
}
"""Functions that do not give equal rows equal results."""

_KEYWORD_ARGUMENTS = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "OVERLAY")
_OPEN = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE}
_CLOSE = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END}

Extent = tuple[int, int]


class _Parser(DuckDBParser):
    """Leaves calls as a name and arguments, and notes where clauses lie in the text."""

    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {n: DuckDBParser.FUNCTION_PARSERS[n] for n in _KEYWORD_ARGUMENTS}

    def _noting(self, method: str, *args: object, **kwargs: object) -> exp.Expr | None:
        first = self._curr
        node = getattr(super(), method)(*args, **kwargs)
        if node is not None:
            node.meta[method] = (first.start, self._prev.end + 1)
        return node

    def _parse_expression(self) -> exp.Expr | None:
        return self._noting("_parse_expression")

    def _parse_disjunction(self) -> exp.Expr | None:
        return self._noting("_parse_disjunction")

    def _parse_function_call(self, *args: object, **kwargs: object) -> exp.Expr | None:
        first = self._curr
        node = super()._parse_function_call(*args, **kwargs)  # type: ignore[arg-type]
        call = node
        while isinstance(call, (exp.Window, exp.Filter)):
            call = call.this
        if node is not None and call is not None:
            call.meta["call"] = (first.start, self._prev.end + 1)
        return node


@dataclass
class Sql:
    """Parsed text, and the changes to make to it. Raises ValueError if it does not parse."""

    text: str
    tokens: list[Token] = field(init=False)
    tree: exp.Expr = field(init=False)
    edits: list[tuple[int, int, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        dialect = DuckDB()
        try:
            self.tokens = dialect.tokenize(self.text)
            trees = _Parser(dialect=dialect).parse(self.tokens, self.text)
        except ParseError as error:
            first = error.errors[0] if error.errors else {"description": error, "highlight": ""}
            raise ValueError(f"{first['description']}, near {first['highlight']!r}") from None
        except (SqlglotError, RecursionError) as error:
            raise ValueError(str(error)) from None
        statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
        if len(statements) != 1:
            raise ValueError("expected exactly one statement")
        self.tree = statements[0]

    def replace(self, extent: Extent, text: str) -> None:
        self.edits.append((*extent, text))

    def edited(self, extent: Extent | None = None) -> str:
        """The text, or part of it, with the changes made. One change hides those inside it."""
        position, end = extent or (0, len(self.text))
        pieces = []
        for start, stop, text in sorted(self.edits, key=lambda e: (e[0], e[0] != e[1], -e[1])):
            if position <= start and stop <= end:
                pieces += [self.text[position:start], text]
                position = stop
        return "".join([*pieces, self.text[position:end]])

    def conjuncts(self) -> Iterator[str]:
        """The text of each condition that an outermost AND joins."""
        start = depth = between = 0
        for token in self.tokens if isinstance(self.tree, exp.And) else ():
            depth += (token.token_type in _OPEN) - (token.token_type in _CLOSE)
            between += not depth and token.token_type == TokenType.BETWEEN
            if not depth and token.token_type == TokenType.AND:
                if not between:
                    yield self.text[start : token.start]
                    start = token.end + 1
                between = 0
        yield self.text[start:]


def name_extent(*identifiers: exp.Expr) -> Extent:
    """Where a run of dotted identifiers lies."""
    return identifiers[0].meta["start"], identifiers[-1].meta["end"] + 1


def function_name(node: exp.Expr) -> str | None:
    return node.name.lower() if isinstance(node, exp.Anonymous) else None
