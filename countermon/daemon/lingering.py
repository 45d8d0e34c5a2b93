"""Interfaces that are gone, kept on show until their last bytes have been scraped."""

from countermon.core.reading import SECOND_NS
from countermon.core.signals import Signal, restart_signal
from countermon.daemon.series import Series
from countermon.sources.poll import Sample

LINGER_NS = 15 * SECOND_NS
UNSCRAPED_LINGER_NS = 300 * SECOND_NS
MOST_LINGERING = 1000


class Lingering(dict[str, Series]):
    """By device, oldest first."""

    scraped_ns = 0

    def revive(self, sample: Sample) -> Series | None:
        """One that is back with its counters as it left them was only away."""
        series = self.pop(sample.device, None)
        if series is None:
            return None
        old, new = series.hints, sample.reading.hints
        if (
            restart_signal(old, new, 0) is Signal.NEW_INTERFACE
            or old.agent_index != new.agent_index
        ):
            return None
        pairs = zip(series.tracker.state.values, sample.reading.values, strict=True)
        if old.ifindex is None and any((after or 0) < (before or 0) for before, after in pairs):
            return None
        series.gone_ns = None
        return series

    def expire(self, time_ns: int) -> None:
        while self:
            device, series = next(iter(self.items()))
            gone_ns = series.gone_ns or 0
            linger_ns = LINGER_NS if self.scraped_ns >= gone_ns else UNSCRAPED_LINGER_NS
            if time_ns - gone_ns < linger_ns and len(self) <= MOST_LINGERING:
                return
            del self[device]
