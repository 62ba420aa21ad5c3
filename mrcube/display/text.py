"""Plain tables for the terminal."""

import re
from collections.abc import Container, Sequence

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """With control characters spelled out, so that a value cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """Aligned columns. Those whose position is in `right` are numbers."""
    lines = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])

    def padded(position: int, cell: str) -> str:
        padding = " " * (widths[position] - _width(cell))
        return padding + cell if position in right else cell + padding

    return "\n".join("  ".join(map(padded, range(len(widths)), line)).rstrip() for line in lines)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
