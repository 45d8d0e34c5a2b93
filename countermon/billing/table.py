"""`countermon usage` for people."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from countermon.billing.output import Row, print_table
from countermon.units import format_bytes


class Column(NamedTuple):
    above: str
    title: str
    cell: Callable[[Row], str]
    is_text: bool = False


def print_usage(rows: Iterable[Row], split: str | None, bills: bool, period: str) -> None:
    """`rows` is a list, unless it is split by slot and may be too long for one."""
    remaining = iter(rows)
    first = next(remaining, None)
    if first is None:
        print(f"No usage {period}.")
        return
    sample = rows if isinstance(rows, list) else [first]
    print(f"Usage {period}\n")
    columns = _who(sample, split) + (_billing() if bills else _traffic(sample, split))
    heads = [[column.above for column in columns], [column.title for column in columns]]
    print_table(
        heads,
        ([column.cell(row) for column in columns] for row in chain([first], remaining)),
        left={index for index, column in enumerate(columns) if column.is_text},
    )
    if any(not row["known"] for row in sample):
        print("\n* An interface whose guest is not known.")
    if _adds_to_a_total("max", sample):
        print("\nSome bytes may be missing from the totals; `countermon events` says why.")


def _who(rows: Sequence[Row], split: str | None) -> list[Column]:
    keys_by_name: dict[str, set[str]] = {}
    for row in rows:
        keys_by_name.setdefault(row["name"], set()).add(row["guest"])

    def guest(row: Row) -> str:
        if not row["known"]:
            return f"{row['guest']}*"
        is_unique = split != "time" and len(keys_by_name[row["name"]]) == 1
        return str(row["name"] if is_unique else row["guest"])

    columns = [Column("", "GUEST", guest, True)]
    if split:
        columns.append(Column("", split.upper(), lambda row: row[split], True))
    several_hosts = len({host for row in rows for host in row["hosts"]}) > 1
    if several_hosts and split in (None, "nic"):
        columns.append(Column("", "HOSTS", lambda row: " ".join(row["hosts"]), True))
    return columns


def _traffic(rows: Sequence[Row], split: str | None) -> list[Column]:
    estimates, bounds = (
        split == "time" or _adds_to_a_total(kind, rows) for kind in ("estimate", "max")
    )
    columns = []
    for side in ("sent", "received"):
        columns.append(Column("", side.upper(), _size(f"{side}_bytes")))
        if estimates:
            columns.append(Column(side.upper(), "ESTIMATE", _size(f"{side}_estimate_bytes")))
        if bounds:
            columns.append(Column(side.upper(), "AT MOST", _size(f"{side}_max_bytes")))
    columns.append(Column("", "COVERED", _coverage))
    rate = "" if split == "time" else "95% "
    for side, title in (("sent", "SENT"), ("received", "RECV"), ("sum", "SUM")):
        columns.append(Column(rate + title, "Mbit/s", _megabits(f"{side}_p95_bits_per_second")))
    return columns


def _billing() -> list[Column]:
    return [
        Column("CYCLE", "FROM", lambda row: row["from"][:10], True),
        Column("", "SENT", _size("sent_bytes")),
        Column("", "RECEIVED", _size("received_bytes")),
        Column("", "COVERED", _coverage),
        Column("", "BILLED", _size("billed_bytes")),
        Column("", "QUOTA", _size("quota_bytes")),
        Column("", "USED", _percent("quota_used_ratio")),
        Column("", "PROJECTED", _size("projected_bytes")),
    ]


def _adds_to_a_total(kind: str, rows: Sequence[Row]) -> bool:
    sides = "sent", "received"
    return any(row[f"{s}_{kind}_bytes"] > row[f"{s}_bytes"] for row in rows for s in sides)


def _size(key: str) -> Callable[[Row], str]:
    return lambda row: "-" if row[key] is None else format_bytes(row[key])


def _percent(key: str) -> Callable[[Row], str]:
    return lambda row: "-" if row[key] is None else f"{row[key]:.1%}"


def _megabits(key: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key] / 1e6:.2f}"


def _coverage(row: Row) -> str:
    ratio = row["coverage_ratio"]
    return "<0.1%" if 0 < ratio < 0.001 else f"{ratio:.1%}"
