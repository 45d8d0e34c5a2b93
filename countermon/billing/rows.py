"""What `usage` and `events` report. The fields are the columns of the CSV, and the JSON keys."""

from typing import NamedTuple

SPLIT_COLUMN = {"day": "day", "5m": "time", "nic": "nic", "host": "host"}
"""For each choice of `--by`."""


class Who(NamedTuple):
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
    unwatched_slots: int  # its column comes last, after those of a `Bill`


class Bill(NamedTuple):
    """All None for a guest with no plan."""

    direction: str | None = None
    billed_bytes: int | None = None
    quota_bytes: int | None = None
    quota_used_ratio: float | None = None
    projected_bytes: int | None = None
    projected_ratio: float | None = None


class UsageRow(NamedTuple):
    who: Who
    figures: Figures
    part: str | None = None  # with `--by`: the day, time, NIC or host
    bill: Bill | None = None  # with `--plans`, and no `--by`

    @property
    def cells(self) -> tuple[object, ...]:
        """In the order of `usage_columns`."""
        part = () if self.part is None else (self.part,)
        return *self.who, *part, *self.figures[:-1], *(self.bill or ()), self.figures[-1]


def usage_columns(by: str | None, bills: bool) -> list[str]:
    part = [SPLIT_COLUMN[by]] if by else []
    *figures, last = Figures._fields
    fields = *Who._fields, *part, *figures, *(Bill._fields if bills else ()), last
    return [name.removesuffix("_") for name in fields]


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
