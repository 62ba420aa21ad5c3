"""Turn an aggregate over source rows into one over cells."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from mrcube.definition.names import as_yaml, quote
from mrcube.errors import DefinitionError, QueryError
from mrcube.measures.base import Aggregate, Measure
from mrcube.measures.count import ROWS
from mrcube.measures.registry import APPROXIMATIONS, FUNCTIONS, SYNONYMS
from mrcube.query import needs
from mrcube.query.catalog import Catalog, flat, stored
from mrcube.sources.expressions import Expression
from mrcube.sources.flattening import flat_name
from mrcube.sources.syntax import extent_of, function_name

# With so many arguments, these give the same result however often a row is repeated.
_IDEMPOTENT = {
    **dict.fromkeys(["min", "max", "any_value", "approx_count_distinct"], 1),
    **dict.fromkeys(["bool_and", "bool_or", "bit_and", "bit_or"], 1),
    **dict.fromkeys(["arg_min", "arg_max", "min_by", "max_by"], 2),
}


@dataclass(frozen=True)
class Call:
    """An aggregate call, as SQL over the flat table."""

    function: str
    distinct: bool
    arguments: tuple[str, ...]
    condition: str | None  # from FILTER
    text: str

    @property
    def name(self) -> str:
        return SYNONYMS.get(self.function, self.function) + " distinct" * self.distinct


class Aggregates:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.rows = stored(catalog.layout.column_of(ROWS))

    @cached_property
    def stored(self) -> list[tuple[Aggregate, Any]]:
        """Each of the cube's aggregates, with the meaning of its arguments."""
        catalog = self.catalog

        def column(name: str) -> str:
            found = flat_name(name, catalog.columns.names, catalog.definition.name)
            head, _, member = name.partition(".")
            return flat(catalog.same_as(found)) if found else f"{flat(head)}.{quote(member)}"

        def meaning(argument: str) -> Any:
            return needs.meaning(
                needs.parsed(Expression.parse(argument, "").with_names(column)).tree
            )

        return [(each, tuple(map(meaning, each.arguments))) for each in catalog.layout.aggregates]

    def rewritten(self, call: Call, parameters: Mapping[str, Any]) -> str:
        """SQL over cells that gives the call's value, in the type that the call has."""
        if call.condition:
            needs.require(call.condition, self.catalog)
        if (measure := _measure(call.name, call.arguments)) and (
            text := self.rolled_up(measure, call, parameters)
        ):
            if measure.function:
                self.catalog.register(measure.function)
            return f"CAST({text} AS {self.type_of(call.text, parameters)})"
        idempotent = call.distinct or _IDEMPOTENT.get(call.function) == len(call.arguments)
        if idempotent and needs.is_available(call.text, self.catalog):
            return call.text
        raise QueryError(self.refusal(call, measure))

    def rolled_up(self, measure: Measure, call: Call, parameters: Mapping[str, Any]) -> str | None:
        columns = [
            self.per_cell(each, each.arguments, parameters) for each in measure.columns.values()
        ]
        if not (measure.roll_up and all(columns)):
            return None
        if call.condition:
            columns = [f"CASE WHEN {call.condition} THEN {column} END" for column in columns]
        return measure.roll_up.format(*columns)

    def find(self, wanted: Aggregate, arguments: tuple[str, ...]) -> Aggregate | None:
        meanings = tuple(needs.meaning(needs.parsed(argument).tree) for argument in arguments)
        return next(
            (each for each, m in self.stored if m == meanings and each.serves(wanted)), None
        )

    def per_cell(
        self, wanted: Aggregate, arguments: tuple[str, ...], parameters: Mapping[str, Any]
    ) -> str | None:
        """SQL for what each cell would store if the cube had this aggregate."""
        if found := self.find(wanted, arguments):
            return stored(self.catalog.layout.column_of(found))
        if len(arguments) != 1:
            return None
        (text,) = arguments
        if needs.is_available(text, self.catalog):
            if wanted.use(0) == "numbers":  # wide enough to be multiplied by a count
                if self.type_of(text, parameters).startswith(("DATE", "TIME", "INTERVAL")):
                    return None
                text = f"CAST({text} AS {self.type_of(f'sum({text})', parameters)})"
            return wanted.of_constant(f"({text})", self.rows)
        return self.per_branch(wanted, text, parameters)

    def per_branch(self, wanted: Aggregate, text: str, parameters: Mapping[str, Any]) -> str | None:
        """A CASE that chooses by dimensions makes one choice for a whole cell."""
        sql = needs.parsed(text)
        if not (results := _results(sql.tree.unnest())):
            return None
        type, edits = self.type_of(text, parameters), []
        for result in (result for result in results if not isinstance(result, exp.Null)):
            branch = sql.text_of(result)
            if needs.is_available(branch, self.catalog):
                branch = f"CAST({branch} AS {type})"
            elif type == "FLOAT" and self.type_of(branch, parameters) != type:
                return None  # the CASE would round each row's value
            if not (column := self.per_cell(wanted, (branch,), parameters)):
                return None
            edits.append((extent_of(result), f" {column} "))
        text = sql.edited(more=edits)
        return text if needs.is_available(text, self.catalog) else None

    def type_of(self, text: str, parameters: Mapping[str, Any]) -> str:
        if "$" in text:
            return self.catalog.type_with(text, parameters)
        return self.catalog.type_of(text)

    def refusal(self, call: Call, measure: Measure | None) -> str:
        arguments = ", ".join(map(needs.readable, call.arguments))
        written = f"{call.function}({'distinct ' * call.distinct}{arguments})"
        lacks = f"{self.catalog.definition.name} has no measure for {written}."
        if approximation := APPROXIMATIONS.get(call.name):
            function, template = approximation
            near = _measure(function, call.arguments[:1])
            instead = template.format(*map(needs.readable, call.arguments), "0.5")
            if near and all(self.find(each, each.arguments) for each in near.columns.values()):
                lacks += f" If an estimate will do, ask for {instead}."
            elif not measure:
                line = f"{function}({needs.readable(call.arguments[0])})"
                return (
                    f"{lacks} It cannot be rolled up exactly. Ask for {instead}, after you "
                    f"add{_line(line)}"
                )
        if measure and "$" in written:
            return f"{lacks} A measure has no parameters, so write the values into the SQL."
        if measure:
            return f"{lacks} Add{_line(written)}"
        return (
            f"{lacks} {call.function} cannot be rolled up from cells. A cube can store: "
            f"{', '.join(FUNCTIONS)}."
        )


def _line(measure: str) -> str:
    name = "_".join(re.findall(r"[^\W\d]\w*", measure)[:4]).lower()
    return f" this under `measures:`, and build again:\n  {name}: {as_yaml(measure)}"


def _measure(function: str, arguments: tuple[str, ...]) -> Measure | None:
    try:
        return FUNCTIONS[function](arguments) if function in FUNCTIONS else None
    except DefinitionError:
        return None


def _results(node: exp.Expr) -> list[exp.Expr]:
    """The values among which a CASE or an if() chooses."""
    if isinstance(node, exp.Case):
        return [
            *(branch.args["true"] for branch in node.args["ifs"]),
            *filter(None, [node.args.get("default")]),
        ]
    if isinstance(node, exp.If):
        return list(filter(None, [node.args["true"], node.args.get("false")]))
    return node.expressions[1:] if function_name(node) == "if" else []
