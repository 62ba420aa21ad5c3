"""What a definition asks of its tables, as far as that is known before they are opened."""

from collections.abc import Iterable
from itertools import chain

import pyarrow as pa
from msgspec.structs import replace

from mrcube.definition import names
from mrcube.definition.model import Definition
from mrcube.definition.names import quote
from mrcube.engine.arrays import to_numpy, whole
from mrcube.errors import DefinitionError
from mrcube.measures.layout import Layout
from mrcube.sources import types
from mrcube.sources.expressions import Expression
from mrcube.sources.flattening import calculate, within
from mrcube.sources.table import Request, Window


class Usage:
    def __init__(
        self, definition: Definition, window: Window | None, pinned: pa.Schema | None
    ) -> None:
        self.definition, self.window, self.pinned = definition, window, pinned
        self.layout = Layout.of(definition)
        self.computed = {
            n: Expression.parse(s, f"columns.{n}") for n, s in definition.columns.items()
        }
        self.arguments = {
            argument: Expression.parse(argument, f"measures.{measure}")
            for aggregate, measure in self.layout.measures.items()
            for argument in aggregate.arguments
        }
        condition = definition.source.filter
        self.filter = Expression.parse(condition, "source.filter") if condition else None

    def request(self, table: str) -> Request:
        """What is asked of one table. Names are not bound yet, so a bare one may be any table's."""
        definition = self.definition
        keys = [n for each in definition.lookups.values() for n in chain(*each.keys.items())]
        uses: dict[str, list[str]] = {"numbers": [], "order": [], "identity": keys}
        uses["identity"] += [*definition.dimensions, *definition.derived]
        uses["order"] += filter(None, [definition.partition])
        for expression in filter(None, [*self.computed.values(), self.filter]):
            uses["order"] += expression.names
        for aggregate in self.layout.aggregates:
            for position, argument in enumerate(aggregate.arguments):
                expression = self.arguments[argument]
                uses[aggregate.use(position) if expression.column else "order"] += expression.names

        def own(listed: Iterable[str]) -> frozenset[str]:
            return frozenset(name.lower().removeprefix(f"{table.lower()}.") for name in listed)

        used = own(name for listed in uses.values() for name in listed)
        prefix = "" if table == definition.name else f"{table.lower()}."
        pinned = {field.name.lower(): field.type for field in self.pinned or ()}
        return Request(
            chunk_rows=definition.build.mapper_input_rows,
            used=used,
            numbers=own(uses["numbers"]),
            computed=own(uses["order"]),
            pinned={name: pinned[prefix + name] for name in used if prefix + name in pinned},
            window=None if prefix else self.window,
        )

    def prune(self, folders: pa.Table) -> Iterable[int]:
        """Apply those conditions that the key=value columns alone can decide."""
        known, computed = {name.lower() for name in folders.column_names}, {}
        for name, expression in self.computed.items():
            if known.issuperset(map(str.lower, expression.names)):
                computed[name] = expression.with_names(quote)
                known.add(name.lower())
        conditions = [
            condition.with_names(quote)
            for condition in (self.filter.conjuncts() if self.filter else ())
            if known.issuperset(map(str.lower, condition.names))
        ]
        rows = folders.append_column("__file", pa.array(range(len(folders))))
        try:
            rows = calculate(rows, computed, " AND ".join(conditions), self.definition.timezone)
        except ValueError:  # binding reports a bad expression, and a task a bad value
            return range(len(folders))
        if self.window and (column := names.find(self.window.column, rows.column_names)):
            check_partition(rows[column].type, column)
            rows = within(rows, replace(self.window, column=column))
        return to_numpy(whole(rows["__file"]))


def check_partition(type: pa.DataType, name: str) -> None:
    if not (pa.types.is_date(type) or pa.types.is_timestamp(type)):
        raise DefinitionError(
            f"partition: {name!r} is {types.name_of(type)}, not a date or a timestamp. Give its "
            "type under source.types, or compute one under columns."
        )
