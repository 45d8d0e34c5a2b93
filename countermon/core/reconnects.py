"""Counts a guest's reconnects, however many steps each one shows in."""

from dataclasses import dataclass, field

from countermon.core.reading import SECOND_NS

FREQUENT = 5
FREQUENT_NS = 3600 * SECOND_NS
"""A reconnect can lose a poll's bytes, so this many within an hour are flagged."""


@dataclass(slots=True)
class Reconnects:
    count: int = 0
    times_ns: list[int] = field(default_factory=list)  # of the last few
    ever_frequent: bool = False
    # The carrier goes off and on, and the zeroing lies between. One change of each two counts.
    due: bool = True

    def frequent(self, now_ns: int) -> bool:
        return len(self.times_ns) == FREQUENT and now_ns - self.times_ns[0] < FREQUENT_NS

    def note_harmless(self, carrier_changes: int) -> None:
        """For a step in which the counters were certainly not zeroed."""
        self.due = self.due or carrier_changes > 0

    def note(self, time_ns: int, carrier_changes: int, by_carrier: bool) -> int:
        """For a step in which they may have been. Gives the number of new reconnects."""
        if carrier_changes:
            count, odd = divmod(self.due + carrier_changes, 2)
            self.due = bool(odd)
        elif by_carrier:  # the change came in another step
            count, self.due = int(self.due), False
        else:
            count = 1
        self.count += count
        self.times_ns = [*self.times_ns, *[time_ns] * min(count, FREQUENT)][-FREQUENT:]
        self.ever_frequent |= self.frequent(time_ns)
        return count
