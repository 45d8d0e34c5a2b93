"""Deletes old usage and events without trusting the clock.

Age is counted in dates on which the daemon ran, and rows are deleted in the order they were
written. A clock that jumps ten years, either way, thus ages the store by one day.
"""

import sqlite3

from countermon.store.checksums import Checksums
from countermon.store.layout import DAY_MS

DAYS_PER_MONTH = 31
_SHRINK_AT_FREE_SHARE = 0.25
"""Below this, free pages are soon used again, and moving them is a wasted write."""


def kept_days(retention_months: int) -> int:
    """That many whole months, and the current one."""
    return DAYS_PER_MONTH * (retention_months + 1)


def prune_on_new_day(
    db: sqlite3.Connection, checksums: Checksums, now_ms: int, retention_months: int
) -> bool:
    """Call before a commit's own rows are written. True if series may have been deleted."""
    today = now_ms // DAY_MS
    if db.execute("SELECT 1 FROM run_days WHERE day = ?", (today,)).fetchone():
        return False
    checksums.check()  # damage must not decide what is deleted
    db.execute(
        "INSERT INTO run_days VALUES (NULL, ?, (SELECT ifnull(max(id), 0) FROM days),"
        " (SELECT ifnull(max(id), 0) FROM events))",
        (today,),
    )
    edge = db.execute(
        "SELECT id, day, last_days_id, last_event_id FROM run_days ORDER BY id DESC"
        " LIMIT 2 OFFSET ?",
        (kept_days(retention_months),),
    ).fetchall()
    if len(edge) == 2:
        (oldest_id, oldest_day, last_days_id, last_event_id), (_, expired_day, _, _) = edge
        kept_from_day = min(oldest_day, expired_day + 1)
        db.execute("DELETE FROM days WHERE id <= ?", (last_days_id,))
        db.execute("DELETE FROM events WHERE id <= ?", (last_event_id,))
        db.execute("DELETE FROM gaps WHERE run_day < ?", (oldest_id,))
        db.execute("DELETE FROM run_days WHERE id < ?", (oldest_id,))
        db.execute("DELETE FROM dropped_events WHERE last_ms < ?", (kept_from_day * DAY_MS,))
        db.execute("UPDATE store SET kept_from_day = ?", (kept_from_day,))
        _delete_unused(db, kept_from_day * DAY_MS)
        _shrink(db)
        return True
    return False


def _delete_unused(db: sqlite3.Connection, before_ms: int) -> None:
    db.execute(
        "DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM days WHERE days.series = series.id)"
        " AND id NOT IN (SELECT series FROM recent UNION SELECT series FROM gaps)"
    )
    db.execute(
        "DELETE FROM names WHERE time_ms < ? AND NOT EXISTS (SELECT 1 FROM series"
        " WHERE series.target = names.target AND series.guest = names.guest)",
        (before_ms,),
    )


def _shrink(db: sqlite3.Connection) -> None:
    (free,) = db.execute("PRAGMA freelist_count").fetchone()
    (pages,) = db.execute("PRAGMA page_count").fetchone()
    if free > pages * _SHRINK_AT_FREE_SHARE:
        # Python's sqlite3 takes one step of this pragma, which frees one page.
        for _ in range(free):
            db.execute("PRAGMA incremental_vacuum(1)").fetchall()
