"""MRTG's log: a line of raw counters, then rates from the newest back to the oldest."""

import re
from collections.abc import Iterable

import numpy as np

from countermon.errors import UserError
from countermon.history.graphs.graph import LAST_SECOND, Graph

STEP = 300
"""MRTG keeps rows of five minutes, whatever its Interval."""

MAX_ROWS = 100_000
"""MRTG writes about 2,540."""

_COUNTERS = re.compile(r"([0-9]{1,10})\s+(-1|[0-9]{1,20})\s+(-1|[0-9]{1,20})")
_RATES = re.compile(r"[0-9]{1,10}(\s+[0-9]{1,20}){4}")


def read_log(name: str, lines: Iterable[str]) -> list[Graph]:
    counters, rows = _parse(lines)
    table = np.array(rows[::-1], dtype=float)
    # The oldest row has no start. A new log is filled with zeros for the time before it.
    used = np.flatnonzero(table[1:, 1:].any(axis=1))
    table = table[used[0] if len(used) else 0 :]
    starts, ends = table[:-1, 0], table[1:, 0]
    polls = np.maximum(np.round((ends - starts) / STEP), 1)
    return [
        Graph(name, way, STEP, starts, ends, polls, table[1:, 1 + side], table[1:, 3 + side], last)
        for side, (way, last) in enumerate(zip(("rx", "tx"), counters, strict=True))
    ]


def _parse(lines: Iterable[str]) -> tuple[list[int | None], list[list[int]]]:
    counters: list[int | None] = []
    rows: list[list[int]] = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if not counters:
            if not (match := _COUNTERS.fullmatch(line)):
                raise UserError(
                    "this is no RRD file, XML dump or MRTG log; a log of readings is for `analyze`"
                )
            counters = [None if text == "-1" else int(text) for text in match.groups()[1:]]
            continue
        if not _RATES.fullmatch(line):
            raise UserError(f"line {number}: an MRTG log has a time and four whole rates here")
        row = list(map(int, line.split()))
        if row[0] > (rows[-1][0] if rows else LAST_SECOND):
            raise UserError(f"line {number}: the times of an MRTG log must fall from line to line")
        if not rows or row[0] < rows[-1][0]:  # a poll on the very boundary is written twice
            rows.append(row)
        if len(rows) > MAX_ROWS:
            raise UserError(f"it has over {MAX_ROWS:,} rows, which no MRTG log has")
    if len(rows) < 2:
        raise UserError("it holds no rates")
    return counters, rows
