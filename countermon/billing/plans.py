"""What each guest is billed for, from a table that a person keeps."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from countermon.billing.period import parse_cycle_day
from countermon.errors import UserError
from countermon.tables import Row, open_table
from countermon.units import parse_size

MAX_PLANS = 200_000
"""A hundred times a fleet of twenty hosts."""

_QUOTA_TITLES = ("quota", "traffic quota", "monthly quota", "allowance", "limit")
_QUOTA_UNITS = {f"quota in {unit}": unit for unit in ("MB", "GB", "TB", "MiB", "GiB", "TiB")}
_COLUMNS = {
    "guest": ["guest key", "key", "guest name", "vm", "uuid", "name"],
    "cycle_day": ["billing cycle day", "billing day", "cycle start", "cycle", "day"],
    "quota": [*_QUOTA_TITLES, "quota bytes"],
    "direction": ["billed direction", "billing direction", "billed"],
    "nics": ["billed nics", "nic", "billed nic"],
    **{
        column: [f"{title} {unit}" for title in _QUOTA_TITLES]
        for column, unit in _QUOTA_UNITS.items()
    },
}
_DIRECTIONS = {
    word: direction
    for direction, words in {
        "sent": "sent send out outbound outgoing egress",
        "received": "received receive in inbound incoming ingress",
        "both": "both sum total sent+received in+out",
        "max": "max larger higher greater",
    }.items()
    for word in words.split()
}
_BLANK = frozenset(["", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "null"])
_NO_QUOTA = frozenset(["none", "unlimited", "unmetered"])


@dataclass(frozen=True)
class Plan:
    guest: str  # a key, UUID or name
    cycle_day: int | None
    quota_bytes: int | None
    direction: str
    nics: frozenset[str] | None  # None leaves it to --nic; empty is all of them
    line: int = field(compare=False)

    def billed(self, sent: int, received: int) -> int:
        return {
            "sent": sent,
            "received": received,
            "both": sent + received,
            "max": max(sent, received),
        }[self.direction]


def read_plans(path: Path) -> tuple[list[Plan], list[str]]:
    """The plans, and warnings."""
    plans: dict[str, Plan] = {}
    with open_table(path, _COLUMNS, required=["guest"], spaced=["quota", "nics"]) as table:
        quotas = [name for name in ("quota", *_QUOTA_UNITS) if name in table.positions]
        if len(quotas) > 1:
            raise table.error(table.header.line, "two columns give the quota; remove one")
        for count, row in enumerate(table):
            if count >= MAX_PLANS:
                raise table.error(row.line, f"more than {MAX_PLANS:,} plans")
            try:
                plan = _plan(row, (quotas or ["quota"])[0], table.header.separator)
            except UserError as error:
                raise table.error(row.line, str(error)) from None
            earlier = plans.setdefault(plan.guest, plan)
            if earlier != plan:
                problem = f"{plan.guest} has another plan on line {earlier.line}"
                raise table.error(row.line, problem)
        absent = [
            name for name in ("cycle_day", "direction", "nics") if name not in table.positions
        ]
        absent += [] if quotas else ["quota"]
        warnings = []
        if absent and table.other_titles:  # perhaps a column under a name that we do not know
            warnings.append(
                f"{table.name} has no column {' or '.join(absent)}, "
                f"and these are ignored: {', '.join(table.other_titles)}"
            )
    return list(plans.values()), warnings


def _plan(row: Row, quota_column: str, separator: str) -> Plan:
    if not row["guest"]:
        raise UserError("no guest is named")
    day, quota, direction, nics = (
        "" if row[column].lower() in _BLANK else row[column]
        for column in ("cycle_day", quota_column, "direction", "nics")
    )
    return Plan(
        guest=row["guest"],
        cycle_day=parse_cycle_day(_without_exponent(day)) if day else None,
        quota_bytes=_quota(_without_exponent(quota), _QUOTA_UNITS.get(quota_column, ""), separator),
        direction=_direction(direction or "both"),
        nics=parse_nics(nics) if nics else None,
        line=row.line,
    )


def parse_nics(text: str) -> frozenset[str]:
    """Empty for all."""
    words = [word for word in re.split(r"[\s,;+|]+", text) if word]
    if not words:
        raise UserError(f"{text[:40]!r} names no NIC; write it like 0, or 0+1")
    if text.strip().lower() in ("all", "*"):
        return frozenset()
    # A spreadsheet may have made 1.0 of 1.
    return frozenset(re.sub(r"^([0-9]+)\.0+$", r"\1", word) for word in words)


def _direction(text: str) -> str:
    direction = _DIRECTIONS.get(text.lower().replace(" ", ""))
    if direction is None:
        # rx and tx land here on purpose: dom0 and the guest mean opposite things by them.
        raise UserError(
            f"the direction {text[:40]!r} is unclear; write sent, received, both or max, "
            "as the guest sees it"
        )
    return direction


def _quota(text: str, column_unit: str, separator: str) -> int | None:
    if not text or text.lower() in _NO_QUOTA:
        return None
    match = re.fullmatch(r"([0-9.,' ]{1,40})([A-Za-z]*)", " ".join(text.split()))
    if not match:
        raise UserError(f"{text[:40]!r} is not a quota; write it like 500GB, 2TB or 1.5TiB")
    number, unit = _plain_number(match[1].strip(), separator), match[2] or column_unit
    if not unit:
        number = re.sub(r"\.0+$", "", number)
    return parse_size(number + unit) or None


def _without_exponent(text: str) -> str:
    """A spreadsheet saves 1000000000000 as 1E+12. With five decimals it has lost digits."""
    if re.fullmatch(r"[0-9](?:[.,][0-9]{1,4})?[eE]\+?[0-9]{1,2}", text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return text


def _plain_number(text: str, separator: str) -> str:
    """Without marks between thousands, and with a decimal point."""
    # A table with commas between its cells comes from where the decimal mark is a point.
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", text):
        if separator != "," or "," in text:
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
