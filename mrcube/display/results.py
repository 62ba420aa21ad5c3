"""A query's answer as a table, CSV, JSON or Parquet. DuckDB spells the values."""

import json
from typing import BinaryIO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mrcube.dbapi import NUMBER
from mrcube.definition.names import literal
from mrcube.display import text
from mrcube.query.engine import Answer
from mrcube.sources.formats import lines
from mrcube.sources.formats.delimited import joined
from mrcube.sources.sql import Stream
from mrcube.sources.table import Dialect
from mrcube.wording import counted


def write_answer(
    answer: Answer, format: str, database: duckdb.DuckDBPyConnection, out: BinaryIO
) -> None:
    if format == "parquet":
        return pq.write_table(answer.table, out)
    names = answer.table.column_names
    numbers = {
        n for n, type in enumerate(answer.types) if type == NUMBER and not type.endswith("]")
    }
    columns = [f"c{n}" for n in range(len(names))]
    if format == "json":
        members = (
            f"{literal(json.dumps(name) + ': ')} || {_json(c, n in numbers)}"
            for n, (name, c) in enumerate(zip(names, columns))
        )
        selected = f"'{{' || concat_ws(', ', {', '.join(members)}) || '}}'"
    else:
        selected = ", ".join(f"{column}::VARCHAR" for column in columns)
    with database.cursor() as cursor:
        cursor.register("answer", Stream(answer.table.rename_columns(columns)))
        spelled = cursor.sql(f"SELECT {selected} FROM answer").to_arrow_table()

    if format == "json":
        out.write(
            b"["
            + b",".join(
                b"\n" + lines.as_bytes(b.column(0), ",\n") for b in spelled.to_batches() if len(b)
            )
            + b"\n]\n"
        )
    elif format == "csv":
        for batch in (
            pa.record_batch([[name] for name in names], columns),
            *filter(len, spelled.to_batches()),
        ):
            out.write(lines.as_bytes(joined(batch, Dialect()), "\n") + b"\n")
    else:
        rows = list(zip(*(pc.fill_null(column, "NULL").to_pylist() for column in spelled.columns)))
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
