"""Recognises what `date` prints, where no header says that it is a time."""

import re
from itertools import pairwise

from countermon.tables.date_spellings import respell
from countermon.tables.numbers import MAX_CELL_CHARS

UNIX_TIME = re.compile(r"1\d{9}(\.\d{1,9}|\d{3}|\d{6}|\d{9})?|2\d{9}(\.\d{1,9})?|20\d{12}")
"""From 2001 on; or a date and a time as one number."""

_DATE = re.compile(
    r"(?:[^\W\d]{2,9}\.?,? ){0,2}\d[\w ,./-]{0,26}(?<![\d:])\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"(?: ?(?:[AP]M|[A-Z]{1,5}|[+-]\d\d:?(?:\d\d)?)){0,3}(?: (?:19|20)\d\d)?"
    r"|\d\d:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M)?"
)
_DECORATION = " \t\xa0\ufeff=-*#[],;:"


def time_in(text: str) -> str | None:
    """Without its decoration, if the text is a time and no more."""
    text = text.strip(_DECORATION)
    if len(text) > MAX_CELL_CHARS:
        return None
    is_time = UNIX_TIME.fullmatch(text) or _DATE.fullmatch(respell(text))
    return text if is_time else None


def are_unix_times(texts: list[str]) -> bool:
    """They rise, by no more than a day at a time."""
    if len(texts) < 2 or not all(map(UNIX_TIME.fullmatch, texts)):
        return False
    return all(0 <= int(new[:10]) - int(old[:10]) <= 86_400 for old, new in pairwise(texts))
