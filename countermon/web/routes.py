"""What each path answers."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from countermon import compression
from countermon.errors import UserError
from countermon.report import advice
from countermon.report.model import DaemonReport, InterfaceReport, TotalsReport, json_fields
from countermon.units import parse_duration_ns
from countermon.web import negotiation
from countermon.web.backend import Backend
from countermon.web.messages import Request, Response, plain
from countermon.web.report_queue import ReportQueue
from countermon.web.report_routes import REPORT_ROUTES, answer_report, parse_switch
from countermon.web.status_page import page_files
from countermon.web.worker import CoalescingWorker

MIN_GZIP_BYTES = 1024
"""A smaller body fits one packet as it is."""

USAGE_IS_OFF = plain(403, "Stored usage is not served; set `web.usage` to auto or true.")
USAGE_IS_UNGUARDED = plain(
    403,
    "Stored usage names customers, so it is not served to everyone on the network. Require a "
    "login or a client certificate in web.config_file, listen on loopback alone, "
    "or set `web.usage: true` in the config.",
)


class _Question(NamedTuple):
    """All that a response depends on, so that equal questions can share one."""

    arguments: tuple[Any, ...]
    gzip: bool


class Routes:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._page_files = page_files()
        self._reports = ReportQueue()
        self._workers = {
            "/metrics": _worker("web-metrics", self._metrics),
            "/api/v1/interfaces": _worker("web-report", self._report),
            "/api/v1/totals": _worker("web-totals", self._totals),
            "/-/healthy": _worker("web-healthy", self._healthy),
            "/-/ready": _worker("web-ready", self._ready),
        }

    async def respond(self, request: Request, is_private: bool) -> Response:
        """`is_private` says that only this host or known clients can ask."""
        if request.path not in (*self._workers, *self._page_files, *REPORT_ROUTES):
            return plain(404, "Not found. Try /metrics, or / for the status page.")
        if request.method not in ("GET", "HEAD"):
            return plain(405, "Only GET and HEAD are served.", ("Allow", "GET, HEAD"))
        if request.path in self._page_files:
            return self._page_files[request.path]
        if request.path in REPORT_ROUTES:
            return await self._stored_usage(request, is_private)
        gzip = negotiation.accepts_gzip(request.headers.get("accept-encoding", ""))
        try:
            return await self._workers[request.path].ask(_Question(_arguments(request), gzip))
        except UserError as error:
            return plain(400, str(error))

    async def _stored_usage(self, request: Request, is_private: bool) -> Response:
        config = self._backend.config
        if config.web_usage == "false":
            return USAGE_IS_OFF
        if config.web_usage == "auto" and not is_private:
            return USAGE_IS_UNGUARDED
        return await answer_report(request, self._backend, self._reports)

    def _metrics(self, openmetrics: bool) -> Response:
        content_type = negotiation.metrics_content_type(openmetrics)
        return Response(200, self._backend.metrics(openmetrics), content_type)

    def _report(self, names: tuple[str, ...], interval_ns: int | None, explain: bool) -> Response:
        return _json(self._backend.report(names, interval_ns), _explained if explain else None)

    def _totals(self) -> Response:
        return _json(self._backend.totals())

    def _healthy(self) -> Response:
        if self._backend.healthy():
            return plain(200, "countermon is healthy.")
        return plain(503, "The poll loop is making no progress.")

    def _ready(self) -> Response:
        if self._backend.ready():
            return plain(200, "countermon is ready.")
        return plain(503, "The first poll is not done yet.")


def _worker(name: str, route: Callable[..., Response]) -> CoalescingWorker[_Question, Response]:
    def answer(question: _Question) -> Response:
        response = route(*question.arguments)
        if question.gzip and len(response.body) >= MIN_GZIP_BYTES:
            packed = compression.gzip(response.body)
            return replace(response, body=packed, headers=(("Content-Encoding", "gzip"),))
        return response

    return CoalescingWorker(name, answer)


def _arguments(request: Request) -> tuple[Any, ...]:
    if request.path == "/metrics":
        return (negotiation.prefers_openmetrics(request.headers.get("accept", "")),)
    if request.path != "/api/v1/interfaces":
        return ()
    names, interval_ns, explain = [], None, False
    for key, value in parse_qsl(request.query, keep_blank_values=True):
        if key == "name":
            names.append(value)
        elif key == "explain":
            explain = parse_switch(key, value)
        elif key != "interval":
            takes = "name, interval and explain"
            raise UserError(f"unknown parameter {key!r}; this route takes {takes}")
        elif interval_ns is not None:
            raise UserError("interval is given twice")
        elif (interval_ns := parse_duration_ns(value)) <= 0:
            raise UserError("interval must be above zero")
    return tuple(names), interval_ns, explain


def _explained(entry: InterfaceReport) -> dict[str, Any]:
    """With the words of `check`."""
    words = {"evidence": [*advice.evidence(entry)], "remedies": [*advice.remedies(entry)]}
    return json_fields(entry) | words


def _json(
    report: DaemonReport | TotalsReport, amend: Callable[[Any], Any] | None = None
) -> Response:
    """Encoded one interface at a time: a single call would keep the poll thread from running."""
    encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=json_fields).encode
    fields = json_fields(report)
    interfaces = ",".join(encode(amend(e) if amend else e) for e in fields.pop("interfaces"))
    body = f'{encode(fields).removesuffix("}")},"interfaces":[{interfaces}]}}\n'
    return Response(200, body.encode(), "application/json")
