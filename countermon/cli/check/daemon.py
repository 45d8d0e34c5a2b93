"""What `check` learns from the running daemon."""

import logging
import time
from collections.abc import Collection, Sequence

from countermon.cli.check.names import unknown_name
from countermon.config.model import LOCAL, Config
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.report.findings import add_finding, judge_interval
from countermon.report.from_json import daemon_report
from countermon.report.host import best_founded
from countermon.report.model import (
    CounterReport,
    DaemonDetails,
    DaemonReport,
    DaemonVerdict,
    Diagnosis,
    Finding,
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


def ask(config: Config, names: Sequence[str], interval_ns: int | None) -> DaemonReport:
    query = [("name", name) for name in names] if len(names) <= MOST_NAMES_IN_A_QUERY else []
    if interval_ns:
        query.append(("interval", f"{interval_ns / SECOND_NS:.9f}"))
    return daemon_report(fetch(config, "/api/v1/interfaces", query))


def names_of(reports: Sequence[InterfaceReport]) -> set[str]:
    names: set[str | None] = set()
    for report in reports:
        names |= {report.device, report.guest}
        if isinstance(report.details, DaemonDetails):
            names |= {report.details.guest_name, report.details.guest_uuid}
    return {name for name in names if name}


def called(reports: Sequence[InterfaceReport], names: Sequence[str]) -> list[InterfaceReport]:
    """Those that go by one of the names. With no name, all."""
    return [each for each in reports if not names or names_of([each]).intersection(names)]


def audit(config: Config, names: Sequence[str], interval_ns: int | None) -> Diagnosis:
    """The daemon's interfaces, their hosts, and the verdict on the daemon as a whole."""
    daemon = ask(config, names, interval_ns)
    reports = called(daemon.interfaces, names)
    for name in set(names) - names_of(reports):
        raise unknown_name(name, names_of(ask(config, (), None).interfaces), " in the daemon")
    verdict = DaemonVerdict()
    for source in daemon.sources:
        if problem := source_problem(source):
            add_finding(verdict, problem.status, problem.code, problem.message)
    if not daemon.store.ok:
        add_finding(verdict, "critical", "store_failing", daemon.store.error or "")
    if not daemon.config.ok:
        message = f"the last reload was refused: {daemon.config.error}"
        add_finding(verdict, "warning", "reload_refused", message)
    targets = {report.target for report in reports}
    hosts = [host for host in daemon.hosts if not names or host.target in targets]
    return Diagnosis(reports, hosts, verdict)


def source_problem(source: SourceReport) -> Finding | None:
    name, age = source.target, time.time() - (source.last_poll_timestamp_seconds or 0)
    if not source.up:
        status: Status = "critical" if name == LOCAL or source.failures else "ok"
        return Finding("source_down", status, f"{name}: {source.error}")
    if age > max(STALLED_INTERVALS * source.interval_seconds, LEAST_STALL_SECONDS):
        return Finding("polls_stalled", "critical", f"{name}: no poll for {age:.0f} s")
    return None


def known_to_daemon(config: Config, names: Sequence[str], interval_ns: int) -> Diagnosis:
    """The daemon's reports for these names; none if no daemon watches what we watch."""
    try:
        daemon = ask(config, names, interval_ns)
    except NoDaemon:
        return Diagnosis()
    except UserError as error:
        log.warning("the daemon's history is not used: %s", error)
        return Diagnosis()
    same_view = (daemon.boot_id, daemon.sysfs) == (boot_id(), config.sysfs_name)
    return Diagnosis(daemon.interfaces, daemon.hosts) if same_view else Diagnosis()


def with_history(
    own: Diagnosis, config: Config, interval_ns: int, but_not: Collection[str] = ()
) -> Diagnosis:
    """Ours, with what the daemon knows better. The interfaces of `but_not` stay as we saw them."""
    devices = [entry.device for entry in own.interfaces if entry.target not in but_not]
    if not devices:
        return own
    daemon = known_to_daemon(config, devices, interval_ns)
    theirs = {identity(each): each for each in daemon.interfaces if each.target not in but_not}
    return Diagnosis(
        [_longer_watched(entry, theirs.get(identity(entry))) for entry in own.interfaces],
        [
            best_founded([host, *(each for each in daemon.hosts if each.target == host.target)])
            for host in own.hosts
        ],
    )


def _longer_watched(own: InterfaceReport, theirs: InterfaceReport | None) -> InterfaceReport:
    if theirs is None:
        return own
    shorter, longer = sorted((own, theirs), key=lambda report: report.watched_seconds)
    for counter, other in zip(longer.counters, shorter.counters, strict=True):
        if _certainty(other) > _certainty(counter):
            counter.width_bits, counter.queues = other.width_bits, other.queues
            counter.basis, counter.evidence = other.basis, other.evidence
            judge_interval(longer)
    return longer


def _certainty(counter: CounterReport) -> int:
    """A counter's own evidence comes before the driver's, and there narrow comes before wide."""
    if counter.basis == "driver":
        return 2 if counter.narrow else 1
    return 3 if counter.width_bits else 0


def identity(report: InterfaceReport) -> tuple[object, ...]:
    return report.device, report.source, report.target, report.details and report.details.ifindex
