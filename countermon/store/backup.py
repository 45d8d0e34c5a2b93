"""A checked copy of a store in one file, which appears whole or not at all."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from countermon.errors import UserError
from countermon.store import layout
from countermon.store.checksums import Checksums
from countermon.store.errors import DamageError
from countermon.store.files import checked_state
from countermon.store.packing import checked, inflate
from countermon.store.reader import StoreReader
from countermon.store.usage_log import check_recent


def write_backup(store: StoreReader, destination: Path) -> None:
    try:
        destination = Path(os.path.realpath(destination))
        _refuse_to_destroy(store, destination)
        with tempfile.TemporaryDirectory(prefix=".countermon-", dir=destination.parent) as folder:
            draft = Path(folder, layout.FILE_NAME)
            draft.touch(store.path.stat().st_mode & 0o644 | 0o600)
            damage = _copy(store, draft)
            store.confirm_unchanged()
            if damage:  # it must not replace a good backup, and may be the best copy there is
                destination = layout.sibling(destination, layout.DAMAGED_BACKUP_SUFFIX)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(destination)
        layout.sync_directory(destination.parent)
    except OSError as error:
        raise UserError(f"cannot write {destination}: {error.strerror}") from None
    except sqlite3.Error as error:
        raise UserError(f"cannot copy {store.place} to {destination}: {error}") from None
    if damage:
        raise UserError(f"{store.place} is damaged ({damage}); its copy is {destination}")


def _refuse_to_destroy(store: StoreReader, destination: Path) -> None:
    own = os.path.realpath(store.path)
    if str(destination) in (own, f"{own}-wal", f"{own}-shm", f"{own}-journal"):
        raise UserError(f"{destination} is the store itself; name another file")
    if not destination.exists():
        return
    if not destination.is_file():
        raise UserError(f"{destination} is not a regular file; name the backup's own file")
    if destination.stat().st_size and not _is_backup(destination):
        raise UserError(f"{destination} exists and is not a backup, so it is left as it is")


def _is_backup(path: Path) -> bool:
    try:
        layout.open_read_only(path)[0].close()
        return not layout.uses_wal(path)
    except (sqlite3.Error, DamageError):
        return False


def _copy(store: StoreReader, draft: Path) -> str | None:
    """Returns what is wrong with the copy, if anything."""
    with closing(layout.connect(draft, "mode=rw")) as copy:
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")  # no shared memory, which NFS lacks
        store.db.backup(copy)
        copy.execute("SELECT 1 FROM store").fetchall()  # SQLite now sees the copied mode
        copy.execute("PRAGMA journal_mode = DELETE").fetchall()
        try:
            layout.check_pages(copy)
            checksums = Checksums(copy)
            checksums.check()
            checksums.check_days()
            checked_state(copy)
            check_recent(copy)
            for cells in copy.execute(f"SELECT {layout.AMOUNT_COLUMNS} FROM days"):
                for cell in cells:
                    (checked if isinstance(cell, int) else inflate)(cell)
        except (sqlite3.Error, DamageError) as error:
            if not layout.is_damage(error):
                raise
            return str(error)
    return None
