"""One interface's rows, derived from its tracker and kept until they change."""

import math

from countermon.core.reading import BYTES, RX, SECOND_NS, TX, Values
from countermon.core.readout import narrower_width, recent_rates, seconds_to_wrap
from countermon.core.tracker import Tracker
from countermon.metrics.cached_text import LabelledRow, labels
from countermon.metrics.rows import DoubtRow, InterfaceInfoRow, TrafficRow, WidthRow
from countermon.sources.poll import Info


class InterfaceRows:
    """Call `update_labels` and `update_doubt` whenever the tracker has done more than grow."""

    __slots__ = (
        "_absent",
        "_facts",
        "_highest",
        "_labels",
        "_rx_bits",
        "_tx_bits",
        "at_rest",
        "doubt",
        "info",
        "reconnecting",
        "revision",
        "traffic",
        "values",
        "width",
    )

    traffic: LabelledRow
    doubt: LabelledRow
    width: LabelledRow
    info: LabelledRow
    values: Values  # the raw ones that `traffic` was made from
    at_rest: bool  # time alone will not change `traffic`

    def __init__(self) -> None:
        self.revision = -1  # the caller's, for what the rows were made from
        self._facts: tuple[object, ...] = ()

    def update_labels(
        self, tracker: Tracker, device: str, source: str, target: str, info: Info, guest: str
    ) -> None:
        bits, basis, _ = narrower_width(tracker)
        if self._facts == (facts := (device, bits, basis, info, guest)):
            return
        own = {"device": device, "source": source, "target": target}
        self._facts, self._labels, domid = facts, labels(**own), info.vif[0] if info.vif else ""
        self.width = labels(**own, bits=bits or "unknown", basis=basis or "none"), WidthRow()
        about = labels(**own, driver=info.driver, domid=domid, guest=guest, alias=info.alias)
        self.info = about, InterfaceInfoRow()

    def update_doubt(self, tracker: Tracker) -> None:
        state, self.at_rest = tracker.state, False
        pairs = enumerate(zip(state.values, state.totals, strict=True))
        self._absent = tuple(i for i, (value, total) in pairs if value is None and not total)
        rx, tx = state.directions
        self._rx_bits, self._tx_bits = rx.bits, tx.bits
        self._highest = max(state.observed_max(RX), state.observed_max(TX))
        self.reconnecting = state.reconnects.ever_frequent  # until `update_traffic` knows better
        doubt = DoubtRow(
            receive_probably_missed_bytes_total=rx.probably_missed,
            transmit_probably_missed_bytes_total=tx.probably_missed,
            receive_possibly_missed_bytes_total=rx.possibly_missed,
            transmit_possibly_missed_bytes_total=tx.possibly_missed,
            receive_wraps_total=rx.wraps,
            transmit_wraps_total=tx.wraps,
            ambiguous_polls_total=state.ambiguous,
            resets_total=state.resets,
            rejected_readings_total=state.rejected,
            queues=narrower_width(tracker).queues,
        )
        self.doubt = self._labels, doubt

    def update_traffic(self, tracker: Tracker, now_ns: int, interval_ns: int) -> None:
        state, values = tracker.state, tracker.state.values
        totals: Values = state.totals
        if self._absent:
            totals = tuple(None if i in self._absent else total for i, total in enumerate(totals))
        rx_packets, tx_packets, rx, tx, rx_errors, tx_errors, rx_drops, tx_drops = totals
        rx_rate, tx_rate = recent_rates(tracker, now_ns)
        safe_seconds = seconds_to_wrap(state.rates.peaks(now_ns), self._rx_bits, self._tx_bits)
        if state.believed:
            self._highest = max(self._highest, values[BYTES + RX] or 0, values[BYTES + TX] or 0)
        self.reconnecting = self.reconnecting and state.reconnects.frequent(now_ns)
        traffic = TrafficRow(
            receive_packets_total=rx_packets,
            transmit_packets_total=tx_packets,
            receive_bytes_total=rx,
            transmit_bytes_total=tx,
            receive_errors_total=rx_errors,
            transmit_errors_total=tx_errors,
            receive_drops_total=rx_drops,
            transmit_drops_total=tx_drops,
            receive_bytes_per_second=rx_rate,
            transmit_bytes_per_second=tx_rate,
            observed_max_bytes=self._highest,
            wrap_risk_ratio=interval_ns / SECOND_NS / safe_seconds,
            safe_interval_seconds=safe_seconds,
        )
        self.traffic, self.values = (self._labels, traffic), values
        self.at_rest = safe_seconds == math.inf and not (rx_rate or tx_rate or self.reconnecting)
