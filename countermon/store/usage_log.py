"""Writes usage. A commit appends to `recent`; every few hours those rows are packed into `days`.

Both tables hold amounts to be added, so a slot may have any number of rows in `recent` and a
share in `days` as well. Appending touches few pages, which is what keeps flash writes low.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import add, sub

from countermon.store import gap_log
from countermon.store.checksums import Checksums
from countermon.store.errors import DamageError
from countermon.store.layout import (
    AMOUNT_COLUMNS,
    AMOUNTS,
    COVERED,
    DAY_MS,
    DAY_SLOTS,
    SLOT_MS,
    UPLINK,
    storable,
)
from countermon.store.packing import MAX_AMOUNT, pack, unpack
from countermon.store.records import Claim, Span

PACK_AFTER_MS = 6 * 3_600_000
"""Longer makes reports read more loose rows; shorter rewrites each day more often."""

PACK_AFTER_ROWS = 100_000
"""The same limit for a host with very many interfaces, or very frequent reports."""

LOOSE_MS = 15 * 60_000
"""The newest rows stay unpacked, so that a late name claims them to the millisecond."""

CLAIM_SLACK_MS = 1000
"""Rounding between the daemon's two clocks, when coverage is compared with wall time."""

Day = list[list[int]]
"""For each of `AMOUNTS`, its 288 slots."""

_PACK_PASSES, _FEW_SERIES = 10, 100
"""Sorting all rows at once would leave a daemon with 1000 guests some megabytes larger."""

_MARKS = ", ".join("?" * (2 + len(AMOUNTS)))
_CAPS = (SLOT_MS, *[MAX_AMOUNT] * (len(AMOUNTS) - 1))
_NOTHING = (0,) * len(AMOUNTS)
_IN_RANGE = " AND ".join(
    f"typeof({name}) = 'integer' AND {name} >= 0" for name in ("series", "time_ms", *AMOUNTS)
)


class UsageLog:
    """For use inside the writer's transaction. Make a new one after a rollback."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._series: dict[tuple[str | int, ...], int] = {}

    def add(self, spans: Iterable[Span]) -> None:
        watched, gaps = [], []
        for span in spans:
            if span.gap_from_ms is None:
                watched.append((self._series_of(span), span.start_ms, span.end_ms, _amounts(span)))
            else:
                gaps.append((self._series_of(span), span, _amounts(span)))
        self._add_to_slots(watched)
        if gaps:
            gap_log.add_gaps(self._db, gaps, is_open=False)
            surplus = gap_log.take_surplus(self._db)
            self._add_to_slots((row[0], row[1], row[2], row[3:]) for row in surplus)

    def replace_open_gaps(self, spans: Iterable[Span]) -> None:
        gaps = [(self._series_of(span), span, _amounts(span)) for span in spans]
        self._db.execute("DELETE FROM gaps WHERE is_open")
        gap_log.add_gaps(self._db, gaps, is_open=True)

    def _add_to_slots(self, spans: Iterable[tuple[int, int, int, tuple[int, ...]]]) -> None:
        rows: list[tuple[int, ...]] = []
        for series, start_ms, end_ms, amounts in spans:
            end = max(end_ms, 0)
            start = min(max(start_ms, end - gap_log.MAX_GAP_MS, 0), end)
            if end <= start - start % SLOT_MS + SLOT_MS:
                if max(amounts) > SLOT_MS:
                    amounts = tuple(map(min, amounts, _CAPS))
                rows.append((series, (start + end) // 2, *amounts))
            elif end - start <= LOOSE_MS:
                edges = _edges(start, end, SLOT_MS)
                shares = zip(*(_split(amount, edges) for amount in amounts), strict=True)
                for (left, right), share in zip(pairwise(edges), shares, strict=True):
                    rows.append((series, (left + right) // 2, *map(min, share, _CAPS)))
            else:
                for day, usage in _spread(amounts, start, end):
                    self._add_day(series, day, usage)
        self._db.executemany(
            f"INSERT INTO recent (series, time_ms, {AMOUNT_COLUMNS}) VALUES ({_MARKS})", rows
        )

    def claim(self, claims: Sequence[Claim]) -> None:
        """Move usage from interface names to the guests that turned out to own them."""
        heirs: dict[int, list[tuple[Claim, int]]] = defaultdict(list)
        for claim in claims:
            unnamed = self._db.execute(
                "SELECT id FROM series WHERE target = ? AND guest = ? AND known = 0",
                (storable(claim.target), storable(claim.device)),
            ).fetchall()
            for (series,) in unnamed:
                who = claim.guest, True, claim.nic, claim.name, claim.uuid
                heir = self._series_id(claim.target, *who)
                heirs[series].append((claim, heir))
                self._claim_days(series, heir, claim.since_ms, claim.until_ms)
        if not heirs:
            return
        gap_log.claim_gaps(self._db, heirs)
        # One scan for all claims: an index on `recent` would cost writes at every commit.
        moves = []
        for row, series, time_ms in self._db.execute(
            f"SELECT id, series, time_ms FROM recent WHERE time_ms >= ? AND {_IN_RANGE}",
            (min(claim.since_ms for claim in claims),),
        ):
            for claim, heir in heirs.get(series, ()):
                if claim.since_ms <= time_ms <= claim.until_ms:
                    moves.append((heir, row))
                    break
        self._db.executemany("UPDATE recent SET series = ? WHERE id = ?", moves)

    def pack_if_due(self, checksums: Checksums) -> None:
        ends = [
            self._db.execute(f"SELECT id, time_ms FROM recent ORDER BY id {way} LIMIT 1").fetchone()
            for way in ("ASC", "DESC")
        ]
        if ends[0] is None:
            return
        (first_id, first_ms), (last_id, last_ms) = ends
        if not isinstance(first_ms, int) or not isinstance(last_ms, int):
            raise DamageError("a time of usage has the wrong type")
        if last_id - first_id >= PACK_AFTER_ROWS:
            self._pack(checksums, "1")
        elif abs(last_ms - first_ms) >= PACK_AFTER_MS:
            loose = f"{last_ms - LOOSE_MS} AND {last_ms + LOOSE_MS}"
            self._pack(checksums, f"time_ms NOT BETWEEN {loose}")

    def forget_series(self) -> None:
        """Drop the cached ids: the series may be gone, and churn must not grow the cache."""
        self._series.clear()

    def _pack(self, checksums: Checksums, chosen: str) -> None:
        checksums.check("recent")  # or its damage would get a good checksum in `days`
        check_recent(self._db)
        series = sorted(row[0] for row in self._db.execute("SELECT DISTINCT series FROM recent"))
        step = max(len(series) // _PACK_PASSES, _FEW_SERIES)
        for first in range(0, len(series), step):
            last = min(first + step, len(series)) - 1
            self._pack_rows(f"series BETWEEN {series[first]} AND {series[last]} AND {chosen}")
        self._db.execute(f"DELETE FROM recent WHERE {chosen}")
        self.forget_series()

    def _pack_rows(self, chosen: str) -> None:
        rows = self._db.execute(
            f"SELECT series, time_ms / {DAY_MS}, time_ms % {DAY_MS} / {SLOT_MS}, {AMOUNT_COLUMNS}"
            f" FROM recent WHERE {chosen} ORDER BY 2, 1"
        )
        for (series, day), group in groupby(rows, lambda row: row[:2]):
            _, _, slots, *columns = zip(*group, strict=True)
            usage = _empty_day()
            for totals, column in zip(usage, columns, strict=True):
                if any(column):
                    for slot, amount in zip(slots, column, strict=True):
                        totals[slot] += amount
            self._add_day(series, day, usage)

    def _claim_days(self, series: int, heir: int, since_ms: int, until_ms: int) -> None:
        days = self._db.execute(
            "SELECT day FROM days WHERE series = ? AND day BETWEEN ? AND ?",
            (series, since_ms // DAY_MS, until_ms // DAY_MS),
        ).fetchall()
        for (day,) in days:
            usage = self._read_day(series, day) or _empty_day()
            first, into_ms = divmod(max(since_ms - day * DAY_MS, 0), SLOT_MS)
            if usage[COVERED][first] > SLOT_MS - into_ms + CLAIM_SLACK_MS:
                first += 1  # an earlier owner of the name shares this slot
            last, into_ms = divmod(min(until_ms - day * DAY_MS, DAY_MS - 1), SLOT_MS)
            if usage[COVERED][last] > into_ms + CLAIM_SLACK_MS:
                last -= 1  # or a later one
            theirs = [[n * (first <= slot <= last) for slot, n in enumerate(c)] for c in usage]
            self._add_day(heir, day, theirs)
            self._write_day(
                series, day, [list(map(sub, *pair)) for pair in zip(usage, theirs, strict=True)]
            )

    def _series_of(self, span: Span) -> int:
        known = UPLINK if span.uplink else span.known
        return self._series_id(span.target, span.guest, known, span.nic, span.name, span.uuid)

    def _series_id(self, *key: str | int) -> int:
        """The key is the target, the guest, whether it is known, the NIC, the name and the UUID."""
        series = self._series.get(key)
        if series is None:
            cells = [storable(cell) if isinstance(cell, str) else cell for cell in key]
            self._db.execute("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?, ?, ?, ?)", cells)
            row = self._db.execute(
                "SELECT id FROM series"
                " WHERE (target, guest, known, nic, name, uuid) = (?, ?, ?, ?, ?, ?)",
                cells,
            ).fetchone()
            if row is None:
                raise DamageError("the index of guests is out of order")
            series = self._series[key] = row[0]
        return series

    def _read_day(self, series: int, day: int) -> Day | None:
        cells = self._db.execute(
            f"SELECT {AMOUNT_COLUMNS} FROM days WHERE series = ? AND day = ?", (series, day)
        ).fetchone()
        return None if cells is None else [unpack(cell) for cell in cells]

    def _add_day(self, series: int, day: int, usage: Day) -> None:
        stored = self._read_day(series, day)
        if stored:
            usage = [
                list(map(add, old, new)) if any(new) else old
                for old, new in zip(stored, usage, strict=True)
            ]
        self._write_day(series, day, usage)

    def _write_day(self, series: int, day: int, usage: Day) -> None:
        cells = [
            pack(column if max(column) <= cap else [min(value, cap) for value in column])
            if any(column)
            else 0
            for column, cap in zip(usage, _CAPS, strict=True)
        ]
        if tuple(cells) == _NOTHING:
            self._db.execute("DELETE FROM days WHERE series = ? AND day = ?", (series, day))
        else:
            # REPLACE gives the row a new id, which retention takes for its age.
            self._db.execute(
                f"REPLACE INTO days (series, day, {AMOUNT_COLUMNS}) VALUES ({_MARKS})",
                (series, day, *cells),
            )


def check_recent(db: sqlite3.Connection) -> None:
    if db.execute(f"SELECT 1 FROM recent WHERE NOT ({_IN_RANGE}) LIMIT 1").fetchone():
        raise DamageError("an amount of usage is out of range")


def _amounts(span: Span) -> tuple[int, ...]:
    """In the order of `AMOUNTS`."""
    amounts = (
        span.covered_ms,
        span.sent,
        span.received,
        span.sent_probably_missed,
        span.received_probably_missed,
        span.sent_possibly_missed - span.sent_probably_missed,
        span.received_possibly_missed - span.received_probably_missed,
    )
    return amounts if min(amounts) >= 0 else tuple(max(amount, 0) for amount in amounts)


def _empty_day() -> Day:
    return [[0] * DAY_SLOTS for _ in AMOUNTS]


def _edges(start: int, end: int, step: int) -> list[int]:
    return [start, *range(start - start % step + step, end, step), end]


def _split(amount: int, edges: Sequence[int]) -> list[int]:
    """Shares by time. Rounding the running sum, not each share, makes them add up exactly."""
    if not amount:
        return [0] * (len(edges) - 1)
    start, length = edges[0], edges[-1] - edges[0]
    running = [amount * (edge - start) // length for edge in edges]
    return list(map(sub, running[1:], running))


def _spread(amounts: Sequence[int], start: int, end: int) -> Iterator[tuple[int, Day]]:
    midnights = _edges(start, end, DAY_MS)
    daily = zip(*(_split(amount, midnights) for amount in amounts), strict=True)
    for (left, right), shares in zip(pairwise(midnights), daily, strict=True):
        edges = _edges(left, right, SLOT_MS)
        before = [0] * (left % DAY_MS // SLOT_MS)
        after = [0] * (DAY_SLOTS - len(before) - len(edges) + 1)
        yield left // DAY_MS, [before + _split(share, edges) + after for share in shares]
