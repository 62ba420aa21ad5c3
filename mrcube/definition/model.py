"""The definition, key for key as in its YAML."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1)]
Names = tuple[str, ...]


class Section(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping in the YAML."""


class Reading(Section, frozen=True, kw_only=True):
    """Where a table's files are, and what they cannot say for themselves."""

    path: str | Names
    format: str | None = None
    delimiter: str | None = None
    escape: Literal['"', "\\"] | None = None
    encoding: str | None = None
    header: bool | None = None
    names: Names | None = None
    nulls: Names | None = None
    date_format: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    types: dict[str, str] = {}

    @property
    def paths(self) -> Names:
        return (self.path,) if isinstance(self.path, str) else self.path


class Source(Reading, frozen=True, kw_only=True):
    filter: str | None = None


class Lookup(Reading, frozen=True, kw_only=True):
    keys: Annotated[dict[str, str], Meta(min_length=1)]
    join: Literal["left", "inner"] = "left"


class AggregationGroup(Section, frozen=True, kw_only=True):
    includes: Names | None = None
    mandatory: Names = ()
    hierarchies: tuple[Names, ...] = ()
    joints: tuple[Names, ...] = ()
    max_dimensions: Annotated[int, Meta(ge=0)] | None = None


class Settings(Section, frozen=True, kw_only=True):
    """How to build. None of these changes a query's answer."""

    mapper_input_rows: Positive = 1_000_000
    redistribute: Literal["auto", "rand", "none"] | Annotated[Names, Meta(min_length=1)] = "auto"
    algorithm: Literal["auto", "inmem", "partitioned"] = "auto"
    task_memory_mb: Annotated[int, Meta(ge=256)] = 1024
    region_cells: Positive = 4_000_000
    max_expansion: Annotated[float, Meta(ge=1)] | None = None

    @property
    def dealt_by(self) -> Names:
        return () if isinstance(self.redistribute, str) else self.redistribute

    @property
    def working_bytes(self) -> int:
        """A task's memory, less what Python and its libraries take."""
        return (self.task_memory_mb - 160) << 20


class Definition(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1)]
    source: Source
    lookups: dict[str, Lookup] = {}
    columns: dict[str, str] = {}
    dimensions: Annotated[Names, Meta(min_length=1)]
    derived: Names = ()
    measures: Annotated[dict[str, str], Meta(min_length=1)]
    aggregation_groups: tuple[AggregationGroup, ...] = ()
    partition: str | None = None
    timezone: str = "UTC"
    build: Settings = Settings()
