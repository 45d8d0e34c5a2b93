"""Dates as text, read by dateutil."""

import re
from datetime import datetime

ZONE_HOURS = {
    "GMT": 0,
    "BST": 1,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
"""Only differences count, so only zones with daylight saving need an entry."""

UNDATED = datetime(2000, 1, 1)
"""Fills in what a time leaves out, such as syslog's year. It is a leap year."""


def parse_date(text: str, *, iso_only: bool = False) -> datetime | None:
    """None if it is no date. With `iso_only`, one that names no offset has no zone; else UTC.

    Settle 01/02/2026 before calling without `iso_only`: dateutil would guess.
    """
    from dateutil import parser  # slow to import, and most logs hold Unix times

    try:
        if iso_only:  # the general parser knows neither 2026-W10 nor T24:00
            return parser.isoparse(text)
        # As POSIX does, dateutil would read GMT+1 as west of Greenwich.
        text = re.sub(r"(GMT|UTC)(?=[+-])", "", text)
        moment = parser.parse(text, default=UNDATED, tzinfos=_offset_seconds)
        moment.utcoffset()  # raises for an offset of a day or more
    except (ValueError, ArithmeticError):
        return None
    return moment


def _offset_seconds(zone: str | None, written: int | None) -> int:
    return written if written is not None else ZONE_HOURS.get(zone or "", 0) * 3600
