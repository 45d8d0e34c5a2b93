"""Billing cycles, days and typed times, in one time zone. Periods include their start only."""

import calendar
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from countermon.dates import parse_date
from countermon.errors import UserError
from countermon.store.layout import SLOT_MS

FIRST_YEAR, LAST_YEAR = 1970, 9000
"""Stored times start at 1970, and date arithmetic needs room below 9999."""

_HOUR_MS = 3_600_000
_LAST_MS = int(datetime(LAST_YEAR + 2, 1, 1, tzinfo=timezone.utc).timestamp()) * 1000
_TIME_HELP = "write it like 2026-03-01, 2026-03-01T14:30 or 2026-03-01T14:30+01:00"


class Period(NamedTuple):
    start_ms: int
    end_ms: int

    def in_whole_slots(self) -> "Period":
        return Period(self.start_ms - self.start_ms % SLOT_MS, self.end_ms + -self.end_ms % SLOT_MS)

    def since(self, time_ms: int) -> "Period":
        """Empty if that is after its end."""
        return Period(min(max(self.start_ms, time_ms), self.end_ms), self.end_ms)


class Month(NamedTuple):
    year: int
    month: int

    def plus(self, months: int) -> "Month":
        year, month = divmod(self.year * 12 + self.month - 1 + months, 12)
        return Month(year, month + 1)


def parse_month(text: str) -> Month | Literal["last"]:
    if text.strip().lower() == "last":
        return "last"
    match = re.fullmatch(r"([0-9]{4})-(0?[1-9]|1[0-2])", text.strip())
    if not match or not FIRST_YEAR <= int(match[1]) <= LAST_YEAR:
        raise UserError(f"{text[:40]!r} is not a month; write it like 2026-03, or last")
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
        self.zone = zone

    def cycle(self, month: Month, cycle_day: int) -> Period:
        """The cycle that starts in `month`. A day that a month lacks is its last day."""

        def start(of: Month) -> int:
            return self._midnight_ms(date(*of, min(cycle_day, calendar.monthrange(*of)[1])))

        return Period(start(month), start(month.plus(1)))

    def cycle_at(self, time_ms: int, cycle_day: int) -> Period:
        today = self.local(time_ms)
        month = Month(today.year, today.month)
        cycle = self.cycle(month, cycle_day)
        return cycle if cycle.start_ms <= time_ms else self.cycle(month.plus(-1), cycle_day)

    def cycle_for(self, month: Month | Literal["last"] | None, day: int, now_ms: int) -> Period:
        """`last` is the latest cycle that has ended, and None is the one under way."""
        if isinstance(month, Month):
            return self.cycle(month, day)
        current = self.cycle_at(now_ms, day)
        return self.cycle_at(current.start_ms - 1, day) if month else current

    def month_at(self, time_ms: int) -> tuple[str, Period]:
        """Its label and extent. So do `day_at` and `hour_at`."""
        return self.day_at(time_ms)[0][:7], self.cycle_at(time_ms, 1)

    def day_at(self, time_ms: int) -> tuple[str, Period]:
        day = self.local(time_ms).date()
        # Where the clocks go back over midnight, the new day has begun all the same.
        while (end_ms := self._midnight_ms(day + timedelta(days=1))) <= time_ms:
            day += timedelta(days=1)
        return day.isoformat(), Period(self._midnight_ms(day), end_ms)

    def hour_at(self, time_ms: int) -> tuple[str, Period]:
        """An hour that comes twice is two hours, with different offsets."""
        local = self.local(time_ms)
        start_ms = time_ms - time_ms % SLOT_MS - local.minute * 60_000 // SLOT_MS * SLOT_MS
        # Lord Howe's clocks change by half an hour.
        slots = range(start_ms, start_ms + _HOUR_MS, SLOT_MS)
        same = [ms for ms in slots if self.local(ms).utcoffset() == local.utcoffset()] or slots
        return self.show(same[0]), Period(
            same[0], max(same[-1], time_ms - time_ms % SLOT_MS) + SLOT_MS
        )

    def days(self, period: Period) -> Iterator[tuple[str, Period]]:
        """Each date that the period touches, and its part of the period."""
        start_ms = period.start_ms
        while start_ms < period.end_ms:
            label, day = self.day_at(start_ms)
            yield label, Period(start_ms, min(day.end_ms, period.end_ms))
            start_ms = day.end_ms

    def slot_from(self, moment: datetime) -> int:
        """The first slot that starts at this time or later. Without a zone, it is in ours."""
        time_ms = round(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp() * 1000)
        return time_ms + -time_ms % SLOT_MS

    def show(self, time_ms: int, timespec: str = "seconds") -> str:
        return self.local(time_ms).isoformat(timespec=timespec)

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
            moment = moment.replace(tzinfo=self.zone)
            is_midnight = moment.hour == moment.minute == 0
            if moment.timestamp() != moment.replace(fold=1).timestamp() and not is_midnight:
                raise UserError(
                    f"{text!r} is skipped or comes twice as the clocks change; "
                    "add its offset, such as +01:00"
                )
        return max(round(moment.timestamp() * 1000), 0)

    def local(self, time_ms: int) -> datetime:
        since_epoch = timedelta(milliseconds=min(max(time_ms, 0), _LAST_MS))
        return (datetime.fromtimestamp(0, timezone.utc) + since_epoch).astimezone(self.zone)

    def _midnight_ms(self, day: date) -> int:
        # Where the clocks skip or repeat midnight, fold=0 is the day's first moment.
        midnight = datetime(day.year, day.month, day.day, tzinfo=self.zone)
        time_ms = max(int(midnight.timestamp()) * 1000, 0)
        return time_ms - time_ms % SLOT_MS
