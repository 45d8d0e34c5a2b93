"""One interface as the daemon follows it."""

import os

from countermon.core.rates import Mark
from countermon.core.reading import BYTES, RX, TX, Hints, Values
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.daemon.history import History
from countermon.daemon.saved_state import NO_TALLY, Listing, SavedSeries, Tally
from countermon.guests.owners import Owner
from countermon.metrics.rows import InterfaceRows
from countermon.sources.poll import Info


class Series:
    __slots__ = (
        "awaiting_zero",
        "base",
        "billed",
        "booked",
        "booked_ns",
        "device",
        "epoch",
        "foreign",
        "gone_ns",
        "hints",
        "history",
        "info",
        "listed_as",
        "noted",
        "owner",
        "rows",
        "saved",
        "saved_values",
        "shown",
        "static",
        "tracker",
        "waiting_ns",
    )

    def __init__(self, device: str, settings: Settings, rows: InterfaceRows) -> None:
        self.device, self.rows = device, rows
        self.tracker = Tracker(settings)
        self.hints, self.info = Hints(), Info()
        self.history = History()
        self.epoch = new_epoch()
        self.gone_ns: int | None = None
        self.awaiting_zero = False  # its exported counters are about to restart at zero
        self.noted: dict[str, tuple[int, int]] | None = None  # for the limits on logs and events

        self.billed = False  # its traffic is some guest's, known or not
        self.foreign: bool | None = False  # another source bills it; None while that is open
        self.owner: Owner | None = None
        self.static = False  # its owner is from the config
        self.base = (0, 0)  # its totals when its present account took over
        self.waiting_ns: int | None = None  # until when its name may yet be on the way
        self.listed_as: tuple[Listing, ...] = ()
        self.booked = NO_TALLY  # what the store has been given
        self.booked_ns = 0

        self.saved: bytes | None = None
        self.saved_values: Values = ()  # the raw values when `saved` was made
        self.shown: Values | None = None  # and when `rows` were made

    def touch(self) -> None:
        """Something changed that plain growth cannot change."""
        self.saved = self.shown = None

    def tally(self) -> Tally:
        state = self.tracker.state
        totals, (rx, tx) = state.totals, state.directions
        missed = rx.probably_missed, tx.probably_missed, rx.possibly_missed, tx.possibly_missed
        return Tally(totals[BYTES + RX], totals[BYTES + TX], *missed)

    def mark(self, time_ns: int) -> Mark:
        rates = self.tracker.state.rates
        return time_ns, rates.rx, rates.tx

    def save(self) -> SavedSeries:
        return SavedSeries(
            device=self.device,
            epoch=self.epoch,
            tracker=self.tracker.state,
            booked_ns=self.booked_ns,
            info=self.info,
            gone=self.gone_ns is not None,
            awaiting_zero=self.awaiting_zero,
            billed=self.billed,
            billed_elsewhere=self.foreign,
            owner=self.owner,
            static=self.static,
            base_rx=self.base[0],
            base_tx=self.base[1],
            booked=self.booked,
            listed_as=self.listed_as,
            name_due_ns=self.waiting_ns,
        )

    def restore(self, saved: SavedSeries, shift_ns: int) -> None:
        """`shift_ns` turns the saved times into today's. The tracker's are today's already."""
        self.tracker.restore(saved.tracker)
        self.epoch, self.info, self.hints = saved.epoch, saved.info, self.tracker.latest.hints
        self.awaiting_zero, self.foreign = saved.awaiting_zero, saved.billed_elsewhere
        self.billed, self.owner, self.static = saved.billed, saved.owner, saved.static
        self.base, self.listed_as = (saved.base_rx, saved.base_tx), saved.listed_as
        self.booked, self.booked_ns = saved.booked, saved.booked_ns + shift_ns
        self.waiting_ns = None if saved.name_due_ns is None else saved.name_due_ns + shift_ns
        self.gone_ns = saved.tracker.time_ns if saved.gone else None
        self.history.add(*self.mark(saved.tracker.time_ns))


def new_epoch() -> str:
    return os.urandom(6).hex()
