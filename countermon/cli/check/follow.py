"""The trackers of one source's interfaces, for the length of a `check`."""

import argparse
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from countermon.cli.check.names import aliases
from countermon.clock import now_ns
from countermon.config.model import LOCAL, Config
from countermon.config.tracking import settings_for
from countermon.core.physics import LATE_VALUE_NS
from countermon.core.tracker import Tracker
from countermon.errors import UserError
from countermon.guests.owners import Directory, Owner
from countermon.history.log.recorder import Recorder
from countermon.report.findings import add_finding
from countermon.report.interface import interface_report
from countermon.report.model import InterfaceReport, WatchDetails
from countermon.sources.poll import Sample

log = logging.getLogger(__name__)


@dataclass
class Followed:
    tracker: Tracker
    last: Sample
    lost_ns: int | None = None  # when it was first missing, unless it came back


class Watch:
    """One source's interfaces."""

    def __init__(self, source: str, target: str, config: Config, args: argparse.Namespace) -> None:
        self.source, self.target, self._config, self._args = source, target, config, args
        self.followed: dict[str, Followed] = {}
        self.chosen: set[str] | None = None  # None is all
        self.max_bytes_per_second: int | None = None
        self.directory = Directory(
            config.guest_key, config.static_guests_of(target), config.guest_patterns_of(target)
        )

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

    def take(self, samples: Sequence[Sample], recorder: Recorder | None) -> None:
        for followed in self.followed.values():
            followed.lost_ns = followed.lost_ns or now_ns()
        for sample in samples:
            if self.chosen is not None and sample.device not in self.chosen:
                continue
            if sample.device not in self.followed:
                self.followed[sample.device] = Followed(self._tracker(sample.device), sample)
            followed = self.followed[sample.device]
            followed.last, followed.lost_ns = sample, None
            followed.tracker.update(sample.reading)
            if recorder:
                wall_ns = time.time_ns() - now_ns() + sample.reading.time_ns
                recorder.write(wall_ns, sample.device, sample.reading)

    def _tracker(self, device: str) -> Tracker:
        cache_ns = 0 if self.target == LOCAL else LATE_VALUE_NS
        settings = settings_for(
            self._config,
            self.target,
            device,
            self._args.interval,
            cache_ns,
            self.max_bytes_per_second,
        )
        limit = self._args.max_rate or settings.max_bytes_per_second
        return Tracker(settings._replace(max_bytes_per_second=limit))

    def entries(self) -> Iterator[InterfaceReport]:
        for device, followed in self.followed.items():
            if followed.lost_ns:
                followed.tracker.vanish(followed.lost_ns)
            followed.tracker.finish()
            owner, hints = self._owner(followed.last), followed.last.reading.hints
            guest = owner.guest if owner else None
            entry = interface_report(
                followed.tracker, device=device, source=self.source, target=self.target, guest=guest
            )
            entry.details = WatchDetails(
                ifindex=hints.any_index,
                driver=followed.last.info.driver,
                guest_name=owner.name if owner else None,
            )
            if followed.lost_ns:
                message = (
                    "it could not be read until the end, so this covers only part of the watch"
                )
                add_finding(entry, "warning", "went_away", message)
            yield entry
