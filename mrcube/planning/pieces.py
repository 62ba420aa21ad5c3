"""The flat table's pieces: coded dimensions, and the state of each measure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from mrcube.engine.arrays import Vector, concatenated, narrowed, plain, to_numpy, whole
from mrcube.engine.codes import Coded, encode
from mrcube.engine.dictionaries import unify
from mrcube.measures.base import Aggregate, State
from mrcube.measures.layout import Layout
from mrcube.sources.table import Chunk, Span, Table
from mrcube.storage import files
from mrcube.storage.metadata import Shape


@dataclass(frozen=True)
class Piece:
    """Records that each stand for one source row, or for many once collapsed."""

    dimensions: list[Coded]
    states: list[State]

    def __len__(self) -> int:
        return len(self.dimensions[0].codes)

    @staticmethod
    def of_rows(rows: pa.Table, shape: Shape, layout: Layout) -> "Piece":
        def state(aggregate: Aggregate) -> State:
            columns = [rows[shape.arguments[text]] for text in aggregate.arguments]
            if len(columns) == 1 and columns[0].num_chunks > 1:  # states are smaller to join
                return concatenated([aggregate.lift([plain(c)], len(c)) for c in columns[0].chunks])
            return aggregate.lift([plain(whole(column)) for column in columns], len(rows))

        return Piece(
            [encode(whole(rows[column])) for column in shape.dimensions],
            list(map(state, layout.aggregates)),
        )

    @staticmethod
    def of_columns(columns: Sequence[pa.Array], dimensions: int) -> "Piece":
        return Piece(list(map(encode, columns[:dimensions])), list(columns[dimensions:]))

    @staticmethod
    def joined(pieces: Sequence["Piece"]) -> "Piece":
        """End to end, and with one code for each value."""
        return Piece(
            [unify(columns) for columns in zip(*(piece.dimensions for piece in pieces))],
            [concatenated(states) for states in zip(*(piece.states for piece in pieces))],
        )

    @property
    def rows(self) -> Vector:
        """The source rows behind each record."""
        return to_numpy(self.states[0])

    @cached_property
    def nbytes(self) -> int:
        coded = (part for column in self.dimensions for part in (column.codes, column.values))
        return sum(part.nbytes for part in (*coded, *self.states))

    def to_table(self, names: Sequence[str]) -> pa.Table:
        columns = [*(column.to_arrow() for column in self.dimensions), *map(narrowed, self.states)]
        return pa.table(columns, names)


def flat_table(shape: Shape, chunks: Sequence[Chunk]) -> Table:
    return Table(
        key="the flat table",
        format="pieces",
        schema=schema(shape),
        chunks=tuple(chunks),
        counted=True,
    )


def schema(shape: Shape) -> pa.Schema:
    """The types are left open: each piece holds its columns as narrowly as it can."""
    states = (f"__state{n}" for n in range(len(Layout.of(shape.definition).aggregates)))
    return pa.schema((name, pa.null()) for name in (*shape.definition.dimensions, *states))


def load(spans: Sequence[Span], dimensions: int) -> Piece:
    """Spans as one piece, in which each value has one code."""
    batches = [files.read_batch(span.path)[span.start : span.stop] for span in spans]
    return Piece.joined([Piece.of_columns(batch.columns, dimensions) for batch in batches])


def records(spans: Sequence[Span]) -> int:
    return sum(span.stop - span.start for span in spans)


def portions(spans: Sequence[Span], max_records: int, max_bytes: int) -> Iterator[list[Span]]:
    """Cut spans into as few even portions as keep within the limits. There is at least one."""
    held = sum((span.stop - span.start) * span.record_bytes for span in spans)
    count = math.ceil(max(records(spans) / max_records, held / max_bytes, 1))
    size = math.ceil(records(spans) / count)
    portion, room = list[Span](), size
    for span in spans:
        start = span.start
        while span.stop - start > room:
            yield [*portion, Span(span.path, start, start + room, 0)]
            portion, start, room = [], start + room, size
        portion.append(Span(span.path, start, span.stop, 0))
        room -= span.stop - start
    yield portion
