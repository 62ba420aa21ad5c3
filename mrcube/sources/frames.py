"""A source that is in memory."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from mrcube.definition.model import Definition
from mrcube.errors import Error
from mrcube.sources import types
from mrcube.storage import files


def with_frame(definition: Definition, frame: Any, scratch: str) -> Definition:
    """Tasks read files, so a table in memory becomes one."""
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise Error(f"the source cannot be made an Arrow table: {error}") from None
    for position, column in enumerate(table.schema):
        if getattr(column.type, "extension_name", "").startswith("pandas."):
            raise Error(f"column {column.name!r} is a {column.type}. Make it text or a timestamp.")
        if pa.types.is_dictionary(column.type):  # Parquet's writer takes only some kinds
            coded = column.with_type(pa.dictionary(pa.int32(), types.normal(column.type)))
            table = table.set_column(position, coded, table.column(position).cast(coded.type))
    path = files.join(scratch, "source.parquet")
    with files.open_output(path) as sink:
        try:
            pq.write_table(table, sink, 1 << 17, compression="none", use_dictionary=False)
        except pa.ArrowNotImplementedError as error:
            raise Error(f"the source has a column that Parquet cannot hold: {error}") from None
    return replace(definition, source=replace(definition.source, path=path, format="parquet"))
