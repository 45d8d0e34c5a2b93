"""Reading a small file that the user named, whatever it turns out to be."""

import io
import os
import stat
from pathlib import Path

from countermon.errors import UserError
from countermon.text import decode_file


def open_limited(path: Path, max_bytes: int) -> io.TextIOWrapper:
    """Reading the result raises UnicodeDecodeError at a byte that is not text."""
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
    return decode_file(io.BytesIO(data), "strict")
