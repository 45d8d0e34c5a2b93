"""Include and exclude patterns for interface names."""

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
