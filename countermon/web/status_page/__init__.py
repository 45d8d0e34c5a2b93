"""The status page: three fixed files. The script fills it from /api/v1/interfaces."""

from pathlib import Path

from countermon.web.messages import Response

_FILES = {
    "/": ("index.html", "text/html"),
    "/status.css": ("status.css", "text/css"),
    "/status.js": ("status.js", "text/javascript"),
}


def page_files() -> dict[str, Response]:
    """By path. Read at start, so that an upgrade cannot mix a new page with an old API."""
    folder = Path(__file__).parent
    return {
        path: Response(200, (folder / name).read_bytes(), f"{kind}; charset=utf-8")
        for path, (name, kind) in _FILES.items()
    }
