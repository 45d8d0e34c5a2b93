"""Follows the file in which the root helper hands the mapping over."""

import logging
import os
import stat
from pathlib import Path

from countermon.guests.mapping import MAX_BYTES, boot_id_of
from countermon.text import decode_file

log = logging.getLogger(__name__)


class MappingFile:
    """Never raises. A missing file is normal; any other problem is logged once."""

    def __init__(self, path: Path, boot_id: str | None) -> None:
        self._path = path
        self._boot_id = boot_id
        self._seen: tuple[int, ...] | None = None
        self._problem: str | None = None

    def changed_text(self) -> str | None:
        """The file's text if it is new since the last call, at the price of one stat if not."""
        try:
            status = os.stat(self._path)
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if version == self._seen:
                return None
            text = self._read(status)
        except FileNotFoundError:
            return None
        except OSError as error:
            self._ignore(error.strerror or str(error))  # It may pass, so the next call tries again.
            return None
        self._seen = version
        return text

    def _read(self, status: os.stat_result) -> str | None:
        if not stat.S_ISREG(status.st_mode):
            self._ignore("it is not a plain file")  # Opening a pipe would stall the poll.
            return None
        if status.st_size > MAX_BYTES:
            self._ignore(f"it is over {MAX_BYTES >> 20} MiB")
            return None
        with open(self._path, "rb") as file, decode_file(file, "replace") as decoded:
            text = decoded.read(MAX_BYTES)
        if self._boot_id and boot_id_of(text) not in (None, self._boot_id):
            self._ignore("it was written in another boot; is countermon-guests running?")
            return None
        self._problem = None
        return text

    def _ignore(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("ignoring the guest mapping %s: %s", self._path, problem)
        self._problem = problem
