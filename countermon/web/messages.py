"""A request and its response, apart from how they travel."""

from collections.abc import Mapping
from dataclasses import dataclass

from countermon.report_process import MIB, Output

PLAIN_TEXT = "text/plain; charset=utf-8"
NOT_HTTPS = "Client sent an HTTP request to an HTTPS server."

FILE_PIECE_BYTES = 4 * MIB
"""A file may be gigabytes, so both sides limit the time for each piece, and not for the whole."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: Mapping[str, str]  # names in any case; repeats joined by commas


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = PLAIN_TEXT
    headers: tuple[tuple[str, str], ...] = ()
    file: Output | None = None  # sent in place of `body`, and then closed


def plain(status: int, text: str, *headers: tuple[str, str]) -> Response:
    return Response(status, f"{text}\n".encode(errors="backslashreplace"), headers=headers)
