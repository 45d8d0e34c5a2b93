"""What the API shows of a target: its health, a report on each interface, and its totals."""

import time
from collections.abc import Collection, Iterator

from countermon.clock import now_ns
from countermon.core.reading import SECOND_NS
from countermon.daemon import rate_history
from countermon.daemon.interface import Interface
from countermon.daemon.peaks import highest_peaks, safe_seconds_in_bursts
from countermon.daemon.target import Target
from countermon.report.advice import advised_interval_seconds
from countermon.report.interface import interface_report
from countermon.report.model import (
    DaemonDetails,
    HostReport,
    InterfaceReport,
    InterfaceTotals,
    SourceReport,
    TotalsReport,
)
from countermon.sources.netback import is_fixed, is_netback


def source_report(target: Target) -> SourceReport:
    with target.lock:
        schedule, read_ns = target.schedule, target.schedule.read_ns
        return SourceReport(
            source=target.source,
            target=target.name,
            up=schedule.error is None,
            error=schedule.error,
            failures=schedule.failures,
            interval_seconds=schedule.present_interval_ns / SECOND_NS,
            last_poll_timestamp_seconds=read_ns and target.outbox.wall_ms(read_ns) / 1000,
            age_seconds=read_ns and round((now_ns() - read_ns) / SECOND_NS, 3),
            poll_duration_seconds=schedule.duration_ns / SECOND_NS,
        )


def host_report(target: Target) -> HostReport:
    with target.lock:
        return target.host.report()


def interface_reports(
    target: Target, names: Collection[str], interval_ns: int | None
) -> Iterator[InterfaceReport]:
    with target.lock:
        chosen = [i for i in target.interfaces.present.values() if not names or _goes_by(i, names)]
    for interface in chosen:
        with target.lock:  # afresh for each, so that a long report lets the polls through
            if interface.gone_ns is not None or interface.awaiting_zero:
                continue
            report = _report(target, interface, interval_ns)
        time.sleep(0)
        yield report


def _goes_by(interface: Interface, names: Collection[str]) -> bool:
    owner = interface.share.owner
    known_as = (owner.guest, owner.name, owner.uuid) if owner else ()
    return any(name in names for name in (interface.device, *known_as))


def _report(target: Target, interface: Interface, interval_ns: int | None) -> InterfaceReport:
    tracker, owner, polled_ns = (
        interface.tracker,
        interface.share.owner,
        target.schedule.read_ns or 0,
    )
    latest = interface.mark(polled_ns)
    peaks = None  # the daemon's own interval follows the traffic, so the recent ones judge that
    times: list[int | None] = [None, None]
    in_bursts = None
    if interval_ns:
        offset_ns = target.outbox.wall_offset_ns
        peaks, times = highest_peaks(interface, interval_ns, polled_ns, offset_ns)
        in_bursts = safe_seconds_in_bursts(interface, peaks, interval_ns, polled_ns, offset_ns)
    report = interface_report(
        tracker,
        device=interface.device,
        source=target.source,
        target=target.name,
        guest=owner.guest if owner else None,
        now_ns=polled_ns,
        interval_ns=interval_ns or target.interval_ns_of(interface),
        peaks=peaks,
    )
    report.rx_bytes.peak_timestamp_seconds, report.tx_bytes.peak_timestamp_seconds = times
    report.details = DaemonDetails(
        ifindex=interface.hints.any_index,
        driver=interface.info.driver,
        netback=is_netback(interface.device, interface.info),
        kernel_fixed=is_fixed(target.host.memory.kernel),
        wide_columns_broken=interface.info.wide_columns_broken,
        alias=interface.info.alias,
        guest_name=owner.name if owner else None,
        guest_uuid=owner.uuid if owner else None,
        nic=owner.nic if owner else None,
        uplink=bool(owner and owner.uplink),
        rates_known=_has_counted_a_step(target, interface),
        history=interface.history.rates(latest),
        history_step_seconds=rate_history.STEP_NS // SECOND_NS,
        burst_safe_interval_seconds=in_bursts,
    )
    report.details.advised_interval_seconds = advised_interval_seconds(report)
    return report


def _has_counted_a_step(target: Target, interface: Interface) -> bool:
    """A second reading may be yet to come, or wait to be judged, as a first wrap does."""
    state, schedule = interface.tracker.state, target.schedule
    started_ns = state.rates.started_ns
    # A tracker is not told of each poll at which its counters stood still.
    stood = not state.waiting and (schedule.stood_ns or 0) - started_ns > schedule.duration_ns
    return state.time_ns > started_ns or stood


def totals_report(target: Target) -> TotalsReport:
    with target.lock:
        present = target.interfaces.present.values()
        return TotalsReport(
            age_seconds=(now_ns() - (target.schedule.polled_ns or 0)) / SECOND_NS,
            interval_seconds=target.interval_ns / SECOND_NS,
            interfaces=[_totals(each) for each in present if not each.awaiting_zero],
        )


def _totals(interface: Interface) -> InterfaceTotals:
    rx_packets, tx_packets, rx_bytes, tx_bytes, *_ = interface.tracker.state.totals
    return InterfaceTotals(
        device=interface.device,
        ifindex=interface.hints.ifindex,
        epoch=interface.epoch,
        rx_packets=rx_packets,
        tx_packets=tx_packets,
        rx_bytes=rx_bytes,
        tx_bytes=tx_bytes,
    )
