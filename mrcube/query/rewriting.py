"""Find each SELECT that aggregates the cube's rows, and point it at cells."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from mrcube.definition import names
from mrcube.definition.names import quote
from mrcube.errors import QueryError, suggest
from mrcube.query import needs
from mrcube.query.aggregates import Aggregates, Call
from mrcube.query.catalog import stored
from mrcube.query.rows import Column, Rows, table_rows
from mrcube.query.top import Ranking, ranking_of
from mrcube.sources.syntax import VOLATILE, Edit, Sql, extent_of, function_name

_ROW_CLAUSES = {"expressions", "from_", "joins", "where", "order"}
_UNSUPPORTED = (
    exp.Columns,
    exp.PositionalColumn,
    exp.TableSample,
    exp.WithinGroup,
    exp.Lateral,
    exp.AggFunc,
)


@dataclass(frozen=True)
class Scan:
    """The cells that one aggregation reads."""

    table: str  # in the rewritten SQL
    columns: list[str]  # of the flat table
    measures: list[str]  # of the region files
    filters: list[str]  # which the query applies itself, and which may rule cells out beforehand
    ranking: Ranking | None


@dataclass
class Rewriter:
    sql: Sql
    aggregates: Aggregates
    parameters: Mapping[str, Any]
    scans: list[Scan] = field(default_factory=list)
    _outputs: dict[int, Rows | None] = field(default_factory=dict)
    _claimed: set[int] = field(default_factory=set)  # references that an inner SELECT has resolved

    def __post_init__(self) -> None:
        self.catalog = self.aggregates.catalog
        self.name = self.catalog.definition.name
        if twice := names.repeated(cte.alias for cte in self.sql.tree.find_all(exp.CTE)):
            raise QueryError(f"two WITH clauses define {twice!r}. Rename one.")

    def lookups(self) -> set[str]:
        """The lookups that the query names. Any other table but the cube's own is an error."""
        known = [self.name, *self.catalog.shape.joins]
        tables = [
            t
            for t in self.sql.tree.find_all(exp.Table)
            if isinstance(t.this, exp.Identifier) and not _cte_of(t)
        ]
        for table in tables:
            if table.db.lower() not in ("", "main") or not names.find(table.name, known):
                raise QueryError(
                    f"there is no table {table.name!r} in this cube. {suggest(table.name, known)}"
                )
            if table.db:  # the only schema there is
                self.sql.edits.append(
                    ((table.parts[0].meta["start"], table.this.meta["start"]), "")
                )
        return {found for table in tables if (found := names.find(table.name, known[1:]))}

    def rewritten(self) -> str:
        for select in self.sql.tree.find_all(exp.Select):
            if self.output(select) and not _feeds_a_select(select):
                raise self.needs_rows()
        return self.sql.edited()

    def needs_rows(self) -> QueryError:
        return QueryError(
            f"this needs the source rows of {self.name}, and a cube keeps only their aggregates. "
            "Aggregate them first, with GROUP BY or DISTINCT on dimensions."
        )

    def output(self, select: exp.Expr) -> Rows | None:
        """Rewrite a SELECT, inner ones first. Gives its result if that is still source rows."""
        if not isinstance(select, exp.Select):
            return None
        if id(select) not in self._outputs:
            self._outputs[id(select)] = None  # a recursive CTE meets itself
            for inner in select.find_all(exp.Select):
                if inner.parent_select is select:
                    self.output(inner)
            if rows := self.input(select):
                self.check_supported(select)
                if self.groups(select):
                    self.aggregate(select, rows)
                else:
                    self._outputs[id(select)] = self.project(select, rows)
        return self._outputs[id(select)]

    def input(self, select: exp.Select) -> Rows | None:
        if not (clause := select.args.get("from_")):
            return None
        source, joins = clause.this, select.args.get("joins") or []
        if (
            isinstance(source, exp.Table)
            and not _cte_of(source)
            and names.find(source.name, [self.name])
        ):
            if any(_cte_of(join.this) for join in joins) or source.args.get("joins"):
                raise self.needs_rows()
            return table_rows(self.catalog, source, joins)
        found = [self.source_rows(each) for each in (source, *(join.this for join in joins))]
        if joins and any(found):
            raise self.needs_rows()
        return found[0]

    def source_rows(self, source: exp.Expr) -> Rows | None:
        if cte := _cte_of(source):
            rows = self.output(cte.this.unnest())
            return rows and rows.aliased(cte).aliased(source)
        inner = source.unnest() if isinstance(source, exp.Subquery) else source
        if isinstance(inner, exp.Table) and names.find(
            inner.name, [self.name, *self.catalog.shape.joins]
        ):
            raise QueryError(
                f"{inner.name} cannot be read by itself here. Start FROM {self.name}, join only its "
                "lookups, and aggregate before any other join."
            )
        rows = self.output(inner)
        nested = source
        while rows and isinstance(nested, exp.Subquery):
            if any(value for key, value in nested.args.items() if key not in ("this", "alias")):
                raise self.needs_rows()
            nested = nested.this
        return rows and rows.aliased(source)

    def check_supported(self, select: exp.Select) -> None:
        for node in _own(select):
            method = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func)
            if method or isinstance(node, _UNSUPPORTED) or function_name(node) == "columns":
                raise QueryError(
                    f"{node.sql('duckdb')} is not supported on source rows. Write it out plainly."
                )
        for clause in select.iter_expressions():
            for node in clause.walk() if clause.arg_key not in ("order", "with_", "from_") else ():
                if function_name(node) in VOLATILE:
                    raise QueryError(
                        f"{node.name}() differs for each source row, and a cube has no source rows. "
                        "Call it in an outer query, on the aggregated result."
                    )

    def calls(self, select: exp.Select) -> list[exp.Expr]:
        """The aggregate calls, each with its FILTER. Window functions are not among them."""
        found = []
        for node in _own(select):
            if (name := function_name(node)) and self.catalog.is_aggregate(
                name, len(_arguments(node))
            ):
                call = (
                    node.parent
                    if isinstance(node.parent, exp.Filter) and node.arg_key == "this"
                    else node
                )
                if not (isinstance(call.parent, exp.Window) and call.arg_key == "this"):
                    found.append(call)
        return found

    def groups(self, select: exp.Select) -> bool:
        if select.args.get("group") or select.args.get("having") or self.calls(select):
            return True
        if any(isinstance(node, exp.Window) for node in _own(select)):
            return False
        if distinct := select.args.get("distinct"):
            return not distinct.args.get("on")
        # IN asks only which values there are.
        around = select.parent.parent if isinstance(select.parent, exp.Subquery) else None
        return (
            isinstance(around, exp.In)
            and select.parent is around.args.get("query")
            and not _other_clauses(select)
        )

    def references(
        self, root: exp.Expr, select: exp.Select, rows: Rows
    ) -> Iterator[tuple[exp.Column, Column, Edit]]:
        """The columns of `rows` that are named under `root`, and the edit to their flat SQL."""
        for node in root.find_all(exp.Column):
            if (
                isinstance(node.this, exp.Star)
                or id(node) in self._claimed
                or _is_hidden(node, select)
            ):
                continue
            if found := rows.resolve(node):
                yield node, found[0], (found[1], found[0].sql)
            elif (
                not node.table
                and rows.has_table(node.name)
                and node.name.lower() not in _aliases(select)
            ):
                raise self.needs_rows()

    def flattened(
        self, node: exp.Expr, select: exp.Select, rows: Rows, aliases: Rows | None = None
    ) -> str:
        """An expression as SQL over the flat table."""
        edits = []
        for reference, _, edit in self.references(node, select, rows):
            # In a subquery a bare name is taken for the subquery's own. If it is not, it is unknown.
            if reference.table or reference.parent_select is select:
                edits.append(edit)
        for reference, _, edit in self.references(node, select, aliases or Rows(())):
            if reference.parent_select is select:
                edits.append(edit)
        return self.sql.text_of(node, edits)

    def project(self, select: exp.Select, rows: Rows) -> Rows:
        """The result of a SELECT that only filters and computes."""
        spreads = (
            isinstance(n, (exp.Window, exp.Explode, exp.Unnest))
            or function_name(n)
            in ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
            for n in _own(select)
        )
        if _other_clauses(select) or any(spreads):
            raise self.needs_rows()
        columns: list[Column] = []

        def flat_sql(node: exp.Expr) -> str:
            text = self.flattened(node, select, rows, Rows(tuple(columns)))
            _check_closed(text)
            return text if isinstance(node, exp.Column) else f"({text})"

        for item in select.expressions:
            if item.is_star and not isinstance(item, exp.Subquery):
                columns += _starred(item, rows)
            else:
                columns.append(
                    Column(
                        "",
                        item.output_name if isinstance(item, (exp.Alias, exp.Column)) else "",
                        flat_sql(item.unalias()),
                    )
                )
        where = select.args.get("where")
        result = Rows(tuple(columns), (*rows.filters, *([flat_sql(where.this)] if where else [])))
        self.claim(select, rows)
        return result

    def claim(self, select: exp.Select, rows: Rows) -> None:
        self._claimed.update(
            [
                id(node)
                for clause in _clauses(select)
                for node, _, _ in self.references(clause, select, rows)
            ]
        )

    def aggregate(self, select: exp.Select, rows: Rows) -> None:
        """Swap the SELECT's FROM for cells that show the same columns, and its calls for roll-ups."""
        table = f"cells_{len(self.scans) + 1}"
        calls = self.calls(select)
        asked = {id(node): self.call(node, select, rows) for node in calls}
        shown = self.shown(select, rows, table, {id(n) for call in calls for n in call.walk()})
        where = select.args.get("where")
        filters = [
            *rows.filters,
            *([f"({self.flattened(where.this, select, rows)})"] if where else []),
        ]
        keys = [
            c.sql
            for clause in _clauses(select)
            if clause.arg_key in ("expressions", "group")
            for n, c, _ in self.references(clause, select, rows)
            if not any(n is m for call in calls for m in call.walk())
        ]
        ranking = ranking_of(select, asked, keys, self.aggregates, self.number)
        if ranking:
            # The filter picks cells, and their leaders then stand in for the table.
            shown = {name: text for name, text in shown.items() if text == ranking.key}
            items = [f"{stored('key')} AS {quote(name)}" for name in shown]
            rolled = [
                f"CAST({ranking.sum} AS {self.aggregates.type_of(c.text, self.parameters)})"
                for c in asked.values()
            ]
            inner, before = [], [*filters, stored(ranking.column)]
            self.sql.edits[:0] = [(extent_of(where.this), "true")] if where else []
        else:
            items = [f"{text} AS {quote(name)}" for name, text in shown.items()]
            rolled = [self.aggregates.rewritten(call, self.parameters) for call in asked.values()]
            inner, before = list(rows.filters), [*shown.values(), *rows.filters, *rolled]
        for text in before:
            needs.require(text, self.catalog)
        columns, measures = (
            list(dict.fromkeys(c for t in before for c in needs.marked(t, mark))) for mark in "@#"
        )
        self.scans.append(Scan(table, columns, measures, filters, ranking))

        items += ["*"] * bool(calls or not items)
        condition = f" WHERE {' AND '.join(inner)}" if inner else ""
        clauses = [select.args["from_"], *(select.args.get("joins") or ())]
        extent = extent_of(clauses[0])[0], max(extent_of(clause)[1] for clause in clauses)
        self.sql.edits[:0] = [
            (
                extent,
                f"FROM (SELECT {', '.join(items)} FROM {stored(table)}{condition}) AS {table}",
            ),
            *zip(map(extent_of, calls), rolled),
        ]
        self.claim(select, rows)

    def number(self, node: exp.Expr | None) -> int | None:
        """The value of a whole number, written out or passed as a parameter."""
        value = self.parameters.get(node.name) if isinstance(node, exp.Placeholder) else None
        return int(node.name) if node and node.is_int else value if isinstance(value, int) else None

    def shown(
        self, select: exp.Select, rows: Rows, table: str, in_calls: set[int]
    ) -> dict[str, str]:
        """The columns that the SELECT names outside its aggregate calls, and their flat SQL.

        They keep their names, so that DuckDB settles column against alias as it would on raw rows.
        """
        shown, aliases = {}, _aliases(select)
        if any(item.is_star and not isinstance(item, exp.Subquery) for item in select.expressions):
            if in_calls or not all(
                isinstance(i, exp.Star) for i in select.expressions if i.is_star
            ):
                raise QueryError(
                    "list the columns in place of *, which cannot be used with aggregates."
                )
            shown = {column.name: column.sql for column in rows.columns}
        for clause in _clauses(select):
            for node, column, (extent, _) in self.references(clause, select, rows):
                bare = not node.table
                if id(node) in in_calls or (
                    bare
                    and clause.arg_key in ("having", "order", "qualify")
                    and node.name.lower() in aliases
                ):
                    continue
                perhaps_inner = (
                    bare
                    and node.parent_select is not select
                    and node.name.lower() not in aliases
                    and not _is_correlated(select)
                )
                if perhaps_inner and not needs.is_available(column.sql, self.catalog):
                    continue
                name = (
                    column.name
                    if rows.named(column.name) == column
                    else f"{column.table}.{column.name}"
                )
                shown[name] = column.sql
                if not bare:
                    alias = f" AS {quote(node.name)}" if node.parent is select else ""
                    self.sql.edits.append((extent, f"{table}.{quote(name)}{alias}"))
        return shown

    def call(self, node: exp.Expr, select: exp.Select, rows: Rows) -> Call:
        function = node.this if isinstance(node, exp.Filter) else node
        text = self.flattened(node, select, rows)
        _check_closed(text)
        arguments = _arguments(function)
        plain = not any(isinstance(argument, (exp.Order, exp.Limit)) for argument in arguments)
        return Call(
            function=function.name.lower() if plain else f"ordered {function.name.lower()}",
            distinct=any(
                isinstance(
                    getattr(a, "this", None) if isinstance(a, exp.Order) else a, exp.Distinct
                )
                for a in function.expressions
            ),
            arguments=tuple(
                "*" if isinstance(a, exp.Star) else self.flattened(a, select, rows)
                for a in arguments
                if plain
            ),
            condition=f"({self.flattened(node.expression.this, select, rows)})"
            if node is not function
            else None,
            text=text,
        )


def _own(select: exp.Select) -> Iterator[exp.Expr]:
    """The nodes of a SELECT, without those of its subqueries."""
    return select.walk(
        prune=lambda node: node is not select and isinstance(node, (exp.Select, exp.SetOperation))
    )


def _clauses(select: exp.Select) -> list[exp.Expr]:
    return [c for c in select.iter_expressions() if c.arg_key not in ("from_", "joins", "with_")]


def _other_clauses(select: exp.Select) -> bool:
    return any(value for key, value in select.args.items() if key not in _ROW_CLAUSES)


def _aliases(select: exp.Select) -> set[str]:
    return {item.alias.lower() for item in select.expressions if isinstance(item, exp.Alias)}


def _arguments(call: exp.Expr) -> list[exp.Expr]:
    spread = (a.expressions if isinstance(a, exp.Distinct) else [a] for a in call.expressions)
    return [argument for some in spread for argument in some]


def _cte_of(table: exp.Expr) -> exp.CTE | None:
    """The CTE that a table's name means. Each sees those before it, and itself if recursive."""
    if not isinstance(table, exp.Table) or table.db:
        return None
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (node.index or 0) + bool(parent.args.get("recursive"))]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        for cte in visible:
            if cte.alias.lower() == table.name.lower():
                return cte
        node = parent
    return None


def _feeds_a_select(select: exp.Select) -> bool:
    node = select.parent
    while isinstance(node, exp.Subquery):
        node = node.parent
    return isinstance(node, (exp.From, exp.CTE))


def _is_correlated(select: exp.Select) -> bool:
    """Whether the SELECT is placed where it could see an outer query's columns."""
    node: exp.Expr | None = select
    while node:
        if (
            isinstance(node, exp.Select)
            and isinstance(node.parent, (exp.Subquery, exp.Exists))
            and not _feeds_a_select(node)
        ):
            return True
        node = node.parent
    return False


def _is_hidden(node: exp.Column, select: exp.Select) -> bool:
    """Whether a subquery on the way to the column has a table of the name that qualifies it."""
    inner = node.parent_select
    while node.table and inner and inner is not select:
        sources = filter(None, [inner.args.get("from_"), *(inner.args.get("joins") or ())])
        if any(source.this.alias_or_name.lower() == node.table.lower() for source in sources):
            return True
        inner = inner.parent_select
    return False


def _check_closed(text: str) -> None:
    """Text that is moved must not name anything from the place that it leaves."""
    for column in needs.parsed(text).tree.find_all(exp.Column):
        if not column.parent_select and not column.parts[0].name.startswith("@"):
            raise QueryError(
                f"{column.sql('duckdb')} is not a column of the table, and cannot be used on source "
                "rows. Write out the expression that it stands for."
            )


def _starred(item: exp.Expr, rows: Rows) -> list[Column]:
    star = item.this if isinstance(item, exp.Column) else item
    if not isinstance(star, exp.Star) or any(v for key, v in star.args.items() if key != "except_"):
        raise QueryError(f"{item.sql('duckdb')} is not supported on source rows. List the columns.")
    table, excluded = (
        item.text("table").lower(),
        {c.name.lower() for c in star.args.get("except_") or ()},
    )
    chosen = (c for c in rows.columns if (c.table == table if table else not c.shadowed))
    return [column for column in chosen if column.name.lower() not in excluded]
