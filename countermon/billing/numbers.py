"""The numbers in a column of plans, as people type them and spreadsheets save them."""

import re
from decimal import Decimal

from countermon.errors import UserError
from countermon.tables import Table

BLANK = frozenset(["", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "null"])

_QUANTITY = re.compile(r"([0-9.,' ]{1,40})([A-Za-z/]*)")
_UNCLEAR = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\2[0-9]{3})*)(?!\2)([.,]\d+)?")


def split_unit(cell: str) -> tuple[str, str] | None:
    """The number as it is written, and its unit if it has one."""
    match = _QUANTITY.fullmatch(" ".join(without_exponent(cell).split()))
    return (match[1].strip(), match[2]) if match else None


def without_exponent(text: str) -> str:
    """A spreadsheet saves 1000000000000 as 1E+12. With five decimals it has lost digits."""
    if re.fullmatch(r"[0-9](?:[.,][0-9]{1,4})?[eE][+-]?[0-9]{1,2}", text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return text


class Numbers:
    """Those of one column, in which one may show how the others are written."""

    def __init__(self, table: Table, column: str) -> None:
        self._column, self._has_commas = column, table.header.separator == ","
        self._decimal_marks: set[str] = set()

    def note(self, cell: str) -> None:
        """Give it every cell before the first `plain`."""
        if (match := _QUANTITY.fullmatch(cell)) and not _UNCLEAR.fullmatch(
            text := match[1].strip()
        ):
            self._decimal_marks.update(re.findall(r"^[0-9]*([.,])[0-9]+$", text))
            if grouped := _GROUPED.fullmatch(text):
                self._decimal_marks.update("," if grouped[2] == "." else (grouped[3] or "")[:1])

    def plain(self, text: str, is_huge_unit: bool) -> str:
        """Without marks between thousands, and with a decimal point.

        Nobody sells thousands of a huge unit, while 1.000 GB is as common as 1.5 GB.
        """
        if _UNCLEAR.fullmatch(text):
            is_fraction = "." in self._decimal_marks or is_huge_unit
            if "," in text or "," in self._decimal_marks or not (self._has_commas and is_fraction):
                raise UserError(
                    f"the {self._column} {text!r} could be thousands or a fraction; "
                    "write it without the mark, or with fewer decimals"
                )
            return text
        if grouped := _GROUPED.fullmatch(text):
            text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        return text.replace(",", ".")
