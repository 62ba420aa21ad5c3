"""Every format by the name that a definition gives it, and which one a file is in."""

from mrcube.definition.model import Reading
from mrcube.errors import DefinitionError, suggest
from mrcube.sources.formats import lines
from mrcube.sources.formats.base import Container, Format, naming
from mrcube.sources.formats.delimited import Csv, HiveText
from mrcube.sources.formats.jsonl import JsonLines
from mrcube.sources.formats.orc import Orc
from mrcube.sources.formats.parquet import Parquet
from mrcube.sources.formats.pieces import Pieces

FORMATS: dict[str, Format] = {
    "parquet": Parquet(),
    "orc": Orc(),
    "csv": Csv(),
    "tsv": Csv(),
    "hive": HiveText(),
    "jsonl": JsonLines(),
}
CONTAINERS: dict[str, Container] = {**FORMATS, "pieces": Pieces()}


def format_of(path: str, reading: Reading, key: str) -> str:
    """As set, or by extension, or by the first bytes: Hive gives its files no extension."""
    if name := reading.format:
        if name.lower() not in FORMATS:
            raise DefinitionError(f"{key}.format: {name!r} is unknown. {suggest(name, FORMATS)}")
        return name.lower()
    stem = path.lower().rpartition(".")[0] if lines.codec_of(path) else path.lower()
    for name, format in FORMATS.items():
        if stem.endswith(format.extensions):
            return name
    with naming(path), lines.open_text(path, "utf-8") as stream:
        start = stream.read(4096)
    for name, format in FORMATS.items():
        if format.magic and start.startswith(format.magic):
            return name
    return "hive" if b"\x01" in start else "csv"
