"""Times and amounts as a statement writes them."""

from countermon.billing.period import Calendar, Period

WHOLE = 0.99999
"""A share from here on is all of it: a daemon's slots can be a millisecond short."""


def date(calendar: Calendar, time_ms: int) -> str:
    local = calendar.local(time_ms)
    return f"{local.day} {local:%B %Y}"


def moment(calendar: Calendar, time_ms: int) -> str:
    local = calendar.local(time_ms)
    return f"{local.day} {local:%b %Y, %H:%M}"


def stretch(calendar: Calendar, period: Period) -> str:
    start, end = map(calendar.local, period)
    until = f"{end:%H:%M}" if start.date() == end.date() else moment(calendar, period.end_ms)
    return f"{moment(calendar, period.start_ms)} to {until}"


def length(milliseconds: int) -> str:
    """`2 d 6 h 55 min`, or seconds if it is under a minute."""
    if milliseconds < 60_000:
        return f"{max(round(milliseconds / 1000), 1)} s"
    hours, minutes = divmod(round(milliseconds / 60_000), 60)
    counts = zip((*divmod(hours, 24), minutes), ("d", "h", "min"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in counts if count)


def zone(calendar: Calendar, period: Period) -> str:
    """`Europe/Berlin (UTC+01:00, then UTC+02:00)`. This machine's zone goes by its abbreviation."""
    times = period.start_ms, period.end_ms - 1
    name = str(calendar.zone or calendar.local(period.start_ms).tzname())
    offsets = dict.fromkeys(f"UTC{calendar.show(time_ms)[19:]}" for time_ms in times)
    return name if name == "UTC" else f"{name} ({', then '.join(offsets)})"


def in_units(octets: int, unit: int) -> str:
    """With two decimals, and without passing through a float."""
    hundredths = (octets * 100 + unit // 2) // unit
    return f"{hundredths // 100:,}.{hundredths % 100:02}"


def megabits(bits_per_second: float) -> str:
    """A small rate keeps its digits."""
    return f"{bits_per_second / 1e6:,.{2 if bits_per_second >= 1e6 or not bits_per_second else 4}f}"


def share(ratio: float) -> str:
    """Only the whole is 100%."""
    return "100%" if WHOLE <= ratio <= 1 else f"{min(ratio, 0.999) if ratio < 1 else ratio:,.1%}"
