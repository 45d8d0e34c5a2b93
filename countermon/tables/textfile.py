"""A file or a pipe, plain or gzip, as lines that can be read any number of times."""

import gzip
import io
import os
import stat
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from countermon.errors import UserError
from countermon.text import decode_file

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"

MAX_LINE_CHARS = 65_536
"""Hundreds of times a real row. It stops a file without line ends from filling the memory."""

BLOCK_SIZE = 65_536


class TextFile:
    def __init__(self, name: str, file: IO[bytes], pipe: io.FileIO | None) -> None:
        """With `pipe`, `file` is an empty scratch file that keeps what has come so far."""
        self.name = name
        self.on_read: Callable[[int, int | None], None] | None = None
        """Told the bytes read and, if it is known, the size."""
        self.unended_line: int | None = None
        """The number of the last line if it has no line end; set before that line is given."""
        self._file, self._pipe = file, pipe
        # A log may grow while we read it. Every pass must see the same bytes.
        self._size = os.fstat(file.fileno()).st_size

    def error(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {problem}")

    def lines(self) -> Generator[str, None, None]:
        """Each line from the first, without its end. Passes do not disturb each other."""
        count, rest = 0, ""
        for block in self.blocks():
            lines = (rest + block).split("\n")
            if max(map(len, lines)) > MAX_LINE_CHARS:
                count += next(n for n, text in enumerate(lines, 1) if len(text) > MAX_LINE_CHARS)
                raise self.error(
                    count, f"longer than {MAX_LINE_CHARS:,} characters; is this a CSV file?"
                )
            rest = lines.pop()
            count += len(lines)
            yield from lines
        if rest:
            self.unended_line = count + 1
            yield rest

    def blocks(self) -> Iterator[str]:
        """The text in pieces of any length."""
        try:
            stream: Any = io.BufferedReader(_Cursor(self.read_at), BLOCK_SIZE)
            magic = stream.read(len(GZIP_MAGIC))
            stream.seek(0)
            if magic == GZIP_MAGIC:
                stream = gzip.GzipFile(fileobj=stream, mode="rb")
            with decode_file(stream, "backslashreplace", newline=None) as text:
                while block := text.read(BLOCK_SIZE):
                    yield block
        except EOFError:
            raise UserError(
                f"{self.name}: the gzip data is cut short; `zcat` recovers what is there"
            ) from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise UserError(f"{self.name}: the gzip data is damaged ({error})") from None

    def read_at(self, offset: int, count: int) -> bytes:
        if self._pipe and offset >= self._size:
            self._keep_more_of(self._pipe)
        data = os.pread(self._file.fileno(), max(0, min(count, self._size - offset)), offset)
        if self.on_read:
            self.on_read(offset + len(data), None if self._pipe else self._size)
        return data

    def _keep_more_of(self, pipe: io.FileIO) -> None:
        data = os.read(pipe.fileno(), BLOCK_SIZE)
        if not data:
            self._pipe = None
        try:
            self._size += self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise UserError(
                f"cannot keep a copy of {self.name} in {tempfile.gettempdir()}: "
                f"{error.strerror}; give a file, or set TMPDIR"
            ) from None


class _Cursor(io.RawIOBase):
    """A position of its own in shared bytes."""

    def __init__(self, read_at: Callable[[int, int], bytes]) -> None:
        self._read_at, self._offset = read_at, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (self._offset if whence == io.SEEK_CUR else 0)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._read_at(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


@contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[TextFile]:
    is_stdin = os.fspath(path) == STANDARD_INPUT
    name = "standard input" if is_stdin else os.fspath(path)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(io.FileIO(0 if is_stdin else path, closefd=not is_stdin))
        except OSError as error:
            raise UserError(f"cannot read {name}: {error.strerror}") from None
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode) and file.tell() == 0:
            yield TextFile(name, file, None)
        else:
            yield TextFile(name, stack.enter_context(tempfile.TemporaryFile()), file)
