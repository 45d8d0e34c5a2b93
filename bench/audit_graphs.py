"""Graphs that the real rrdtool writes from traffic whose truth is known."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Random = np.random.Generator

START = 1_767_225_600
STEP, DAY, WRAP, MBIT = 300, 86_400, 2**32, 125_000
POLLS_A_DAY = DAY // STEP

CACTI = ((1, 600), (6, 700), (24, 775), (288, 797))
LIBRENMS = ((1, 2016), (6, 1440), (24, 1440), (288, 1440))
"""Polls in a row, and rows."""


def _wander(rng: Random, count: int, memory: float) -> Floats:
    """Noise of deviation 1 that forgets itself in `memory` polls."""
    kernel = np.exp(-np.arange(int(6 * memory) + 1) / memory)
    noise = rng.normal(size=count + len(kernel) - 1)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def _noise(rng: Random, count: int, deviation: float, memory: float) -> Floats:
    return np.asarray(np.exp(deviation * _wander(rng, count, memory)))


def _day(rng: Random, count: int) -> Floats:
    angle = 2 * np.pi * (np.arange(count) / POLLS_A_DAY + rng.random())
    return np.asarray(1 + rng.uniform(0.3, 0.8) * np.sin(angle))


def smooth(rng: Random, count: int) -> Floats:
    return _day(rng, count) * _noise(rng, count, rng.uniform(0.01, 0.06), 3)


def noisy(rng: Random, count: int) -> Floats:
    return _day(rng, count) * _noise(rng, count, rng.uniform(0.1, 0.3), rng.uniform(0.2, 4))


def bursty(rng: Random, count: int) -> Floats:
    return _noise(rng, count, rng.uniform(0.5, 1.2), rng.uniform(0.2, 6))


def on_off(rng: Random, count: int) -> Floats:
    on = _wander(rng, count, rng.uniform(1, 20)) > rng.uniform(-0.5, 1)
    level = np.where(on, 1, rng.uniform(0.01, 0.15))
    return np.asarray(level * np.exp(rng.uniform(0.02, 0.2) * rng.normal(size=count)))


def backups(rng: Random, count: int) -> Floats:
    running = (np.arange(count) + rng.integers(POLLS_A_DAY)) % POLLS_A_DAY < rng.integers(12, 60)
    return np.asarray(
        noisy(rng, count) + running * rng.uniform(3, 10) * rng.uniform(0.8, 1.2, count)
    )


def uniform(rng: Random, count: int) -> Floats:
    return rng.uniform(rng.uniform(0, 0.3), 1, count)


def heavy_tail(rng: Random, count: int) -> Floats:
    day = _day(rng, count)
    return np.asarray(day * (0.3 + np.minimum(rng.pareto(rng.uniform(1.3, 2.5), count), 40)))


def drifting(rng: Random, count: int) -> Floats:
    return _noise(rng, count, 0.5, 100) * _noise(rng, count, 0.08, 0.1)


def weekdays(rng: Random, count: int) -> Floats:
    polls = np.arange(count) + rng.integers(POLLS_A_DAY)
    at_work = (polls // POLLS_A_DAY % 7 < 5) & (polls % POLLS_A_DAY < 120)
    return np.asarray(np.where(at_work, 1, 0.15) * rng.gamma(12, size=count))


def sessions(rng: Random, count: int) -> Floats:
    """Downloads that come and go, each at the same speed."""
    arrivals = rng.poisson(rng.uniform(0.2, 1.5) * _day(rng, count))
    return np.asarray(0.1 + np.convolve(arrivals, np.ones(rng.integers(1, 8)), "same"))


Shape = Callable[[Random, int], Floats]
SHAPES: list[Shape] = [smooth, noisy, bursty, on_off, backups, uniform]
HELD_OUT_SHAPES: list[Shape] = [heavy_tail, drifting, weekdays, sessions]
"""The detector's thresholds were chosen without these."""


def traffic(rng: Random, shape: Shape, days: float, mbit: float) -> Floats:
    """Bytes a second in each poll, with this mean."""
    rates = shape(rng, round(days * POLLS_A_DAY))
    return np.asarray(rates * (mbit * MBIT / rates.mean()))


@dataclass
class Polled:
    times: Counts
    readings: Counts
    moved: Counts  # the true bytes since the poll before


def poll(
    rng: Random, rates: Floats, queues: int, narrow: slice, *, offset: int = 0, jitter: int = 0
) -> Polled:
    """The counter is a sum of 32-bit queues during `narrow`, and otherwise has 64 bits."""
    count = len(rates)
    times = START + STEP * np.arange(1, count + 1) + offset + rng.integers(0, jitter + 1, count)
    shares = rng.uniform(0.5, 1.5, queues) * rng.uniform(0.8, 1.2, (count, queues))
    shares /= shares.sum(axis=1, keepdims=True)
    octets = rates * np.diff(times, prepend=times[0] - STEP)
    by_queue = (octets[:, None] * shares).astype(np.int64)
    held = by_queue.cumsum(axis=0) + rng.integers(0, WRAP, queues)
    held[narrow] %= WRAP
    return Polled(times, held.sum(axis=1), by_queue.sum(axis=1))


def write_rrd(
    path: Path,
    sources: dict[str, Polled],
    kind: str = "COUNTER",
    maximum: str = "1250000000",
    archives: tuple[tuple[int, int], ...] = CACTI,
    functions: tuple[str, ...] = ("AVERAGE", "MAX"),
    failed: frozenset[int] = frozenset(),
) -> None:
    """All sources are read at the first one's times. The polls in `failed` got no answer."""
    create = [f"create {path.name} --start {START} --step {STEP}"]
    create += [f"DS:{name}:{kind}:{2 * STEP}:0:{maximum}" for name in sources]
    create += [f"RRA:{cf}:0.5:{polls}:{rows}" for cf in functions for polls, rows in archives]
    columns = [each.readings.tolist() for each in sources.values()]
    times = next(iter(sources.values())).times.tolist()
    updates = [
        ":".join([str(time), *("U" if n in failed else str(value) for value in values)])
        for n, (time, *values) in enumerate(zip(times, *columns, strict=True))
    ]
    script = [" ".join(create)]
    script += [
        f"update {path.name} {' '.join(updates[n : n + 100])}" for n in range(0, len(updates), 100)
    ]
    said = subprocess.check_output(
        ["rrdtool", "-"], input="\n".join(script) + "\n", text=True, cwd=path.parent
    )
    if "ERROR" in said:
        raise RuntimeError(said[said.index("ERROR") :].splitlines()[0])


def write_mrtg_log(path: Path, rx: Polled, tx: Polled, maximum: int = 1_250_000_000) -> None:
    """By `rateup`, the program of MRTG that writes its logs. The name must end in .log."""
    for time, *readings in zip(rx.times, rx.readings, tx.readings, strict=True):
        words = [f"{path.parent}/", path.stem, time, "-Z", "u", *readings, maximum]
        subprocess.run(["rateup", *map(str, words)], check=True, capture_output=True)
    path.with_suffix(".old").unlink()
