"""Decide from a sample what a text column holds. What could be read two ways is an error."""

from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from mrcube.definition import names
from mrcube.definition.model import Reading
from mrcube.engine.arrays import whole
from mrcube.errors import DefinitionError, SourceError
from mrcube.sources import parsing, types
from mrcube.sources.table import Request, Spelling

_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_ISO = {
    rf"^{_DAY}$": pa.date32(),
    rf"^{_DAY}([ T]{_CLOCK})?$": pa.timestamp("us"),
    rf"^{_DAY}[ T]{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)$": pa.timestamp("us", "UTC"),
}
_OTHER_DATE = (
    r"^(\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ]\pL{3,9}[- ]\d\d(\d\d)?|\pL{3,9} \d\d?, \d{4})( \d\d?:.*)?$"
)
_DATE_FORMATS = [
    *(mark.join(order) for mark in "/.-" for order in (["%d", "%m", "%Y"], ["%m", "%d", "%Y"])),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y"),
    "%B %d, %Y",
]
_SHORT_YEAR_FORMATS = ["%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%d %b %y"]
_TIME_FORMATS = [" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_GLANCE = 2000  # values, for a column that nothing uses


@dataclass
class Inference:
    """The text columns of one table, which share a way of writing numbers and dates."""

    sample: pa.Table
    reading: Reading
    request: Request
    key: str
    file: str
    delimiter: str = ","
    dates_only: bool = False  # the format tells numbers from text by itself
    unclear: dict[str, str] = field(default_factory=dict)

    def column(self, name: str) -> tuple[pa.DataType, Spelling]:
        used = self.request.used is None or name.lower() in self.request.used
        texts = self._values(name, None if used else _GLANCE)
        try:
            if declared := names.find(name, self.reading.types):
                type = types.named(self.reading.types[declared], f"{self.key}.types.{declared}")
                return type, self._declared(name, texts, type)
            if type := self.request.pinned.get(name.lower()):
                spelling = self._declared(name, texts, type)
                code = pa.types.is_integer(type) and name.lower() not in self.request.numbers
                return type, replace(spelling, may_be_code=code)
            return self._inferred(name, texts)
        except SourceError as error:
            if used and self.request.used is not None:
                raise
            self.unclear[name] = str(error)
            return pa.string(), self._plain

    @cached_property
    def _plain(self) -> Spelling:
        return Spelling(nulls=("", *self.reading.nulls) if self.reading.nulls else parsing.NULLS)

    def _values(self, name: str, limit: int | None) -> pa.Array:
        texts = pc.unique(whole(self.sample[name.lower()][:limit]))
        return parsing.cleaned(texts, self._plain).drop_null()

    def _declared(self, name: str, texts: pa.Array, type: pa.DataType) -> Spelling:
        if pa.types.is_date(type) or pa.types.is_timestamp(type):
            return (self._dates(name, texts, declared=True) or (type, self._plain))[1]
        if type == pa.string() or pa.types.is_temporal(type):
            return self._plain
        return replace(self._plain, decimal_mark=self._mark(name, texts))

    def _inferred(self, name: str, texts: pa.Array) -> tuple[pa.DataType, Spelling]:
        summed = name.lower() in self.request.numbers
        if dates := not summed and self._dates(name, texts, declared=False):
            return dates
        if self.dates_only or not (summed or len(texts)):
            return pa.string(), self._plain
        if len(texts) and _share(texts, "^(?i:true|false)$") == 1:
            return pa.bool_(), self._plain
        if len(texts) and _share(texts, f"^{_CLOCK}$") == 1:
            return pa.time64("us"), self._plain
        share = _share(texts, "|".join(map(parsing.number_pattern, ".,")))
        if not summed:
            # A few bad cells in a column that is calculated with are errors, not proof of text.
            computed = name.lower() in self.request.computed
            if share < (0.5 if computed else 1) or _share(texts, rf"{parsing.CODE}|\d \d") > 0:
                return pa.string(), self._plain
            if _share(texts, r"\d") == 0:  # Nan is a name, and INF a code
                return pa.string(), self._plain
        type, spelling = self._numbers(name, texts, summed)
        if type == pa.float64() and not (summed or name.lower() in self.request.computed):
            matching = _matching(texts, parsing.number_pattern(spelling.decimal_mark))
            numbers = pc.unique(parsing.convert(matching, type, spelling))
            if len(numbers) < len(pc.unique(texts)):  # labels such as 1.1 and 1.10
                return pa.string(), self._plain
        return type, spelling

    def _numbers(self, name: str, texts: pa.Array, summed: bool) -> tuple[pa.DataType, Spelling]:
        mark = self._mark(name, texts)
        spelling = replace(self._plain, decimal_mark=mark)
        numbers = _matching(texts, parsing.number_pattern(mark))
        if not len(numbers) or _share(numbers, rf"[{mark}\pL]") > 0:
            return pa.float64(), spelling
        try:
            parsing.convert(numbers, pa.int64(), spelling)
        except parsing.BadCell:
            return (pa.decimal128(38, 0) if summed else pa.string()), spelling
        return pa.int64(), replace(spelling, may_be_code=not summed)

    def _mark(self, name: str, texts: pa.Array) -> str:
        """The decimal mark: as set, or as this column shows, or as the other columns do."""
        if self.reading.decimal_mark:
            return self.reading.decimal_mark
        if len(marks := _marks(texts)) == 1 and not self._has_doubtful_file(name, *marks):
            return marks.pop()
        unclear = _matching(texts, r"^[+-]?\d+[.,]\d+$")
        if not len(unclear) and not marks:
            return "."
        if not marks and len(self._marks_elsewhere) == 1:
            return next(iter(self._marks_elsewhere))
        if self.delimiter != ";" and _share(unclear, ",") == 0:
            return "."
        example = (*_matching(unclear, ","), *unclear, *texts)[0].as_py()
        raise SourceError(
            f"{self.file}, column {name!r}: it is not clear whether {example!r} has a decimal mark "
            f"or a thousands separator. Set {self.key}.decimal_mark to '.' or ',', or make the "
            f"column text under {self.key}.types."
        )

    def _has_doubtful_file(self, name: str, mark: str) -> bool:
        """Whether some file uses only the other mark, so that 2.125 there may not mean 2125."""
        for part in self.sample[name.lower()].chunks:
            own = _share(part, f"[{mark}]") > 0 or _marks(pc.utf8_trim_whitespace(part))
            if not own and _share(part, r"\d[.,]\d") > 0:
                return True
        return False

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        columns = (self._values(name, _GLANCE) for name in self.sample.column_names)
        return {mark for texts in columns for mark in _marks(texts)}

    def _dates(
        self, name: str, texts: pa.Array, declared: bool
    ) -> tuple[pa.DataType, Spelling] | None:
        """A column is of dates if half of it is: the rest are then reported as bad cells."""
        if not len(texts):
            return None
        if format := self.reading.date_format:
            try:
                dates = parsing.read_dates(texts, format)
            except ValueError as error:
                raise DefinitionError(f"{self.key}.date_format: {error}") from None
            # Under a format such as %Y%m%d an ordinary number can pass for a date.
            enough = 1 if _share(texts, r"^\d+$") == 1 and not declared else 0.5
            if 1 - dates.null_count / len(texts) >= enough:
                return _type_of(format), replace(self._plain, date_format=format)
        if _share(texts, r"\d.*[-/. ].*[-/. ]|^\pL+ \d") < 0.5:
            return None
        shares = {pattern: _share(texts, pattern) for pattern in _ISO}
        other = _share(texts, _OTHER_DATE)
        if shares[best := max(shares, key=shares.__getitem__)] >= max(other, 0.5):
            type = _ISO[best]
            fine = _share(texts, r"\.\d{7}") > 0
            return (pa.timestamp("ns", type.tz) if fine else type), self._plain
        if other >= 0.5 and (format := self._date_format(name, texts)):
            return _type_of(format), replace(self._plain, date_format=format)
        return None

    def _date_format(self, name: str, texts: pa.Array) -> str | None:
        days = _DATE_FORMATS if _share(texts, r"\d{4}") >= 0.5 else _SHORT_YEAR_FORMATS
        times = _TIME_FORMATS if _share(texts, ":") >= 0.5 else [""]
        readings = {d + t: parsing.read_dates(texts, d + t) for d in days for t in times}
        missed = min(dates.null_count for dates in readings.values())
        best, *rivals = [format for format, dates in readings.items() if dates.null_count == missed]
        if missed > len(texts) / 2:
            return None
        if rivals and "%m" in best:
            raise SourceError(
                f"{self.file}, column {name!r}: dates such as {texts[0].as_py()!r} can be read day "
                f"first or month first. Set {self.key}.date_format to '{best}' or '{rivals[0]}'."
            )
        return best


def _type_of(format: str) -> pa.DataType:
    if "%z" in format:
        return pa.timestamp("us", "UTC")
    return pa.timestamp("us") if "%H" in format or "%I" in format else pa.date32()


def _marks(texts: pa.Array) -> set[str]:
    """The decimal marks that some value can only be read with."""
    point, comma = (pc.match_substring_regex(texts, parsing.number_pattern(mark)) for mark in ".,")
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, values in only.items() if values.true_count}


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return texts.filter(pc.match_substring_regex(texts, pattern))


def _share(texts: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(texts, pattern).true_count / max(len(texts), 1)
