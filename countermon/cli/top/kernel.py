"""With no daemon: this host's counters, followed as the daemon would, with nothing stored."""

from collections.abc import Sequence
from dataclasses import replace

from countermon import __version__, logs
from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.core.reading import SECOND_NS
from countermon.daemon import notices, schedule
from countermon.daemon.local_target import LocalTarget
from countermon.daemon.reports import host_report, interface_reports, source_report
from countermon.report.model import DaemonReport, Outcome

_QUIET = notices.log, schedule.log
"""What they would log is in the table."""


class KernelReader:
    def __init__(self, config: Config, names: Sequence[str]) -> None:
        config = replace(config, interval_ns=min(config.interval_ns, SECOND_NS))
        if names:  # as for `check`, a name overrules the config's choice of interfaces
            config = replace(config, include=("*",), exclude=())
        self._target = LocalTarget(config, wake_persister=lambda _: None)
        self._all_ns = self._any_ns = 0  # when all interfaces were last polled, and when any
        self._poll_all()

    @property
    def due_ns(self) -> int:
        """An interface near its limit needs polls between the full ones."""
        target = self._target
        return min(
            self._all_ns + target.interval_ns, self._any_ns + target.schedule.present_interval_ns
        )

    def poll(self) -> None:
        if now_ns() >= self._all_ns + self._target.interval_ns:
            self._poll_all()
        else:
            self._any_ns = now_ns()
            with logs.only_errors(*_QUIET):
                self._target.poll_fast()

    def _poll_all(self) -> None:
        self._all_ns = self._any_ns = now_ns()
        with logs.only_errors(*_QUIET):
            self._target.poll()
        self._target.outbox.take()  # no store empties it

    def report(self, names: Sequence[str], interval_ns: int) -> DaemonReport:
        target = self._target
        if now_ns() - self._all_ns > SECOND_NS // 20:
            self._poll_all()
        return DaemonReport(
            version=__version__,
            boot_id=target.boot_id,
            sysfs=target.config.sysfs_name,
            sources=[source_report(target)],
            store=Outcome(True, None),
            config=Outcome(True, None),
            hosts=[host_report(target)],
            interfaces=list(interface_reports(target, names, interval_ns)),
        )
