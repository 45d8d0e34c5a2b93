"""The quotas of a plans table, as people type them and spreadsheets save them."""

import re

from countermon.billing.numbers import BLANK, Numbers, split_unit
from countermon.errors import UserError
from countermon.tables import Row, Table
from countermon.units import parse_size

_TITLES = ("quota", "traffic quota", "monthly quota", "allowance", "limit")
_SIZES = ("MB", "GB", "TB", "MiB", "GiB", "TiB")
_UNITS = {f"quota in {unit}": unit for unit in _SIZES}
COLUMNS = {
    "quota": [*_TITLES, "quota bytes"],
    "quota_unit": ["quota units", "unit", "units", "uom"],
    **{
        column: [f"{title}{joint}{unit}" for title in _TITLES for joint in (" ", " in ")]
        for column, unit in _UNITS.items()
    },
}

UNLIMITED = frozenset(["unlimited", "unmetered"])
NOTHING = BLANK | UNLIMITED | {"none"}
_UNIT = re.compile(
    r"([kmgtp]i?(b|o|bytes?)|(kilo|mega|giga|tera)(bytes?)?|gigs?)(\W.*)?|[mgt]i?", re.I
)

LEAST_PLAIN_BYTES = 10**6
"""A smaller quota has probably lost its unit."""

LEAST_BYTES_BESIDE_A_UNIT = 10**9
"""A smaller number, with a unit somewhere else in its row, was not meant as bytes."""


class Quotas:
    def __init__(self, table: Table) -> None:
        columns = [name for name in ("quota", *_UNITS) if name in table.positions]
        if len(columns) > 1:
            raise table.error(table.header.line, "two columns give the quota; remove one")
        self.present, self._column = bool(columns), (columns or ["quota"])[0]
        self._unit_position = table.positions.get("quota_unit")
        after = table.positions.get(self._column, len(table.header.titles)) + 1
        # A title that is merged over two columns leaves the second without one.
        self._next_position = after
        self._next_is_untitled = table.header.titles[after : after + 1] == [""]
        self._numbers = Numbers(table, "quota")

    def note(self, row: Row) -> None:
        """Give it every row before the first `of`."""
        self._numbers.note(row[self._column])

    def is_unlimited(self, row: Row) -> bool:
        return row[self._column].lower() in UNLIMITED

    def of(self, row: Row) -> int | None:
        text = row[self._column]
        if text.lower() in NOTHING:
            return None
        if not (quantity := split_unit(text)):
            raise UserError(f"{text[:40]!r} is not a quota; write it like 500GB, 2TB or 1.5TiB")
        unit = self._unit(row, quantity[1])
        number = self._numbers.plain(quantity[0], unit[:1].upper() in ("T", "P"))
        if unit:
            return parse_size(number + unit) or None
        octets = parse_size(re.sub(r"\.0+$", "", number))
        stray = next(filter(_UNIT.fullmatch, row.in_order), None)
        if stray and 0 < octets < LEAST_BYTES_BESIDE_A_UNIT:
            raise UserError(
                f"the quota {text} has no unit, and {stray!r} is in another column; "
                "write them in one cell, like 500GB, or call that column 'unit'"
            )
        return octets or None

    def _unit(self, row: Row, own: str) -> str:
        beside = row["quota_unit"]
        given = own or _UNITS.get(self._column, "")
        # Under another title it gives no unit, but it may still contradict the header's.
        if self._unit_position is None and (self._next_is_untitled or (given and not own)):
            beside = "".join(row.in_order[self._next_position :][:1])
            is_unit = _UNIT.fullmatch(beside) if self._next_is_untitled else beside in _SIZES
            beside = beside if is_unit else ""
        beside = "" if beside.lower() in BLANK else beside
        if given and beside and given.lower() != beside.lower():
            raise UserError(f"the quota has two units, {given} and {beside[:20]}; remove one")
        return given or beside
