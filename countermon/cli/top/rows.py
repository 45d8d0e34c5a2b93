"""The table's rows: a guest's NICs added up, in the guest's own directions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from countermon.cli.top.trends import Trend, has_rates
from countermon.cli.top.usage import Cycle
from countermon.config.model import LOCAL
from countermon.core.reading import RX, TX
from countermon.guests.names import vif_of
from countermon.report.model import STATUSES, DaemonDetails, Finding, InterfaceReport, Status
from countermon.text import printable


class Rate(NamedTuple):
    bytes_per_second: float | None  # None until there are two readings, or if the source lacks it
    packets_per_second: float | None


UNKNOWN = Rate(None, None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    name: str
    guest: str | None  # the key
    uuid: str | None
    target: str
    devices: tuple[str, ...]
    uplink: bool  # the directions are the host's own
    sent: Rate
    received: Rate
    graph: Sequence[float | None]  # bytes a second both ways, oldest first
    status: Status
    findings: Sequence[Finding]  # those that are not `ok`, worst first
    polled_at: float  # Unix time
    old: bool
    awaits_rates: bool  # they are soon to come

    @property
    def key(self) -> tuple[str, str]:
        return self.target, self.devices[0]

    @property
    def title(self) -> str:
        return printable(self.name + ("" if self.target == LOCAL else f" on {self.target}"))

    @property
    def both(self) -> Rate:
        """Of the directions that the source has."""
        return _total([rate for rate in (self.sent, self.received) if rate != UNKNOWN] or [UNKNOWN])

    def matches(self, words: Iterable[str], status_word: str) -> bool:
        known_as = (self.title, self.guest, self.uuid, *self.devices, self.status, status_word)
        text = " ".join(filter(None, known_as)).casefold()
        return all(word in text for word in words)


def interface_row(report: InterfaceReport, trend: Trend, polled_at: float, old: bool) -> Row:
    details = report.details
    assert isinstance(details, DaemonDetails)

    def rate(side: int) -> Rate:
        counter = report.counters[side]
        if not has_rates(report) or counter.observed_max is None:
            return UNKNOWN
        return Rate(counter.bytes_per_second, trend.packets[side].per_second)

    uplink = details.uplink or not (report.guest or details.netback or vif_of(report.device))
    return Row(
        name=details.guest_name or report.guest or report.device,
        guest=report.guest,
        uuid=details.guest_uuid or None,
        target=report.target,
        devices=(report.device,),
        uplink=uplink,
        sent=rate(TX if uplink else RX),
        received=rate(RX if uplink else TX),
        graph=tuple(trend.graph),
        status=report.status,
        findings=_worst_first(report.findings),
        polled_at=polled_at,
        old=old,
        awaits_rates=not (old or has_rates(report)),
    )


def guest_rows(interfaces: Iterable[Row]) -> list[Row]:
    """Each target keeps its own rows, since two targets may be two views of one host."""
    groups: dict[object, list[Row]] = {}
    for row in interfaces:
        groups.setdefault((row.target, row.guest or row.devices), []).append(row)
    return [_joined(sorted(nics, key=lambda nic: nic.devices)) for nics in groups.values()]


def _joined(nics: Sequence[Row]) -> Row:
    first = nics[0]
    if len(nics) == 1:
        return first
    # Before a NIC's graph begins, the NIC was not there.
    points = zip_longest(*(reversed(nic.graph) for nic in nics), fillvalue=0)
    return Row(
        name=first.name,
        guest=first.guest,
        uuid=first.uuid,
        target=first.target,
        devices=tuple(nic.devices[0] for nic in nics),
        uplink=all(nic.uplink for nic in nics),
        sent=_total([nic.sent for nic in nics]),
        received=_total([nic.received for nic in nics]),
        graph=[_sum(point) for point in points][::-1],
        status=max((nic.status for nic in nics), key=STATUSES.index),
        findings=_worst_first(
            Finding(each.code, each.status, f"{nic.devices[0]} {each.message}")
            for nic in nics
            for each in nic.findings
        ),
        polled_at=first.polled_at,
        old=first.old,
        awaits_rates=any(nic.awaits_rates for nic in nics),
    )


def _total(rates: Sequence[Rate]) -> Rate:
    return Rate(*map(_sum, zip(*rates, strict=True)))


def _sum(parts: Sequence[float | None]) -> float | None:
    """Unknown if a part is, since that part may be nearly all of it."""
    return None if None in parts else round(sum(filter(None, parts)), 2)


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    troubles = (finding for finding in findings if finding.status != "ok")
    return sorted(troubles, key=lambda finding: finding.status != "critical")


def ranked(
    rows: Iterable[Row], sort: str, usage: Mapping[str, Cycle], reverse: bool = False
) -> list[Row]:
    """Names go up and figures go down. Equal rows stay in the order of their names."""

    def used(row: Row) -> int:
        cycle = usage.get(row.guest or "")
        return cycle.used_bytes if cycle else -1

    sizes: dict[str, Callable[[Row], Any]] = {
        "rate": lambda row: (row.sent.bytes_per_second or 0) + (row.received.bytes_per_second or 0),
        "sent": lambda row: row.sent.bytes_per_second or 0,
        "received": lambda row: row.received.bytes_per_second or 0,
        "packets": lambda row: row.both.packets_per_second or 0,
        "usage": used,
        "status": lambda row: (row.old, STATUSES.index(row.status)),
    }
    result = sorted(rows, key=lambda row: (row.name.casefold(), row.key))
    if sort in sizes:
        result.sort(key=sizes[sort], reverse=True)
    return result[::-1] if reverse else result


def guests_first(rows: Iterable[Row]) -> list[Row]:
    """The host's own interfaces carry what the guests do, and would always lead."""
    return sorted(rows, key=lambda row: row.uplink)
