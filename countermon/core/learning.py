"""What a step teaches about one direction: its width, its traffic, and the wraps that hid."""

from countermon.core.estimate import OpenStep, packets_suggest_a_wrap
from countermon.core.events import Event
from countermon.core.evidence import Change
from countermon.core.physics import LARGEST_PACKET_BYTES
from countermon.core.reading import BYTES, PACKETS, SIDE_NAMES, Reading
from countermon.core.settings import Settings
from countermon.core.state import TrackerState
from countermon.core.step import pair
from countermon.core.width import too_few_bytes


def observe_widths(
    state: TrackerState, settings: Settings, old: Reading, new: Reading
) -> list[Event]:
    """Let the widths see a reading that is believed."""
    events = []
    for side, direction in enumerate(state.directions):
        width, octets = direction.width, new.values[BYTES + side]
        before = width.finding.bits
        if octets is not None:
            direction.present = True
            width.observe(octets, new.values[PACKETS + side], new.hints, settings)
        bits, basis, _ = width.finding
        if bits != before and bits and basis != "configured":
            message = f"{SIDE_NAMES[side]}_bytes is {bits} bits wide (basis: {basis})"
            events.append(Event("width", message, old, new))
    return events


def learn_traffic(change: Change, most_hidden: int) -> int:
    """From bytes that were billed. Gives those that probably hid in the step besides."""
    step, known, gain = change.step, change.known, change.gain
    if not gain or not step.traffic_ns:
        return 0
    # Packets bound the bytes only while they are seen to keep up with them.
    if not step.cached and pair(step.old, step.new, PACKETS + change.side):
        if gain <= change.packets * LARGEST_PACKET_BYTES:
            known.packets_usable = True
        elif gain > change.packet_room(change.packets) or not known.traffic.packets:
            known.packets_usable = False
    packets = change.packets if known.packets_usable else 0
    if packets and most_hidden:
        _look_for_hidden_wraps(change)
    if not (packets and known.width.narrow and (most_hidden or known.estimator.open)):
        known.traffic.learn(gain, packets, step.traffic_ns)
        return 0
    open_step = OpenStep(gain, packets, step.traffic_ns, 1 << change.bits, most_hidden)
    now, earlier, suspected = known.estimator.add(open_step, known.traffic)
    if suspected:
        known.suspect_ns = step.new.time_ns
    known.add_estimate(now + earlier, step.new.time_ns)
    return now


def _look_for_hidden_wraps(change: Change) -> None:
    """These are signs only. They give no number."""
    step, known = change.step, change.known
    if known.width.narrow and not step.cached and too_few_bytes(change.gain, change.packets):
        known.hidden_ns = step.new.time_ns
    if packets_suggest_a_wrap(change.packets, 1 << change.bits, known.traffic):
        known.suspect_ns = step.new.time_ns
