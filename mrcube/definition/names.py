"""Column names, which SQL and the definition both match without regard to case."""

import json
import re
from collections.abc import Iterable

from mrcube.errors import DefinitionError, suggest

_IDENTIFIER = r'[^\W\d]\w*|"(?:[^"]|"")+"'
_PATH = re.compile(rf"\s*({_IDENTIFIER})(?:\.({_IDENTIFIER}))?\s*")
_KEYWORDS = {"null", "true", "false"}


def quote(name: str) -> str:
    """A name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def as_sql(name: str) -> str:
    """A name as a person would write it in SQL: in quotes only where it must be."""
    return (
        name
        if re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)?", name) and column_in(name)
        else quote(name)
    )


def as_yaml(text: str) -> str:
    """Text as a YAML scalar that is safe in a [list] too, unless it is a call with commas."""
    plain = (
        re.fullmatch(r"[\w/][\w ./*+'\"=-]*(\([\w ./*+,()'\"=-]*\))?", text)
        and text == text.strip()
    )
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def column_in(sql: str) -> str | None:
    """The name, if this SQL is nothing but a column: `a`, `"a b"` or `lookup.a`."""
    if not (match := _PATH.fullmatch(sql)) or sql.strip().lower() in _KEYWORDS:
        return None
    parts = filter(None, match.groups())
    return ".".join(part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts)


def find(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one means. The exact spelling wins."""
    matches = [candidate for candidate in known if candidate.lower() == name.lower()]
    return name if name in matches else next(iter(matches), None)


def require(name: str, known: Iterable[str], key: str, noun: str = "column") -> str:
    """As `find`, for a name that the definition gives under `key`."""
    known = list(known)
    if (found := find(name, known)) is None:
        raise DefinitionError(f"{key}: there is no {noun} {name!r}. {suggest(name, known)}")
    return found


def repeated(names: Iterable[str]) -> str | None:
    """The first name that comes twice."""
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            return name
        seen.add(name.lower())
    return None
