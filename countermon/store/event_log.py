"""Writes events, bounded so that whoever floods the log loses only their own evidence."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from countermon.store.layout import storable
from countermon.store.records import Claim, StoredEvent

MAX_PER_BATCH = 50
"""Of one kind for one guest or device: bounds what a flood writes to flash in five minutes."""

MAX_PER_SUBJECT = 500
"""Of one kind for one guest or device: a reboot a day for the default retention, and more."""

MAX_EVENTS = 100_000
"""About 40 MB."""

_TRIM_TO = 0.95
"""Making room is slow, so it makes enough for a while."""

MAX_MESSAGE_CHARACTERS = 1000


def add_events(db: sqlite3.Connection, events: Sequence[StoredEvent]) -> None:
    if not events:
        return
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        groups[_subject(event)].append(index)
    kept: list[int] = []
    half = MAX_PER_BATCH // 2
    for (target, guest, *_), indexes in groups.items():
        middle = indexes[half:-half]  # how a flood began and ended says the most
        if middle:
            _note_dropped(db, [(target, guest, events[index].time_ms) for index in middle])
            del indexes[half:-half]
        kept += indexes
    db.executemany(
        "INSERT INTO events (target, guest, subject, kind, device, time_ms, message, elapsed_ms,"
        " raw, uuid) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (_row(events[index]) for index in sorted(kept)),
    )
    for subject in groups:
        same = "target = ? AND guest = ? AND subject = ? AND kind = ?"
        _keep_newest(db, MAX_PER_SUBJECT, same, subject)
    if _count(db) > MAX_EVENTS:
        _make_room(db)


def claim_events(db: sqlite3.Connection, claims: Iterable[Claim]) -> None:
    db.executemany(
        "UPDATE events SET guest = ?1, subject = ?1, uuid = ?2"
        " WHERE target = ?3 AND guest = '' AND subject = ?4 AND time_ms BETWEEN ?5 AND ?6",
        (
            (*map(storable, (c.guest, c.uuid, c.target, c.device)), c.since_ms, c.until_ms)
            for c in claims
        ),
    )


def _subject(event: StoredEvent) -> tuple[str, ...]:
    """A guest is one subject whatever its interfaces are called, or rebooting would free it."""
    return tuple(
        map(storable, (event.target, event.guest, event.guest or event.device, event.kind))
    )


def _row(event: StoredEvent) -> tuple[str | int, ...]:
    # JSON, because raw values reach 2^64 and SQLite's integers stop at 2^63.
    raw = json.dumps([event.before, event.after], separators=(",", ":"))
    message = storable(event.message[:MAX_MESSAGE_CHARACTERS])
    rest = event.time_ms, message, event.elapsed_ms, raw, storable(event.uuid)
    return (*_subject(event), storable(event.device), *rest)


def _count(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM events").fetchone()[0])


def _make_room(db: sqlite3.Connection) -> None:
    """Cut the longest logs to one length. Interfaces without a guest count as one party."""
    room = int(MAX_EVENTS * _TRIM_TO)
    parties = db.execute("SELECT target, guest, count(*) FROM events GROUP BY 1, 2").fetchall()
    left, share = room, 1
    for done, size in enumerate(sorted(size for *_, size in parties)):
        share = max(left // (len(parties) - done), 1)
        if size > share:
            break
        left -= size
    for target, guest, size in parties:
        if size > share:
            _keep_newest(db, share, "target = ? AND guest = ?", (target, guest))
    if _count(db) > room:  # more parties than room
        _keep_newest(db, room, "1", ())


def _keep_newest(db: sqlite3.Connection, count: int, where: str, values: Sequence[str]) -> None:
    doomed = db.execute(
        f"SELECT id, target, guest, time_ms FROM events WHERE {where}"
        f" ORDER BY id DESC LIMIT -1 OFFSET {count}",
        values,
    ).fetchall()
    if doomed:
        db.executemany("DELETE FROM events WHERE id = ?", (row[:1] for row in doomed))
        _note_dropped(db, [row[1:] for row in doomed])


def _note_dropped(db: sqlite3.Connection, events: Iterable[tuple[str, str, int]]) -> None:
    db.executemany(
        "INSERT INTO dropped_events VALUES (?1, ?2, ?4, ?3, ?3) ON CONFLICT (target, guest)"
        " DO UPDATE SET count = count + ?4, first_ms = min(first_ms, ?3),"
        " last_ms = max(last_ms, ?3)",
        ((*event, count) for event, count in Counter(events).items()),
    )
