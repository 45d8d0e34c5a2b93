"""One store or backup, read as of one moment and never written to."""

import json
import os
import sqlite3
import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from countermon.errors import UserError
from countermon.store import layout
from countermon.store.checksums import Checksums
from countermon.store.errors import DamageError
from countermon.store.flush import Flush, request_flush
from countermon.store.gap_log import MAX_GAP_AMOUNT, MAX_GAP_MS
from countermon.store.records import Incident, StoredEvent

RECENT_COLUMNS = 2 + len(layout.AMOUNTS)


class Series(NamedTuple):
    id: int
    target: str
    guest: str
    known: int
    nic: str
    name: str
    uuid: str

    @property
    def is_uplink(self) -> bool:
        return self.known == layout.UPLINK


class StoredGap(NamedTuple):
    series: int
    from_ms: int  # nobody watched from then on
    start_ms: int  # its bytes are put between these two
    end_ms: int
    max_bytes_per_second: int
    amounts: tuple[int, ...]  # in the order of `AMOUNTS`


class Name(NamedTuple):
    target: str
    guest: str
    name: str
    uuid: str
    time_ms: int


class Run(NamedTuple):
    first_commit: int
    token: str
    previous_commit_ms: int


class Dropped(NamedTuple):
    target: str
    guest: str
    events: int
    first_ms: int
    last_ms: int


class StoreReader:
    """Takes a state directory or a file, and first asks its daemon to commit.

    Every fault is a UserError that names the file.
    """

    APPLICATION_ID = layout.APPLICATION_ID

    def __init__(self, place: Path, url: str | None = None) -> None:
        """`url` is where the file came from, if it was downloaded."""
        self.path = _store_file(place)
        self.place = url or str(self.path)  # for messages
        is_live_name = self.path.name == layout.FILE_NAME
        self.flush = request_flush(self.path.parent) if is_live_name else Flush.NO_DAEMON
        # A file that is known to be damaged may be the only copy, so it is read all the same.
        self._salvage = self.path.name.startswith(layout.SET_ASIDE_PREFIX) or (
            self.path.name.endswith(layout.DAMAGED_BACKUP_SUFFIX)
        )
        self.damage: str | None = None  # the first that was passed over
        with self.reading():
            self._signature = self._sign()
            self.db, self._guarded = layout.open_read_only(self.path, self.APPLICATION_ID)
            try:
                self._checksums = Checksums(self.db, self._note_mismatch)
                (row,) = self._select("store", (str, str, int, int, int))
                self.runs = sorted(Run(*run) for run in self._select("runs", (int, str, int)))
                incidents = self._select("incidents", (int, str, int, int, int, str))
            except BaseException:
                self.close()
                raise
        self.identity: str = row[0]
        self.host: str = row[1]
        self.commits: int = row[2]
        self.committed_ms: int = row[3]
        self.kept_from_ms: int = row[4] * layout.DAY_MS
        self.began_ms = self.runs[0].previous_commit_ms if self.runs else self.committed_ms
        self.incidents = [Incident(*incident[1:]) for incident in sorted(incidents)]
        fresh = self.flush is Flush.DONE
        self.clock_ahead_ms = self.committed_ms - int(time.time() * 1000) if fresh else 0

    def _note_mismatch(self, problem: str) -> None:
        if not self._salvage:
            raise DamageError(problem)
        self.damage = self.damage or problem

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, DamageError) as error:
            if hasattr(self, "db"):
                self.confirm_unchanged()
            if layout.is_damage(error):
                raise UserError(f"{self.place} is damaged, or is not a store: {error}") from None
            raise UserError(f"cannot read {self.place}: {error}") from None
        except OSError as error:
            raise UserError(f"cannot read {self.place}: {error.strerror}") from None

    def confirm_unchanged(self) -> None:
        """A file that no daemon had open is read without locks, so one may have come since."""
        if not self._guarded and self._sign() != self._signature:
            raise UserError(f"{self.place} changed while it was read; run the command again")

    def set_aside(self) -> str | None:
        """The name of the latest damaged file that this store may have replaced."""
        is_live = self.path.name == layout.FILE_NAME
        files = self.path.parent.glob(f"{layout.SET_ASIDE_PREFIX}*.db") if is_live else ()
        return max((file.name for file in files), default=None)

    def series(self) -> list[Series]:
        """One that was written without a name, as in format 1, has its key's latest."""
        latest = {name[:2]: name for name in self.names()}
        found = []
        for row in self._select("series", (int, str, str, int, str, str, str)):
            series = Series(*row)
            if series.known and not series.name and (name := latest.get(row[1:3])):
                series = series._replace(name=name.name, uuid=name.uuid)
            found.append(series)
        return sorted(found)

    def gaps(self) -> list[StoredGap]:
        rows = self._select("gaps", (int,) * (8 + len(layout.AMOUNTS)))
        gaps = [StoredGap._make((*row[1:6], row[8:])) for row in sorted(rows)]
        with self.reading():
            for gap in gaps:
                in_order = gap.end_ms - MAX_GAP_MS <= gap.from_ms <= gap.start_ms <= gap.end_ms
                if not (in_order and 0 <= min(gap.amounts) <= max(gap.amounts) <= MAX_GAP_AMOUNT):
                    raise DamageError("a gap is out of range")
        return gaps

    def names(self) -> list[Name]:
        return sorted(Name(*row) for row in self._select("names", (str, str, str, str, int)))

    def dropped_events(self) -> list[Dropped]:
        rows = self._select("dropped_events", (str, str, int, int, int))
        return sorted(Dropped(*row) for row in rows)

    def recent(self) -> "array[int]":
        """Row after row: the series, a time in the slot, and `AMOUNTS`. Call it under `reading`."""
        try:
            return array("Q", chain.from_iterable(self._checksums.rows("recent")))
        except (TypeError, OverflowError):
            raise DamageError("an amount of usage is out of range") from None

    def days(self, series: int, first_day: int, last_day: int) -> list[tuple[Any, ...]]:
        """The day, and a packed cell for each of `AMOUNTS`. Call it under `reading`."""
        return self._checksums.days(series, first_day, last_day)

    def first_ms(self) -> int:
        """A time at or before all of its usage and events."""
        times = [self.committed_ms, *(event[1] for event in self._events())]
        times += [gap.start_ms for gap in self.gaps()]
        with self.reading():
            times += self.recent()[1::RECENT_COLUMNS]
            if (day := self._checksums.first_day()) is not None:
                times.append(day * layout.DAY_MS)
        return min(times)

    def events(self, start_ms: int, end_ms: int) -> list[StoredEvent]:
        rows = sorted(row for row in self._events() if start_ms <= row[1] < end_ms)
        with self.reading():
            return [StoredEvent._make((*row[1:-2], *_raw_values(row[-2]), row[-1])) for row in rows]

    def _events(self) -> list[tuple[Any, ...]]:
        return self._select("events", (int, int, str, str, str, str, str, int, str, str))

    def _select(self, table: str, types: tuple[type, ...]) -> list[tuple[Any, ...]]:
        with self.reading():
            rows = list(self._checksums.rows(table))
            if any(tuple(map(type, row)) != types for row in rows):
                raise DamageError("a value has the wrong type")
        return rows

    def _sign(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _raw_values(text: str) -> tuple[dict[str, int], dict[str, int]]:
    try:
        before, after = json.loads(text)
        return dict(before), dict(after)
    except (ValueError, TypeError, RecursionError):
        raise DamageError("an event's raw values cannot be read") from None


def _store_file(place: Path) -> Path:
    try:
        path = place / layout.FILE_NAME if place.is_dir() else place
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"there is no store at {place}; `countermon run` makes one, "
            "and --state.dir names its directory or a backup file"
        ) from None
    except PermissionError:
        raise UserError(f"no permission to read {place}; run this as root") from None
    if not path.is_file():
        raise UserError(f"{path} is not a regular file")
    # SQLite looks for the log beside the real file.
    return Path(os.path.realpath(path)) if path.is_symlink() else path
