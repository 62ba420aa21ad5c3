"""Rule out segments and row groups by the least and greatest value that a column has in them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from mrcube.errors import QueryError
from mrcube.query import needs
from mrcube.query.catalog import Catalog, run
from mrcube.sources.sql import Stream
from mrcube.sources.syntax import Sql, extent_of, function_name

_CONSTANT = (
    *(exp.Literal, exp.Placeholder, exp.Neg, exp.Add, exp.Sub, exp.Paren, exp.Cast, exp.DataType),
    *(exp.Interval, exp.Var, exp.Anonymous, exp.CurrentDate, exp.CurrentTimestamp),
    exp.DataTypeParam,
)
# For `column OP value`, the tests on the least and on the greatest that a range must pass.
_TESTS = {
    exp.EQ: ("<=", ">="),
    exp.LT: ("<", None),
    exp.LTE: ("<=", None),
    exp.GT: (None, ">"),
    exp.GTE: (None, ">="),
}
_MIRRORED = {exp.EQ: exp.EQ, exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


class Pruner:
    def __init__(
        self, catalog: Catalog, filters: Sequence[str], column: str, parameters: Mapping[str, Any]
    ) -> None:
        self.catalog, self.column, self.parameters = catalog, column, parameters
        self.type = catalog.columns.field(column).type
        tests = [self._test(sql, sql.tree) for sql in map(needs.parsed, filters)]
        # Statistics leave NaN out, so they do not bound floats.
        self.condition = (
            "" if pa.types.is_floating(self.type) else " AND ".join(filter(None, tests))
        )

    def kept(self, least: Sequence[Any], greatest: Sequence[Any]) -> list[bool]:
        """Whether each range may hold a row that passes the filters. None is an unknown bound."""
        try:
            ranges = pa.table(
                {"least": pa.array(least, self.type), "greatest": pa.array(greatest, self.type)}
            )
            with self.catalog.database.cursor() as cursor:
                cursor.register("ranges", Stream(ranges))
                text = f"SELECT coalesce({self.condition or 'true'}, true) FROM ranges"
                return run(cursor, text, self.parameters).column(0).to_pylist()
        except (QueryError, pa.ArrowException):  # a bound need not be a value that any row has
            return [True] * len(least)

    def _test(self, sql: Sql, node: exp.Expr) -> str | None:
        node = node.unnest()
        if isinstance(node, (exp.And, exp.Or)):
            tests = [self._test(sql, part) for part in node.flatten()]
            return _joined(tests, isinstance(node, exp.And))
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            ends = ((exp.GTE, node.args["low"]), (exp.LTE, node.args["high"]))
            return _joined([self._compared(sql, node.this, kind, end) for kind, end in ends], True)
        if isinstance(node, exp.In) and len(node.expressions) < 100:
            return _joined(
                [self._compared(sql, node.this, exp.EQ, v) for v in node.expressions], False
            )
        if (kind := type(node)) in _TESTS:
            direct = self._compared(sql, node.this, kind, node.expression)
            return direct or self._compared(sql, node.expression, _MIRRORED[kind], node.this)
        return None

    def _compared(self, sql: Sql, side: exp.Expr, kind: Any, value: exp.Expr) -> str | None:
        column = self._rising(side)
        if not column or not all(isinstance(node, _CONSTANT) for node in value.walk()):
            return None
        # Against a number, text is cast, and loses its order.
        text = value.is_string or isinstance(self.parameters.get(value.name), str)
        if self.type == pa.string() and not (
            text and isinstance(value, (exp.Literal, exp.Placeholder))
        ):
            return None
        # Against an instant, a wall-clock time is cast too, and in spring that is out of order.
        if pa.types.is_timestamp(self.type) and not self.type.tz:
            instant = "ZONE" in self.catalog.type_with(sql.text_of(value), self.parameters)
            if instant and self.catalog.definition.timezone != "UTC":
                return None
        tests = [
            f"{sql.text_of(side, [(extent_of(column), bound)])} {operator} {sql.text_of(value)}"
            for bound, operator in zip(('"least"', '"greatest"'), _TESTS[kind])
            if operator
        ]
        return _joined(tests, True)

    def _rising(self, node: exp.Expr) -> exp.Column | None:
        """The column, if the expression is that column or never falls as it rises."""
        node = node.unnest()
        if isinstance(node, exp.Column):
            return node if node.name == f"@{self.column}" and not node.table else None
        # A clock that is put back can make a later instant an earlier day.
        if not pa.types.is_temporal(self.type) or (
            getattr(self.type, "tz", None) and self.catalog.definition.timezone != "UTC"
        ):
            return None
        if isinstance(node, exp.Cast) and node.to.is_type("date"):
            return self._rising(node.this) if isinstance(node.this, exp.Column) else None
        if function_name(node) == "year" or (
            function_name(node) == "date_trunc" and node.expressions[0].is_string
        ):
            return self._rising(node.expressions[-1])
        return None


def _joined(tests: Sequence[str | None], all_of: bool) -> str | None:
    """None stands for a test that rules nothing out."""
    known = list(filter(None, tests))
    if not known or (not all_of and len(known) < len(tests)):
        return None
    return "(" + (" AND " if all_of else " OR ").join(known) + ")"
