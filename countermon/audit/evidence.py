"""Whether a graph's marks come from lost wraps.

Bursts look much like them. But healthy traffic knows nothing of 2^32, so each test asks whether
the rate of exactly one wrap per poll is special. Rates are in wraps per poll.
"""

import math

import numpy as np

from countermon.audit.marks import DAY, HIGHEST_MEAN, NEAR_THE_TOP, Rows, shifted
from countermon.core.physics import MOST_QUEUES, NARROW_MODULUS
from countermon.history.graphs.graph import Flags, Floats

CEILING = 1.02
"""One wrap, and room for a poll that comes early."""

EDGE = 1.005
"""The same where rows on both sides of it are compared, and a wide margin would blur them."""

BAND = 0.08
"""The width of the ranges whose rows are counted and compared."""

SURPRISE = math.log(10_000)
"""A count is evidence if chance gives it less than once in so many tries."""

FEWEST_TOPS, FEWEST_TOPS_IF_NARROW, FEWEST_DROPS = 12, 3, 8

SMALLEST_READING = 2**24
"""A wrapping counter is seldom lower; one that has just restarted is."""

EXPLANATIONS = {
    "ceiling": "rates climb to one wrap per poll and fall back, but never pass it",
    "edge": "rates just under one wrap per poll are far more common than those just over it",
    "jumps": "rates jump by one wrap per poll",
    "flat": "the mean stays flat under one wrap per poll, with high peaks, beside far busier days",
    "drops": "polls were dropped, or became spikes, where the counter would have wrapped",
    "narrow": "the last reading is too low for a wide counter, and rates swing by a wrap per poll",
}


def find_evidence(rows: Rows, last_reading: int | None) -> list[str]:
    """Keys of `EXPLANATIONS`."""
    if not rows.marks.any():
        return []
    goes_on = _goes_on(rows)
    if goes_on and (last_reading or 0) >= MOST_QUEUES * NARROW_MODULUS:
        # The counter is wide now, so this traffic leaves marks by itself. Only single polls that
        # fit in every way outweigh that: something between may have added up a narrow counter.
        exact = _has_ceiling(rows.peaks[rows.tops & rows.single], 4 * FEWEST_TOPS)
        return ["ceiling"] if exact and _fills_the_range(rows) else []
    archives = [rows.polls == polls for polls in np.unique(rows.polls[rows.tops])]
    found = {
        "ceiling": _has_ceiling(rows.peaks[rows.tops], FEWEST_TOPS) and not _has_limit(rows),
        "edge": any(
            _has_edge(rows.peaks[rows.swings & part], width)
            for part in [rows.possible, *archives]
            for width in (BAND, 2 * BAND, 3 * BAND)
        ),
        "jumps": any(_has_jumps(rows, lag) for lag in (1, 2)),
        "flat": _is_flat_beside_more(rows),
        "drops": rows.drops.sum() >= FEWEST_DROPS,
        "narrow": _is_narrow(rows, last_reading),
    }
    return [name for name, holds in found.items() if holds]


def _goes_on(rows: Rows) -> bool:
    """The time since the last mark is no longer than the pauses between marks."""
    times = rows.ends[rows.marks]
    pause = min(np.diff(times).max(initial=0), 7 * DAY)
    return bool(rows.ends[-1] - times[-1] <= 2 * pause)


def _has_ceiling(tops: Floats, fewest: int) -> bool:
    """One queue never shows more than one wrap, however fast the traffic."""
    under = tops[tops <= CEILING]
    if len(under) < fewest or len(under) < 0.98 * len(tops):
        return False
    return bool(under.max() >= 2 - CEILING - 0.5 / len(under))


def _around_tops(rows: Rows) -> Floats:
    """The single polls within a few rows of a top."""
    near: Flags = np.convolve(rows.tops, np.ones(7))[3:-3] > 0
    return np.asarray(rows.means[near & rows.single & ~np.isnan(rows.means)])


def _has_limit(rows: Rows) -> bool:
    """The traffic has a ceiling of its own, which happens to be near one wrap."""
    recent = rows.ends > rows.ends[-1] - 2 * DAY
    highest = np.fmax.reduce(rows.peaks[recent], initial=0)
    if NEAR_THE_TOP <= highest <= CEILING and not rows.marks[recent].any():
        return True  # it gets there without falling
    # Traffic that switches between idle and a limit hardly visits the rates between.
    near = _around_tops(rows)
    return len(near) >= 50 and _count(rows.means[rows.single], 0.6, 0.85) < 0.1 * len(near) / 4


def _fills_the_range(rows: Rows) -> bool:
    near = _around_tops(rows)
    counts, _ = np.histogram(near, bins=10, range=(0, 1))
    return bool(counts.min() >= 0.06 * len(near) and near.max() <= EDGE)


def _has_edge(peaks: Floats, width: float) -> bool:
    """Several queues can show more than one wrap, but the poller adds one to every fall.

    So there is a step down at 1, steeper than the slope on either side of it.
    """
    far_under, under, over, far_over = (
        _count(peaks, EDGE + n * width, EDGE + (n + 1) * width) for n in (-2, -1, 0, 1)
    )
    slope = max((far_under + 1) / (under + 1), (over + 1) / (far_over + 1), 1)
    # Traffic that is held to 100 Mbit/s most of the time has a step too, but a lower one.
    reaches_it = 2 * _count(peaks, EDGE - BAND / 2, EDGE) / (BAND / 2) >= under / width
    # Traffic that comes in a few fixed sizes has steps everywhere, with nothing between them.
    bands, _ = np.histogram(peaks, bins=round(width / BAND), range=(EDGE - width, EDGE))
    is_step = far_over >= 3 and reaches_it and bool(bands.all())
    return is_step and _surprise(under, over, slope) >= SURPRISE


def _is_flat_beside_more(rows: Rows) -> bool:
    """The days before a fix, or after a move to a faulty host.

    What is left of busy traffic is a random number, so its mean follows no day and no burst.
    """
    busy = ~rows.possible & ~np.isnan(rows.means)
    for border in np.flatnonzero(np.diff(rows.possible)):
        time, side = rows.ends[border], 1 if rows.possible[border + 1] else -1
        days = side * ((rows.starts + rows.ends) / 2 - time) / DAY
        reach = max(3, 8 * (rows.ends[border] - rows.starts[border]) / DAY)
        flat = (days > 0.5) & (days < 0.5 + reach) & ~np.isnan(rows.means) & ~rows.single
        other = (days < 0) & (days > -reach) & busy
        if np.count_nonzero(flat) >= 6 and other.any() and _is_flat(rows, flat, rows.means[other]):
            return True
    return False


def _is_flat(rows: Rows, part: Flags, other_means: Floats) -> bool:
    means, peaks, polls = rows.means[part], rows.peaks[part], rows.polls[part]
    level = np.average(means, weights=polls)
    # Hours under one wrap add a little to the scatter that chance gives.
    scatter = np.sqrt(np.mean((means - level) ** 2 / (0.25 / polls + 0.05**2)))
    if not (0.45 <= level <= min(HIGHEST_MEAN, other_means.mean() / 2) and scatter <= 1.2):
        return False
    if np.mean(peaks >= 0.7) < 0.8 or rows.tops[part].mean() < 0.3:
        return False
    # Peaks stop at one wrap, or thin out above it. Any other limit is the traffic's own.
    highest, usual = np.nanmax(peaks), np.nanmedian(peaks)
    return bool(highest <= CEILING or highest >= usual * (1 + 0.6 / np.sqrt(polls.mean())))


def _has_jumps(rows: Rows, lag: int) -> bool:
    """Steady traffic on several queues reads as x or x + 1, by how many of them wrapped."""
    means = np.where(rows.single & rows.possible, rows.means, np.nan)
    jumps = np.abs(shifted(means, lag) - means)
    near = jumps[np.abs(jumps - 1) <= 2 * BAND]
    if not len(near) or abs(np.median(near) - 1) > BAND / 3:
        return False
    flank = max(_count(jumps, low, low + 4 * BAND) for low in (1 - 6 * BAND, 1 + 2 * BAND))
    # A job that adds one wrap to an idle link jumps from the same level every time.
    levels = np.fmin(means, shifted(means, lag))[np.abs(jumps - 1) <= 2 * BAND]
    wanders = np.subtract(*np.percentile(levels, [90, 10])) >= 2 * BAND
    # Each stray row makes two jumps.
    return bool(wanders) and _surprise(len(near) / 2, flank / 2, 1) >= SURPRISE


def _is_narrow(rows: Rows, last_reading: int | None) -> bool:
    """A wide counter would hold far more than the last reading, after the traffic of these rows."""
    recent = rows.peaks[rows.ends > rows.ends[-1] - DAY]
    queues = min(2 * math.ceil(np.fmax.reduce(recent, initial=1)), MOST_QUEUES)
    if not SMALLEST_READING <= (last_reading or 0) < queues * NARROW_MODULUS:
        return False
    tops = rows.peaks[rows.tops]
    return len(tops) >= FEWEST_TOPS_IF_NARROW and bool(tops.max() >= CEILING - BAND)


def _count(values: Floats, low: float, high: float) -> int:
    return int(np.count_nonzero((values > low) & (values <= high)))


def _surprise(hits: float, misses: float, odds: float) -> float:
    """Minus the logarithm of the chance of so many hits at these odds, by Chernoff's bound."""
    if hits <= odds * misses:
        return 0
    total, chance = hits + misses, odds / (1 + odds)
    expected = ((hits, total * chance), (misses, total * (1 - chance)))
    return sum(seen * math.log(seen / mean) for seen, mean in expected if seen)
