"""Writes gaps: what a NIC moved while nobody watched. Reports spread them over their slots."""

import sqlite3
from collections.abc import Iterable, Sequence

from countermon.store.errors import DamageError
from countermon.store.layout import AMOUNT_COLUMNS, AMOUNTS, DAY_MS
from countermon.store.records import Claim, Span

MAX_GAPS = 100_000
"""A hundred outages of 1000 guests. Every report reads them all."""

MAX_GAP_MS = 400 * DAY_MS
"""A longer one is a wrong clock. Its bytes are kept, in the last 400 days."""

MAX_GAP_AMOUNT = 2**60
"""Leaves room to add them up in 64 bits."""

_TRIM_TO = 0.9


def add_gaps(
    db: sqlite3.Connection, gaps: Iterable[tuple[int, Span, Sequence[int]]], is_open: bool
) -> None:
    """Each is a series, its span, and `AMOUNTS`."""
    rows = []
    for series, span, amounts in gaps:
        end = max(span.end_ms, 0)
        start = min(max(span.start_ms, end - MAX_GAP_MS, 0), end)
        since = min(max(span.gap_from_ms or 0, end - MAX_GAP_MS, 0), start)
        rate, *amounts = (min(n, MAX_GAP_AMOUNT) for n in (span.max_bytes_per_second, *amounts))
        rows.append((series, since, start, end, rate, is_open, *amounts))
    db.executemany(
        "INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?,"
        f" (SELECT ifnull(max(id), 0) FROM run_days), {', '.join('?' * len(AMOUNTS))})",
        rows,
    )


def claim_gaps(db: sqlite3.Connection, heirs: dict[int, list[tuple[Claim, int]]]) -> None:
    """`heirs` has the claims on each series, with the series that each gives to."""
    moves = []
    for row, series, start_ms in db.execute("SELECT id, series, start_ms FROM gaps"):
        for claim, heir in heirs.get(series, ()):
            if isinstance(start_ms, int) and claim.since_ms <= start_ms <= claim.until_ms:
                moves.append((heir, row))
                break
    db.executemany("UPDATE gaps SET series = ? WHERE id = ?", moves)


def take_surplus(db: sqlite3.Connection) -> list[tuple[int, ...]]:
    """Past the limit, take out the shortest. Each is a series, a start, an end and `AMOUNTS`."""
    (count,) = db.execute("SELECT count(*) FROM gaps").fetchone()
    if count <= MAX_GAPS:
        return []
    rows = db.execute(
        f"SELECT id, series, start_ms, end_ms, {AMOUNT_COLUMNS} FROM gaps WHERE NOT is_open"
        " ORDER BY end_ms - from_ms, id LIMIT ?",
        (count - int(MAX_GAPS * _TRIM_TO),),
    ).fetchall()
    if not all(isinstance(cell, int) for row in rows for cell in row):
        raise DamageError("a gap has the wrong type")
    db.executemany("DELETE FROM gaps WHERE id = ?", (row[:1] for row in rows))
    return [row[1:] for row in rows]
