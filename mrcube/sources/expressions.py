"""The SQL in a definition: what it reads, and whether it always gives the same result."""

from collections.abc import Callable
from dataclasses import dataclass

from mrcube.definition import names
from mrcube.errors import DefinitionError

_CLOCK = {
    *("now", "today", "ago", "transaction_timestamp", "get_current_time", "get_current_timestamp"),
    *("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
    *("current_localtime", "current_localtimestamp", "current_setting"),
}


@dataclass(frozen=True)
class Expression:
    key: str  # in the definition
    text: str
    references: tuple[tuple[str, tuple[int, int]], ...]  # each dotted name, and where it is

    @staticmethod
    def parse(text: str, key: str) -> "Expression":
        if column := names.column_in(text):
            _check_repeatable(text.strip().lower(), key)
            return Expression(key, text, ((column, (0, len(text))),))
        from sqlglot import exp

        from mrcube.sources.syntax import VOLATILE, Sql, function_name, name_extent

        try:
            sql = Sql(text)
        except ValueError as error:
            raise DefinitionError(f"{key}: {text!r} is not an SQL expression: {error}.") from None
        spreads = any(function_name(node) == "unnest" for node in sql.tree.walk())
        if spreads or sql.tree.find(exp.Query, exp.Window, exp.Alias, exp.Placeholder, exp.Star):
            raise DefinitionError(
                f"{key}: {text!r} must be a value of one row, with no subquery, window or alias. "
                "Use lookups for other tables."
            )
        for node in sql.tree.walk():
            name = function_name(node) or node.key.replace("current", "current_")
            from_today = name == "age" and len(node.expressions) == 1
            _check_repeatable(name, key, name in VOLATILE or from_today)
        parts = [column.parts[:2] for column in sql.tree.find_all(exp.Column)]
        found = [(".".join(p.name for p in some), name_extent(*some)) for some in parts]
        return Expression(key, text, tuple(sorted(found, key=lambda reference: reference[1])))

    @property
    def column(self) -> str | None:
        """The name, if the expression is nothing more."""
        return names.column_in(self.text)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.references]

    def with_names(self, sql_for: Callable[[str], str]) -> str:
        text = self.text
        for name, (start, stop) in reversed(self.references):
            text = text[:start] + sql_for(name) + text[stop:]
        return f"({text}\n)"  # the line end closes a trailing comment

    def conjuncts(self) -> list["Expression"]:
        from mrcube.sources.syntax import Sql

        return [Expression.parse(text, self.key) for text in Sql(self.text).conjuncts()]


def _check_repeatable(function: str, key: str, volatile: bool = False) -> None:
    if volatile or function in _CLOCK:
        raise DefinitionError(
            f"{key}: {function} changes from run to run, so a retried task or a later segment "
            "would disagree. Write a fixed value."
        )
