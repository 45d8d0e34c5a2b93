"""Where the figures come from: the daemon if there is one, and otherwise the kernel."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from countermon.cli.check import DEFAULT_INTERVAL_NS, daemon
from countermon.cli.check.names import unknown_name
from countermon.cli.top.kernel import KernelReader
from countermon.cli.top.rows import Row, guest_rows, interface_row
from countermon.cli.top.trends import Trend
from countermon.cli.top.usage import Usage
from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.report.model import DaemonReport, HostReport, InterfaceReport
from countermon.web.client import NoDaemon

REFRESH_SECONDS = 2
INTERFACES_PER_SECOND = 100
"""A report costs CPU for each interface, so a large host is asked less often."""

RETRY_NS = 60 * SECOND_NS
"""For a daemon that could not be used from the start. A try can hold up our polls for seconds."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Snapshot:
    guests: Sequence[Row]  # and the interfaces that have none
    interfaces: Sequence[Row]
    hosts: Sequence[HostReport]
    troubles: Sequence[str]
    refresh_seconds: float
    from_daemon: bool
    by_names: bool  # the rows are only those that were named
    daemon_lost: str | None = None  # why; the rows are then those of its last answer


class Feed:
    """Once it has used a daemon, it waits for that one and reads no counters itself."""

    def __init__(
        self, config: Config, names: Sequence[str], refresh: float | None, needs_daemon: bool
    ) -> None:
        self.usage = Usage(config)
        self._config, self._names, self.chosen_refresh = config, names, refresh
        self._trends: dict[tuple[object, ...], Trend] = {}
        self._kernel: KernelReader | None = None
        self._daemon_unused: list[str] = []  # why, if there is one
        self._next_try_ns = 0
        report = self._ask(names) if needs_daemon else self._try_daemon()
        if report is None:
            self._kernel = KernelReader(config, names)
            report = self._report(names)
        self._read_ns, self.snapshot = now_ns(), self._snapshot(report)
        for name in set(names) - daemon.names_of(report.interfaces):
            raise unknown_name(name, daemon.names_of(self._report(()).interfaces))
        if not self._kernel:
            self.usage.ask_if_due()

    def advance(self, seconds: float) -> None:
        """Reads again, that long after the last time."""
        due_ns = self._read_ns + round(seconds * SECOND_NS)
        while self._kernel and self._kernel.due_ns < due_ns - SECOND_NS // 50:
            _sleep_until(self._kernel.due_ns)
            self._kernel.poll()
        _sleep_until(due_ns)
        self._read_ns, before = now_ns(), self.snapshot
        if self._kernel and (report := self._try_daemon()):
            self._kernel, self._trends = None, {}
        else:
            try:
                report = self._report(self._names)
            except UserError as error:
                self.snapshot = self._without_daemon(str(error))
                return
        self.snapshot = self._snapshot(report)
        if not self._kernel:
            self.usage.ask_if_due(at_once=bool(before.daemon_lost))

    def _ask(self, names: Sequence[str]) -> DaemonReport:
        return daemon.ask(self._config, names, DEFAULT_INTERVAL_NS)

    def _report(self, names: Sequence[str]) -> DaemonReport:
        return self._kernel.report(names, DEFAULT_INTERVAL_NS) if self._kernel else self._ask(names)

    def _try_daemon(self) -> DaemonReport | None:
        if now_ns() < self._next_try_ns:
            return None
        self._daemon_unused = []
        try:
            report = self._ask(self._names)
            if self._config.sysfs and report.sysfs != self._config.sysfs_name:
                raise UserError(f"it reads {report.sysfs}")
        except NoDaemon:
            return None
        except UserError as error:
            self._daemon_unused = [f"The daemon is not used: {error}"]
            self._next_try_ns = now_ns() + RETRY_NS
            return None
        return report

    def _snapshot(self, report: DaemonReport) -> Snapshot:
        entries = daemon.called(report.interfaces, self._names)
        affordable = max(REFRESH_SECONDS, len(report.interfaces) // INTERFACES_PER_SECOND)
        refresh = self.chosen_refresh or affordable
        targets = {entry.target for entry in entries}
        sources = [each for each in report.sources if not self._names or each.target in targets]
        problems = {source.target: daemon.source_problem(source) for source in sources}
        polled_at = {source.target: source.last_poll_timestamp_seconds or 0 for source in sources}
        rows = []
        for entry, trend in self._follow(entries, refresh):
            old = problems[entry.target] is not None
            trend.add(entry, is_fresh=not old)
            rows.append(interface_row(entry, trend, polled_at[entry.target], old))
        troubles = [problem.message for problem in problems.values() if problem]
        if not report.store.ok:
            troubles.append(f"The daemon cannot write its store: {report.store.error}")
        return Snapshot(
            guests=guest_rows(rows),
            interfaces=rows,
            hosts=[host for host in report.hosts if host.target in problems],
            troubles=self._daemon_unused + troubles,
            refresh_seconds=refresh,
            from_daemon=not self._kernel,
            by_names=bool(self._names),
        )

    def _follow(
        self, entries: Sequence[InterfaceReport], refresh: float
    ) -> Iterable[tuple[InterfaceReport, Trend]]:
        keys = [daemon.identity(entry) for entry in entries]
        self._trends = {
            key: self._trends.get(key) or Trend(entry, refresh)
            for key, entry in zip(keys, entries, strict=True)
        }
        return zip(entries, map(self._trends.__getitem__, keys), strict=True)

    def _without_daemon(self, cause: str) -> Snapshot:
        self._trends = {}  # the graphs start again from the daemon's history
        rows = [replace(row, old=True) for row in self.snapshot.interfaces]
        return replace(
            self.snapshot,
            guests=guest_rows(rows),
            interfaces=rows,
            troubles=[],
            daemon_lost=cause,
        )


def _sleep_until(time_ns: int) -> None:
    time.sleep(max(time_ns - now_ns(), 0) / SECOND_NS)
