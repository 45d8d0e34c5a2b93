"""The quotas of a plans table, as people type them and spreadsheets save them."""

import re
from decimal import Decimal

from countermon.errors import UserError
from countermon.tables import Row, Table
from countermon.units import parse_size

_TITLES = ("quota", "traffic quota", "monthly quota", "allowance", "limit")
_UNITS = {f"quota in {unit}": unit for unit in ("MB", "GB", "TB", "MiB", "GiB", "TiB")}
COLUMNS = {
    "quota": [*_TITLES, "quota bytes"],
    "quota_unit": ["quota units", "unit", "units", "uom"],
    **{
        column: [f"{title}{joint}{unit}" for title in _TITLES for joint in (" ", " in ")]
        for column, unit in _UNITS.items()
    },
}

BLANK = frozenset(["", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "null"])
_NO_QUOTA = frozenset(["none", "unlimited", "unmetered"])
_QUOTA = re.compile(r"([0-9.,' ]{1,40})([A-Za-z]*)")
_UNIT = re.compile(r"([kmgtp]i?(b|o|bytes?)|(kilo|mega|giga|tera)bytes?)(\W.{0,12})?", re.I)
_UNCLEAR = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")

LEAST_PLAIN_BYTES = 10**6
"""A smaller number, with a unit somewhere else in its row, was not meant as bytes."""


class Quotas:
    """Those of one table, in which one quota may show how the others are written."""

    def __init__(self, table: Table) -> None:
        columns = [name for name in ("quota", *_UNITS) if name in table.positions]
        if len(columns) > 1:
            raise table.error(table.header.line, "two columns give the quota; remove one")
        self.present, self._column = bool(columns), (columns or ["quota"])[0]
        self._unit_position = table.positions.get("quota_unit")
        after = table.positions.get(self._column, len(table.header.titles)) + 1
        # A title that is merged over two columns leaves the second without one.
        self._untitled_position = after if table.header.titles[after : after + 1] == [""] else None
        self._has_commas = table.header.separator == ","
        self._decimal_marks: set[str] = set()

    def note(self, row: Row) -> None:
        """Give it every row before the first `of`."""
        if (match := _QUOTA.fullmatch(row[self._column])) and not _UNCLEAR.fullmatch(
            number := match[1].strip()
        ):
            self._decimal_marks.update(re.findall(r"^[0-9]*([.,])[0-9]+$", number))

    def of(self, row: Row) -> int | None:
        text = without_exponent(row[self._column])
        if text.lower() in BLANK | _NO_QUOTA:
            return None
        if not (match := _QUOTA.fullmatch(" ".join(text.split()))):
            raise UserError(f"{text[:40]!r} is not a quota; write it like 500GB, 2TB or 1.5TiB")
        unit = self._unit(row, match[2])
        number = self._plain_number(match[1].strip(), unit)
        if unit:
            return parse_size(number + unit) or None
        octets = parse_size(re.sub(r"\.0+$", "", number))
        stray = next(filter(_UNIT.fullmatch, row.in_order), None)
        if stray and 0 < octets < LEAST_PLAIN_BYTES:
            raise UserError(
                f"the quota {text} has no unit, and {stray!r} is in another column; "
                "write them in one cell, like 500GB, or call that column 'unit'"
            )
        return octets or None

    def _unit(self, row: Row, own: str) -> str:
        beside = row["quota_unit"]
        if self._unit_position is None and self._untitled_position is not None:
            beside = "".join(row.in_order[self._untitled_position :][:1])
            beside = beside if _UNIT.fullmatch(beside) else ""
        beside = "" if beside.lower() in BLANK else beside
        given = own or _UNITS.get(self._column, "")
        if given and beside and given.lower() != beside.lower():
            raise UserError(f"the quota has two units, {given} and {beside[:20]}; remove one")
        return given or beside

    def _plain_number(self, text: str, unit: str) -> str:
        """Without marks between thousands, and with a decimal point."""
        if _UNCLEAR.fullmatch(text):
            # Nobody sells thousands of terabytes, while 1.000 GB is as common as 1.5 GB.
            is_fraction = "." in self._decimal_marks or unit[:1].upper() in ("T", "P")
            if "," in text or "," in self._decimal_marks or not (self._has_commas and is_fraction):
                raise UserError(
                    f"the quota {text!r} could be thousands or a fraction; "
                    "write it without the mark, or with fewer decimals"
                )
            return text
        grouped = re.fullmatch(
            r"([1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\2[0-9]{3})*)(?!\2)([.,]\d+)?", text
        )
        if grouped:
            text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        return text.replace(",", ".")


def without_exponent(text: str) -> str:
    """A spreadsheet saves 1000000000000 as 1E+12. With five decimals it has lost digits."""
    if re.fullmatch(r"[0-9](?:[.,][0-9]{1,4})?[eE]\+?[0-9]{1,2}", text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return text
