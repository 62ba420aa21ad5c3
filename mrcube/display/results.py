"""A query's answer as a table, CSV, JSON or Parquet. DuckDB spells the values."""

import json
from typing import BinaryIO

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from mrcube.dbapi import NUMBER
from mrcube.definition.names import literal
from mrcube.display import text
from mrcube.query.engine import Answer
from mrcube.sources.formats import lines, records
from mrcube.sources.sql import Stream
from mrcube.sources.table import Dialect
from mrcube.wording import counted


def write_answer(
    answer: Answer, format: str, database: duckdb.DuckDBPyConnection, out: BinaryIO
) -> None:
    names = answer.table.column_names
    numbers = {n for n, type in enumerate(answer.types) if type == NUMBER and type[-1] != "]"}
    columns = [f"c{n}" for n in range(len(names))]

    def spelled(selected: str) -> pa.Table:
        with database.cursor() as cursor:
            cursor.register("answer", Stream(answer.table.rename_columns(columns)))
            return cursor.sql(f"SELECT {selected} FROM answer").to_arrow_table()

    texts = ", ".join(f"{column}::VARCHAR" for column in columns)
    if format == "parquet":
        pq.write_table(answer.table, out)
    elif format == "json":
        members = ", ".join(
            f"{literal(json.dumps(name) + ': ')} || {_json(columns[n], n in numbers)}"
            for n, name in enumerate(names)
        )
        objects = spelled(f"'{{' || concat_ws(', ', {members}) || '}}'").column(0).chunks
        batches = (b"\n" + lines.as_bytes(batch, ",\n") for batch in objects if len(batch))
        out.write(b"[%b\n]\n" % b",".join(batches))
    elif format == "csv":
        header = pa.record_batch([[name] for name in names], columns)
        for batch in (header, *filter(len, spelled(texts).to_batches())):
            out.write(lines.as_bytes(records.as_lines(batch, Dialect()), "\n") + b"\n")
    else:
        values = (column.fill_null("NULL").to_pylist() for column in spelled(texts).columns)
        rows = list(zip(*values))
        out.write(f"{text.table(names, rows, numbers)}\n({counted(len(rows), 'row')})\n".encode())


def _json(column: str, is_number: bool) -> str:
    """Numbers keep all their digits. JSON has no NaN or infinity, so those become strings."""
    if not is_number:
        return f"coalesce(to_json({column})::VARCHAR, 'null')"
    digits = f"{column}::VARCHAR"
    return (
        f"coalesce(if(isfinite({column}::DOUBLE), regexp_replace({digits}, '^(-?)[.]', '\\10.'), "
        f"'\"' || {digits} || '\"'), 'null')"
    )
