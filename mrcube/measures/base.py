"""What a measure provides. The jobs and the query rewriter see nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import pyarrow as pa

from mrcube.engine.grouping import Groups
from mrcube.errors import DefinitionError

State = pa.Array
"""One entry per cell, in whatever type suits the aggregate."""


@dataclass(frozen=True)
class Aggregate(ABC):
    """One stored column: how rows become its state, how states fold, and how they are written."""

    arguments: tuple[str, ...]  # SQL over the flat table

    # How each argument is used, which tells the reader of a text file what to expect of it.
    uses: ClassVar[tuple[Literal["numbers", "order", "identity"], ...]] = ("numbers",)
    nullable: ClassVar[bool] = True

    def use(self, position: int) -> str:
        return self.uses[min(position, len(self.uses) - 1)]

    @abstractmethod
    def stored_type(self, inputs: Sequence[pa.DataType], weight: float) -> pa.DataType:
        """The column's type. Raises DefinitionError for inputs that make no sense."""

    @abstractmethod
    def lift(self, inputs: Sequence[pa.Array], rows: int) -> State:
        """The state of each row, as a cell of its own."""

    @abstractmethod
    def fold(self, state: State, groups: Groups) -> State:
        """The state of each group."""

    def store(self, state: State, type: pa.DataType) -> pa.Array:
        """The column of a region file."""
        return state.cast(type)

    def restore(self, column: pa.Array) -> State:
        """The inverse of `store`, for merging segments."""
        return column

    def weigh(self, state: State) -> float:
        """A figure that is summed over the whole source, and then passed to `stored_type`."""
        return 0.0

    def state_bytes(self, rows: float) -> float:
        """The memory that a cell of this many source rows takes."""
        return 8.0


@dataclass(frozen=True)
class Measure:
    """An aggregate function, as the columns that store it and the SQL that finishes it."""

    columns: dict[str, Aggregate]  # by the suffix that follows the measure's name
    roll_up: str  # SQL over many cells, in which {0}, {1}, ... are the columns


def expect(arguments: Sequence[str], count: int, example: str) -> tuple[str, ...]:
    if len(arguments) != count or "*" in arguments:
        raise DefinitionError(f"these arguments do not fit. Write it like {example}.")
    return tuple(arguments)


def expect_number(type: pa.DataType, argument: str) -> None:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if not any(kind(type) for kind in kinds):
        raise DefinitionError(
            f"{argument} is {type}, and this measure needs a number. Cast it, or give its type "
            "under source.types."
        )
