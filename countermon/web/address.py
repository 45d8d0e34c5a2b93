"""The address that the server listens on, and the URL by which others reach it."""

import errno
import ipaddress
import re
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from countermon.errors import UserError

BACKLOG = 512


def bind(address: tuple[str, int]) -> socket.socket:
    host, port = address
    try:
        if host in ("", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(
                ("::", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=BACKLOG
            )
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        # As Go does, so that `localhost` means what it means to other exporters.
        family, _, _, _, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(place, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = {
            errno.EADDRINUSE: "the port is in use (is countermon running already?)",
            errno.EADDRNOTAVAIL: "this host has no such address",
            errno.EACCES: "permission denied (a port below 1024 needs privileges)",
        }.get(getattr(error, "errno", 0), str(error))
        raise UserError(
            f"cannot listen on {format_address(address)}: {cause}; "
            "--web.listen-address sets another"
        ) from None


def format_address(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(numeric_host: str) -> bool:
    address = ipaddress.ip_address(numeric_host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class DaemonUrl(NamedTuple):
    is_tls: bool
    host: str
    port: int | None
    prefix: str  # the path, behind a reverse proxy

    def __str__(self) -> str:
        where = format_address((self.host, self.port or 0)).removesuffix(":0")
        return f"{'https' if self.is_tls else 'http'}://{where}{self.prefix}"


def parse_url(text: str) -> DaemonUrl:
    """No error shows the text, which may hold a password."""
    if "@" in text:
        raise UserError(
            "a URL cannot hold a login; set COUNTERMON_WEB_USER and COUNTERMON_WEB_PASSWORD_FILE"
        )
    try:
        if not re.fullmatch(r"(?i:https?)://[\w.:\[\]%-]+(/[\w./~%-]*)?", text.strip(), re.ASCII):
            raise ValueError
        url = urlsplit(text.strip())
        if not url.hostname or url.port == 0:
            raise ValueError
    except ValueError:
        raise UserError(
            "this is not a daemon's URL; write it like https://xen1.example.net:19232"
        ) from None
    return DaemonUrl(url.scheme == "https", url.hostname, url.port, url.path.rstrip("/"))
