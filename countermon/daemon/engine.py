"""All targets and the persister, as one thing that can be polled, reloaded and served."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from countermon import __version__
from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.config.state_dir import state_dir
from countermon.core.physics import WIDE_BITS
from countermon.core.reading import SECOND_NS
from countermon.core.readout import narrower_width
from countermon.daemon.agent_target import AgentTarget
from countermon.daemon.interface import Interface
from countermon.daemon.local_target import LocalTarget
from countermon.daemon.persistence.persister import Persister
from countermon.daemon.plans import Plans
from countermon.daemon.reports import host_report, interface_reports, source_report, totals_report
from countermon.daemon.scrape import Scraper
from countermon.daemon.target import Target
from countermon.metrics.registry import OwnRows
from countermon.metrics.rows import BuildRow, DaemonRow
from countermon.report.model import DaemonReport, Outcome, TotalsReport, worst_first
from countermon.sources.poll import Poll

if TYPE_CHECKING:
    from countermon.sources.snmp.poller import SnmpPoller

log = logging.getLogger(__name__)

STUCK_NS = 30 * SECOND_NS
"""The poll loop wakes every few seconds even between slow polls."""


class Engine:
    """The web server's `Backend`."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.config_error: str | None = None
        self.progress_ns = now_ns()
        self._started = False
        self._plans = Plans(state_dir(config))
        self._scraper = Scraper(self.targets, self._daemon_rows, self._plans)
        self._poller: SnmpPoller | None = None
        self.local = LocalTarget(config, self._wake_persister)
        self._agents = {agent.name: self._agent(agent.name) for agent in config.snmp.targets}
        self._persister = Persister(
            state_dir(config), _host(config), config.retention_months, self.targets
        )
        self._persister.restore()

    def _agent(self, name: str) -> AgentTarget:
        agent = next(target for target in self.config.snmp.targets if target.name == name)
        return AgentTarget(agent, self.config, self._wake_persister, self.local)

    def _wake_persister(self, commit: bool) -> None:
        self._persister.wake(commit)

    def targets(self) -> list[Target]:
        return [self.local, *self._agents.values()]

    def start(self) -> None:
        """Makes the first poll."""
        self.local.poll()
        self._persister.start()
        self._started = True
        self._point_poller()
        self._load_plans()

    def stop(self) -> None:
        if self._poller:
            self._poller.stop()
        if self._started:
            self.local.poll()
            for target in self.targets():
                with target.lock:
                    if target.schedule.polled_ns is not None:  # for a peak in the last seconds
                        target.mark_rates(target.schedule.polled_ns)
        self._persister.stop()

    def reload(self, config: Config) -> None:
        applied = replace(config, sysfs=self.config.sysfs, state_dir=self.config.state_dir)
        if applied != config:
            log.warning("a new sysfs path or state directory takes effect at the next start")
        self.config = config = applied
        self._persister.host, self._persister.retention_months = (
            _host(config),
            config.retention_months,
        )
        names = [agent.name for agent in config.snmp.targets]
        before = self._agents
        for agent in before.values():
            if agent.name not in names:
                with agent.lock:
                    agent.drop()
                self._persister.adopt(agent)
        self._agents = {name: before.get(name) or self._agent(name) for name in names}
        for target in self.targets():
            with target.lock:
                target.configure(config)
        self._point_poller()
        self._load_plans()

    def _load_plans(self) -> None:
        """Bad plans stop neither a start nor a reload, since counting matters more."""
        self._plans.load(self.config.plans_file)

    def _point_poller(self) -> None:
        if self._agents and self._poller is None:
            from countermon.sources.snmp.poller import SnmpPoller  # 18 MiB with pysnmp

            self._poller = SnmpPoller(self._deliver)
        if self._poller:
            self._poller.configure(self.config.snmp)

    def _deliver(self, poll: Poll) -> int | None:
        agent = self._agents.get(poll.target)
        return agent.deliver(poll) if agent else None

    @property
    def _refusal(self) -> str | None:
        return self.config_error or self._plans.load_error

    def status(self) -> str:
        """One line for `systemctl status`."""
        targets = self.targets()
        every: list[Interface] = []
        for target in targets:
            with target.lock:
                every += target.interfaces.present.values()
        widths = [narrower_width(each.tracker).bits for each in every]
        narrow = sum(bits < WIDE_BITS for bits in widths if bits)
        count = "1 interface" if len(every) == 1 else f"{len(every)} interfaces"
        parts = [
            f"polling {count}, {narrow} with narrow counters" if narrow else f"polling {count}"
        ]
        if self._agents:
            up = sum(agent.schedule.error is None for agent in targets[1:])
            parts.append(f"{up} of {len(self._agents)} SNMP targets up")
        troubles = {"local poll": self.local.schedule.error, "store": self._persister.error}
        parts += [f"{what} failing" for what, error in troubles.items() if error]
        return "; ".join([*parts, "last reload refused"] if self._refusal else parts)

    # What is served.

    def metrics(self, openmetrics: bool) -> bytes:
        # No total may be served before it is on the disk, or a kill could lower it.
        return self._scraper.scrape(openmetrics, before_answering=self._persister.write_journal)

    def _daemon_rows(self) -> OwnRows:
        row = DaemonRow(
            store_up=self._persister.error is None,
            store_failures_total=self._persister.failures,
            clock_steps_total=self.local.clock_steps,
            config_last_reload_successful=self._refusal is None,
            plans_up=self._plans.are_up if self.config.plans_file else None,
        )
        return [({}, row), ({"version": __version__}, BuildRow())]

    def report(self, names: Sequence[str], interval_ns: int | None) -> DaemonReport:
        targets, wanted, store_error = self.targets(), set(names), self._persister.error
        interfaces = [r for each in targets for r in interface_reports(each, wanted, interval_ns)]
        return DaemonReport(
            version=__version__,
            boot_id=self.local.boot_id,
            sysfs=self.config.sysfs_name,
            sources=[source_report(target) for target in targets],
            store=Outcome(store_error is None, store_error),
            config=Outcome(self._refusal is None, self._refusal),
            hosts=[host_report(target) for target in targets],
            interfaces=worst_first(interfaces),
        )

    def totals(self) -> TotalsReport:
        totals = totals_report(self.local)
        self._persister.write_journal()
        return totals

    def plans(self) -> bytes | None:
        return self._plans.content()

    def healthy(self) -> bool:
        return now_ns() - self.progress_ns < STUCK_NS

    def ready(self) -> bool:
        return self._started


def _host(config: Config) -> str:
    return config.host_name or os.uname().nodename
