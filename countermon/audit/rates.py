"""The audit of stored rates. The lost bytes are gone, so it gives times and never a total."""

from itertools import pairwise

import numpy as np

from countermon.audit.evidence import EXPLANATIONS, find_evidence
from countermon.audit.marks import DAY, HOUR, Rows
from countermon.audit.model import SOUND, SUSPECT, UNKNOWN, MonthAudit, Months, Picture, SeriesAudit
from countermon.billing.period import Period
from countermon.history.graphs.graph import Flags, Floats, Graph

FEWEST_ROWS = 48
"""With fewer, finding no marks says nothing."""

SHORT_PAUSE = 2 * HOUR
"""Busy traffic leaves a mark every few polls, so chance explains a pause up to this long."""

LONGEST_LULL = 7 * DAY

MOST_BYTES_PER_SECOND = 2.0**65
"""No counter gives more, and sums of more would overflow."""


def audit_graph(graph: Graph, period: Period, months: Months, *, draw: bool) -> SeriesAudit:
    """The whole graph is evidence, and the figures are those of `period`."""
    rows = Rows(graph)
    evidence = find_evidence(rows, graph.last_reading)
    starts, ends = (
        np.clip(times, period.start_ms / 1000, period.end_ms / 1000)
        for times in (graph.starts, graph.ends)
    )
    rates = np.where(np.abs(graph.means) < MOST_BYTES_PER_SECOND, graph.means, np.nan)
    known = (ends > starts) & ~np.isnan(rates)
    suspect = (ends > starts) & _suspect_rows(rows) if evidence else np.zeros_like(known)
    verdict = SOUND if np.count_nonzero(known) >= FEWEST_ROWS else UNKNOWN
    audit = SeriesAudit(graph.name, graph.direction, verdict, None, [])
    if suspect.any():
        audit.verdict, audit.since_ms = SUSPECT, int(starts[suspect][0] * 1000)
        audit.evidence = {code: EXPLANATIONS[code] for code in evidence}
    if len(used := np.flatnonzero(known | suspect)):
        part = slice(used[0], used[-1] + 1)
        starts, ends, rates, suspect = starts[part], ends[part], rates[part], suspect[part]
        audit.months = _by_month(starts, ends, np.nan_to_num(rates), suspect, months)
        if draw:
            edges = np.append(starts, ends[-1])
            changes = edges[np.flatnonzero(np.diff(suspect, prepend=False, append=False))].tolist()
            spans = list(zip(changes[::2], changes[1::2], strict=True))
            audit.picture = Picture(edges.tolist(), rates.tolist(), None, spans)
    return audit


def _suspect_rows(rows: Rows) -> Flags:
    """The marks, and the pauses between them in which the traffic seems to have stayed high."""
    suspect = rows.marks & ~_lulls(rows)
    for before, after in pairwise(np.flatnonzero(suspect)):
        pause = slice(before + 1, after)
        seconds = rows.starts[after] - rows.ends[before]
        if 0 < seconds <= SHORT_PAUSE or (0 < seconds < DAY and _stayed_high(rows.means[pause])):
            suspect[pause] = rows.possible[pause]
    return suspect


def _lulls(rows: Rows) -> Flags:
    """Quieter days amid days that only a wide counter can show. Their bursts look like marks.

    So do the first days of damage, which is why a lull must be short beside the worst stretch.
    """
    seconds = rows.ends - rows.starts
    borders = np.flatnonzero(np.diff(rows.possible, prepend=False, append=False))
    stretches = [slice(*pair) for pair in borders.reshape(-1, 2)]
    worst = max((seconds[part][rows.marks[part]].sum() for part in stretches), default=0)
    lulls = np.zeros_like(rows.possible)
    for part in stretches:
        start, end = rows.starts[part][0], rows.ends[part][-1]
        if end - start < min(LONGEST_LULL, worst / 4):
            near = (rows.ends > start - LONGEST_LULL) & (rows.starts < end + LONGEST_LULL)
            lulls[part] = np.average(~rows.possible[near], weights=seconds[near]) > 1 / 4
    return lulls


def _stayed_high(means: Floats) -> bool:
    """Traffic under one wrap is idle, or sinks from 1 and climbs back. Above it, it starts at 0."""
    means = means[~np.isnan(means)]
    if not len(means) or means.mean() < 0.25:
        return False
    quarter = -(-len(means) // 4)
    return bool(min(means[:quarter].mean(), means[-quarter:].mean()) < 0.55)


def _by_month(
    starts: Floats, ends: Floats, rates: Floats, suspect: Flags, months: Months
) -> list[MonthAudit]:
    audits, time_ms = [], int(starts[0] * 1000)
    while time_ms < ends[-1] * 1000:
        period, name = months.at(time_ms)
        first, last = period.start_ms / 1000, period.end_ms / 1000
        seconds = np.clip(ends, first, last) - np.clip(starts, first, last)
        counted = round(float((seconds * rates).sum()))
        audits.append(MonthAudit(name, counted, None, None, round(float(seconds[suspect].sum()))))
        time_ms = period.end_ms
    return audits
