"""The address that the server listens on."""

import errno
import socket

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
