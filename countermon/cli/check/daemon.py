"""What `check` learns from the running daemon."""

import logging
import time
from collections.abc import Sequence

from countermon.cli.check.names import unknown_name
from countermon.config.model import LOCAL, Config
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.report.findings import add_finding, judge_interval
from countermon.report.from_json import daemon_report
from countermon.report.model import (
    DaemonDetails,
    DaemonReport,
    DaemonVerdict,
    InterfaceReport,
    SourceReport,
    Status,
)
from countermon.sources.kernel.scan import boot_id
from countermon.web.client import NoDaemon, fetch

log = logging.getLogger(__name__)

STALLED_INTERVALS = 3
LEAST_STALL_SECONDS = 10

MOST_NAMES_IN_A_QUERY = 50
"""Beyond this, asking for everything is shorter."""


def _ask(config: Config, names: Sequence[str], interval_ns: int | None) -> DaemonReport:
    query = [("name", name) for name in names] if len(names) <= MOST_NAMES_IN_A_QUERY else []
    if interval_ns:
        query.append(("interval", f"{interval_ns / SECOND_NS:.9f}"))
    return daemon_report(fetch(config, "/api/v1/interfaces", query))


def _names_of(reports: Sequence[InterfaceReport]) -> set[str]:
    names: set[str | None] = set()
    for report in reports:
        names |= {report.device, report.guest}
        if isinstance(report.details, DaemonDetails):
            names |= {report.details.guest_name, report.details.guest_uuid}
    return {name for name in names if name}


def audit(
    config: Config, names: Sequence[str], interval_ns: int | None
) -> tuple[list[InterfaceReport], DaemonVerdict]:
    """The daemon's interfaces, and the verdict on the daemon as a whole."""
    daemon = _ask(config, names, interval_ns)
    reports = [r for r in daemon.interfaces if not names or _names_of([r]).intersection(names)]
    for name in set(names) - _names_of(reports):
        raise unknown_name(name, _names_of(_ask(config, (), None).interfaces), " in the daemon")
    verdict = DaemonVerdict()
    for source in daemon.sources:
        _judge_source(verdict, source)
    if not daemon.store.ok:
        add_finding(verdict, "critical", "store_failing", daemon.store.error or "")
    if not daemon.config.ok:
        message = f"the last reload was refused: {daemon.config.error}"
        add_finding(verdict, "warning", "reload_refused", message)
    return reports, verdict


def _judge_source(verdict: DaemonVerdict, source: SourceReport) -> None:
    name, age = source.target, time.time() - (source.last_poll_timestamp_seconds or 0)
    if not source.up:
        status: Status = "critical" if name == LOCAL or source.failures else "ok"
        add_finding(verdict, status, "source_down", f"{name}: {source.error}")
    elif age > max(STALLED_INTERVALS * source.interval_seconds, LEAST_STALL_SECONDS):
        add_finding(verdict, "critical", "polls_stalled", f"{name}: no poll for {age:.0f} s")


def known_to_daemon(
    config: Config, names: Sequence[str], interval_ns: int
) -> list[InterfaceReport]:
    """The daemon's reports for these names; none if no daemon watches what we watch."""
    try:
        daemon = _ask(config, names, interval_ns)
    except NoDaemon:
        return []
    except UserError as error:
        log.warning("the daemon's history is not used: %s", error)
        return []
    same_view = (daemon.boot_id, daemon.sysfs) == (boot_id(), config.sysfs_name)
    return daemon.interfaces if same_view else []


def with_history(own: InterfaceReport, from_daemon: Sequence[InterfaceReport]) -> InterfaceReport:
    """The daemon's report on the same interface if it has watched longer, else our own."""
    theirs = next((each for each in from_daemon if _identity(each) == _identity(own)), None)
    if theirs is None:
        return own
    shorter, longer = sorted((own, theirs), key=lambda report: report.watched_seconds)
    for counter, other in zip(longer.counters, shorter.counters, strict=True):
        if counter.width_bits is None and other.width_bits:
            counter.width_bits, counter.queues = other.width_bits, other.queues
            counter.basis, counter.evidence = other.basis, other.evidence
            judge_interval(longer)
    return longer


def _identity(report: InterfaceReport) -> tuple[object, ...]:
    return report.device, report.source, report.target, report.details and report.details.ifindex
