"""What a measure provides. The jobs and the query rewriter see nothing else of it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import pyarrow as pa

from mrcube.definition import names
from mrcube.engine.grouping import Groups
from mrcube.errors import DefinitionError

_TOKEN = re.compile(r"'[^']*'|\"[^\"]*\"|[(\[{,}\])]")

State: TypeAlias = pa.Array
"""One entry per cell, in whatever type suits the aggregate."""


@dataclass(frozen=True)
class Aggregate(ABC):
    """One stored column: how rows become its state, how states fold, and how they are written."""

    arguments: tuple[str, ...]  # SQL over the flat table

    # How each argument is used, which tells the reader of a text file what to expect of it.
    uses: ClassVar[tuple[Literal["numbers", "order", "identity"], ...]] = ("numbers",)
    nullable: ClassVar[bool] = True
    is_scalar: ClassVar[bool] = False  # a plain value, which any engine can roll up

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

    def of_constant(self, value: str, rows: str) -> str | None:
        """SQL for the stored value of a cell whose rows all have this argument, if there is any."""
        return None

    def serves(self, wanted: "Aggregate") -> bool:
        """Whether this column will do for a query that wants another over the same arguments."""
        return type(self) is type(wanted)

    def weigh(self, state: State) -> float:
        """A figure that is summed over the whole source, and then passed to `stored_type`."""
        return 0.0

    def needs_ids(self, inputs: Sequence[pa.DataType]) -> bool:
        """Whether the state is lists of values, which must become lasting ids before cubing."""
        return False


@dataclass(frozen=True)
class Function:
    """A function on Arrow arrays that a roll-up calls from SQL, with its types in DuckDB."""

    name: str
    call: Callable[..., pa.Array]
    parameters: tuple[str, ...]
    returns: str


@dataclass(frozen=True)
class Measure:
    """An aggregate function, as the columns that store it and the SQL that finishes it."""

    columns: dict[str, Aggregate]  # by the suffix that follows the measure's name
    roll_up: str | None  # SQL over many cells, in which {0}, {1}, ... are the columns
    function: Function | None = None


def split_arguments(text: str) -> list[str] | None:
    """Cut at the outermost commas, and quote plain columns. None if brackets do not pair up."""
    pieces, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0:
            return None
        if token[0] == "," and not depth:
            pieces.append(text[start : token.start()])
            start = token.end()
    pieces = [piece.strip() for piece in (*pieces, text[start:]) if piece.strip()]
    columns = map(names.column_in, pieces)
    return None if depth else [names.quote(c) if c else piece for c, piece in zip(columns, pieces)]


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
