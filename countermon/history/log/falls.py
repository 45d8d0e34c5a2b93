"""Refuses columns that fall too often to be one interface's counters."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

from countermon.core.physics import MOST_QUEUES, NARROW_MODULUS
from countermon.core.reading import BYTES, COUNTERS, NO_HINTS, PACKETS, SIDES
from countermon.core.series import Series
from countermon.errors import UserError
from countermon.history.log.columns import BYTE_COLUMNS
from countermon.tables import Table

RATE_LIKE = 0.3, 0.8
"""Rates fall in about half of their steps. Steady hidden wraps can fall in every one."""

FEW_STEPS = 12
"""In so few, two bad readings reach that share. But the counter then ends at its highest."""

SURVEY_ROWS = 2000
MOST_SURVEYED_COLUMNS = 30

UNLESS = "If these are raw counters after all, add --trust-counters"


def _no_wrap_explains(old: int, new: int) -> bool:
    """Wraps at any speed give such a fall in one step of twelve at most."""
    may_wrap = NARROW_MODULUS // 4 <= old < MOST_QUEUES * NARROW_MODULUS
    return old - new < NARROW_MODULUS // 16 or not may_wrap


class Falls:
    """Counts over all devices, so that one guest that keeps restarting does not stop a log."""

    def __init__(self) -> None:
        self._steps, self._falls, self._at_top = [0, 0], [0, 0], [True, True]
        self._last: dict[tuple[str, int], tuple[int, int, int]] = {}

    def add(self, device: str, series: Series) -> None:
        if series.hints._replace(agent_index=None, ifindex=None) != NO_HINTS:
            return  # only a recorder of raw counters writes these
        for side in SIDES:
            octets = series.columns[BYTES + side] or ()
            counts = series.columns[PACKETS + side] or [0] * len(octets)
            old, old_packets, top = self._last.get((device, side), (0, 0, 0))
            for new, packets in zip(octets, counts, strict=False):
                if not new or new == old:  # a zero may be a failed read
                    continue
                self._steps[side] += bool(old)
                if new < old:
                    odd = packets < old_packets if old_packets else _no_wrap_explains(old, new)
                    self._falls[side] += odd
                old, old_packets, top = new, packets, max(top, new)
            self._last[device, side], self._at_top[side] = (old, old_packets, top), old == top

    def check(self, log_name: str) -> None:
        for side, (steps, falls) in enumerate(zip(self._steps, self._falls, strict=True)):
            recovered = steps < FEW_STEPS and self._at_top[side]
            if falls > 1 and RATE_LIKE[0] <= falls / steps <= RATE_LIKE[1] and not recovered:
                raise UserError(
                    f"{log_name}: {COUNTERS[BYTES + side]} falls in {falls:,} of {steps:,} steps "
                    "with no sign of a wrap, so it holds rates or differences, or several "
                    f"interfaces in turn; countermon needs each one's raw counter. {UNLESS}"
                )


def dividing_column(table: Table) -> int | None:
    """The position of a column, not yet part of the name, by which the rows are several ports."""
    at, width = table.positions, len(table.header.titles)
    spare = [n for n in range(width) if n not in at.values()][:MOST_SURVEYED_COLUMNS]
    spare = [at["ifindex"], *spare] if "ifindex" in at else spare
    named = [at[name] for name in ("host", "device", "description") if name in at]
    counter = next(at[name] for name in BYTE_COLUMNS if name in at)
    rows = [cells for _, cells in islice(table.raw_rows(), SURVEY_ROWS if spare else 0)]
    rows = [cells for cells in rows if len(cells) == width]
    rows = [c for c in rows if c[counter].strip().isdecimal() and len(c[counter]) < 64]

    def tally(key: Sequence[int], column: int) -> Counter[str]:
        groups: dict[tuple[str, ...], list[list[str]]] = {}
        for cells in rows:
            groups.setdefault(tuple([cells[n] for n in key]), []).append(cells)
        steps = [step for group in groups.values() for step in pairwise(group)]
        falls = sum(int(new[counter]) < int(old[counter]) for old, new in steps)
        turns = sum(old[column] != new[column] for old, new in steps)
        # In a log that is newest first, it is the rises that are few.
        rises = sum(int(new[counter]) > int(old[counter]) for old, new in steps)
        return Counter(steps=len(steps), falls=min(falls, rises), turns=turns)

    for column in spare:
        together, apart = tally(named, column), tally([*named, column], column)
        in_turn = 2 * min(together["turns"], apart["steps"]) >= together["steps"]
        if in_turn and together["falls"] > 2 * apart["falls"] + 1:
            return column
    return None
