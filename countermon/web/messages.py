"""A request and its response, apart from how they travel."""

from collections.abc import Mapping
from dataclasses import dataclass

PLAIN_TEXT = "text/plain; charset=utf-8"
NOT_HTTPS = "Client sent an HTTP request to an HTTPS server."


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


def plain(status: int, text: str, *headers: tuple[str, str]) -> Response:
    return Response(status, f"{text}\n".encode(errors="backslashreplace"), headers=headers)
