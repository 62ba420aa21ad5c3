"""Bind a definition to its tables: which columns to read, join and compute, and their types."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from mrcube.definition import names
from mrcube.definition.model import Definition
from mrcube.definition.names import quote
from mrcube.errors import DefinitionError
from mrcube.sources import lookups, sql, types
from mrcube.sources.expressions import Expression
from mrcube.sources.flattening import FlatPlan, Snapshot, flat_name
from mrcube.sources.opening import open_table
from mrcube.sources.table import Table, Window
from mrcube.sources.usage import Usage, check_partition
from mrcube.storage import files


def plan_flat_table(
    definition: Definition, window: Window | None, pinned: pa.Schema | None, scratch: str
) -> tuple[Table, FlatPlan]:
    """Open the source and the lookups, and check every name and expression against them."""
    usage = Usage(definition, window, pinned)
    source = open_table(definition.source, "source", usage.request(definition.name), usage.prune)
    return source, _Binder(usage).bind(source, scratch)


class _Binder:
    def __init__(self, usage: Usage) -> None:
        self.usage, self.definition = usage, usage.definition
        self.types: dict[str, pa.DataType] = {}  # of the flat table's columns so far
        self.needed: set[str] = set()

    def bind(self, source: Table, scratch: str) -> FlatPlan:
        definition = self.definition
        self.types = {field.name: field.type for field in source.schema}
        tables, left_keys = {}, {}
        for name, lookup in definition.lookups.items():
            key = f"lookups.{name}"
            left_keys[name] = tuple(self.column(left, f"{key}.keys") for left in lookup.keys)
            tables[name] = open_table(lookup, key, self.usage.request(name))
            self.types |= {f"{name}.{field.name}": field.type for field in tables[name].schema}
        computed = {
            name: self.compute(name, expression) for name, expression in self.usage.computed.items()
        }
        schema = pa.schema(self.types)
        dimensions = tuple(self.column(name, "dimensions") for name in definition.dimensions)
        derived = {name: self.column(name, "derived") for name in definition.derived}
        arguments = {}
        for number, (text, expression) in enumerate(self.usage.arguments.items()):
            if expression.column:
                arguments[text] = self.column(expression.column, expression.key)
            else:
                arguments[text] = name = f"__argument{number}"
                computed[name] = self.compute(name, expression)
        condition = self.compute("__filter", self.usage.filter) if self.usage.filter else None
        if self.usage.filter and self.types["__filter"] != pa.bool_():
            raise DefinitionError(
                "source.filter: this is not a condition. Write one such as x > 0."
            )
        partition = definition.partition and self.column(definition.partition, "partition")
        if partition:
            check_partition(self.types[partition], partition)
        self.check_types(dimensions, arguments)

        joins = self.joins(tables, left_keys, scratch)
        return FlatPlan(
            schema=schema,
            used=pa.schema((n, t) for n, t in self.types.items() if n in self.needed | {*computed}),
            read=tuple(name for name in source.schema.names if name in self.needed),
            joins=joins,
            computed=computed,
            filter=condition,
            timezone=definition.timezone,
            partition=partition,
            dimensions=dimensions,
            arguments=arguments,
            snapshots=_snapshots(derived, dimensions, joins),
        )

    def column(self, name: str, key: str) -> str:
        found = flat_name(name, self.types, self.definition.name)
        alike = [column for column in self.types if column.lower().endswith(f".{name.lower()}")]
        if not found and alike:
            raise DefinitionError(f"{key}: {name!r} could be {' or '.join(alike)}. Say which.")
        found = found or names.require(name, self.types, key)
        self.needed.add(found)
        return found

    def compute(self, name: str, expression: Expression) -> str:
        """Add a computed column, and give its SQL over the flat table's own names."""
        if names.find(name, self.types):
            raise DefinitionError(
                f"{expression.key}: the source has such a column. Rename this one."
            )

        def sql_for(reference: str) -> str:
            column, _, member = reference.partition(".")
            if pa.types.is_struct(self.types.get(names.find(column, self.types) or "", pa.null())):
                return ".".join(
                    map(quote, filter(None, [self.column(column, expression.key), member]))
                )
            return quote(self.column(reference, expression.key))

        text = expression.with_names(sql_for)
        empty = pa.schema([("__row", pa.int64()), *((n, self.types[n]) for n in self.needed)])
        try:
            result = sql.evaluate(
                f"SELECT {text}, __row FROM rows", empty.empty_table(), self.definition.timezone
            )
        except ValueError as error:
            grouped = "__row" in str(error) and "GROUP BY" in str(error)
            advice = "this must be a value of one row. Put aggregates under measures."
            raise DefinitionError(f"{expression.key}: {advice if grouped else error}") from None
        if result.schema.types[0] == pa.null():  # as for a source column that is NULL throughout
            self.types[name] = pa.string()
            return f"{text}::VARCHAR"
        self.types[name] = types.normal(result.schema.types[0])
        return text

    def check_types(self, dimensions: Iterable[str], arguments: dict[str, str]) -> None:
        keys = {name: self.usage.arguments[text].key for text, name in arguments.items()}
        for name, key in (keys | dict.fromkeys(dimensions, "dimensions")).items():
            if not types.is_scalar(self.types[name]):
                raise DefinitionError(
                    f"{key}: this is {self.types[name]}, which a cube cannot hold. Compute a "
                    "plain value from it under columns."
                )
        for aggregate, measure in self.usage.layout.measures.items():
            try:
                aggregate.stored_type([self.types[arguments[a]] for a in aggregate.arguments], 0)
            except DefinitionError as error:
                raise DefinitionError(f"measures.{measure}: {error}") from None

    def joins(
        self, tables: dict[str, Table], left_keys: dict[str, tuple[str, ...]], scratch: str
    ) -> tuple[lookups.Join, ...]:
        joins, room = [], self.definition.build.working_bytes // 4
        for number, (name, table) in enumerate(tables.items()):
            lookup, fields = self.definition.lookups[name], table.schema
            right, keys = [], []
            for left, own in zip(left_keys[name], lookup.keys.values()):
                right.append(names.require(own, fields.names, f"{table.key}.keys"))
                sides = pa.field(left, self.types[left]), fields.field(right[-1])
                keys.append(sides[1].with_type(lookups.key_type(*sides, table.key)))
            columns = {
                f"{name}.{own}": own for own in fields.names if f"{name}.{own}" in self.needed
            }
            path = files.join(scratch, f"lookup-{number}.arrow")
            room -= lookups.prepare(table, keys, columns, path, room)
            inner = lookup.join == "inner"
            joins.append(lookups.Join(name, left_keys[name], tuple(right), inner, path))
        return tuple(joins)


def hosts_of(column: str, dimensions: Sequence[str], joins: Sequence[lookups.Join]) -> list[str]:
    """The dimensions by which a lookup's column can be found. Empty if they do not decide it."""
    join = next((join for join in joins if column.startswith(f"{join.name}.")), None)
    found: set[str] = set()
    for left, right in zip(join.left, join.right) if join else ():
        direct = [
            name for name in (left, f"{column.partition('.')[0]}.{right}") if name in dimensions
        ]
        if not (hosts := direct[:1] or hosts_of(left, dimensions, joins)):
            return []
        found.update(hosts)
    return sorted(found, key=dimensions.index)


def _snapshots(
    derived: dict[str, str], dimensions: Sequence[str], joins: Sequence[lookups.Join]
) -> tuple[Snapshot, ...]:
    by_hosts: dict[tuple[int, ...], list[str]] = {}
    for name, column in derived.items():
        if column in dimensions or not (hosts := hosts_of(column, dimensions, joins)):
            raise DefinitionError(
                f"derived: {name!r} must be a column of a lookup whose keys are all dimensions, "
                "and no dimension itself. Add the keys to dimensions, or move it there."
            )
        by_hosts.setdefault(tuple(map(dimensions.index, hosts)), []).append(column)
    return tuple(Snapshot(hosts, tuple(columns)) for hosts, columns in by_hosts.items())
