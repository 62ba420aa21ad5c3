"""Which columns store a definition's measures."""

from dataclasses import dataclass
from functools import cached_property

from mrcube.definition.model import Definition
from mrcube.errors import DefinitionError
from mrcube.measures import registry
from mrcube.measures.base import Aggregate
from mrcube.measures.count import ROWS


@dataclass(frozen=True)
class Layout:
    columns: dict[str, Aggregate]  # as in a region file
    measures: dict[Aggregate, str]  # the first measure that needs each aggregate

    @staticmethod
    def of(definition: Definition) -> "Layout":
        columns, measures = dict[str, Aggregate](), dict[Aggregate, str]()
        for name, sql in definition.measures.items():
            try:
                measure = registry.parse(sql)
            except DefinitionError as error:
                raise DefinitionError(f"measures.{name}: {error}") from None
            for suffix, aggregate in measure.columns.items():
                if name + suffix in columns:
                    raise DefinitionError(
                        f"measures.{name}: {name + suffix!r} is taken. Rename it."
                    )
                columns[name + suffix] = aggregate
                measures.setdefault(aggregate, name)
        if ROWS not in measures:
            columns["__rows"] = ROWS
        return Layout(columns, measures)

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        """Each once, in the order of a cell's states. The count of source rows is first."""
        return list(dict.fromkeys([ROWS, *self.columns.values()]))

    @cached_property
    def arguments(self) -> list[str]:
        """Each expression that some aggregate reads, once."""
        return list(dict.fromkeys(sql for each in self.aggregates for sql in each.arguments))

    def column_of(self, aggregate: Aggregate) -> str:
        return next(name for name, stored in self.columns.items() if stored == aggregate)
