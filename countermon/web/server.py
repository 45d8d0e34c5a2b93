"""The web server: the routes, behind whatever TLS and auth the web config asks for."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from countermon.web.address import is_loopback
from countermon.web.backend import Backend
from countermon.web.config import WebConfig, read_web_config
from countermon.web.listener import Listener
from countermon.web.messages import Request, Response, plain
from countermon.web.report_routes import REPORT_ROUTES
from countermon.web.routes import Routes
from countermon.web.tls import RenewingTls, ServerTls
from countermon.web.worker import Busy

if TYPE_CHECKING:
    from countermon.web.basic_auth import BasicAuth

log = logging.getLogger(__name__)

DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
}

UNAUTHORIZED = plain(
    401, "Unauthorized", ("WWW-Authenticate", 'Basic realm="countermon", charset="UTF-8"')
)
BUSY = plain(503, "Too many requests are waiting.", ("Retry-After", "1"))
FAILED = plain(500, "Internal error; the daemon's log has the cause.")


class WebServer:
    def __init__(
        self, backend: Backend, address: tuple[str, int], web_config_file: Path | None
    ) -> None:
        """Binds at once; connections wait until `start`."""
        self._routes = Routes(backend)
        self._security = _load_security(web_config_file, _Security())
        self._listener = Listener(address, self)
        self.address = self._listener.address
        self._is_on_loopback = is_loopback(self.address[0])

    def start(self) -> None:
        self._listener.start()

    def reload(self, web_config_file: Path | None) -> None:
        """On UserError the old config stays in force."""
        self._security = _load_security(web_config_file, self._security)

    def stop(self) -> None:
        self._listener.stop()

    def tls(self) -> ServerTls | None:
        tls = self._security.tls
        return tls.current() if tls else None

    def seconds_for(self, path: str) -> float | None:
        return REPORT_ROUTES[path].longest_seconds if path in REPORT_ROUTES else None

    async def respond(self, request: Request) -> Response:
        security = self._security
        auth, is_private = security.auth, self._is_on_loopback or security.knows_its_clients
        try:
            if auth and not await auth.admits(request.headers.get("authorization", "")):
                response = UNAUTHORIZED
            else:
                response = await self._routes.respond(request, is_private)
        except Busy:
            response = BUSY
        except Exception:
            log.exception("cannot answer a request for %s", request.path)
            response = FAILED
        return replace(response, headers=security.headers + response.headers)


@dataclass(frozen=True)
class _Security:
    """One web config, ready for use. A reload swaps the whole of it."""

    tls: RenewingTls | None = None
    auth: "BasicAuth | None" = None
    headers: tuple[tuple[str, str], ...] = ()

    @property
    def knows_its_clients(self) -> bool:
        return bool(self.auth or (self.tls and self.tls.loaded.config.requires_client_cert))


def _load_security(path: Path | None, old: _Security) -> _Security:
    """Keeps the parts of `old` that have not changed."""
    config = read_web_config(path) if path else WebConfig()
    if path and not (config.tls or config.users):
        log.warning("%s sets neither TLS nor logins, so anyone who can connect is served", path)

    tls = RenewingTls(config.tls) if config.tls else None
    if tls and old.tls and tls.loaded.same_as(old.tls.loaded):
        tls = old.tls  # so its connections stay open

    auth = None
    if old.auth and old.auth.users == config.users:
        auth = old.auth  # so its passwords stay remembered
    elif config.users:
        from countermon.web.basic_auth import BasicAuth  # bcrypt is loaded only for logins

        auth = BasicAuth(config.users)

    headers = {**DEFAULT_HEADERS, **config.headers}
    return _Security(tls, auth, tuple((name, value) for name, value in headers.items() if value))
