"""One direction of a step, and how well other facts bear out its bytes.

There are three such facts: the rate, the packet count, and coincidence. The first two are compared
with the steps before this one and, once there are any, with the steps after it.
"""

from enum import IntEnum
from typing import NamedTuple

from countermon.core.physics import (
    FASTEST_BYTES_PER_NS,
    LARGEST_PACKET_BYTES,
    NARROW_BITS,
    NARROW_MODULUS,
    SMALLEST_PACKET_BYTES,
    TOP_VALUES,
    UNREACHABLE_VALUE,
)
from countermon.core.reading import BYTES, PACKETS
from countermon.core.signals import Signal, restart_signal
from countermon.core.state import FormerLevel
from countermon.core.step import Step, onward, pair
from countermon.core.traffic import BURST, SAME_PACE, SAME_SIZE, TrafficModel

SMALL_RISE = 1 << 26
"""Any link may carry 64 MiB out of the blue."""

COINCIDENCE = 32
"""A part is slight if a fault would leave one so small only once in this many times."""

STALE_BYTES = NARROW_MODULUS // (2 * COINCIDENCE)
"""A wrap leaves a counter less than this below where it was only by coincidence."""

BRIM_BYTES = NARROW_MODULUS // 256
"""With no traffic to go by, a wrap of this little is still no restart."""

OVER_RATE = 8
"""Packets alone bear out traffic of up to this many times `max_rate`."""


class Support(IntEnum):
    NONE = 0
    ROUGH = 1  # no more than usual
    CLOSE = 2  # just what was expected


NONE, ROUGH, CLOSE = Support


class WayBack(NamedTuple):
    level: FormerLevel
    unbilled: int  # of the bytes since that level
    unbounded: int  # the most that can have passed since then, less what the upper bound holds
    reached: bool  # false if the value is still a little below it


def is_slight(part: int, whole: int) -> bool:
    return part * COINCIDENCE <= min(whole, NARROW_MODULUS)


def carries_on(old: int, new: int) -> bool:
    """It is a little above where it was. A restart would hardly bring it back to there."""
    return 0 < old <= new and 2 * (new - old) < old


def is_stale(old: int, new: int) -> bool:
    """It fell by so little that it looks like an older value."""
    return 0 < old - new <= min(STALE_BYTES, old // (2 * COINCIDENCE))


def looks_misread(old: int, new: int) -> bool:
    """Zero, a slightly older value, all ones or an absurd value: what a failed read gives."""
    if is_stale(old, new) or (old and not new):
        return True
    return new != old and (new in TOP_VALUES or new - old >= UNREACHABLE_VALUE)


class Change:
    def __init__(self, step: Step, side: int, old: int, new: int) -> None:
        self.step, self.side, self.old, self.new = step, side, old, new
        known = self.known = step.state.directions[side]
        self.fell = new < old
        self.bits = self._wrap_bits() if self.fell else known.width.bits
        self.gain = (new - old) % (1 << self.bits) if self.fell else new - old  # if it went on

        packets = pair(step.old, step.new, PACKETS + side)
        self.old_packets, self.new_packets = packets or (0, 0)
        self.packets_fell = self.new_packets < self.old_packets
        self.packets = onward(self.old_packets, self.new_packets)
        # Packets that stand at zero beside bytes are not being counted at all.
        self.has_packets = bool(known.packets_usable and packets and (any(packets) or not new))

        levels = known.former_levels
        self.dip = self._dip(levels) if levels and not self.fell else 0
        self.models = [known.traffic]
        if step.later and not self.dip:
            self.models.append(self._later_traffic())
        self.misread = self._misread()
        self.support = self._support() if self.gain else CLOSE  # for "it went on"
        self.way_back = self._way_back(levels) if levels and step.is_next and self.gain else None

    # Measurements.

    def _wrap_bits(self) -> int:
        """A counter taken for wide may have any width above its highest value, or many queues."""
        width = self.known.width
        if width.declared or not width.proven_wide:
            return width.bits
        bits = width.wrap_bits or max(width.top, self.old).bit_length()
        gain = (self.new - self.old) % (1 << bits)
        return bits if gain <= min(self.step.reach, 1 << (bits - 1)) else NARROW_BITS

    def _misread(self) -> bool:
        traffic = self.known.traffic
        unvouched = not self.step.state.believed or (self.fell and not traffic.peak_rate)
        if self.old >= UNREACHABLE_VALUE and unvouched and self.gain:
            return True  # the old value is the wrong one
        # Only perfectly even steps put a wrap on zero itself.
        misses = (abs(self.gain - m.last_rate * self.step.traffic_ns) for m in self.models)
        wrapped_to_zero = self.fell and not self.new and is_slight(2 * int(min(misses)), self.gain)
        return looks_misread(self.old, self.new) and not (wrapped_to_zero or self._fills_a_wrap)

    @property
    def _fell_by_little(self) -> bool:
        return 0 < self.old - self.new <= STALE_BYTES

    @property
    def _fills_a_wrap(self) -> bool:
        """It looks stale, but packets of their steady size say that a whole wrap or more passed."""
        traffic, counted = self.known.traffic, self.has_packets and not self.packets_fell
        enough = (
            traffic.steady and self.packets * traffic.packet_bytes * (1 + SAME_SIZE) >= self.gain
        )
        return counted and enough and self.known.width.narrow and self._fell_by_little

    def _dip(self, levels: list[FormerLevel]) -> int:
        """How far it stood below a level that it left without a reason, and may climb back to."""
        values = [
            lv.reading.values[BYTES + self.side] or 0 for lv in levels if lv.left_without_a_reason
        ]
        return max(self.old, *values, 0) - self.old

    def _way_back(self, levels: list[FormerLevel]) -> WayBack | None:
        """The cheapest way to read this as going on from a former level.

        Any rise from the new level is one from the old level too. So it counts as a way back only
        if it is cheaper, comes down to that level, or is a wrap from it just as expected.
        """
        step, index, ways = self.step, BYTES + self.side, []
        for level in levels:
            since = Step(step.state, step.settings, level.reading, step.new)
            if not (values := since.byte_pairs[self.side]):
                continue
            whole = Change(since, self.side, *values)
            stale = is_stale(whole.old, whole.new)
            billed = step.state.totals[index] - level.totals[index]
            doubt = self.known.possibly_missed - level.possibly_missed
            unbilled = 0 if stale else max(whole.gain - billed, 0)
            came_down = self.fell and self.old > whole.old
            wrapped = whole.fell and (whole.support is CLOSE or whole.packets_carry_on)
            cheaper = unbilled < self.gain
            if wrapped and not (self.fell or self.misread or cheaper):
                unbilled, cheaper = self.gain, True  # so it raises only the upper bound
            if (stale or whole.plausible) and (came_down or cheaper):
                ways.append(WayBack(level, unbilled, since.cap - billed - doubt, not stale))
        return min(ways, key=lambda way: way.unbilled, default=None)

    def _later_traffic(self) -> TrafficModel:
        """From the later steps that look sound themselves."""
        step, steps = self.step, []
        old, since_ns = step.new, step.new.time_ns
        for new in step.later:
            octets, packets = pair(old, new, BYTES + self.side), pair(old, new, PACKETS + self.side)
            if restart_signal(old.hints, new.hints, new.time_ns - old.time_ns) is not Signal.NONE:
                break
            elapsed_ns, old = new.time_ns - since_ns, new
            if not octets or octets[0] == octets[1] or not elapsed_ns:
                continue
            gain, since_ns = onward(*octets), new.time_ns
            too_fast = self.gain > step.reach  # then steps that are too fast as well are the proof
            most = (
                FASTEST_BYTES_PER_NS * elapsed_ns
                if too_fast
                else step.state.limit.reach(elapsed_ns)
            )
            pace = gain * step.traffic_ns / elapsed_ns / (self.gain or 1)
            rose_or_agrees = octets[0] < octets[1] or 1 / SAME_PACE <= pace <= SAME_PACE
            if gain <= most and rose_or_agrees and not looks_misread(*octets):
                steps.append((gain, onward(*packets or (0, 0)), elapsed_ns))
        model = TrafficModel()
        for later in reversed(steps):  # so that the nearest counts most
            model.learn(*later)
        # A deep fall, and then a rate far beyond any before, may be a long climb out of a dip.
        deep = self.old - self.new > NARROW_MODULUS and not self.packets_carry_on
        climb = deep and 0 < COINCIDENCE * self.known.traffic.peak_rate < model.peak_rate
        return TrafficModel() if climb and self.new > SMALL_RISE else model

    # The rate.

    def by_rate(self, octets: int) -> Support:
        support, elapsed_ns = NONE, self.step.traffic_ns
        for model in self.models:
            if not octets or model.same_pace(octets, elapsed_ns):
                return CLOSE
            if model.usual_rate(octets, elapsed_ns):
                support = ROUGH
        return support

    @property
    def unremarkable(self) -> Support:
        """By the rate alone, which a bad reading cannot bring along as it can its packets."""
        small = not self.fell and not self.dip and self.gain <= SMALL_RISE
        return self.by_rate(self.gain) or Support(small)

    # The packets.

    def by_packets(self, octets: int) -> Support:
        support = NONE
        for model in self.models if self.has_packets else ():
            if model.steady and model.same_size(octets, self.packets):
                return CLOSE
            if model.usual_size(octets, self.packets):
                support = ROUGH
        return support

    def packet_room(self, packets: int) -> int:
        """The most bytes that so many packets hold. The bytes may have been read a little later."""
        return packets * LARGEST_PACKET_BYTES + self.step.skew

    @property
    def carried(self) -> bool:
        """Its packets can hold its bytes, if they have any size that a packet can have."""
        least = self.packets * SMALLEST_PACKET_BYTES
        return self.has_packets and least <= self.gain <= self.packet_room(self.packets)

    @property
    def usual_is_confirmed(self) -> bool:
        """A packet size is known, and not just from steps that may have left real traffic out."""
        return bool(self.known.traffic.packets) and self.old != self.known.only_detours_to

    @property
    def packets_carry_on(self) -> bool:
        counting = bool(self.packets or self.known.traffic.packets)
        return self.has_packets and counting and carries_on(self.old_packets, self.new_packets)

    @property
    def packets_back_in_line(self) -> bool:
        """They carry on so exactly that a restart would have brought them there only by chance."""
        support = self.by_packets(self.gain) if self.packets_carry_on else NONE
        return support is CLOSE or (support is ROUGH and is_slight(self.packets, self.old_packets))

    @property
    def packets_wrapped(self) -> bool:
        """The count fell, and as a wrap it gives packets of the usual size."""
        sized = any(model.fills(self.gain, self.packets) for model in self.models)
        return self.packets_fell and sized and bool(self.by_packets(self.gain))

    @property
    def packets_leap(self) -> bool:
        """By a billion or more, as after a restart; or down, and no wrap explains that."""
        if self.packets_fell:
            fall = self.old_packets - self.new_packets
            return not (self.packets_wrapped or is_slight(self.packets, fall))
        least = self.packets * SMALLEST_PACKET_BYTES
        return least > self.gain and (least > self.step.reach or self.packets > NARROW_MODULUS // 4)

    # All together: that it went on.

    def _support(self) -> Support:
        gain, step = self.gain, self.step
        if self.dip:  # a climb brings its own packets along, so they prove nothing
            return self.by_rate(gain) or Support(is_slight(gain, self.dip))
        if gain > step.reach and not self.misread:
            by_packets = self.carried and not self.fell and gain <= OVER_RATE * step.reach
            return self.by_rate(gain) or Support(by_packets)
        if self._as_expected(gain):
            return ROUGH if self.misread else CLOSE
        if step.faithful and self.carried:
            return ROUGH
        if self.misread:
            return Support(self.new in TOP_VALUES and not self.fell and bool(self.by_rate(gain)))
        if self.false_wrap or (self._fell_by_little and not self._fills_a_wrap):
            return NONE
        # Where packets come in all sizes, it is enough that the counter stays where it fell to.
        stayed = (
            self.fell and self.carried and len(step.later) > 1 and not self.known.traffic.steady
        )
        slight = self.fell and is_slight(gain, self.old - self.new)
        return Support(bool(self.unremarkable or self.by_packets(gain) or slight or stayed))

    def _as_expected(self, octets: int) -> bool:
        """A steady packet size, or the pace and size of the steps on both sides."""
        if self.by_packets(octets) is CLOSE:
            return True
        models = [model for model in self.models if model.peak_rate]
        if not models:
            return self.fell and octets <= BRIM_BYTES and not self.misread
        in_step = self.has_packets and not self.step.cached
        if in_step and not any(model.same_size(octets, self.packets) for model in models):
            return False
        return all(model.same_pace(octets, self.step.traffic_ns) for model in models)

    @property
    def false_wrap(self) -> bool:
        """It rose as expected but for 2^32, which net-snmp adds when it misreads a sum."""
        known, gain = self.known, self.gain
        return (
            NARROW_MODULUS < gain < 2 * NARROW_MODULUS
            and self.step.settings.cache_ns != 0
            and not known.width.proven_wide
            and self._as_expected(gain - NARROW_MODULUS)
            and not self._as_expected(gain)
            and (known.traffic.steady or not (self.by_rate(gain) or self.by_packets(gain)))
        )

    @property
    def modest_wrap(self) -> bool:
        """It stood so near the top that a restart just then would be a coincidence."""
        near = is_slight(self.gain, self.old - self.new) or self.by_rate(2 * self.gain)
        return self.fell and bool(near) and not (self.misread or self.packets)

    @property
    def plausible(self) -> bool:
        """For a way back: a rise within the limit or a wrap that is borne out, with its packets."""
        if self.packets_leap or self.misread or self.bits < self.known.width.bits:
            return False
        return bool(self.support) or (not self.fell and self.gain <= self.step.reach)

    # That it restarted.

    @property
    def carries_on(self) -> bool:
        """This direction does not look restarted, whatever the other did."""
        return self.packets_carry_on or (carries_on(self.old, self.new) and not self.packets_fell)

    @property
    def regrew(self) -> bool:
        """Its bytes and packets are no more than one step would have counted."""
        if self.misread and self.new:
            return False
        if self.packets_carry_on and (1 + BURST) * self.packets < self.old_packets:
            return False
        if self.by_rate(self.new):
            return True
        if not self.fell:
            return self.new <= SMALL_RISE and not self.carries_on
        no_traffic_known = not any(model.peak_rate for model in self.models)
        far_down = 2 * self.new < self.old and not self.carries_on
        return is_slight(self.new, self.old) or (no_traffic_known and far_down)
