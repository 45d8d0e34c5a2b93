"""Unwatched time and doubt, in the customer's words.

They are made from the guest's own slots and gaps. The operator's warnings name hosts, files and
other guests, so none of their text may come here.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from countermon.billing.fleet import Member
from countermon.billing.gaps import POSSIBLE, PROBABLE, TOTALS, Gap
from countermon.billing.incidents import steps_that_moved_usage
from countermon.billing.observers import Mask
from countermon.billing.period import Calendar, Period
from countermon.billing.rows import Figures
from countermon.billing.tally import GuestUsage
from countermon.statement.wording import WHOLE, length, moment, stretch
from countermon.store.layout import COVERED, SLOT_MS
from countermon.units import format_bytes

MOST_ITEMS = 12
"""In one note. The largest are listed."""


class Note(NamedTuple):
    title: str
    text: str
    items: Sequence[str] = ()


class _Item(NamedTuple):
    time_ms: int
    size: int  # milliseconds or bytes
    text: str


class Notes:
    """Give it each guest, and then ask for the notes."""

    def __init__(self, calendar: Calendar, now_ms: int, names_guests: bool) -> None:
        self._calendar, self._now_ms, self._names_guests = calendar, now_ms, names_guests
        self._unwatched: list[_Item] = []
        self._unseen: list[_Item] = []
        self._unrecorded: list[_Item] = []
        self._doubts: list[_Item] = []
        self._is_open = self._is_mistimed = self._is_damaged = False

    def add(self, guest: GuestUsage) -> None:
        period, members = guest.period, {source.member for source in guest.subject.sources}
        prefix = f"{guest.who.name}: " * self._names_guests

        def named(items: Iterator[_Item]) -> list[_Item]:
            return [item._replace(text=prefix + item.text) for item in items]

        self._unwatched += named(self._gaps(guest))
        self._doubts += named(self._doubtful_times(guest))
        unseen, unrecorded = self._empty_slots(guest), _unrecorded(members, period)
        self._unseen += named(self._stretches(unseen & ~unrecorded, period))
        self._unrecorded += named(self._stretches(unseen & unrecorded, period))
        self._is_open |= self._now_ms < period.end_ms
        for member in {part.source.member for part in guest.parts}:
            self._is_mistimed |= _is_mistimed(member, period)
            self._is_damaged |= bool(member.store.damage)

    def notes(self, figures: Figures, missing_guests: int) -> list[Note]:
        is_partly_watched = figures.coverage_ratio < WHOLE and not self._is_open
        is_explained = self._unwatched or self._unseen or self._unrecorded
        found = [
            self._is_open and Note(
                "The period is not over",
                f"The figures run to {moment(self._calendar, self._now_ms)}, and can still rise.",
            ),
            self._unwatched and Note(
                "Time that was not watched",
                "Our measuring was interrupted. Where the counters kept running, we know how much "
                "traffic passed, but not when. That traffic is counted once, and spread evenly "
                "over the interruption. For the 95th percentile, each interval that was not "
                "watched counts as zero.",
                _listed(self._unwatched),
            ),
            self._unseen and Note(
                "Time without readings",
                "We did not see the server on the network, as when it is switched off or not yet "
                "set up. No traffic is counted for this time, and it is left out of the 95th "
                "percentile" + " unless another of your servers ran" * self._names_guests + ".",
                _listed(self._unseen),
            ),
            self._unrecorded and Note(
                "Time missing from our records",
                "The records that this statement is made from do not cover this time. The server "
                "may have had traffic then, but none is counted.",
                _listed(self._unrecorded),
            ),
            is_partly_watched and not is_explained and Note(
                "Short breaks",
                "There were breaks of under 5 minutes in the readings, as when a server restarts.",
            ),
            missing_guests and Note(
                "Servers with no record",
                f"We have no readings for {missing_guests} of the servers in your plan. What the "
                "plan includes for them is in the figures, and no traffic of theirs is counted.",
            ),
            self._doubt_note(figures),
            self._is_mistimed and Note(
                "Times that may be inexact",
                "Our clock was corrected, or our records were written late. Every byte is counted "
                "once, but some may be shown at the wrong time, or belong to another period.",
            ),
            self._is_damaged and Note(
                "Damaged records",
                "This statement is made from records that were damaged, so it may be wrong.",
            ),
        ]  # fmt: skip
        return [note for note in found if isinstance(note, Note)]

    def _doubt_note(self, figures: Figures) -> Note | None:
        sent = figures.sent_max_bytes - figures.sent_bytes
        received = figures.received_max_bytes - figures.received_bytes
        if not (sent or received):
            return None
        return Note(
            "Traffic that may be missing",
            "When a counter restarts, or is not read for a while, some traffic can pass uncounted. "
            f"That can be at most {format_bytes(sent)} sent and {format_bytes(received)} received. "
            "It is not in the totals, and is not held against your plan.",
            _listed(self._doubts),
        )

    def _gaps(self, guest: GuestUsage) -> Iterator[_Item]:
        """One for each interruption, whatever the number of NICs."""
        period, total = guest.period, guest.total
        groups: list[tuple[Period, list[Gap]]] = []
        for gap in sorted((each.gap for each in total.gaps), key=lambda gap: gap.start_ms):
            is_watched = (total.timed[COVERED, gap.place(total.times)[0]] == SLOT_MS).all()
            if gap.overlap_ms(period) <= 1 or is_watched:  # such as on the host that it moved to
                continue
            if groups and gap.start_ms < (last := groups[-1][0]).end_ms:
                groups[-1][1].append(gap)
                groups[-1] = Period(last.start_ms, max(last.end_ms, gap.end_ms)), groups[-1][1]
            else:
                groups.append((Period(gap.start_ms, gap.end_ms), [gap]))
        for whole, gaps in groups:
            # An inferred gap reaches a millisecond into the slots beside it.
            start_ms, end_ms = (round(ms, -3) for ms in whole)
            inside = Period(max(start_ms, period.start_ms), min(end_ms, period.end_ms))
            yield self._item(inside, _gap_bytes(gaps, period))

    def _empty_slots(self, guest: GuestUsage) -> Mask:
        """For every slot of the period: whether it is past, and has neither readings nor a gap."""
        period, total = guest.period, guest.total
        times = np.arange(*period, SLOT_MS)
        empty = times + SLOT_MS <= self._now_ms
        empty[times.searchsorted(total.times[total.ranked])] = False
        for each in total.gaps:
            empty[slice(*times.searchsorted(each.gap.slots))] = False
        return empty

    def _stretches(self, slots: Mask, period: Period) -> Iterator[_Item]:
        for first, last in _runs(slots):
            yield self._item(Period(*(period.start_ms + at * SLOT_MS for at in (first, last))))

    def _doubtful_times(self, guest: GuestUsage) -> Iterator[_Item]:
        times, doubt = guest.total.times, guest.total.amounts[PROBABLE + POSSIBLE].sum(axis=0)
        for first, last in _runs(doubt > 0):
            when = Period(int(times[first]), int(times[last - 1]) + SLOT_MS)
            most = sum(doubt[first:last].tolist())
            text = f"{stretch(self._calendar, when)}: at most {format_bytes(most)}."
            yield _Item(when.start_ms, most, text)

    def _item(self, when: Period, more: str = "") -> _Item:
        length_ms = when.end_ms - when.start_ms
        text = f"{stretch(self._calendar, when)} ({length(length_ms)}). {more}"
        return _Item(when.start_ms, length_ms, text.strip())


def _gap_bytes(gaps: Sequence[Gap], period: Period) -> str:
    inside = sum(gap.bytes_in(period) for gap in gaps)
    whole = sum(int(gap.shares[TOTALS].sum()) for gap in gaps)
    if not inside:
        return "No traffic is counted for it."
    if all(gap.is_arrival for gap in gaps):
        return f"The server came up meanwhile, so its {format_bytes(inside)} is counted at the end."
    if inside < whole:
        return (
            f"It reaches beyond this period, so its {format_bytes(whole)} is divided by time: "
            f"{format_bytes(inside)} is counted here. The true share may be more or less."
        )
    return f"{format_bytes(inside)} is counted for it."


def _unrecorded(members: set[Member], period: Period) -> Mask:
    """For every slot of the period: whether a store that has known the guest lacks it."""
    times = np.arange(*period, SLOT_MS)
    lacking = times < min(member.store.kept_from_ms for member in members)
    for member in members:
        lacking |= times + SLOT_MS > member.line.committed_ms
        for kind, start_ms, end_ms, *_ in member.store.incidents:
            if kind == "loss":
                lacking |= (start_ms < times + SLOT_MS) & (times < end_ms)
    return np.asarray(lacking)


def _is_mistimed(member: Member, period: Period) -> bool:
    incidents = member.store.incidents
    steps = [each for each in incidents if each.kind == "clock_step"]
    return any(steps_that_moved_usage(steps, [period])) or any(
        each.kind == "merged" and each.start_ms < period.end_ms and period.start_ms < each.end_ms
        for each in incidents
    )


def _runs(mask: Mask) -> list[list[int]]:
    """The start and end of each run of true values."""
    return list(np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist())


def _listed(items: Sequence[_Item]) -> list[str]:
    largest = sorted(items, key=lambda item: -item.size)[:MOST_ITEMS]
    rest = len(items) - len(largest)
    return [item.text for item in sorted(largest)] + [f"And {rest:,} smaller."] * bool(rest)
