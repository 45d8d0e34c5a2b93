"""Simulated histories for `bench.accuracy`. Each gives its readings and the true bytes received."""

import math
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from countermon.core.reading import Reading
from tests.simulator import MBIT, Interface

MAX_BYTES_PER_SECOND = 1000 * MBIT
"""Every trace is on a 1 Gbit/s link, and every tool that takes a limit is told so."""

SIZE_SPREAD = 0.5
"""In recordings, the logarithm of the mean packet size moves by 0.5 to 0.9 between polls."""

Trace = tuple[list[Reading], int]


def steady(seconds: int, mbit: int, polls: int = 720, **shape: Any) -> Trace:
    vif = Interface(**shape)
    return [vif.reading(), *vif.poll(polls, seconds, mbit * MBIT)], vif.truth["rx_bytes"]


def a_day_at_five_minutes(**shape: Any) -> Trace:
    """From 20 Mbit/s at night to 600 at noon."""
    vif = Interface(queues=2, **shape)
    readings = [vif.reading()]
    for poll in range(288):
        readings += vif.poll(1, 300, (20 + 580 * math.sin(math.pi * poll / 288) ** 2) * MBIT)
    return readings, vif.truth["rx_bytes"]


def a_day_of_mixed_packets(change_share: float) -> Trace:
    """The same day. The mean packet size changes at this share of the polls, as real ones do."""
    vif, rng, size = Interface(queues=2), random.Random(1), 1200.0
    readings = [vif.reading()]
    for poll in range(288):
        if rng.random() < change_share:
            size = min(max(1200 * rng.lognormvariate(0, SIZE_SPREAD), 100), 60_000)
        rate = (20 + 580 * math.sin(math.pi * poll / 288) ** 2) * MBIT
        readings += vif.poll(1, 300, rate, size)
    return readings, vif.truth["rx_bytes"]


def reconnects(**shape: Any) -> Trace:
    """The guest reloads its driver every ten minutes, just after a poll."""
    vif = Interface(hints=True, **shape)
    readings = [vif.reading()]
    for _ in range(12):
        readings += vif.poll(60, 10, 80 * MBIT)
        vif.reconnect()
    return readings, vif.truth["rx_bytes"]


def one_reading_of_zero() -> Trace:
    vif = Interface(bits=64, start=50 * 10**9)
    readings = [vif.reading(), *vif.poll(360, 10, 100 * MBIT)]
    vif.run(10, 100 * MBIT)
    readings += [vif.reading(rx_bytes=0, tx_bytes=0), *vif.poll(360, 10, 100 * MBIT)]
    return readings, vif.truth["rx_bytes"]


def four_minutes_unpolled() -> Trace:
    vif = Interface(queues=2)
    readings = [vif.reading()]
    for polls, seconds in ((300, 1), (1, 240), (300, 1)):
        readings += vif.poll(polls, seconds, 700 * MBIT)
    return readings, vif.truth["rx_bytes"]


TRACES: dict[str, Callable[[], Trace]] = {
    "64 bits, 5 min, 800 Mbit/s": partial(steady, 300, 800, polls=288, bits=64, start=10**13),
    "64 bits, 10 s, one reading of zero": one_reading_of_zero,
    "64 bits, 10 s, 11 reconnects": partial(reconnects, bits=64),
    "32 bits, 1 min, 150 Mbit/s": partial(steady, 60, 150),
    "2 queues, 10 s, 500 Mbit/s": partial(steady, 10, 500, queues=2),
    "2 queues, 1 min, 400 Mbit/s": partial(steady, 60, 400, queues=2),
    "8 queues, 1 s, 800 Mbit/s": partial(steady, 1, 800, queues=8),
    "2 queues, 10 s, 11 reconnects": partial(reconnects, queues=2),
    "2 queues, 1 s, 4 min unpolled": four_minutes_unpolled,
    "2 queues, 5 min, a day": a_day_at_five_minutes,
    "The same, another packet size at each poll": partial(a_day_of_mixed_packets, 1),
    "The same, another packet size about hourly": partial(a_day_of_mixed_packets, 1 / 12),
    "The same, no packet counts": partial(a_day_at_five_minutes, packets=False),
}
