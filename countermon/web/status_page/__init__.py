"""The status page: fixed files, whose scripts fill it from the API. status.js comes first."""

from pathlib import Path

from countermon.web.messages import Response

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def page_files() -> dict[str, Response]:
    """By path. Read at start, so that an upgrade cannot mix a new page with an old API."""
    return {
        "/" + file.name.removesuffix("index.html"): Response(
            200, file.read_bytes(), f"{_TYPES[file.suffix]}; charset=utf-8"
        )
        for file in Path(__file__).parent.iterdir()
        if file.suffix in _TYPES
    }
