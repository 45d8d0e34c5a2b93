"""A request and its response, apart from how they travel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

PLAIN_TEXT = "text/plain; charset=utf-8"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: Mapping[str, str]  # names in lower case; repeats joined by commas


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = PLAIN_TEXT
    headers: tuple[tuple[str, str], ...] = ()


Reply = Callable[[Response], None]
"""Takes the one response to a request. It may be called from any thread."""


def plain(status: int, text: str, *headers: tuple[str, str]) -> Response:
    return Response(status, f"{text}\n".encode(errors="backslashreplace"), headers=headers)
