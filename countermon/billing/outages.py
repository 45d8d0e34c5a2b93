"""Warnings of time that nobody watched, and of bytes that a gap puts in a period by time alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from countermon.billing.fleet import Fleet
from countermon.billing.gaps import TOTALS, Array, Gap
from countermon.billing.parts import Part
from countermon.billing.period import Period
from countermon.store.layout import COVERED, SLOT_MS
from countermon.units import format_bytes, format_duration

MOST_NAMED = 5
"""Guests in one warning."""


class Crossing(NamedTuple):
    """One guest's bytes, both ways, in the gaps that cross a period's edge."""

    inside: int = 0
    whole: int = 0


class Outages:
    """Give it each row's parts, and then ask for the warnings."""

    def __init__(self, fleet: Fleet, periods: Collection[Period]) -> None:
        self._period = Period(min(p.start_ms for p in periods), max(p.end_ms for p in periods))
        self._outages: dict[str, list[Period]] = defaultdict(list)
        self._silences: dict[str, Period] = {}
        self._watched: dict[str, Array] = {}  # the slots that anyone watched a host in
        self._crossings: dict[tuple[str, int, bool], dict[str, Crossing]] = defaultdict(dict)
        for member in fleet.members:
            for kind, start_ms, end_ms, _, target in member.store.incidents:
                outage = Period(max(start_ms, member.start_ms), min(end_ms, member.end_ms))
                if kind in ("outage", "silence") and self._clip(outage):
                    self._outages[member.machine(target)].append(outage)
                    if kind == "silence":
                        self._silences[member.machine(target)] = outage

    def note(self, guest: str, times: Array, parts: Sequence[Part], period: Period) -> None:
        for part in parts:
            host = part.source.machine
            for gap in part.gaps:
                if gap.is_inferred:
                    self._outages[host].append(gap.whole_slots())
                self._note_crossing(guest, host, gap, period)
            if host in self._outages:
                self._note_watched(host, times[part.watched[COVERED] > 0])

    def _note_watched(self, host: str, watched: Array) -> None:
        outages = np.array(_joined(self._outages[host], SLOT_MS))
        near = watched[outages.ravel().searchsorted(watched, "right") % 2 == 1]
        self._watched[host] = np.union1d(self._watched.get(host, near), near)

    def _note_crossing(self, guest: str, host: str, gap: Gap, period: Period) -> None:
        # One first seen on the very edge has its bytes in the slot after it.
        end_ms = gap.slots.end_ms if gap.is_arrival else gap.end_ms - 1
        edges = [edge for edge in period if gap.start_ms + 1 < edge < end_ms]
        if edges and (whole := int(gap.shares[TOTALS].sum())):
            guests = self._crossings[host, edges[0], gap.is_arrival]
            before = guests.get(guest, Crossing())
            guests[guest] = Crossing(before.inside + gap.bytes_in(period), before.whole + whole)

    def warnings(self, show: Callable[[int], str]) -> Iterator[str]:
        for host in sorted(self._outages):
            yield from self._unwatched(host, show)
        for (host, edge_ms, is_arrival), guests in sorted(self._crossings.items()):
            yield f"an outage of {host} crosses {show(edge_ms)}: " + _crossing(guests, is_arrival)

    def _unwatched(self, host: str, show: Callable[[int], str]) -> Iterator[str]:
        silence = self._silences.get(host)
        if silence and not self._is_watched_by_another(host, silence):
            yield (
                f"{host} has not been read since {show(silence.start_ms)}; what its guests have "
                "moved since then is only in the upper bounds"
            )
        counts = {outage: self._count(host, outage) for outage in _joined(self._outages[host], 0)}
        if count := sum(counts.values()):
            start_ms, end_ms = max(counts, key=counts.__getitem__)
            others = sum(map(bool, counts.values())) - 1
            more = f", and {others} more {'time' if others == 1 else 'times'}" * bool(others)
            yield (
                f"{host} was not watched from {show(start_ms)} to {show(end_ms)}{more}: that took "
                f"{count} {'slot' if count == 1 else 'slots'} of the period "
                f"({format_duration(count * SLOT_MS / 1000)}), which the percentiles rank as zero; "
                "a guest that came and went in that time is in no figure"
            )

    def _is_watched_by_another(self, host: str, silence: Period) -> bool:
        """Its own store watched at most the slot in which it fell silent."""
        start_ms, end_ms = self._clip(silence) or silence
        if start_ms == silence.start_ms:
            start_ms += SLOT_MS - start_ms % SLOT_MS
        rest = Period(start_ms, end_ms).in_whole_slots()
        return start_ms < end_ms and not self._count(host, rest)

    def _count(self, host: str, outage: Period) -> int:
        """Its whole slots in the period that nobody watched."""
        start_ms, end_ms = self._clip(outage) or (0, 0)
        start_ms, end_ms = start_ms + -start_ms % SLOT_MS, end_ms - end_ms % SLOT_MS
        first, last = self._watched.get(host, np.zeros(0)).searchsorted((start_ms, end_ms))
        return max((end_ms - start_ms) // SLOT_MS - max(int(last - first), 0), 0)

    def _clip(self, outage: Period) -> Period | None:
        start_ms, end_ms = max(outage[0], self._period[0]), min(outage[1], self._period[1])
        return Period(start_ms, end_ms) if start_ms < end_ms else None


def _crossing(guests: dict[str, Crossing], is_arrival: bool) -> str:
    inside, whole = map(sum, zip(*guests.values(), strict=True))
    named = sorted(guests, key=lambda guest: -guests[guest].whole)[:MOST_NAMED]
    who = named[0]
    if len(guests) > 1:
        who = ", ".join(f"{guest} ({format_bytes(guests[guest].whole)})" for guest in named)
        who += f" and {len(guests) - len(named)} more" * (len(guests) > len(named))
    if is_arrival:
        where = "in this period" if inside else "after this period"
        return (
            f"{who} moved {_amount(whole)} in it on new interfaces, on either side of that time; "
            f"it is billed when they were first seen, {where}"
        )
    return (
        f"{who} moved {_amount(whole)} in it, on either side of that time; "
        f"split by time, {_amount(inside)} of that is in this period"
    )


def _amount(octets: int) -> str:
    return f"{format_bytes(octets)} ({octets} bytes)"


def _joined(outages: Sequence[Period], margin_ms: int) -> list[Period]:
    joined: list[Period] = []
    for start_ms, end_ms in sorted(set(outages)):
        if joined and start_ms - margin_ms <= joined[-1].end_ms:
            joined[-1] = Period(joined[-1].start_ms, max(joined[-1].end_ms, end_ms + margin_ms))
        else:
            joined.append(Period(start_ms - margin_ms, end_ms + margin_ms))
    return joined
