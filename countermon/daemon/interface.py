"""One interface as the daemon follows it. Its tracker owns its totals."""

import os
from dataclasses import dataclass, field

from countermon.core.rates import Mark
from countermon.core.reading import Hints
from countermon.core.tracker import Tracker
from countermon.daemon.rate_history import RateHistory
from countermon.daemon.share import Share, Tally
from countermon.daemon.week_peaks import WeekPeaks
from countermon.sources.poll import Info


def new_epoch() -> str:
    return os.urandom(6).hex()


@dataclass(slots=True, eq=False)
class Interface:
    device: str
    tracker: Tracker
    share: Share
    hints: Hints
    info: Info
    epoch: str = field(default_factory=new_epoch)  # a new one when the totals restart at zero
    awaiting_zero: bool = False  # they are about to, and are not shown until then
    gone_ns: int | None = None
    history: RateHistory = field(default_factory=RateHistory)
    week: WeekPeaks | None = None  # None while it has never been busy
    noticed: dict[str, tuple[int, int]] | None = None  # for the limits in `notices.py`
    revision: int = 0  # rises at any change but plain growth, so that others can cache the rest

    @property
    def guest(self) -> str:
        """Its owner's key; empty if it has none."""
        return self.share.owner.guest if self.share.owner else ""

    def tally(self) -> Tally:
        state = self.tracker.state
        rx, tx = state.directions
        missed = rx.probably_missed, tx.probably_missed, rx.possibly_missed, tx.possibly_missed
        return Tally(*state.byte_totals, *missed)

    def mark(self, time_ns: int) -> Mark:
        rates = self.tracker.state.rates
        return time_ns, rates.rx, rates.tx
