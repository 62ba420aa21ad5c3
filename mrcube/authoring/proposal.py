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
_NOT_A_NAME = re.compile(r"-?\d+[.-][\d.:T -]+|-?\d{1,3}|\d{5,}")
_AMOUNT = re.compile(r"(?i)qty|quantity|count\b|amount|price|cost|total|units|revenue|sales|value")


def propose(source: str) -> str:
    options, table = _opened(source)
    rows = _sample(table)
    coded = {name: in_order(whole(rows[name])) for name in rows.column_names}
    counts = {name: len(column.values) for name, column in coded.items()}
    amounts = [name for name in counts if _is_amount(name, rows[name].type, counts[name])]
    labels = [name for name in counts if name not in amounts and name.lower() != "grouping_id"]
    dates = [name for name in labels if _is_moment(rows[name].type)]
    day = [name for name in dates[:1] if rows[name].type == pa.date32()]
    dimensions = _dimensions({name: counts[name] for name in labels or counts}, day, len(rows))

    stem = posixpath.basename(re.split(r"/[^/]*[*?]", options.paths[0])[0]).partition(".")[0]
    lines = [
        f"# Proposed from {len(rows):,} rows. `mrcube plan` on this file tells the cube's size.",
        f"name: {_slug(stem) or 'cube'}  # also the table's name in SQL",
        "source:",
        f"  path: {as_yaml(options.paths[0])}",
    ]
    if options.header is False:
        lines += ["  header: false  # name the columns in order with `names: [a, b]`"]
    lines += [*_unclear(table), ""]
    lines += ["# What queries can filter and group on. Each one doubles the number of cuboids."]
    lines += ["dimensions:"]
    for name in (name for name in counts if name in dimensions or name in labels):
        about = f"{types.name_of(rows[name].type)}, {counted(counts[name], 'value')}"
        lines += [f"  {'' if name in dimensions else '# '}- {as_yaml(name)}  # {about}"]
    lines += ["", "measures:", *_measures(amounts, rows, list(coded))]
    if hierarchies := _hierarchies({name: coded[name] for name in dimensions}, len(rows)):
        lines += ["", "# In these rows each column determines the one before it."]
        lines += ["aggregation_groups:", "  - hierarchies:"]
        lines += [f"      - [{', '.join(map(as_yaml, chain))}]" for chain in hierarchies]
    if dates:
        lines += ["", "# To build a range at a time, with --from and --to."]
        lines += [f"partition: {as_yaml(dates[0])}"]
    return "\n".join(lines) + "\n"


def _opened(source: str) -> tuple[Reading, Table]:
    options = Reading(path=files.absolute(source))
    table = open_table(options, "source", Request(_SAMPLE_ROWS))
    if any(map(_NOT_A_NAME.fullmatch, table.dialect.header or ())):  # the first line is data
        options = replace(options, header=False)
        table = open_table(options, "source", Request(_SAMPLE_ROWS))
    return options, table


def _dimensions(counts: dict[str, int], preferred: Sequence[str], rows: int) -> list[str]:
    """After the preferred ones, those with the fewest values, though not with only one."""
    ranked = sorted(counts, key=lambda n: (counts[n] < 2, n not in preferred, counts[n]))
    useful = [name for name in ranked if 1 < counts[name] <= max(rows / 10, 1000)]
    return [name for name in counts if name in (useful[:_MOST_DIMENSIONS] or ranked[:1])]


def _is_moment(type: pa.DataType) -> bool:
    return pa.types.is_date(type) or pa.types.is_timestamp(type)


def _sample(table: Table) -> pa.Table:
    """The start of chunks from end to end of the table, since files are often sorted."""
    names = [field.name for field in table.schema if types.is_scalar(field.type)]
    if not names:
        raise SourceError("the source has no column of plain values to make a dimension of.")
    chunks = table.chunks[:: math.ceil(len(table.chunks) / _SAMPLE_CHUNKS) or 1]
    size, batches = 16 << 20, [pa.schema(map(table.schema.field, names)).empty_table()]
    for chunk in chunks:
        found = reading.read(table, chunk, names, size)
        batches += islice(reading.regrouped(found, _SAMPLE_ROWS // len(chunks), size), 1)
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
