"""Patterns for interface names: to include and exclude them, and to name their guests."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from countermon.errors import UserError

MAX_PATTERNS = 1000
"""In one list. Each new interface is tried against all of them."""

MAX_PATTERN_LENGTH = 255
"""The longest ifDescr; a Linux name has at most 15 characters."""


def selected(name: str, include: Iterable[str], exclude: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in include) and not any(
        fnmatchcase(name, pattern) for pattern in exclude
    )


def parse_pattern(text: str) -> str:
    """Refuses what would silently match nothing."""
    if not 0 < len(text) <= MAX_PATTERN_LENGTH:
        raise UserError(f"a pattern has 1 to {MAX_PATTERN_LENGTH} characters")
    if text.startswith("^") or text.endswith("$"):
        raise UserError(f"{text!r} looks like a regular expression; use a shell pattern, like vif*")
    return text


def parse_regex(text: str) -> re.Pattern[str]:
    if not 0 < len(text) <= MAX_PATTERN_LENGTH:
        raise UserError(f"a pattern has 1 to {MAX_PATTERN_LENGTH} characters")
    if re.fullmatch(r"[\w-]+\*", text):
        raise UserError(f"{text!r} looks like a shell pattern; write it like 'tap(\\d+)i(\\d+)'")
    try:
        return re.compile(text, re.ASCII)
    except (re.error, OverflowError) as error:
        raise UserError(f"{text!r} is not a regular expression: {error}") from None


def check_template(regex: re.Pattern[str], template: str) -> None:
    """It may use only the groups that `regex` has."""
    if re.search(r"\$\{?[0-9]", template):
        raise UserError(f"write a group as \\1, and not as in {template!r}")
    try:
        regex.sub(template, "")
    except (re.error, IndexError) as error:
        raise UserError(f"{template!r} does not fit the match: {error}") from None
