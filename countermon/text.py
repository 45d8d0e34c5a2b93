"""Bytes from outside as text, and text made safe to show."""

import io
import json
from typing import BinaryIO


def decode_file(file: BinaryIO, errors: str, newline: str | None = "") -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. The options are `open`'s."""
    # Libraries that also guess code pages misread short files, and so change guests' names.
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors, newline)


def decode_name(raw: bytes) -> str:
    """UTF-8 with `\\xNN` for other bytes. Backslashes are doubled, so names stay distinct."""
    return raw.replace(b"\\", b"\\\\").decode("utf-8", "backslashreplace")


def printable(text: str) -> str:
    """One line that cannot steer a terminal or forge a log entry."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
