"""What `usage` and `events` report. The fields are the columns of the CSV, and the JSON keys."""

from collections.abc import Sequence
from typing import NamedTuple

from countermon.errors import UserError

SPLIT_COLUMN = {
    "5m": "time",
    "hour": "hour",
    "day": "day",
    "month": "month",
    "nic": "nic",
    "host": "host",
}
"""For each choice of `--by` that splits a row. `customer` joins rows instead."""

TIME_SPLITS = ("5m", "hour", "day", "month")
"""The finest first."""


def parse_by(text: str) -> list[str]:
    words = [word.strip().lower() for word in text.split(",")]
    for word in words:
        if word not in (*SPLIT_COLUMN, "customer"):
            raise UserError(
                f"{word[:40]!r} is none of {', '.join(SPLIT_COLUMN)} and customer; "
                "write several like day,host"
            )
    return words


class Who(NamedTuple):
    """A customer's row has no key, name or UUID."""

    guest: str  # the key
    name: str
    uuid: str
    known: bool
    hosts: list[str]


class Figures(NamedTuple):
    from_: str
    to: str
    sent_bytes: int
    received_bytes: int
    sent_estimate_bytes: int
    received_estimate_bytes: int
    sent_max_bytes: int
    received_max_bytes: int
    coverage_ratio: float
    slots: int
    sent_p95_bits_per_second: float
    received_p95_bits_per_second: float
    sum_p95_bits_per_second: float
    unwatched_slots: int  # its column stands among those of a `Bill`


class Bill(NamedTuple):
    """All None for a guest with no plan."""

    direction: str | None = None
    billed_bytes: int | None = None
    quota_bytes: int | None = None
    quota_used_ratio: float | None = None
    projected_bytes: int | None = None
    projected_ratio: float | None = None
    overage_bytes: int | None = None
    commit_bits_per_second: int | None = None
    billed_p95_bits_per_second: float | None = None
    overage_bits_per_second: float | None = None


class UsageRow(NamedTuple):
    who: Who
    figures: Figures
    parts: tuple[str, ...] = ()  # one for each split: the day, NIC, host and so on
    bill: Bill = Bill()
    customer: str | None = None


class Layout(NamedTuple):
    """Which columns a report has. They stand in the order in which they were released."""

    splits: Sequence[str] = ()  # keys of SPLIT_COLUMN
    has_plans: bool = False

    @property
    def has_bills(self) -> bool:
        return self.has_plans and not self.splits

    def columns(self) -> list[str]:
        parts = [SPLIT_COLUMN[split] for split in self.splits]
        fields = self._in_order(Who._fields, parts, Figures._fields, Bill._fields, "customer")
        return [str(name).removesuffix("_") for name in fields]

    def cells(self, row: UsageRow) -> tuple[object, ...]:
        return self._in_order(row.who, row.parts, row.figures, row.bill, row.customer)

    def _in_order(
        self,
        who: Sequence[object],
        parts: Sequence[object],
        figures: Sequence[object],
        bill: Sequence[object],
        customer: object,
    ) -> tuple[object, ...]:
        bill, cut = bill if self.has_bills else (), Bill._fields.index("overage_bytes")
        customers = [customer] * self.has_plans
        return *who, *parts, *figures[:-1], *bill[:cut], figures[-1], *customers, *bill[cut:]


class EventRow(NamedTuple):
    time: str
    host: str
    target: str
    device: str
    guest: str | None
    name: str | None
    kind: str
    message: str
    elapsed_seconds: float
    before: dict[str, int]  # raw values by counter name
    after: dict[str, int]
