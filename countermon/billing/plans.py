"""What each guest is billed for, from a table that a person keeps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from countermon.billing import quotas
from countermon.billing.period import parse_cycle_day
from countermon.billing.quotas import BLANK, Quotas, without_exponent
from countermon.errors import UserError
from countermon.tables import Row, Table, open_table

MAX_PLANS = 200_000
"""A hundred times a fleet of twenty hosts."""

_COLUMNS = {
    "guest": ["guest key", "key", "guest name", "vm", "uuid", "name"],
    "cycle_day": ["billing cycle day", "billing day", "cycle start", "cycle", "day"],
    "direction": ["billed direction", "billing direction", "billed"],
    "nics": ["billed nics", "nic", "billed nic"],
    **quotas.COLUMNS,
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
_FAILED_FORMULA = re.compile(r"#[A-Z][A-Z/0 ]+[!?]|#(N/A|NV|N/D|N/B)|#{3,}|Err:[0-9]{3}")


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
        reader = _Reader(table)
        for row in table:
            try:
                plan = reader.plan(row)
            except UserError as error:
                raise table.error(row.line, str(error)) from None
            earlier = plans.setdefault(plan.guest, plan)
            if earlier != plan:
                problem = f"{plan.guest} has another plan on line {earlier.line}"
                raise table.error(row.line, problem)
        return list(plans.values()), list(reader.warnings())


class _Reader:
    def __init__(self, table: Table) -> None:
        self._table, self._quotas = table, Quotas(table)
        self._skipped_lines: set[int] = set()
        table.is_data = self._is_data
        for count, row in enumerate(table):
            if count >= MAX_PLANS:
                raise table.error(row.line, f"more than {MAX_PLANS:,} plans")
            self._quotas.note(row)

    def plan(self, row: Row) -> Plan:
        if not row["guest"]:
            raise UserError("no guest is named")
        if _FAILED_FORMULA.fullmatch(row["guest"]):
            raise UserError(f"the guest is {row['guest']}, which is a formula that failed")
        day, direction, nics = (
            "" if row[column].lower() in BLANK else row[column]
            for column in ("cycle_day", "direction", "nics")
        )
        if _FAILED_FORMULA.fullmatch(nics):
            raise UserError(f"the NICs are {nics}, which is a formula that failed")
        return Plan(
            guest=row["guest"],
            cycle_day=parse_cycle_day(without_exponent(day)) if day else None,
            quota_bytes=self._quotas.of(row),
            direction=_direction(direction or "both"),
            nics=parse_nics(nics) if nics else None,
            line=row.line,
        )

    def _is_data(self, row: Row) -> bool:
        """A line that starts with `#` is a comment, unless a spreadsheet may have written it."""
        first, *others = row.in_order
        is_remark = not others and len(self._table.header.titles) > 1
        if is_remark or (first.startswith("###") and not any(others)):
            return False
        if re.fullmatch(r"#[0-9]\S*", first) or _FAILED_FORMULA.fullmatch(first):
            return True
        if re.match(r"#(\w| [0-9])", first) and any(others):
            with suppress(UserError):
                self.plan(row)
                self._skipped_lines.add(row.line)
        return False

    def warnings(self) -> Iterator[str]:
        table, lines = self._table, sorted(self._skipped_lines)
        absent = [
            name for name in ("cycle_day", "direction", "nics") if name not in table.positions
        ]
        absent += [] if self._quotas.present else ["quota"]
        if absent and table.other_titles:  # perhaps a column under a name that we do not know
            yield (
                f"{table.name} has no column {' or '.join(absent)}, "
                f"and these are ignored: {', '.join(table.other_titles)}"
            )
        if lines:
            where = ", ".join(map(str, lines[:10])) + " and more" * (len(lines) > 10)
            yield (
                f"{table.name}, line {where}: a plan that starts with # is skipped as a comment; "
                "put its first cell in double quotes to use it, or write '## ' before it to skip it"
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
