"""Whether a row's 64-bit byte columns count, with the 32-bit ones as witness.

Some agents have a 64-bit column that stands at one value, which need not be zero. So each
direction is compared with its 32-bit column until it has been seen to rise.
"""

from collections.abc import Mapping

from countermon.core.physics import NARROW_MODULUS
from countermon.core.reading import SIDES
from countermon.sources.snmp import mib

DEAD_AFTER_POLLS = 2
"""One poll behind proves nothing: an agent may refresh its two tables at different moments."""


class Witness:
    def __init__(self) -> None:
        self.unproven: dict[int, tuple[int, int]] = {}  # by side: the last wide and narrow values
        self.polls_behind: dict[int, int] = {}  # by side: since the narrow one moved alone
        self._proven: set[int] = set()
        self._above_zero: set[int] = set()

    def see(self, found: Mapping[str, int | None], is_poll: bool) -> None:
        """`found` is by column. Each narrow value must have been read before the wide one."""
        for side in SIDES:
            wide, narrow = found.get(mib.HC_OCTETS[side]), found.get(mib.OCTETS[side])
            if side in self._proven or wide is None or narrow is None:
                continue
            old_wide, old_narrow = self.unproven.get(side, (wide, narrow))
            self.unproven[side] = wide, narrow
            if wide:
                self._above_zero.add(side)
            # A narrow value that has only caught up was read just before the agent's refresh.
            moved_alone = wide == old_wide and narrow not in (old_narrow, wide % NARROW_MODULUS)
            if wide > old_wide:
                self._proven.add(side)
                self.polls_behind.pop(side, None)
                del self.unproven[side]
            elif side in self.polls_behind or moved_alone:
                self.polls_behind[side] = self.polls_behind.get(side, 0) + is_poll

    @property
    def wide_is_dead(self) -> bool:
        for side, (_, narrow) in self.unproven.items():
            behind = self.polls_behind.get(side)
            if (behind or 0) >= DEAD_AFTER_POLLS:
                return True
            # Old bytes in the narrow column alone do not outweigh a wide one that counts.
            if side not in self._above_zero and (
                behind is not None or (narrow and not self._proven)
            ):
                return True
        return False
