"""Every aggregate function by its SQL name, and the reading of a call to one."""

import re
from collections.abc import Callable, Sequence

from mrcube.definition import names
from mrcube.errors import DefinitionError, suggest
from mrcube.measures import count, extremes, total
from mrcube.measures.base import Measure

FUNCTIONS: dict[str, Callable[[Sequence[str]], Measure]] = {
    "count": count.count,
    "sum": total.total,
    "avg": total.average,
    "min": extremes.minimum,
    "max": extremes.maximum,
}

_CALL = re.compile(r"\s*(\w+)\s*\(\s*(distinct\b)?(.*)\)\s*", re.IGNORECASE | re.DOTALL)
_TOKEN = re.compile(r"'[^']*'|\"[^\"]*\"|[(\[{,}\])]")


def parse(sql: str) -> Measure:
    """The measure that a definition writes as `function(arguments)`."""
    if not (call := _CALL.fullmatch(sql)) or (arguments := _split(call[3])) is None:
        raise DefinitionError(
            f"{sql!r} is not one aggregate call, such as sum(price * quantity). "
            "Store each aggregate as a measure, and combine them in the query."
        )
    function = call[1].lower() + (" distinct" if call[2] else "")
    if function not in FUNCTIONS:
        raise DefinitionError(f"{function!r} is not a measure. {suggest(function, FUNCTIONS)}")
    columns = map(names.column_in, arguments)
    return FUNCTIONS[function]([names.quote(c) if c else a for c, a in zip(columns, arguments)])


def _split(arguments: str) -> list[str] | None:
    """Cut at the outermost commas. None if the brackets do not pair up."""
    pieces, start, depth = [], 0, 0
    for token in _TOKEN.finditer(arguments):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0:
            return None
        if token[0] == "," and not depth:
            pieces.append(arguments[start : token.start()])
            start = token.end()
    pieces.append(arguments[start:])
    return None if depth else [piece.strip() for piece in pieces if piece.strip()]
