"""What each guest is billed for, from a table that a person keeps."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from countermon.billing import commits, quotas
from countermon.billing.commits import Commits
from countermon.billing.numbers import BLANK, without_exponent
from countermon.billing.period import parse_cycle_day
from countermon.billing.quotas import Quotas
from countermon.errors import UserError
from countermon.tables import Row, Table, open_table
from countermon.tables.header import SPACES, bare
from countermon.tables.times import Times

MAX_PLANS = 200_000
"""A hundred times a fleet of twenty hosts."""

DEFAULT = "*"
"""The guest whose plan is that of all who have none."""

Amount = TypeVar("Amount", int, float)

_COLUMNS = {
    "guest": ["guest key", "key", "guest name", "vm", "uuid", "name"],
    "cycle_day": ["billing cycle day", "billing day", "cycle start", "cycle", "day"],
    "direction": ["billed direction", "billing direction", "billed"],
    "nics": ["billed nics", "nic", "billed nic"],
    "customer": ["customer id", "customer name"],
    "start": ["start date", "starts"],
    **quotas.COLUMNS,
    **commits.COLUMNS,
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
_FAILED_FORMULA = re.compile(r"#[^a-z\s#][^a-z]+[!?]|#(\w/\w|NV)|#{3,}|Err:[0-9]{3}")
"""Spreadsheets translate them, but always write them in capitals."""

_NAMES_A_ZONE = re.compile(r"[0-9]{10,}.*|.*:[0-9.]+( ?[ap]m)? ?(z|[+-][0-9:]+|[a-z]{3}.*)", re.I)
_START_HELP = "write the start like 2026-03-15"


@dataclass(frozen=True)
class Plan:
    guest: str  # a key, UUID or name, or DEFAULT
    cycle_day: int | None
    quota_bytes: int | None
    direction: str
    nics: frozenset[str] | None  # None leaves it to --nic; empty is all of them
    line: int = field(compare=False)
    is_unlimited: bool = False  # so are the customer's other guests then
    commit_bits_per_second: int | None = None
    customer: str | None = None
    start: datetime | None = None  # in the report's zone, unless it has its own

    def billed(self, sent: int, received: int) -> int:
        return self.pick(sent, received, sent + received)

    def pick(self, sent: Amount, received: Amount, both: Amount) -> Amount:
        """The one that is billed. The percentile of both is not the sum of the two."""
        choices = {"sent": sent, "received": received, "both": both, "max": max(sent, received)}
        return choices[self.direction]


def read_plans(path: Path) -> tuple[list[Plan], list[str]]:
    """The plans, and warnings."""
    plans: dict[str, Plan] = {}
    with open_table(
        path, _COLUMNS, required=["guest"], spaced=["quota", "commit", "nics"]
    ) as table:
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
        return list(plans.values()), list(reader.warnings(plans.values()))


class _Reader:
    def __init__(self, table: Table) -> None:
        self._table, self._quotas = table, Quotas(table)
        self._commits = Commits(table)
        self._times = Times(tuple, _START_HELP)  # for comments, until the rows have been seen
        self._skipped_lines: set[int] = set()
        table.is_data, starts = self._is_data, set()
        for count, row in enumerate(table):
            if count >= MAX_PLANS:
                raise table.error(row.line, f"more than {MAX_PLANS:,} plans")
            self._quotas.note(row)
            self._commits.note(row)
            starts.add(row["start"])
        self._times = Times(lambda: sorted(starts), _START_HELP)

    def plan(self, row: Row) -> Plan:
        if not row["guest"]:
            raise UserError("no guest is named")
        if _FAILED_FORMULA.fullmatch(row["guest"]):
            raise UserError(f"the guest is {row['guest']}, which is a formula that failed")
        day, direction, nics, customer, start = (
            "" if row[column].lower() in BLANK else row[column]
            for column in ("cycle_day", "direction", "nics", "customer", "start")
        )
        if _FAILED_FORMULA.fullmatch(nics):
            raise UserError(f"the NICs are {nics}, which is a formula that failed")
        if _FAILED_FORMULA.fullmatch(customer):
            raise UserError(f"the customer is {customer}, which is a formula that failed")
        return Plan(
            guest=row["guest"],
            cycle_day=parse_cycle_day(without_exponent(day)) if day else None,
            quota_bytes=self._quotas.of(row),
            direction=_direction(direction or "both"),
            nics=parse_nics(nics) if nics else None,
            line=row.line,
            is_unlimited=self._quotas.is_unlimited(row),
            commit_bits_per_second=self._commits.of(row),
            customer=" ".join(customer.split()) or None,
            start=self._start(start) if start else None,
        )

    def _start(self, text: str) -> datetime:
        text = re.sub(r"^(20[0-9]{2})([0-9]{2})([0-9]{2})$", r"\1-\2-\3", text)
        if re.fullmatch(r"[0-9]{1,9}([.,][0-9]*)?", text):  # such as a spreadsheet's count of days
            raise UserError(f"{text!r} is a number and not a date; {_START_HELP}")
        moment = datetime(1970, 1, 1) + timedelta(microseconds=self._times.parse(text) // 1000)
        return moment.replace(tzinfo=timezone.utc) if _NAMES_A_ZONE.fullmatch(text) else moment

    def _is_data(self, row: Row) -> bool:
        """A line that starts with `#` is a comment, unless a spreadsheet may have written it."""
        first, *others = row.in_order
        if first.startswith("## ") or (first.startswith("##") and not any(others)):
            return False
        if re.fullmatch(r"#[0-9]\S*", first) or _FAILED_FORMULA.fullmatch(first):
            return True
        if any(others) and self._may_be_a_plan(row):
            self._skipped_lines.add(row.line)
        return False

    def _may_be_a_plan(self, row: Row) -> bool:
        """Also one with a fault, if it has the table's cells. Any sentence has them, by spaces."""
        header = self._table.header
        if list(row.in_order[1:]) == header.titles[1:]:
            return False
        if header.separator == SPACES:
            if row.in_order[0] in ("#", "##"):
                return False
        elif len(row.in_order) == len(header.titles) and row.in_order[0][:2] != "# ":
            return True
        try:
            self.plan(row)
        except UserError:
            return False
        return True

    def warnings(self, plans: Iterable[Plan]) -> Iterator[str]:
        table = self._table
        absent = [
            name for name in ("cycle_day", "direction", "nics") if name not in table.positions
        ]
        absent += [] if self._quotas.present else ["quota"]
        if absent and table.other_titles:  # perhaps a column under a name that we do not know
            yield (
                f"{table.name} has no column {' or '.join(absent)}, "
                f"and these are ignored: {', '.join(table.other_titles)}"
            )
        elif missed := [title for title in table.other_titles if self._resembles_a_column(title)]:
            yield f"{table.name} has columns that are ignored, as written: {', '.join(missed)}"
        if lines := sorted(self._skipped_lines):
            yield (
                f"{self._where(lines)}: a plan that starts with # is skipped as a comment; "
                "put its first cell in double quotes to use it, or write '## ' before it to skip it"
            )
        if lines := [p.line for p in plans if 0 < (p.quota_bytes or 0) < quotas.LEAST_PLAIN_BYTES]:
            yield f"{self._where(lines)}: the quota is under 1 MB; without a unit, it is in bytes"

    def _resembles_a_column(self, title: str) -> bool:
        absent = [n for n in ("customer", "commit", "start") if n not in self._table.positions]
        title = bare(title)
        return title.startswith(tuple(absent)) or bool(get_close_matches(title, absent, 1, 0.85))

    def _where(self, lines: list[int]) -> str:
        numbers = ", ".join(map(str, lines[:10])) + " and more" * (len(lines) > 10)
        return f"{self._table.name}, line {numbers}"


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
