"""Look at a table's files once, in the driver, and pin down all that its readers need."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
from msgspec.structs import replace

from mrcube.definition import names
from mrcube.definition.model import Reading
from mrcube.errors import SourceError
from mrcube.sources import parsing, types
from mrcube.sources.discovery import File, discover
from mrcube.sources.formats.registry import FORMATS, format_of
from mrcube.sources.inference import Inference
from mrcube.sources.table import Chunk, Request, Span, Spelling, Table, as_chunk
from mrcube.wording import counted

Pruner = Callable[[pa.Table], Iterable[int]]
"""Given the key=value columns, with a row for each file, says which files may be needed."""

_FILE_ROWS = 500  # opening a file costs about as much as reading this many rows


def open_table(reading: Reading, key: str, request: Request, prune: Pruner | None = None) -> Table:
    found = discover(reading.paths, key)
    folders, spellings = _folder_columns(found, reading, request, key)
    kept = [found[n] for n in prune(folders)] if prune and folders.num_columns else found
    if any(len(file.constants) < folders.num_columns for file in found):
        kept = found  # a file outside the key=value folders may hold those columns itself
    name = format_of(found[0].path, reading, key)
    # With every file ruled out, one is still needed for its columns.
    survey = FORMATS[name].survey(kept or found[:1], reading, request, key)
    columns = {field.name: field.type for field in _unified(survey.schemas)}
    # As in Hive and DuckDB, a folder's value beats the file's own. A copy keeps the file's.
    own = {key for key in folders.column_names if request.verbatim and names.find(key, columns)}
    columns = {
        c: t for c, t in columns.items() if names.find(c, folders.column_names) in (None, *own)
    }

    unclear: dict[str, str] = {}
    if survey.sample is not None and not request.verbatim:
        delimiter, typed = survey.dialect.delimiter, FORMATS[name].typed
        inference = Inference(survey.sample, reading, request, key, found[0].path, delimiter, typed)
        for column in columns:
            if column.lower() in survey.sample.column_names:
                columns[column], spellings[column] = inference.column(column)
        unclear = inference.unclear
    columns |= {field.name: field.type for field in folders.schema if field.name not in own}
    _apply_given_types(columns, spellings, reading, request, key)

    constants = {f.path: {k: v for k, v in f.constants.items() if k not in own} for f in kept}
    spans = [replace(s, constants=constants[s.path]) for s in survey.spans if s.path in constants]
    return Table(
        key=key,
        format=name,
        schema=pa.schema((c, pa.string() if t == pa.null() else t) for c, t in columns.items()),
        chunks=in_chunks(
            [span for span in spans if span.rows or not survey.counted], request.chunk_rows
        ),
        counted=survey.counted,
        names=reading.names,
        dialect=survey.dialect,
        unclear=unclear,
        notes=tuple(_lacking(survey.schemas, kept, columns, request) if survey.complete else ()),
        spellings={c: spelling for c, spelling in spellings.items() if columns[c] != pa.string()},
    )


def _lacking(
    schemas: dict[str, pa.Schema], kept: Sequence[File], columns: Iterable[str], request: Request
) -> Iterator[str]:
    """A file may predate a column, but it may also spell it another way."""
    held = {
        file.path: {name.lower() for name in (*schemas[file.path].names, *file.constants)}
        for file in kept
    }
    for column in (name for name in columns if name.lower() in (request.used or ())):
        if paths := [path for path, own in held.items() if column.lower() not in own]:
            others = f" and {counted(len(paths) - 1, 'other file')}" * (len(paths) > 1)
            yield f"{column} is not in {paths[0]}{others}, so it is NULL there"


def _apply_given_types(
    columns: dict[str, pa.DataType],
    spellings: dict[str, Spelling],
    reading: Reading,
    request: Request,
    key: str,
) -> None:
    """The types that earlier segments pinned, and over those, the ones that are declared."""
    for column, type in columns.items():
        pinned = request.pinned.get(column.lower(), type)
        if _family(type) in (_family(pinned), "null"):
            columns[column] = pinned  # a value that does not fit is then a bad cell
    for declared, type_name in reading.types.items():
        column = names.require(declared, columns, f"{key}.types")
        if columns[column] == pa.string():
            spellings.setdefault(column, Spelling(parsing.NULLS, reading.date_format))
        columns[column] = types.named(type_name, f"{key}.types.{declared}")


def _family(type: pa.DataType) -> str:
    return str(type).removeprefix("u").partition("(")[0].rstrip("0123456789")


def _folder_columns(
    found: Sequence[File], reading: Reading, request: Request, key: str
) -> tuple[pa.Table, dict[str, Spelling]]:
    keys = dict.fromkeys(name for file in found for name in file.constants)
    texts = {name: pa.array([f.constants.get(name) for f in found], pa.string()) for name in keys}
    columns, spellings = dict(texts), {}
    if texts and not request.verbatim:
        sample = pa.table({name.lower(): values for name, values in texts.items()})
        inference = Inference(sample, reading, request, key, found[0].path)
        for name, values in texts.items():
            type, spellings[name] = inference.column(name)
            try:
                columns[name] = parsing.convert(values, type, spellings[name])
            except parsing.BadCell as bad:
                raise SourceError(
                    f"{found[bad.row].path}: {name}={bad.value} is not {types.name_of(type)}. "
                    f"Rename the folder, or make {name} text under {key}.types."
                ) from None
    return pa.table(columns), spellings


def _unified(schemas: dict[str, pa.Schema]) -> list[pa.Field]:
    """Every file's columns, matched by name, each in a type that holds all of its values."""
    fields: dict[str, tuple[pa.Field, str]] = {}
    previous = None
    for path, schema in schemas.items():
        if previous is not None and schema.equals(previous):
            continue
        previous = schema
        if twice := names.repeated(schema.names):
            raise SourceError(f"{path} has two columns named {twice!r}. Rename them with `names`.")
        for field in schema:
            known, origin = fields.get(field.name.lower(), (field, path))
            type = types.common(types.normal(known.type), types.normal(field.type))
            if type is None:
                raise SourceError(
                    f"column {field.name!r} is {known.type} in {origin} and {field.type} in "
                    f"{path}. Write it with one type."
                )
            fields[field.name.lower()] = (pa.field(known.name, type), origin)
    return [field for field, _ in fields.values()]


def in_chunks(spans: Sequence[Span], limit: int) -> tuple[Chunk, ...]:
    """Deal spans, in order, into chunks of about even size."""
    chunks: list[list[Span]] = []
    left = sum(max(span.rows, _FILE_ROWS) for span in spans)
    room = 0.0
    for span in spans:
        size = max(span.rows, _FILE_ROWS)
        if size > room:
            chunks.append([])
            room = min(limit, left / math.ceil(left / limit) + size / 2)
        room, left = room - size, left - size
        chunks[-1].append(span)
    return tuple(map(as_chunk, chunks))


def uncut(table: Table) -> Table:
    """The table with each file in one piece, for text in which no safe cut could be found."""
    by_file: dict[str, Span] = {}
    for span in (span for chunk in table.chunks for span in chunk):
        first = by_file.get(span.path, replace(span, rows=0))
        by_file[span.path] = replace(first, stop=span.stop, rows=first.rows + span.rows)
    return replace(table, chunks=in_chunks(list(by_file.values()), max(table.chunk_rows)))
