"""The trackers of one source's interfaces, for the length of a `check` or a `survey`."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from countermon.cli.check.names import aliases
from countermon.clock import now_ns
from countermon.config.model import LOCAL, Config
from countermon.config.snmp.targets import SnmpTarget
from countermon.config.tracking import settings_for
from countermon.core.driver import driver_bits, proof_of, strongest
from countermon.core.physics import LATE_VALUE_NS
from countermon.core.tracker import Tracker
from countermon.errors import UserError
from countermon.guests.owners import Directory, Owner
from countermon.history.log.recorder import Recorder
from countermon.report.findings import add_finding
from countermon.report.host import host_report
from countermon.report.interface import interface_report
from countermon.report.model import HostReport, InterfaceReport, WatchDetails
from countermon.sources.netback import is_fixed, is_netback
from countermon.sources.poll import Poll, Sample
from countermon.sources.uname import own_kernel

log = logging.getLogger(__name__)


@dataclass
class Followed:
    tracker: Tracker
    last: Sample
    lost_ns: int | None = None  # when it was first missing, unless it came back

    @property
    def netback(self) -> bool:
        return is_netback(self.last.device, self.last.info)


class Watch:
    """One source's interfaces. Every vif is followed, since any may show the driver's width."""

    def __init__(
        self, agent: SnmpTarget | None, config: Config, interval_ns: int, max_rate: int | None
    ) -> None:
        """With no agent, it is of this host's kernel."""
        self.source, self.target = ("snmp", agent.name) if agent else ("sysfs", LOCAL)
        self._agent, self._config = agent, config
        self._interval_ns, self._max_rate = interval_ns, max_rate
        self._kernel = None if agent else own_kernel()
        self.silence = "it did not answer in time" if agent else None  # None once it has
        self._errors_told: set[str] = set()
        self.followed: dict[str, Followed] = {}
        self.chosen: set[str] | None = None  # those to report on; None is all
        self.recorder: Recorder | None = None
        static, patterns = (
            config.static_guests_of(self.target),
            config.guest_patterns_of(self.target),
        )
        self.directory = Directory(config.guest_key, static, patterns)

    def load_mapping(self, text: str | None) -> None:
        try:
            if text:
                self.directory.load(text)
        except UserError as error:
            log.warning("ignoring the guest mapping: %s", error)

    def _owner(self, sample: Sample) -> Owner | None:
        hints = sample.reading.hints
        return self.directory.owner(sample.device, sample.info.vif, hints.any_index)

    def aliases(self, samples: Sequence[Sample]) -> dict[str, list[str]]:
        return aliases({sample.device: self._owner(sample) for sample in samples})

    def _is_chosen(self, device: str) -> bool:
        return self.chosen is None or device in self.chosen

    def take_poll(self, poll: Poll) -> None:
        self._kernel = poll.kernel or self._kernel
        if self.silence:
            self.silence = None if poll.samples else poll.error
        if poll.error and not self.silence and poll.error not in self._errors_told:
            self._errors_told.add(poll.error)
            log.warning("%s: %s", self.target, poll.error)
        self.take(poll.samples)

    def take(self, samples: Sequence[Sample]) -> None:
        for followed in self.followed.values():
            followed.lost_ns = followed.lost_ns or now_ns()
        for sample in samples:
            chosen = self._is_chosen(sample.device)
            if not (chosen or is_netback(sample.device, sample.info)):
                continue
            if sample.device not in self.followed:
                self.followed[sample.device] = Followed(self._tracker(sample.device), sample)
            followed = self.followed[sample.device]
            followed.last, followed.lost_ns = sample, None
            followed.tracker.update(sample.reading)
            if self.recorder and chosen:
                wall_ns = time.time_ns() - now_ns() + sample.reading.time_ns
                self.recorder.write(wall_ns, sample.device, sample.reading)

    def _tracker(self, device: str) -> Tracker:
        agent = self._agent
        cache_ns, own_limit = (LATE_VALUE_NS, agent.max_bytes_per_second) if agent else (0, None)
        settings = settings_for(
            self._config, self.target, device, self._interval_ns, cache_ns, own_limit
        )
        limit = self._max_rate or settings.max_bytes_per_second
        return Tracker(settings._replace(max_bytes_per_second=limit))

    def finish(self) -> HostReport:
        """No reading follows. Gives every vif the driver's width, and judges the host."""
        for followed in self.followed.values():
            if followed.lost_ns:
                followed.tracker.vanish(followed.lost_ns)
            followed.tracker.finish()
        vifs = {device: each.tracker for device, each in self.followed.items() if each.netback}
        proofs = (proof_of(name, vif.state, bool(self._agent)) for name, vif in vifs.items())
        proof = strongest(filter(None, proofs))
        for tracker in vifs.values():
            tracker.take_driver_width(driver_bits(proof))
        return host_report(self.target, proof, self._kernel, bool(vifs), self.silence)

    def entries(self) -> Iterator[InterfaceReport]:
        """After `finish`."""
        for device, followed in self.followed.items():
            if not self._is_chosen(device):
                continue
            owner, hints = self._owner(followed.last), followed.last.reading.hints
            guest = owner.guest if owner else None
            entry = interface_report(
                followed.tracker, device=device, source=self.source, target=self.target, guest=guest
            )
            entry.details = WatchDetails(
                ifindex=hints.any_index,
                driver=followed.last.info.driver,
                netback=followed.netback,
                kernel_fixed=is_fixed(self._kernel),
                wide_columns_broken=followed.last.info.wide_columns_broken,
                guest_name=owner.name if owner else None,
            )
            if followed.lost_ns:
                message = (
                    "it could not be read until the end, so this covers only part of the watch"
                )
                add_finding(entry, "warning", "went_away", message)
            yield entry
