"""JSON Lines: one object to a line. A span is a range of bytes."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from mrcube.definition import names
from mrcube.definition.model import Reading
from mrcube.errors import SourceError
from mrcube.sources import types
from mrcube.sources.discovery import File
from mrcube.sources.formats import lines, sniffing
from mrcube.sources.formats.base import Format, Survey, each
from mrcube.sources.table import Dialect, Request, Span, Table

_LINE = "__line"  # the column that holds each line as it stands, for copying it
_SAMPLE_BYTES = 2 << 20


class JsonLines(Format):
    extensions = (".jsonl", ".ndjson", ".json")
    magic = b"{"

    def survey(self, found: Sequence[File], reading: Reading, request: Request, key: str) -> Survey:
        encoding = sniffing.encoding_of(reading, key)
        size = max(_SAMPLE_BYTES // len(found), 64 << 10)
        schemas, samples, sampled_bytes = {}, [], 1

        def look(file: File) -> tuple[pa.Table, int]:
            data = lines.head(file.path, encoding, size)
            if data.lstrip().startswith(b"["):
                raise SourceError(
                    f"{file.path} is a JSON array. Save it with one object to a line."
                )
            try:
                guessed = _parse(data, None).schema
                written = pa.schema(_as_written(field, reading, key) for field in guessed)
                return _parse(data, written), len(data)
            except pa.ArrowInvalid as error:
                raise _explained(error, file.path, 0, key) from None

        for file, (sample, length) in zip(found, each(found, look)):
            schemas[file.path] = sample.schema
            if request.verbatim:
                schemas[file.path] = sample.schema.append(pa.field(_LINE, pa.string()))
            if sampled_bytes < _SAMPLE_BYTES:
                texts = [field.name for field in sample.schema if field.type == pa.string()]
                samples.append(sample.select(texts).rename_columns([t.lower() for t in texts]))
                sampled_bytes += length
        if twice := names.repeated({name for schema in schemas.values() for name in schema.names}):
            raise SourceError(f"{key}: the files spell the key {twice!r} in two cases. Use one.")
        row_bytes = sampled_bytes / max(sum(map(len, samples)), 1)
        spans = [
            s for f in found for s in lines.spans_of(f, encoding, row_bytes, request.chunk_rows)
        ]
        sample = pa.concat_tables(samples, promote_options="default")
        return Survey(
            schemas, spans, complete=False, sample=sample, dialect=Dialect(encoding=encoding)
        )

    def read(
        self, table: Table, span: Span, columns: Sequence[str], coded: Collection[str], size: int
    ) -> Iterator[pa.Table]:
        wanted = [name for name in columns if name != _LINE and name not in span.constants]
        schema = pa.schema(
            (name, pa.string() if name in table.spellings else table.schema.field(name).type)
            for name in wanted
        )
        done = 0
        for block in lines.blocks(span, table.dialect.encoding, lines.LINE_END):
            try:
                batch = _parse(block, schema or pa.schema([(_LINE, pa.null())])).select(wanted)
            except pa.ArrowInvalid as error:
                before = self.rows_before(table, span) + done
                raise _explained(error, span.path, before, table.key) from None
            if _LINE in columns:
                batch = batch.append_column(_LINE, _lines(block, span))
            done += len(batch)
            yield batch

    def write(self, table: Table, stem: str, batches: Iterable[pa.Table]) -> list[Span]:
        path = f"{stem}.jsonl"
        return [Span(path, 0, 0, lines.write(path, (batch[_LINE] for batch in batches)))]


def _parse(data: bytes, schema: pa.Schema | None) -> pa.Table:
    from pyarrow import json as arrow_json

    if not data or data.isspace():
        return (schema or pa.schema([])).empty_table()
    return arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore" if schema else "infer"),
    )


def _as_written(field: pa.Field, reading: Reading, key: str) -> pa.Field:
    """Undo Arrow's guess at timestamps, and read declared decimals without a float on the way."""
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.string())
    if field.type != pa.string() and (name := names.find(field.name, reading.types)):
        return field.with_type(types.named(reading.types[name], f"{key}.types.{name}"))
    return field


def _lines(block: bytes, span: Span) -> pa.Array:
    """Each object's own text, with the values of its key=value folders added."""
    texts = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([block], pa.string()), "\n").values)
    texts = texts.filter(pc.not_equal(texts, ""))
    if not span.constants:
        return texts
    added = pc.utf8_replace_slice(texts, 0, 1, json.dumps(span.constants)[:-1] + ",")
    return pc.replace_substring_regex(added, r",\s*}$", "}")


def _explained(error: Exception, path: str, before: int, key: str) -> SourceError:
    problem, _, row = str(error).partition(" in row ")
    place = f", row {before + int(row) + 1:,}" if re.fullmatch(r"\d+", row) else ""
    return SourceError(
        f"{path}{place}: {problem.rstrip('.')}. Each line must be one JSON object, and a key must "
        f"hold text throughout or numbers throughout. For fractions that come late, make it a "
        f"double under {key}.types."
    )
