"""The guests of one row, added up as they are read, so that many need little memory."""

from collections import defaultdict
from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from countermon.billing.gaps import Array
from countermon.billing.parts import Part, Slots, add_up, pooled
from countermon.billing.period import Period
from countermon.billing.rows import Who
from countermon.billing.subjects import Subject
from countermon.store.layout import SLOT_MS


class GuestUsage(NamedTuple):
    subject: Subject
    who: Who
    period: Period  # from its plan's start
    parts: list[Part]  # none if it was not there
    total: Slots
    projected: list[int]  # sent, received and both


class Sum(NamedTuple):
    who: Who
    slots: Slots


class Tally:
    def __init__(self, is_pool: bool, places: Sequence[str] = ()) -> None:
        """`places` are those of `nic` and `host` by which the row is split."""
        self._is_pool, self._places = is_pool, places
        self.subjects: list[Subject] = []
        self.period = Period(0, 0)  # from the earliest start
        self.projected = [0, 0, 0]
        self._sums: dict[tuple[str, ...], Sum] = {}

    def add(self, guest: GuestUsage) -> None:
        self.period = min(self.period, guest.period) if self.subjects else guest.period
        self.subjects.append(guest.subject)
        self.projected = list(map(add, self.projected, guest.projected))
        self._add((), guest, guest.who, guest.total)
        groups = defaultdict(list)
        for part in guest.parts if self._places else ():
            place = {"nic": part.source.series.nic, "host": part.source.host}
            groups[tuple(place[each] for each in self._places)].append(part)
        times = guest.total.times
        for labels, parts in groups.items():
            if present := [part for part in parts if part.was_there(guest.period)]:
                self._add(labels, guest, who(guest.subject, times, present), add_up(times, parts))

    @property
    def whole(self) -> Sum:
        return self._sums[()]

    def by_place(self) -> list[tuple[tuple[str, ...], Sum]]:
        """With no places, the whole."""
        found = [labels for labels in self._sums if len(labels) == len(self._places)]
        found.sort(key=lambda labels: [(each.isdigit() and len(each), each) for each in labels])
        return [(labels, self._sums[labels]) for labels in found]

    def _add(self, labels: tuple[str, ...], guest: GuestUsage, its: Who, slots: Slots) -> None:
        if self._is_pool:
            its = Who("", "", "", True, its.hosts)
            gaps = [gap._replace(since_ms=guest.period.start_ms) for gap in slots.gaps]
            slots = slots._replace(gaps=gaps)
        if before := self._sums.get(labels):
            its = its._replace(hosts=sorted({*before.who.hosts, *its.hosts}))
            slots = pooled(before.slots, slots)
        self._sums[labels] = Sum(its, slots)


def who(subject: Subject, times: Array, parts: Sequence[Part]) -> Who:
    """As it was called at the end of its time in the period, whoever has had its key since."""
    guest, hosts = subject.guest, sorted({part.source.host for part in parts})

    def lateness(part: Part) -> tuple[int, bool]:
        watched, series = np.flatnonzero(part.watched.any(axis=0)), part.source.series
        ends = [int(times[slot]) for slot in watched[-1:]] + [g.start_ms for g in part.gaps]
        last_ms = max(ends, default=0)
        return last_ms - last_ms % SLOT_MS, (series.name, series.uuid) == (guest.name, guest.uuid)

    if len({part.source.series[2:3] + part.source.series[5:] for part in parts}) > 1:
        parts = sorted(parts, key=lateness)
    series = [part.source.series for part in parts]
    if not series:
        uuids = [source.series.uuid for source in subject.sources]
        return Who(
            guest.key,
            guest.name,
            guest.uuid if guest.uuid in uuids else uuids[-1],
            guest.known,
            hosts,
        )
    uuid = next((each.uuid for each in reversed(series) if each.uuid), "")
    return Who(series[-1].guest, series[-1].name or series[-1].guest, uuid, guest.known, hosts)
