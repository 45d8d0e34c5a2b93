"""Billing cycles, days and typed times, in one time zone. Periods include their start only."""

import calendar
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from countermon.dates import parse_date
from countermon.errors import UserError
from countermon.store.layout import SLOT_MS

FIRST_YEAR, LAST_YEAR = 1970, 9000
"""Stored times start at 1970, and date arithmetic needs room below 9999."""

_LAST_MS = int(datetime(LAST_YEAR + 2, 1, 1, tzinfo=timezone.utc).timestamp()) * 1000
_TIME_HELP = "write it like 2026-03-01, 2026-03-01T14:30 or 2026-03-01T14:30+01:00"


class Period(NamedTuple):
    start_ms: int
    end_ms: int

    def in_whole_slots(self) -> "Period":
        return Period(self.start_ms - self.start_ms % SLOT_MS, self.end_ms + -self.end_ms % SLOT_MS)


class Month(NamedTuple):
    year: int
    month: int

    def plus(self, months: int) -> "Month":
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        return Month(year, month + 1)


def parse_month(text: str) -> Month:
    match = re.fullmatch(r"([0-9]{4})-(0?[1-9]|1[0-2])", text.strip())
    if not match or not FIRST_YEAR <= int(match[1]) <= LAST_YEAR:
        raise UserError(f"{text[:40]!r} is not a month; write it like 2026-03")
    return Month(int(match[1]), int(match[2]))


def parse_cycle_day(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,2})(?:[.,]0{0,2}|st|nd|rd|th)?", text.strip().lower())
    if not match or not 1 <= int(match[1]) <= 31:
        raise UserError(f"{text[:40]!r} is not a cycle day; write a day of the month, 1 to 31")
    return int(match[1])


def parse_zone(text: str) -> tzinfo:
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError, ImportError, TypeError):
        for name in available_timezones():
            if name.lower() == text.strip().lower():
                return ZoneInfo(name)
    raise UserError(f"{text[:40]!r} is not a time zone; write it like Europe/Berlin or UTC")


class Calendar:
    def __init__(self, zone: tzinfo | None) -> None:
        """None is this machine's zone."""
        self._zone = zone

    def cycle(self, month: Month, cycle_day: int) -> Period:
        """The cycle that starts in `month`. A day that a month lacks is its last day."""

        def start(of: Month) -> int:
            return self._midnight_ms(date(*of, min(cycle_day, calendar.monthrange(*of)[1])))

        return Period(start(month), start(month.plus(1)))

    def cycle_at(self, time_ms: int, cycle_day: int) -> Period:
        today = self._local(time_ms)
        month = Month(today.year, today.month)
        cycle = self.cycle(month, cycle_day)
        return cycle if cycle.start_ms <= time_ms else self.cycle(month.plus(-1), cycle_day)

    def days(self, period: Period) -> Iterator[tuple[str, Period]]:
        """Each date that the period touches, and its part of the period."""
        day, start_ms = self._local(period.start_ms).date(), period.start_ms
        while start_ms < period.end_ms:
            following = day + timedelta(days=1)
            end_ms = min(self._midnight_ms(following), period.end_ms)
            if end_ms > start_ms:  # Samoa skipped a date
                yield day.isoformat(), Period(start_ms, end_ms)
                start_ms = end_ms
            day = following

    def show(self, time_ms: int, timespec: str = "seconds") -> str:
        return self._local(time_ms).isoformat(timespec=timespec)

    def parse_time(self, text: str) -> int:
        """ISO 8601, in this zone unless it has an offset; or Unix seconds."""
        text = text.strip()
        if re.fullmatch(r"[0-9]{9,11}(\.[0-9]{1,9})?|0", text):
            return int(float(text) * 1000)
        moment = parse_date(text, iso_only=True)
        if moment is None:
            raise UserError(f"{text[:40]!r} is not a time; {_TIME_HELP}")
        if not FIRST_YEAR <= moment.year <= LAST_YEAR:
            raise UserError(f"{text!r} is not in the years {FIRST_YEAR} to {LAST_YEAR}")
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone)
            is_midnight = moment.hour == moment.minute == 0
            if moment.timestamp() != moment.replace(fold=1).timestamp() and not is_midnight:
                raise UserError(
                    f"{text!r} is skipped or comes twice as the clocks change; "
                    "add its offset, such as +01:00"
                )
        return max(round(moment.timestamp() * 1000), 0)

    def _local(self, time_ms: int) -> datetime:
        since_epoch = timedelta(milliseconds=min(max(time_ms, 0), _LAST_MS))
        return (datetime.fromtimestamp(0, timezone.utc) + since_epoch).astimezone(self._zone)

    def _midnight_ms(self, day: date) -> int:
        # Where the clocks skip or repeat midnight, fold=0 is the day's first moment.
        midnight = datetime(day.year, day.month, day.day, tzinfo=self._zone)
        time_ms = max(int(midnight.timestamp()) * 1000, 0)
        return time_ms - time_ms % SLOT_MS
