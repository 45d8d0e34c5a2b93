"""The commits of a plans table: rates, with their unit in the cell or in the header."""

import re

from countermon.billing.numbers import Numbers, split_unit
from countermon.billing.quotas import NOTHING
from countermon.errors import UserError
from countermon.tables import Row, Table
from countermon.tables.header import bare
from countermon.units import parse_rate

_TITLES = ("commit", "commit rate", "committed rate", "cir")
_UNITS = [
    prefix + unit for prefix in ("", "k", "M", "G") for unit in ("bit", "bit/s", "bps", "b/s")
]
_IN_BITS = "commit bits per second"
COLUMNS = {
    "commit": [
        *_TITLES,
        _IN_BITS,
        *(f"{t}{joint}{unit}" for t in _TITLES for joint in (" ", " in ") for unit in _UNITS),
    ]
}
_UNIT_IN_TITLE = re.compile(r"([kmg]?b(?:it)?)[\W_]?(ps|s)?[\W_]*$", re.I)
_HELP = "write it like 100Mbit or 1.5Gbit"


class Commits:
    def __init__(self, table: Table) -> None:
        self._numbers, self._unit = Numbers(table, "commit"), ""
        title = table.header.titles[at] if (at := table.positions.get("commit")) is not None else ""
        if bare(title) == bare(_IN_BITS):
            self._unit = "bit"
        elif match := _UNIT_IN_TITLE.search(title):
            # A title in one case, such as commit_mbps, does not tell Mb from MB. Commits are bits.
            is_bytes = re.fullmatch("[kMG]?B", match[1]) and not title.isupper()
            self._unit = f"{match[1]}/s" if is_bytes else match[1].upper().split("B")[0] + "bit"

    def note(self, row: Row) -> None:
        """Give it every row before the first `of`."""
        self._numbers.note(row["commit"])

    def of(self, row: Row) -> int | None:
        """In bits a second."""
        text = row["commit"]
        if text.lower() in NOTHING:
            return None
        if not (quantity := split_unit(text)):
            raise UserError(f"{text[:40]!r} is not a commit; {_HELP}")
        unit = quantity[1] or self._unit
        number = self._numbers.plain(quantity[0], unit[:1].upper() in ("G", "T"))
        if re.fullmatch(r"0+(\.0*)?", number):
            return None
        if not unit:
            raise UserError(
                f"the commit {text} has no unit; {_HELP}, or call the column 'commit (Mbit/s)'"
            )
        return 8 * parse_rate(number + unit)
