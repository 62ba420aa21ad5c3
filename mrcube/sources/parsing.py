"""From text to typed values, a column at a time."""

from bisect import bisect_left
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from mrcube.engine.arrays import plain, whole
from mrcube.sources import sql
from mrcube.sources.table import Spelling

NULLS = ("", "NA", "N/A", "n/a", "na", "#N/A", "NULL", "null", "None", "\\N")
"""What stands for a missing number or date. In a text column these are ordinary words."""

CODE = r"^\s*(\+|-?0[\dxX])"
_SPACES = " \u00a0\u202f'"


class BadCell(Exception):
    def __init__(self, row: int, value: object) -> None:
        self.row, self.value = row, value


def number_pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps its thousands set apart."""
    separator = f"[{',' if mark == '.' else '.'}{_SPACES}]"
    digits = rf"(\d+|[1-9]\d{{0,2}}({separator}\d{{3}})+)"
    return rf"^[+-]?(({digits}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:nan|inf|infinity))$"


def convert(column: pa.Array, type: pa.DataType, spelling: Spelling | None) -> pa.Array:
    """The column in another type. Raises BadCell for the first value that does not fit."""

    def attempt(values: pa.Array) -> pa.Array:
        if spelling and values.type == pa.string():
            return _parse(values, type, spelling)
        return values.cast(type)

    try:
        if isinstance(column, pa.DictionaryArray):
            values = attempt(column.dictionary)
            return pa.DictionaryArray.from_arrays(column.indices, values, safe=False)
        return attempt(column)
    except (ValueError, pa.ArrowNotImplementedError):
        column = plain(column)
        row = bisect_left(range(len(column)), True, key=lambda n: _fails(attempt, column[: n + 1]))
        if row == len(column):  # the bad value is in the dictionary, and no row uses it
            return attempt(column)
        raise BadCell(row, column[row].as_py()) from None


def _fails(attempt: Callable[[pa.Array], pa.Array], values: pa.Array) -> bool:
    try:
        attempt(values)
    except (ValueError, pa.ArrowNotImplementedError):
        return True
    return False


def cleaned(texts: pa.Array, spelling: Spelling) -> pa.Array:
    """Trimmed, and NULL for each marker of a missing value."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, pa.array(spelling.nulls, pa.string())), None, texts)


def read_dates(texts: pa.Array, format: str) -> pa.Array:
    """NULL where the format does not fit. Arrow's own strptime takes 30 February for 1 March."""
    query = "SELECT try_strptime(text, $1) FROM rows"
    return whole(sql.evaluate(query, pa.table({"text": texts}), "UTC", [format]).column(0))


def _parse(texts: pa.Array, type: pa.DataType, spelling: Spelling) -> pa.Array:
    if spelling.may_be_code and _has_code(texts):
        raise ValueError
    if spelling.decimal_mark == "." and not spelling.date_format:
        try:
            return texts.cast(type)
        except pa.ArrowInvalid:
            pass  # most columns are clean, so cleaning waits until one is not
    texts = cleaned(texts, spelling)
    if spelling.date_format:
        values = read_dates(texts, spelling.date_format)
        if values.null_count > texts.null_count:
            raise ValueError
        return values.cast(type)
    if pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type):
        texts = _bare_numbers(texts, spelling.decimal_mark)
    if pa.types.is_integer(type):
        texts = pc.replace_substring_regex(texts, r"\.0*$", "")
    return texts.cast(type)


def _has_code(texts: pa.Array) -> bool:
    suspects = texts.filter(pc.less(texts, "1"))  # cheaper than a regular expression on each
    return bool(pc.any(pc.match_substring_regex(suspects, CODE)).as_py())


def _bare_numbers(texts: pa.Array, mark: str) -> pa.Array:
    if pc.all(pc.match_substring_regex(texts, number_pattern(mark))).as_py() is False:
        raise ValueError
    texts = pc.replace_substring_regex(texts, rf"^\+|[{',' if mark == '.' else '.'}{_SPACES}]", "")
    return pc.replace_substring(texts, ",", ".")
