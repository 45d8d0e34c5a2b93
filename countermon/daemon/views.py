"""What the daemon shows of a target: metric rows, report entries and totals."""

import time
from collections.abc import Collection, Iterator

from countermon.clock import now_ns
from countermon.core.reading import COUNTERS, SECOND_NS
from countermon.daemon import history
from countermon.daemon.series import Series
from countermon.daemon.target import Target
from countermon.metrics import families as table
from countermon.metrics.exposition import Group, Row, labels
from countermon.report.entry import Entry, interface_report

_HEALTH_KEYS = (
    "up",
    "last_poll_timestamp_seconds",
    "poll_duration_seconds",
    "failures",
    "interval_seconds",
)
"""In the order of the group TARGET."""


def metric_rows(target: Target) -> dict[Group, list[Row]]:
    """Takes the lock only to bring changed figures up to date; the text is made outside it."""
    with target.lock:
        target.gone.scraped_ns, polled_ns = now_ns(), target.read_ns or 0
        shown = [series for series in target.series.values() if not series.awaiting_zero]
        shown += target.gone.values()
        interval_ns = target.interval_ns
        for series in shown:
            tracker, rows = series.tracker, series.rows
            values = tracker.state.values
            if series.shown is None:
                rows.show_findings(tracker, series.info, series.owner.guest if series.owner else "")
            elif series.shown is values and rows.at_rest:
                continue
            own_ns = target.interval_ns_of(series) if target.fast_polled else interval_ns
            rows.show_traffic(tracker, polled_ns, own_ns)
            series.shown = values
        ledger, health = target.ledger, source_health(target)
        figures = tuple(health[key] for key in _HEALTH_KEYS)
        unattributed = ledger.unattributed_bytes(shown, target.gone.scraped_ns)
        every = [series.rows for series in shown]
        return {
            table.TRAFFIC: [rows.traffic for rows in every],
            table.FINDINGS: [rows.findings for rows in every],
            table.WIDTH: [rows.width for rows in every],
            table.ABOUT: [rows.about for rows in every],
            table.GUEST: ledger.guest_rows(),
            table.GUEST_ABOUT: ledger.guest_about_rows(),
            table.TARGET: [(labels(source=target.source, target=target.name), figures)],
            table.UNATTRIBUTED: [(labels(target=target.name), (unattributed,))],
        }


def source_health(target: Target) -> Entry:
    read_ns = target.read_ns
    return {
        "source": target.source,
        "target": target.name,
        "up": target.error is None,
        "error": target.error,
        "failures": target.failures,
        "interval_seconds": target.present_interval_ns / SECOND_NS,
        "last_poll_timestamp_seconds": None
        if read_ns is None
        else target.ledger.wall_ms(read_ns) / 1000,
        "poll_duration_seconds": target.duration_ns / SECOND_NS,
    }


def entries(target: Target, names: Collection[str], interval_ns: int | None) -> Iterator[Entry]:
    with target.lock:
        chosen = [s for s in target.series.values() if not names or _goes_by(s, names)]
    for series in chosen:
        with target.lock:  # afresh for each, so that a long report lets the polls through
            if series.gone_ns is not None or series.awaiting_zero:
                continue
            entry = _entry(target, series, interval_ns)
        time.sleep(0)
        yield entry


def _goes_by(series: Series, names: Collection[str]) -> bool:
    owner = series.owner
    known_as = (series.device, owner.guest, owner.name, owner.uuid) if owner else (series.device,)
    return any(name in names for name in known_as)


def _entry(target: Target, series: Series, interval_ns: int | None) -> Entry:
    tracker, owner, polled_ns = series.tracker, series.owner, target.read_ns or 0
    latest = series.mark(polled_ns)
    longer = interval_ns is not None and interval_ns > tracker.settings.window_ns
    entry = interface_report(
        tracker,
        device=series.device,
        source=target.source,
        target=target.name,
        guest=owner.guest if owner else None,
        now_ns=polled_ns,
        interval_ns=interval_ns or target.interval_ns_of(series),
        peaks=series.history.peaks(latest, interval_ns) if interval_ns and longer else None,
    )
    return entry | {
        "ifindex": series.hints.any_index,
        "driver": series.info.driver,
        "alias": series.info.alias,
        "guest_name": owner.name if owner else None,
        "guest_uuid": owner.uuid if owner else None,
        "history": series.history.rates(latest),
        "history_step_seconds": history.STEP_NS // SECOND_NS,
    }


def totals(target: Target) -> Entry:
    with target.lock:
        interfaces = [
            {"device": series.device, "ifindex": series.hints.ifindex, "epoch": series.epoch}
            | dict(zip(COUNTERS[:4], series.tracker.state.totals, strict=False))
            for series in target.series.values()
            if not series.awaiting_zero
        ]
        age_ns = now_ns() - (target.polled_ns or 0)
    times = {"age_seconds": age_ns / SECOND_NS, "interval_seconds": target.interval_ns / SECOND_NS}
    return {**times, "interfaces": interfaces}
