"""`mrcube init`: a definition that builds as it stands, proposed from a sample of the data."""

import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace

from mrcube.definition.model import Reading
from mrcube.definition.names import as_sql, as_yaml
from mrcube.display.text import printable
from mrcube.engine.arrays import whole
from mrcube.engine.codes import Coded
from mrcube.engine.dictionaries import in_order
from mrcube.engine.grouping import group
from mrcube.errors import SourceError
from mrcube.planning.dependencies import chains
from mrcube.sources import reading, types
from mrcube.sources.opening import open_table
from mrcube.sources.table import Request, Table
from mrcube.storage import files
from mrcube.wording import counted

_SAMPLE_ROWS = 200_000
_SAMPLE_CHUNKS = 16
_MOST_DIMENSIONS = 8
_MOST_SUMS = 8
_FEW_VALUES = 31  # up to this many, whole numbers are more likely labels than amounts
_LABEL = re.compile(
    r"(?i)(^|[_\W])(id|code|no|number|zip|sku|year|month|day|week|hour|minute)$|key$|(?-i:[a-z]I[dD]$)"
)
_AMOUNT = re.compile(r"(?i)qty|quantity|count\b|amount|price|cost|total|units|revenue|sales|value")


def propose(source: str) -> str:
    options = Reading(path=files.absolute(source))
    table = open_table(options, "source", Request(_SAMPLE_ROWS))
    if any(
        re.fullmatch(r"-?\d+[.-][\d.:T -]+|-?\d{1,3}|\d{5,}", name)
        for name in table.dialect.header or ()
    ):
        options = replace(options, header=False)  # the first line is data
        table = open_table(options, "source", Request(_SAMPLE_ROWS))
    rows = _sample(table)
    coded = {name: in_order(whole(rows[name])) for name in rows.column_names}
    amounts = [n for n in coded if _is_amount(n, rows[n].type, len(coded[n].values))]
    labels = [n for n in coded if n not in amounts and n.lower() != "grouping_id"]
    dates = [
        n for n in labels if pa.types.is_date(rows[n].type) or pa.types.is_timestamp(rows[n].type)
    ]
    # Dates first, then the columns with the fewest values, though not those with only one.
    ranked = sorted(
        labels or list(coded),
        key=lambda n: (
            len(coded[n].values) < 2,
            n not in dates[:1] or rows[n].type != pa.date32(),
            len(coded[n].values),
        ),
    )
    useful = [n for n in ranked if 1 < len(coded[n].values) <= max(len(rows) / 10, 1000)] or ranked[
        :1
    ]
    dimensions = [name for name in coded if name in useful[:_MOST_DIMENSIONS]]

    stem = posixpath.basename(re.split(r"/[^/]*[*?]", options.paths[0])[0]).partition(".")[0]
    lines = [
        f"# Proposed from {len(rows):,} rows. `mrcube plan` on this file tells the cube's size.",
        f"name: {_slug(stem) or 'cube'}  # also the table's name in SQL",
        "source:",
        f"  path: {as_yaml(options.paths[0])}",
        *["  header: false  # name the columns in order with `names: [a, b]`"]
        * (options.header is False),
        *_unclear(table),
        "",
        "# What queries can filter and group on. Each one doubles the number of cuboids.",
        "dimensions:",
    ]
    for name in (n for n in coded if n in dimensions or n in labels):
        line = (
            f"- {as_yaml(name)}  # {types.name_of(rows[name].type)}, "
            f"{counted(len(coded[name].values), 'value')}"
        )
        lines.append(f"  {line}" if name in dimensions else f"  # {line}")
    lines += ["", "measures:", *_measures(amounts, rows, list(coded))]
    if hierarchies := _hierarchies({name: coded[name] for name in dimensions}, len(rows)):
        lines += [
            "",
            "# In these rows each column determines the one before it.",
            "aggregation_groups:",
            "  - hierarchies:",
        ]
        lines += [f"      - [{', '.join(map(as_yaml, chain))}]" for chain in hierarchies]
    if dates:
        lines += [
            "",
            "# To build a range at a time, with --from and --to.",
            f"partition: {as_yaml(dates[0])}",
        ]
    return "\n".join(lines) + "\n"


def _sample(table: Table) -> pa.Table:
    """The start of chunks from end to end of the table, since files are often sorted."""
    names = [field.name for field in table.schema if types.is_scalar(field.type)]
    if not names:
        raise SourceError("the source has no column of plain values to make a dimension of.")
    chunks = table.chunks[:: math.ceil(len(table.chunks) / _SAMPLE_CHUNKS) or 1]
    size, batches = 16 << 20, [pa.schema(map(table.schema.field, names)).empty_table()]
    for chunk in chunks:
        batches += islice(
            reading.regrouped(
                reading.read(table, chunk, names, size), _SAMPLE_ROWS // len(chunks), size
            ),
            1,
        )
    return pa.concat_tables(batches)


def _is_amount(name: str, type: pa.DataType, values: int) -> bool:
    if pa.types.is_integer(type):
        return bool(_AMOUNT.search(name) or values > _FEW_VALUES) and not _LABEL.search(name)
    return pa.types.is_floating(type) or pa.types.is_decimal(type)


def _unclear(table: Table) -> Iterator[str]:
    if table.unclear:
        yield "  types:  # these stay text until you settle how they are written"
    for name, reason in table.unclear.items():
        yield f"    {as_yaml(name)}: text  # {printable(reason.partition(f'{name!r}: ')[2])}"


def _measures(amounts: Sequence[str], rows: pa.Table, taken: list[str]) -> Iterator[str]:
    calls = {"row_count": "count(*)"} | {
        f"total_{_slug(n) or p}": f"sum({as_sql(n)})" for p, n in enumerate(amounts)
    }
    for position, (name, call) in enumerate(calls.items()):
        while name.lower() in map(str.lower, taken):
            name += "_"
        yield f"  {'# ' * (position > _MOST_SUMS)}{name}: {as_yaml(call)}"


def _hierarchies(columns: dict[str, Coded], rows: int) -> list[list[str]]:
    names, counts = list(columns), [len(column.values) for column in columns.values()]

    def decides(fine: int, coarse: int) -> bool:
        pairs = len(group([columns[names[d]].codes for d in (fine, coarse)], rows))
        return pairs == counts[fine] and 2 * pairs <= rows  # values seen once prove nothing

    return [[names[d] for d in chain] for chain in chains(counts, decides)]


def _slug(text: str) -> str:
    slug = "_".join(re.findall(r"[^\W_]+", text.lower()))
    return f"t_{slug}" if slug[:1].isdigit() else slug
