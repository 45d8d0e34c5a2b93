"""Reading a small file that the user named, whatever it turns out to be."""

import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from countermon.errors import UserError
from countermon.text import decode_file

MAX_LIST_BYTES = 1 << 20


def open_limited(path: Path, max_bytes: int) -> io.TextIOWrapper:
    """Reading the result raises UnicodeDecodeError at a byte that is not text."""
    return decode_file(io.BytesIO(read_limited(path, max_bytes)), "strict")


def read_limited(path: Path, max_bytes: int) -> bytes:
    try:
        # Opening a pipe that has no writer would wait for ever.
        with open(path, "rb", opener=lambda name, how: os.open(name, how | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            data = file.read(max_bytes + 1)
            is_pipe = stat.S_ISFIFO(os.fstat(file.fileno()).st_mode)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise UserError(f"{path} is larger than the limit of {max_bytes // 1024} KiB")
    if is_pipe and not data:
        raise UserError(f"cannot read {path}: it is a pipe with nothing in it")
    return data


def listed_in(file: Path) -> Iterator[tuple[str, str]]:
    """Each entry of a file with one a line and # comments, and its place for an error."""
    try:
        lines = open_limited(file, MAX_LIST_BYTES).read().splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{file} is not text in UTF-8 or UTF-16") from None
    for number, line in enumerate(lines, 1):
        if text := line.partition("#")[0].strip():
            yield text, f"line {number} of {file}"
