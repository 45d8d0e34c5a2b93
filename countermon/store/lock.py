"""One daemon per state directory."""

import fcntl
import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from countermon.errors import UserError
from countermon.store.errors import StoreError

_FLOCK = struct.Struct("hhqqi0q")
"""The kernel's: type, whence, start, length and process id."""


def make_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UserError(f"the state directory {directory} is not a directory") from None
    except OSError as error:
        raise StoreError(f"cannot create {directory}: {error.strerror}") from error


class DirectoryLock:
    """Held until `close` or the end of the process. Creates the directory.

    Raises UserError if another daemon holds it, and StoreError if it cannot be made or opened.
    The directory itself is locked, so there is nothing to write and nothing to go stale.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._descriptor: int | None = None
        self._parent: int | None = None
        try:
            self.renew()
        except BaseException:
            self.close()
            raise

    def is_held(self) -> bool:
        """False once the directory has been deleted or replaced."""
        with suppress(OSError):
            if self._descriptor is not None:
                return os.path.samestat(os.fstat(self._descriptor), self._directory.stat())
        return False

    def renew(self) -> None:
        """Lock whatever directory has the name now."""
        make_directory(self._directory)
        self.close()
        try:
            self._reserve_name()
            descriptor = os.open(self._directory, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(descriptor)
                raise
            self._descriptor = descriptor
        except BlockingIOError:
            raise UserError(
                f"the state directory {self._directory} is in use by another countermon; "
                "give each daemon its own --state.dir"
            ) from None
        except OSError as error:
            raise StoreError(f"cannot lock {self._directory}: {error.strerror}") from error

    def _reserve_name(self) -> None:
        """Lock a byte of the parent too, which still holds if the directory is deleted.

        A directory takes only shared locks of this kind, so we ask whether anyone else has one.
        """
        real = Path(os.path.realpath(self._directory))
        offset = zlib.crc32(os.fsencode(real.name)) >> 1
        try:
            self._parent = os.open(real.parent, os.O_RDONLY | os.O_DIRECTORY)
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
            held = _FLOCK.unpack(fcntl.fcntl(self._parent, fcntl.F_GETLK, question))[0]
            if held == fcntl.F_UNLCK:
                fcntl.lockf(self._parent, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, offset)
        except OSError:
            return  # the directory's own lock is enough while it exists
        if held != fcntl.F_UNLCK:
            raise BlockingIOError

    def close(self) -> None:
        for descriptor in (self._descriptor, self._parent):
            if descriptor is not None:
                os.close(descriptor)
        self._descriptor = self._parent = None

    def __enter__(self) -> "DirectoryLock":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
