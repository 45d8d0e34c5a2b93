"""`countermon usage` for people."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from countermon.billing.output import print_table
from countermon.billing.rows import SPLIT_COLUMN, Figures, Layout, UsageRow
from countermon.units import format_bytes


class Column(NamedTuple):
    above: str
    title: str
    cell: Callable[[UsageRow], str]
    is_text: bool = False


def print_usage(rows: Iterable[UsageRow], layout: Layout, period: str) -> None:
    """`rows` is a list, unless it is split so finely that it may be too long for one."""
    remaining = iter(rows)
    first = next(remaining, None)
    if first is None:
        print(f"No usage {period}.")
        return
    sample, is_whole = (rows, True) if isinstance(rows, list) else ([first], False)
    print(f"Usage {period}\n")
    columns = _who(sample, is_whole, layout)
    columns += _billing(sample) if layout.has_bills else _traffic(sample, is_whole, layout)
    heads = [[column.above for column in columns], [column.title for column in columns]]
    print_table(
        heads,
        ([column.cell(row) for column in columns] for row in chain([first], remaining)),
        left={index for index, column in enumerate(columns) if column.is_text},
    )
    if any(not row.who.known for row in sample):
        print("\n* An interface whose guest is not known.")
    if any(_has_doubt(row.figures) for row in sample):
        print("\nSome bytes may be missing from the totals; `countermon events` says why.")


def _who(rows: Sequence[UsageRow], is_whole: bool, layout: Layout) -> list[Column]:
    keys_by_name: dict[str, set[str]] = {}
    for row in rows:
        keys_by_name.setdefault(row.who.name, set()).add(row.who.guest)

    def guest(row: UsageRow) -> str:
        if not row.who.known:
            return f"{row.who.guest}*"
        is_unique = is_whole and len(keys_by_name[row.who.name]) == 1
        return row.who.name if is_unique else row.who.guest

    def part(index: int) -> Callable[[UsageRow], str]:
        return lambda row: row.parts[index]

    columns = []
    if any(row.customer for row in rows) or (layout.has_plans and not is_whole):
        columns.append(Column("", "CUSTOMER", lambda row: row.customer or "-", True))
    if any(row.who.guest for row in rows) or not is_whole:
        columns.append(Column("", "GUEST", guest, True))
    for index, split in enumerate(layout.splits):
        columns.append(Column("", SPLIT_COLUMN[split].upper(), part(index), True))
    several_hosts = len({host for row in rows for host in row.who.hosts}) > 1
    if several_hosts and set(layout.splits) <= {"nic"}:
        columns.append(Column("", "HOSTS", lambda row: " ".join(row.who.hosts), True))
    return columns


def _traffic(rows: Sequence[UsageRow], is_whole: bool, layout: Layout) -> list[Column]:
    estimates = not is_whole or any(_has_estimate(row.figures) for row in rows)
    bounds = not is_whole or any(_has_doubt(row.figures) for row in rows)
    rate = "" if "5m" in layout.splits else "95% "
    columns = [
        _SENT,
        estimates and _size("SENT", "ESTIMATE", lambda row: row.figures.sent_estimate_bytes),
        bounds and _size("SENT", "AT MOST", lambda row: row.figures.sent_max_bytes),
        _RECEIVED,
        estimates
        and _size("RECEIVED", "ESTIMATE", lambda row: row.figures.received_estimate_bytes),
        bounds and _size("RECEIVED", "AT MOST", lambda row: row.figures.received_max_bytes),
        _COVERED,
        _megabits(f"{rate}SENT", lambda row: row.figures.sent_p95_bits_per_second),
        _megabits(f"{rate}RECV", lambda row: row.figures.received_p95_bits_per_second),
        _megabits(f"{rate}SUM", lambda row: row.figures.sum_p95_bits_per_second),
    ]
    return [column for column in columns if column]


def _billing(rows: Sequence[UsageRow]) -> list[Column]:
    columns = [
        Column("CYCLE", "FROM", lambda row: row.figures.from_[:10], True),
        _SENT,
        _RECEIVED,
        _COVERED,
        _size("", "BILLED", lambda row: row.bill.billed_bytes),
        _size("", "QUOTA", lambda row: row.bill.quota_bytes),
        Column("", "USED", _used),
        _size("", "PROJECTED", lambda row: row.bill.projected_bytes),
    ]
    if any(row.bill.overage_bytes for row in rows):
        columns.append(_size("", "OVERAGE", lambda row: row.bill.overage_bytes))
    if any(row.bill.commit_bits_per_second for row in rows):
        columns += [
            _megabits("95% BILLED", lambda row: row.bill.billed_p95_bits_per_second),
            _megabits("COMMIT", lambda row: row.bill.commit_bits_per_second),
            _megabits("OVERAGE", lambda row: row.bill.overage_bits_per_second),
        ]
    return columns


def _has_estimate(figures: Figures) -> bool:
    estimates = figures.sent_estimate_bytes + figures.received_estimate_bytes
    return estimates > figures.sent_bytes + figures.received_bytes


def _has_doubt(figures: Figures) -> bool:
    most = figures.sent_max_bytes + figures.received_max_bytes
    return most > figures.sent_bytes + figures.received_bytes


def _size(above: str, title: str, of: Callable[[UsageRow], int | None]) -> Column:
    return Column(
        above, title, lambda row: "-" if (size := of(row)) is None else format_bytes(size)
    )


def _megabits(above: str, of: Callable[[UsageRow], float | None]) -> Column:
    return Column(
        above, "Mbit/s", lambda row: "-" if (rate := of(row)) is None else f"{rate / 1e6:.2f}"
    )


def _used(row: UsageRow) -> str:
    ratio = row.bill.quota_used_ratio
    return "-" if ratio is None else f"{ratio:.1%}"


def _coverage(row: UsageRow) -> str:
    ratio = row.figures.coverage_ratio
    return "<0.1%" if 0 < ratio < 0.001 else f"{ratio:.1%}"


_SENT = _size("", "SENT", lambda row: row.figures.sent_bytes)
_RECEIVED = _size("", "RECEIVED", lambda row: row.figures.received_bytes)
_COVERED = Column("", "COVERED", _coverage)
