"""One interface's share of the exposition, worked out again only as far as it changed."""

import math

from countermon.core.reading import COUNTERS, RX, SECOND_NS, TX
from countermon.core.readout import narrower_width, recent_rates, safe_interval_seconds
from countermon.core.tracker import Tracker
from countermon.metrics.exposition import ONE, Row, labels
from countermon.sources.poll import Info

NO_ROW = b"", ()


class InterfaceRows:
    """Its rows of the groups TRAFFIC, FINDINGS, WIDTH and ABOUT."""

    __slots__ = (
        "_absent",
        "_facts",
        "_identity",
        "about",
        "at_rest",
        "findings",
        "reconnecting",
        "totals",
        "traffic",
        "width",
    )

    def __init__(self, device: str, source: str, target: str) -> None:
        self._identity = device, source, target
        self._facts: tuple[object, ...] = ()
        self._absent: tuple[int, ...] = ()  # counters that the source has never shown
        self.traffic: Row = (self._labels(), ())
        self.findings: Row = NO_ROW
        self.width: Row = NO_ROW
        self.about: Row = NO_ROW
        self.totals = (0,) * len(COUNTERS)
        self.reconnecting = False
        self.at_rest = False  # time alone will change no figure

    def _labels(self, **more: object) -> bytes:
        device, source, target = self._identity
        return labels(device=device, source=source, target=target, **more)

    def show_traffic(self, tracker: Tracker, now_ns: int, interval_ns: int) -> None:
        totals: tuple[int | None, ...]
        state = tracker.state
        totals = self.totals = state.totals
        if self._absent:
            totals = tuple(None if i in self._absent else total for i, total in enumerate(totals))
        rx_rate, tx_rate = recent_rates(tracker, now_ns)
        safe_seconds = safe_interval_seconds(tracker, now_ns)
        observed_max = max(state.observed_max(RX), state.observed_max(TX))
        self.reconnecting = state.reconnects.frequent(now_ns)
        risk = interval_ns / SECOND_NS / safe_seconds
        self.traffic = (
            self.traffic[0],
            (*totals, rx_rate, tx_rate, observed_max, risk, safe_seconds),
        )
        self.at_rest = safe_seconds == math.inf and not (rx_rate or tx_rate or self.reconnecting)

    def show_findings(self, tracker: Tracker, info: Info, guest: str) -> None:
        """Call it before `show_traffic`, whenever the tracker did more than grow."""
        state, finding = tracker.state, narrower_width(tracker)
        pairs = enumerate(zip(state.values, state.totals, strict=True))
        self._absent = tuple(
            index for index, (value, total) in pairs if value is None and not total
        )
        rx, tx = state.directions
        missed = rx.probably_missed, tx.probably_missed, rx.possibly_missed, tx.possibly_missed
        counts = rx.wraps, tx.wraps, state.ambiguous, state.resets, state.rejected, finding.queues
        self.findings = self.traffic[0], (*missed, *counts)
        if self._facts != (facts := (finding[:2], info, guest)):
            self._facts, domid = facts, info.vif[0] if info.vif else ""
            bits, basis = finding.bits or "unknown", finding.basis or "none"
            self.width = self._labels(bits=bits, basis=basis), ONE
            about = self._labels(driver=info.driver, domid=domid, guest=guest, alias=info.alias)
            self.about = about, ONE
