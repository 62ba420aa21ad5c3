"""Find things in SQL with sqlglot, and change them in the user's own text.

SQL is never printed back from its tree. The printer swaps functions and operators for what it
takes to be the same, and DuckDB does not always agree.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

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
Edit = tuple[Extent, str]


def _noting(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a parser's method note where in the text its result lies."""

    def noted(parser: DuckDBParser, *args: Any, **kwargs: Any) -> Any:
        first = parser._curr
        node = method(parser, *args, **kwargs)
        if node is not None and first:
            node.meta["extent"] = (first.start, parser._prev.end + 1)
        return node

    return noted


class _Parser(DuckDBParser):
    """Leaves each call as a name and arguments, whatever the function."""

    FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {n: DuckDBParser.FUNCTION_PARSERS[n] for n in _KEYWORD_ARGUMENTS}

    _parse_bitwise = _noting(DuckDBParser._parse_bitwise)
    _parse_disjunction = _noting(DuckDBParser._parse_disjunction)
    _parse_from = _noting(DuckDBParser._parse_from)
    _parse_function_call = _noting(DuckDBParser._parse_function_call)
    _parse_lambda = _noting(DuckDBParser._parse_lambda)
    _parse_join = _noting(DuckDBParser._parse_join)


@dataclass
class Sql:
    """Parsed text, and the changes to make to it. Raises ValueError if it does not parse."""

    text: str
    tokens: list[Token] = field(init=False)
    tree: exp.Expr = field(init=False)
    edits: list[Edit] = field(default_factory=list)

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

    def edited(self, extent: Extent | None = None, more: Iterable[Edit] = ()) -> str:
        """The text, or part of it, with its edits and some more. An edit hides those inside it."""
        position, end = extent or (0, len(self.text))
        pieces = []
        for (start, stop), text in sorted([*more, *self.edits], key=lambda e: (e[0][0], -e[0][1])):
            if position <= start and stop <= end:
                pieces += [self.text[position:start], text]
                position = stop
        return "".join([*pieces, self.text[position:end]])

    def text_of(self, node: exp.Expr, more: Iterable[Edit] = ()) -> str:
        return self.edited(extent_of(node), more)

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


def extent_of(node: exp.Expr) -> Extent:
    """Raises ValueError for a node that the parser made up, and that has no text of its own."""
    if isinstance(node, exp.Column) and "start" in node.parts[0].meta:
        return name_extent(*node.parts)
    if "extent" not in node.meta:
        raise ValueError(f"{node.sql('duckdb')} is written in a form that is not supported")
    return node.meta["extent"]


def name_extent(*identifiers: exp.Expr) -> Extent:
    """Where a run of dotted identifiers lies."""
    return identifiers[0].meta["start"], identifiers[-1].meta["end"] + 1


def function_name(node: exp.Expr) -> str | None:
    return node.name.lower() if isinstance(node, exp.Anonymous) else None
