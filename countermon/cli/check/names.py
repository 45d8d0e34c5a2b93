"""Which interfaces the names given to `check` stand for."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from countermon.errors import UserError
from countermon.guests.owners import Owner

MOST_SUGGESTED = 8
MOST_NAME_LENGTH = 256
"""Comparing takes the square of a name's length."""


def aliases(owners: Mapping[str, Owner | None]) -> dict[str, list[str]]:
    """Each name that would be understood, and its interfaces. An interface's own comes first."""
    known: dict[str, list[str]] = {}
    for device, owner in owners.items():
        for name in {owner.guest, owner.name, owner.uuid} - {""} if owner else ():
            known.setdefault(name, []).append(device)
    return known | {device: [device] for device in owners}


def unknown_name(name: str, known: Collection[str], where: str = "") -> UserError:
    name = name[:MOST_NAME_LENGTH]
    close: Sequence[str] = get_close_matches(name, known, MOST_SUGGESTED, cutoff=0.5)
    if close:
        advice = f"close matches: {', '.join(close)}"
    else:
        listed = sorted(known)
        more = ", ..." if len(listed) > MOST_SUGGESTED else ""
        advice = f"there are: {', '.join(listed[:MOST_SUGGESTED]) or 'none'}{more}"
    return UserError(f"no interface or guest is called {name!r}{where}; {advice}")
