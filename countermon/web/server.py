"""The web server: the routes, behind whatever TLS and auth the web config asks for."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from countermon.errors import UserError
from countermon.web.backend import Backend
from countermon.web.config import WebConfig, read_web_config
from countermon.web.listener import Listener
from countermon.web.messages import Reply, Request, Response, plain
from countermon.web.routes import BUSY, Routes

if TYPE_CHECKING:
    from countermon.web.basic_auth import BasicAuth
    from countermon.web.tls import ServerTls

log = logging.getLogger(__name__)

RENEWAL_RETRY_SECONDS = 10.0
"""Files that failed to load are tried again even if unchanged: the fault may have been ours."""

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


class WebServer:
    def __init__(
        self, backend: Backend, address: tuple[str, int], web_config_file: Path | None
    ) -> None:
        """Binds at once; connections wait until `start`."""
        self._routes = Routes(backend)
        self._guard = _Guard(web_config_file, None)
        self._listener = Listener(address, self)
        self.address = self._listener.address

    def start(self) -> None:
        self._listener.start()

    def reload(self, web_config_file: Path | None) -> None:
        """On UserError the old config stays in force."""
        old = self._guard
        self._guard = _Guard(web_config_file, old)
        if old.auth and old.auth is not self._guard.auth:
            old.auth.stop()

    def stop(self) -> None:
        self._listener.stop()
        self._routes.stop()
        if self._guard.auth:
            self._guard.auth.stop()

    def tls(self) -> "ServerTls | None":
        return self._guard.renewed_tls()

    def handle(self, request: Request, reply: Reply) -> None:
        guard = self._guard

        def reply_with_headers(response: Response) -> None:
            reply(replace(response, headers=response.headers + guard.headers))

        def go_on(admitted: bool) -> None:
            if admitted:
                self._routes.handle(request, reply_with_headers)
            else:
                reply_with_headers(UNAUTHORIZED)

        if not guard.auth:
            go_on(True)
        elif not guard.auth.check(request.headers.get("authorization", ""), go_on):
            reply_with_headers(BUSY)


class _Guard:
    """One web config, ready for use. A reload swaps the whole of it."""

    def __init__(self, path: Path | None, old: "_Guard | None") -> None:
        config = read_web_config(path) if path else WebConfig()
        if path and not (config.tls or config.users):
            log.warning("%s sets neither TLS nor logins, so anyone who can connect is served", path)
        headers = {**DEFAULT_HEADERS, **config.headers}
        self.headers = tuple((name, value) for name, value in headers.items() if value)
        self._tls: ServerTls | None = None
        self._failed_stamp: object = None
        self._retry_at = 0.0
        if config.tls:
            from countermon.web import tls

            self._tls = tls.ServerTls(config.tls)
            before = old._tls if old else None
            if before and (before.config, before.stamp) == (config.tls, self._tls.stamp):
                self._tls = before  # so its connections stay open
        self.auth: BasicAuth | None = None
        if old and old.auth and old.auth.users == config.users:
            self.auth = old.auth
        elif config.users:
            from countermon.web import basic_auth

            self.auth = basic_auth.BasicAuth(config.users)

    def renewed_tls(self) -> "ServerTls | None":
        """With the certificates now on disk, or the last good ones while those are unusable."""
        if not self._tls:
            return None
        from countermon.web import tls

        stamp = tls.files_stamp(self._tls.config)
        failed_before = stamp == self._failed_stamp
        if stamp == self._tls.stamp or (failed_before and time.monotonic() < self._retry_at):
            return self._tls
        try:
            self._tls = tls.ServerTls(self._tls.config)
            log.info("loaded the renewed TLS files")
        except UserError as error:
            if not failed_before:
                log.warning("keeping the old TLS certificate: %s", error)
            self._failed_stamp = stamp
            self._retry_at = time.monotonic() + RENEWAL_RETRY_SECONDS
        return self._tls
