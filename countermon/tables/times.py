"""Times as programs and spreadsheets write them, in nanoseconds since 1970.

A time without a zone is taken as UTC, so that a file reads the same on every machine.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from functools import cached_property, lru_cache
from itertools import islice

from countermon.dates import parse_date
from countermon.errors import UserError
from countermon.tables.date_spellings import respell
from countermon.tables.numbers import Survey, split_number, tidy

SECOND_NS = 1_000_000_000
MAX_NS = 2**63 - 1
"""The year 2262."""

UNIT_NS_BY_DIGITS = {**dict.fromkeys(range(1, 11), SECOND_NS), 13: 1_000_000, 16: 1000, 19: 1}
"""Unix time in seconds, milliseconds, microseconds or nanoseconds."""

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_CLOCK = re.compile(
    r"(?<![\d+-])(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?![\d.:])(?: ?([ap])\.?m\b\.?)?", re.I
)
_YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?![\d:])")
_COMPACT = re.compile(r"20\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?)?")
_UNIX = re.compile(r"\d{10}(\.\d{1,9}|\d{3}|\d{6}|\d{9})?", re.ASCII)
_ZEROS = str.maketrans("123456789", "0" * 9)
_HELP = "write it like 2026-03-01T14:05:00Z, or as Unix seconds"


class Times:
    """Reads the times of one file."""

    def __init__(self, survey: Survey, advice: str = _HELP, unit_ns: int | None = None) -> None:
        """`unit_ns` is that of a time that is a number, if the file states it."""
        self._survey, self._advice, self._unit_ns = survey, advice, unit_ns
        # dateutil takes 100 times as long as the rest of a row, so it sees each day only once.
        self._midnight_ns = lru_cache(maxsize=4096)(self._parse_date)

    def parse_many(self, cells: Sequence[str]) -> list[int]:
        """As `parse`, and much faster for Unix times that all have as many digits."""
        first, distinct = cells[0], list(dict.fromkeys(cells))
        if _UNIX.fullmatch(first) and not self._unit_ns and not self._is_compact(first):
            shape, lines = re.sub(r"\d", "0", first) + "\n", "\n".join(distinct) + "\n"
            if lines.translate(_ZEROS) == shape * len(distinct):
                digits = lines.replace(".", "").split()
                unit_ns = 10 ** (19 - len(digits[0]))
                times_ns = [int(each) * unit_ns for each in digits]
                if min(times_ns) >= 10**18 and max(times_ns) <= MAX_NS:
                    return _spread(cells, distinct, times_ns)
        return _spread(cells, distinct, list(map(self.parse, distinct)))

    def parse(self, cell: str) -> int:
        whole, _, decimals = cell.partition(".")
        unix = len(whole) == 10 and len(decimals) <= 9 and (whole + decimals).isdecimal()
        if unix and not self._unit_ns and not self._is_compact(cell):
            time_ns: int | None = int(whole + decimals.ljust(9, "0"))
        else:
            time_ns = self._parse_any(respell(tidy(cell)))
        if time_ns is None:
            raise UserError(f"{cell.strip()!r} is not a time; {self._advice}")
        if not 0 <= time_ns <= MAX_NS:
            raise UserError(f"{cell.strip()!r} is not between 1970 and 2262")
        return time_ns

    def _parse_any(self, text: str) -> int | None:
        if clock := _CLOCK.search(text):
            date = f"{text[: clock.start()]}00:00:00{text[clock.end() :]}"
            midnight_ns, since_ns = self._midnight_ns(date), _clock_ns(clock)
            return None if midnight_ns is None or since_ns is None else midnight_ns + since_ns
        if number := split_number(text):
            whole, decimals = number
            if not decimals.strip("0") and self._is_compact(str(whole)):
                return self._parse_date(_full_date(str(whole)))
            if unit_ns := self._unit_ns or UNIT_NS_BY_DIGITS.get(len(str(whole))):
                return whole * unit_ns + _fraction_ns(decimals) * unit_ns // SECOND_NS
        if re.search(r"\d{4}", text) or _YEAR_LAST.fullmatch(text):
            return self._parse_date(text)
        return None

    def _is_compact(self, text: str) -> bool:
        """20240321 is a date if the file's other times are such dates too, and else seconds."""
        return not self._unit_ns and bool(_COMPACT.fullmatch(text)) and self._all_compact

    @cached_property
    def _all_compact(self) -> bool:
        cells = (re.sub(r"[.,]0{1,2}$|[\s,.']", "", cell) for cell in islice(self._survey(), 1000))
        return all(_COMPACT.fullmatch(cell) for cell in cells if cell.isdecimal())

    def _parse_date(self, text: str) -> int | None:
        if match := _YEAR_LAST.search(text):
            text = f"{text[: match.start()]}{self._year_first(match)}{text[match.end() :]}"
        moment = parse_date(text)
        return (moment - _EPOCH) // timedelta(microseconds=1) * 1000 if moment else None

    def _year_first(self, date: re.Match[str]) -> str:
        first, mark, second, year = int(date[1]), date[2], int(date[3]), date[4]
        if len(year) == 2 and mark == "-":
            raise UserError(f"in {date[0]!r} the year could be first or last; {self._advice}")
        # Dates with dots have the day first wherever they are used.
        day_first = True if mark == "." or first == second else self._day_first
        if day_first is None and max(first, second) <= 12:
            raise UserError(
                f"{date[0]!r} could be day first or month first, "
                f"and no other date in the file settles it; {self._advice}"
            )
        day, month = (first, second) if day_first else (second, first)
        if month > 12:
            order = "day" if day_first else "month"
            raise UserError(f"{date[0]!r} is no date in a file that has the {order} first")
        return f"{'20' * (len(year) == 2)}{year}-{month:02}-{day:02}"

    @cached_property
    def _day_first(self) -> bool | None:
        for cell in self._survey():
            date = _YEAR_LAST.search(cell)
            if date and max(int(date[1]), int(date[3])) > 12:
                return int(date[1]) > 12
        return None


def _spread(cells: Sequence[str], distinct: list[str], times_ns: list[int]) -> list[int]:
    if len(distinct) == len(cells):
        return times_ns
    return list(map(dict(zip(distinct, times_ns, strict=True)).__getitem__, cells))


def _full_date(compact: str) -> str:
    return f"{compact[:6]}{compact[6:8] or '01'}T{compact[8:]:0<4}"


def _clock_ns(clock: re.Match[str]) -> int | None:
    hour, minute, second = int(clock[1]), int(clock[2]), int(clock[3] or 0)
    half_day = (clock[5] or "").lower()
    if hour > (12 if half_day else 24) or minute > 59 or second > 60:
        return None
    if half_day:
        hour = hour % 12 + (12 if half_day == "p" else 0)
    return (hour * 3600 + minute * 60 + second) * SECOND_NS + _fraction_ns(clock[4] or "")


def _fraction_ns(decimals: str) -> int:
    return int(decimals[:9].ljust(9, "0"))
