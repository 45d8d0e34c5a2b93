"""Random lives of an interface, with their truth: for the seeded tests and for `make soak`.

Traffic changes its rate and its mix of packet sizes at random. Faults may come back to back.
"""

import random
from dataclasses import dataclass, field

from countermon.core.reading import COUNTERS
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.interface import interface_report
from tests.reports import as_json
from tests.simulator import MBIT, SIDES, Interface

SHAPES = ((32, 1), (32, 2), (32, 2), (32, 4), (32, 8), (32, 16), (40, 1), (64, 1), (64, 1))
PACKET_SIZES = (64, 200, 700, 1200, 1500, 9000, 48_000, 65_000)
FAULTS = ("reset", "gap", "bad reading")
MOST_BAD_IN_A_ROW = 4


@dataclass
class History:
    interface: Interface
    limit: int
    interval: float
    readings: list = field(default_factory=list)
    truths: list = field(default_factory=list)  # after each reading
    faults: list = field(default_factory=list)  # of each step; None for none

    @property
    def within_the_assumptions(self):
        """With neither packet counts nor hints, a restart can look exactly like a wrap."""
        shows = self.interface.shows_packets or self.interface.shows_hints
        return shows or "reset" not in self.faults

    def record(self, **wrong):
        self.readings.append(self.interface.reading(**wrong))
        self.truths.append(dict(self.interface.truth))


def history(seed, steps=120):
    rng = random.Random(seed)
    bits, queues = rng.choice(SHAPES)
    start = rng.choice((0, rng.randrange(2**32), rng.randrange(2 ** min(bits, 46))))
    packets = rng.random() < 0.8
    device = Interface(bits, queues, seed, start, packets, hints=rng.random() < 0.5)
    life = History(
        device, rng.choice((1000, 10_000, 25_000)) * MBIT, rng.choice((1, 1, 5, 10, 60, 300))
    )
    odds = {fault: rng.choice((0, 0, 0.03)) for fault in FAULTS}
    change_odds, tx_share = rng.choice((0, 0.05, 0.5)), rng.choice((0, 0.02, 0.3, 1))
    mixed = rng.random() < 0.5

    def new_load():
        rate = life.limit * 0.85 * rng.choice((0, 1e-4, 0.01, 0.1, 1)) * rng.random()
        return rate, rng.sample(PACKET_SIZES, 3 if mixed else 1)

    def run(seconds):
        """Each size takes a share of the time, which differs from step to step."""
        weights = [rng.expovariate(1) for _ in sizes]
        pace = rate * rng.uniform(0.85, 1.15)
        for size, weight in zip(sizes, weights, strict=True):
            share = weight / sum(weights)
            device.run(seconds * share, pace, size * rng.uniform(0.99, 1.005), tx_share)

    rate, sizes = new_load()
    life.record()
    good = life.readings[0]
    for _ in range(steps):
        if rng.random() < change_odds:
            rate, sizes = new_load()
        fault = _next_fault(rng, odds, life.faults)
        life.faults.append(fault)
        seconds = life.interval * rng.uniform(0.98, 1.02)
        seconds *= rng.randrange(5, 100) if fault == "gap" else 1
        if bits == 40:  # it passes for 64 bits until it wraps in plain sight
            seconds = min(seconds, 2**40 / life.limit / (MOST_BAD_IN_A_ROW + 1))
        if fault == "reset":
            _restart(rng, device, run, seconds)
        else:
            run(seconds)
        life.record(**_spoil(rng, device, good) if fault == "bad reading" else {})
        good = good if fault == "bad reading" else life.readings[-1]
    for _ in range(2):
        run(life.interval)
        life.record()
    return life


def _next_fault(rng, odds, before):
    """One fault makes another far more likely."""
    likelier = 15 if before and before[-1] else 1
    fault = next((name for name in FAULTS if rng.random() < odds[name] * likelier), None)
    too_many = before[-MOST_BAD_IN_A_ROW:].count("bad reading") == MOST_BAD_IN_A_ROW
    return None if too_many else fault


def _restart(rng, device, run, seconds):
    """The promise covers restarts that show, as a hint or a fall. Any other is left out."""
    lost = rng.choice((0, rng.random()))
    before = device.counters()
    run(seconds * lost)
    going_on = dict(device.held)
    rng.choice((device.reconnect, device.recreate))()
    run(seconds * (1 - lost))
    after = device.counters()
    # Where there are packet counts, it is they that must fall: bytes alone would be a wrap.
    telling = [name for name in after if ("packets" in name) == device.shows_packets]
    if not device.shows_hints and not any(after[name] < before[name] for name in telling):
        for name, values in going_on.items():
            device.held[name] = [a + b for a, b in zip(values, device.held[name], strict=True)]


def _spoil(rng, device, good):
    """Wrong values for one reading. `good` is the last one that was right."""
    last = dict(zip(COUNTERS, good.values, strict=True))
    names = rng.choice((list(device.counters()), [f"{side}_bytes" for side in SIDES], ["rx_bytes"]))
    back = rng.randrange(1, 5)
    spoil = rng.choice(
        (
            lambda name: 0,
            lambda name: max(last[name] - back * (5095 if "bytes" in name else 4), 0),
            lambda name: 2**64 - rng.randrange(1, 10**7),
        )
    )
    return {name: spoil(name) for name in names}


def replay(life):
    """The final report, and the totals after each reading."""
    tracker = Tracker(Settings(life.limit, life.interval * 10**9))
    totals = []
    for reading in life.readings:
        tracker.update(reading)
        totals.append(tracker.state.totals)
    tracker.finish()
    return as_json(
        interface_report(tracker, device="vif1.0", source="log", target="local", guest=None)
    ), totals
