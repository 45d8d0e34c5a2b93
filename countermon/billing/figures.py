"""The figures of some slots: for their whole period, or for each month, day, hour or slot of it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import add

import numpy as np

from countermon.billing.observers import Mask
from countermon.billing.parts import Slots
from countermon.billing.period import Calendar, Period
from countermon.billing.rows import Figures
from countermon.store import layout
from countermon.store.layout import SLOT_MS
from countermon.store.records import SLOT_SECONDS

_REMEMBERED = 32 * layout.DAY_SLOTS
"""Every guest has the same times, and the calendar is slow."""


class FigureMaker:
    def __init__(self, calendar: Calendar, now_ms: int) -> None:
        self._now_ms = now_ms
        self.show = lru_cache(_REMEMBERED)(calendar.show)
        self._unit_at = {
            "hour": lru_cache(_REMEMBERED)(calendar.hour_at),
            "day": lru_cache(_REMEMBERED)(calendar.day_at),
            "month": lru_cache(_REMEMBERED)(calendar.month_at),
        }

    def of(self, slots: Slots, period: Period) -> Figures:
        unwatched = int(np.count_nonzero(slots.unwatched))
        return self._figures(
            period, slots.sums(), slots.more_in(period), unwatched, *slots.percentiles()
        )

    def by(self, unit: str, slots: Slots, period: Period) -> Iterator[tuple[int, Figures]]:
        """Each of the TIME_SPLITS `unit` that has data, with a time in it."""
        used = slots.amounts.any(axis=0) | slots.unwatched
        if unit == "5m":
            yield from self._each_slot(slots, used)
            return
        times, place = slots.times[used], 0
        while place < len(times):
            start_ms, end_ms = self._unit_at[unit](time_ms := int(times[place]))[1]
            within = Period(max(start_ms, period.start_ms), min(end_ms, period.end_ms))
            yield time_ms, self.of(slots.within(within), within)
            place = int(times.searchsorted(end_ms))

    def label(self, unit: str, time_ms: int) -> str:
        return self.show(time_ms) if unit == "5m" else self._unit_at[unit](time_ms)[0]

    def _each_slot(self, total: Slots, used: Mask) -> Iterator[tuple[int, Figures]]:
        more: dict[int, list[int]] = {}
        for counted in total.gaps:
            for start in total.times[slice(*total.times.searchsorted(counted.gap.slots))].tolist():
                here = counted.more_in(Period(start, start + SLOT_MS))
                more[start] = list(map(add, here, more.get(start, (0, 0))))
        timed = total.timed[[layout.SENT, layout.RECEIVED]]
        columns = total.times, total.amounts.T, timed.T, total.ranked, total.unwatched
        for start, amounts, (sent, received), ranked, unwatched in zip(
            *(column[used].tolist() for column in columns), strict=True
        ):
            peaks = int(ranked), [sent, received, sent + received]
            slot, beyond = Period(start, start + SLOT_MS), more.get(start, (0, 0))
            yield start, self._figures(slot, amounts, beyond, int(unwatched), *peaks)

    def _figures(
        self,
        period: Period,
        sums: list[int],
        more: Sequence[int],
        unwatched: int,
        ranked: int,
        peaks: list[int],
    ) -> Figures:
        covered_ms, sent, received, *doubt = sums
        sent_probable, received_probable, sent_possible, received_possible = doubt
        elapsed_ms = max(min(period.end_ms, self._now_ms) - period.start_ms, covered_ms, 1)
        sent_p95, received_p95, sum_p95 = (round(peak * 8 / SLOT_SECONDS, 2) for peak in peaks)
        return Figures(
            from_=self.show(period.start_ms),
            to=self.show(period.end_ms),
            sent_bytes=sent,
            received_bytes=received,
            sent_estimate_bytes=sent + sent_probable,
            received_estimate_bytes=received + received_probable,
            sent_max_bytes=sent + sent_probable + sent_possible + more[0],
            received_max_bytes=received + received_probable + received_possible + more[1],
            coverage_ratio=covered_ms / elapsed_ms,
            slots=ranked,
            sent_p95_bits_per_second=sent_p95,
            received_p95_bits_per_second=received_p95,
            sum_p95_bits_per_second=sum_p95,
            unwatched_slots=unwatched,
        )
