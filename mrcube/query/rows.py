"""Relations that still have a row for each source row: the table, its joins, and views of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from mrcube.definition import names
from mrcube.errors import QueryError
from mrcube.query.catalog import Catalog, flat
from mrcube.sources.syntax import Extent, name_extent

_JOINS = (("", ""), ("", "INNER"), ("LEFT", ""), ("LEFT", "OUTER"))  # side and kind


@dataclass(frozen=True)
class Column:
    table: str  # the alias that qualifies it, in lower case
    name: str
    sql: str  # over the flat table
    shadowed: bool = False  # by USING, so that only its qualified name finds it


@dataclass(frozen=True)
class Rows:
    columns: tuple[Column, ...]
    filters: tuple[str, ...] = ()  # over the flat table

    def named(self, name: str, table: str | None = None) -> Column | None:
        found = [c for c in self.columns if c.name.lower() == name.lower()]
        return next(
            (c for c in found if (c.table == table.lower() if table else not c.shadowed)), None
        )

    def resolve(self, node: exp.Column) -> tuple[Column, Extent] | None:
        """The column that a reference starts with, and the part of its text that names it."""
        parts = node.parts
        schema = len(parts) > 2 and parts[0].name.lower() == "main"
        for stop in range(len(parts), schema, -1):
            words = [part.name for part in parts[schema:stop]]
            column = self.named(".".join(words[1:]), words[0]) or self.named(".".join(words))
            if column:
                return column, name_extent(*parts[:stop])
        return None

    def has_table(self, table: str) -> bool:
        return any(column.table == table.lower() for column in self.columns)

    def aliased(self, source: exp.Expr) -> "Rows":
        """As seen through `AS alias (names)`."""
        given = [
            *source.alias_column_names,
            *(c.name for c in self.columns[len(source.alias_column_names) :]),
        ]
        table = source.alias_or_name.lower()
        return replace(
            self, columns=tuple(Column(table, n, c.sql) for n, c in zip(given, self.columns))
        )


def table_rows(catalog: Catalog, table: exp.Table, joins: list[exp.Join]) -> Rows:
    """The fact table, joined to lookups exactly as the definition joins it."""
    if table.alias_column_names:
        raise QueryError(
            f"{table.name}'s columns cannot be renamed by position. Use AS in a subquery."
        )
    lookups = [_lookup_of(catalog, join) for join in joins]
    columns = list(_columns(catalog, catalog.definition.name, table, lookups))
    for lookup, join in zip(lookups, joins):
        before, own = Rows(tuple(columns)), list(_columns(catalog, lookup, join.this, ()))
        using = [name.name.lower() for name in join.args.get("using") or ()]
        columns += [replace(column, shadowed=column.name.lower() in using) for column in own]
        pairs = [(before.named(name), Rows(tuple(own)).named(name)) for name in using]
        _check_keys(catalog, lookup, [*pairs, *_equalities(join, Rows(tuple(columns)))])
        _check_kind(catalog, lookup, "left" if join.side else "inner")
    for lookup in catalog.definition.lookups.keys() - lookups if joins else ():
        _check_kind(catalog, lookup, "left")  # leaving a join out keeps every row, as LEFT does
    equal = {flat(name): flat(catalog.same_as(name)) for name in catalog.columns.names}
    return Rows(tuple(replace(column, sql=equal[column.sql]) for column in columns))


def _columns(
    catalog: Catalog, name: str, table: exp.Expr, joined: list[str] | tuple[()]
) -> Iterator[Column]:
    for own, column in catalog.table(name, joined).items():
        yield Column(table.alias_or_name.lower(), own, flat(column))


def _lookup_of(catalog: Catalog, join: exp.Join) -> str:
    table = join.this
    plain = (
        isinstance(table, exp.Table)
        and not table.alias_column_names
        and not table.args.get("sample")
    )
    lookup = plain and names.find(table.name, catalog.shape.joins)
    if not lookup or join.method or (join.side, join.kind) not in _JOINS:
        raise QueryError(
            f"before it is aggregated, {catalog.definition.name} can be joined only to its "
            "lookups, with JOIN or LEFT JOIN. Aggregate each side in a subquery, and join the "
            "results."
        )
    return lookup


def _equalities(join: exp.Join, rows: Rows) -> Iterator[tuple[Column | None, Column | None]]:
    if condition := join.args.get("on"):
        condition = condition.unnest()
        for part in condition.flatten() if isinstance(condition, exp.And) else [condition]:
            if isinstance(part, exp.EQ):
                yield _column(part.this, rows), _column(part.expression, rows)
            else:
                yield None, None


def _column(node: exp.Expr, rows: Rows) -> Column | None:
    node = node.unnest()
    found = rows.resolve(node) if isinstance(node, exp.Column) else None
    return found[0] if found else None


def _check_keys(
    catalog: Catalog, lookup: str, pairs: list[tuple[Column | None, Column | None]]
) -> None:
    keys = catalog.shape.joins[lookup]
    given = {frozenset(column and column.sql for column in pair) for pair in pairs}
    if given != {frozenset(map(flat, pair)) for pair in keys}:
        condition = " AND ".join(f"{left} = {right}" for left, right in keys)
        raise QueryError(
            f"the cube was built with {lookup} joined ON {condition}. Write JOIN ... ON just that."
        )


def _check_kind(catalog: Catalog, lookup: str, kind: str) -> None:
    built = catalog.definition.lookups[lookup].join
    if kind != built and (unmatched := catalog.unmatched(lookup)):
        raise QueryError(
            f"{unmatched:,} rows have no match in {lookup}, so the kind of join matters, and the "
            f"cube was built with {built.upper()} JOIN {lookup}. Join it that way."
        )
