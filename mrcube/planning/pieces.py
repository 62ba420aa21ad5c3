"""The flat table's pieces: coded dimensions, and the state of each measure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from mrcube.engine.arrays import concatenated, narrowed, plain, whole
from mrcube.engine.codes import Coded, encode
from mrcube.engine.dictionaries import unify
from mrcube.engine.grouping import group
from mrcube.measures.base import State
from mrcube.measures.layout import Layout
from mrcube.sources.table import Chunk, Span, Table
from mrcube.storage import files
from mrcube.storage.metadata import Shape

_WORTH_COLLAPSING = 1 << 15  # rows


@dataclass(frozen=True)
class Piece:
    """Records that each stand for one source row, or for many once collapsed."""

    dimensions: list[Coded]
    states: list[State]

    def __len__(self) -> int:
        return len(self.dimensions[0].codes)

    @staticmethod
    def of_rows(rows: pa.Table, shape: Shape, layout: Layout) -> "Piece":
        inputs = {text: plain(whole(rows[column])) for text, column in shape.arguments.items()}
        return Piece(
            [encode(whole(rows[column])) for column in shape.dimensions],
            [
                each.lift([inputs[a] for a in each.arguments], len(rows))
                for each in layout.aggregates
            ],
        )

    def collapsed(self, layout: Layout) -> "Piece":
        """One record for each combination of values, if that at least halves them."""
        if len(self) < _WORTH_COLLAPSING:
            return self
        groups = group([column.codes for column in self.dimensions], len(self))
        if 2 * len(groups) > len(self):
            return self
        return Piece(
            [column.take(groups.members) for column in self.dimensions],
            [each.fold(state, groups) for each, state in zip(layout.aggregates, self.states)],
        )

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
    columns = list(zip(*(batch.columns for batch in batches)))
    return Piece(
        [unify(list(map(encode, column))) for column in columns[:dimensions]],
        list(map(concatenated, columns[dimensions:])),
    )


def records(spans: Sequence[Span]) -> int:
    return sum(span.stop - span.start for span in spans)


def portions(spans: Sequence[Span], max_records: int) -> Iterator[list[Span]]:
    """Cut spans into as few even portions as keep each within the limit. There is at least one."""
    left = records(spans)
    size = -(-left // max(-(-left // max_records), 1))
    portion, room = list[Span](), size
    for span in spans:
        start = span.start
        while span.stop - start > room:
            yield [*portion, Span(span.path, start, start + room, 0)]
            portion, start, room = [], start + room, size
        portion.append(Span(span.path, start, span.stop, 0))
        room -= span.stop - start
    yield portion
