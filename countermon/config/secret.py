"""A password or community, which no log, error or page can show by accident."""

import os
from pathlib import Path

from countermon.config.files import open_limited
from countermon.errors import UserError

MAX_SECRET_BYTES = 64 * 1024
"""Room for a PEM key; a larger file was named by mistake."""

CREDENTIAL_PREFIXES = ("$CREDENTIALS_DIRECTORY/", "${CREDENTIALS_DIRECTORY}/")

CREDENTIAL_FOLDERS = (Path("/run/credentials/countermon.service"), Path("/etc/credstore"))
"""Where root finds the service's credentials from a shell, so that one config serves both."""


class Secret:
    """Only `reveal()` gives the text. Equal texts compare equal, so a reload sees a change."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


def read_secret_file(path: Path) -> Secret:
    """The file's text, less the line ending that an editor or `echo` adds."""
    file = open_limited(path, MAX_SECRET_BYTES)
    try:
        text = file.read().rstrip("\r\n")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or not file.encoding.startswith("utf-8"):
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8")
    if not text:
        raise UserError(f"{path} is empty")
    return Secret(text)


def credential_path(name: str) -> Path:
    """The file of a systemd credential."""
    if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
        return Path(folder, name)
    for candidate in CREDENTIAL_FOLDERS:
        if os.path.exists(candidate / name):
            return candidate / name
    raise UserError(
        f"found no credential {name!r}; give the unit LoadCredential={name}, "
        f"keep the file in {CREDENTIAL_FOLDERS[-1]}, and run other commands as root"
    )
