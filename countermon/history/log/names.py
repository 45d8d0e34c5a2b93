"""Gives each port of a log a name of its own, and no longer than it takes."""

from typing import NamedTuple

from countermon.tables.textfile import TextFile

MAX_DEVICES = 20_000
"""Twice the interfaces of the largest host. More suggests that the column holds something else."""

MAX_NAME_CHARS = 1024
"""SNMP allows 255 bytes, and each may take four characters to show."""

UNNAMED = "unnamed"


class Port(NamedTuple):
    host: str = ""
    name: str = ""
    detail: str = ""  # whatever else tells it from its namesakes


class Renamed(Exception):
    """Two ports had one name. The names are longer now, so the log must be read again."""


class Names:
    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._with_host = self._with_detail = False
        self._ports: dict[str, Port] = {}

    def of(self, line: int, port: Port) -> str:
        name = port.name or UNNAMED
        if self._with_detail and port.detail not in ("", port.name):
            name = f"{port.name} ({port.detail})" if port.name else f"if#{port.detail}"
        if self._with_host and port.host:
            name = f"{port.host} {name}"
        other = self._ports.get(name)
        if other is None:
            self._check(line, port)
            self._ports[name] = port
        elif other != port:
            if other.host != port.host and not self._with_host:
                self._with_host = True
            elif not self._with_detail:
                self._with_detail = True
            else:
                raise self._file.error(line, f"two devices would both be called {name}")
            self._ports = {}
            raise Renamed
        return name

    def _check(self, line: int, port: Port) -> None:
        if bool(next(iter(self._ports.values()), port).name) != bool(port.name):
            raise self._file.error(line, "some rows name a device and some do not; name it in all")
        if len(self._ports) >= MAX_DEVICES:
            raise self._file.error(line, f"more than {MAX_DEVICES:,} devices; split the file")
        if max(map(len, port)) > MAX_NAME_CHARS:
            raise self._file.error(line, f"a name of more than {MAX_NAME_CHARS} characters")
