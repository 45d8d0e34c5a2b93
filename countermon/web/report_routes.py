"""The paths that read the store. Each runs a command, whose flags are its parameters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl

from countermon.config.model import Config
from countermon.config.state_dir import state_dir
from countermon.errors import ArgumentError, UserError
from countermon.report_process import MIB, OUTPUT, LimitExceeded, Limits
from countermon.web.backend import Backend
from countermon.web.messages import Request, Response, plain
from countermon.web.report_queue import WAIT_SECONDS, ReportQueue

WARNINGS_HEADER = "Countermon-Warnings"
"""How many there were, since only JSON has room for them."""

_SLACK_SECONDS = 10
_TRUTH = {"": True, "1": True, "true": True, "0": False, "false": False}


class Format(NamedTuple):
    argument: str  # what makes the command write it
    content_type: str
    file_name: str = ""  # for a download


@dataclass(frozen=True)
class ReportRoute:
    """Only the parameters listed here reach the command. None may name a file or a host."""

    command: str
    formats: Mapping[str, Format]  # the first is the default
    words: tuple[str, ...] = ()  # parameters that become the command's positional arguments
    flags: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()  # flags with no value
    takes_plans: bool = False
    limits: Limits = field(default_factory=Limits)

    @property
    def longest_seconds(self) -> int:
        """Until the response begins, be it only to say that time is up."""
        return WAIT_SECONDS + self.limits.seconds + _SLACK_SECONDS


def _rows_as(name: str) -> dict[str, Format]:
    return {
        "json": Format("--json", "application/json"),
        "csv": Format("--csv", "text/csv; charset=utf-8", f"{name}.csv"),
    }


def _copy_as(name: str) -> dict[str, Format]:
    return {"sqlite": Format(OUTPUT, "application/vnd.sqlite3", name)}


_PERIOD = ("month", "from", "to", "cycle-day", "timezone")
_COPY_LIMITS = Limits(seconds=600, output_bytes=64 * 1024 * MIB)

REPORT_ROUTES = {
    "/api/v1/usage": ReportRoute(
        "usage",
        _rows_as("usage"),
        words=("guest",),
        flags=(*_PERIOD, "by", "nic", "over"),
        switches=("strict",),
        takes_plans=True,
    ),
    "/api/v1/events": ReportRoute(
        "events", _rows_as("events"), words=("guest", "name"), flags=_PERIOD, switches=("strict",)
    ),
    "/api/v1/statement": ReportRoute(
        "statement",
        {"html": Format("--output=-", "text/html; charset=utf-8", "statement.html")},
        words=("guest",),
        flags=(*_PERIOD, "customer", "nic"),
        switches=("strict",),
        takes_plans=True,
    ),
    "/guest.json": ReportRoute(
        "guest_view",
        {"json": Format("--json", "application/json")},
        words=("guest",),
        flags=("month", "day"),
        takes_plans=True,
    ),
    "/api/v1/backup": ReportRoute("backup", _copy_as("backup.db"), limits=_COPY_LIMITS),
    "/api/v1/snapshot": ReportRoute(
        "snapshot", _copy_as("snapshot"), flags=("from-day", "to-day"), limits=_COPY_LIMITS
    ),
}


async def answer_report(request: Request, backend: Backend, queue: ReportQueue) -> Response:
    route = REPORT_ROUTES[request.path]
    try:
        arguments, chosen = _command(route, request.query, backend.config)
    except ArgumentError as error:
        return plain(400, str(error))
    try:
        plans = backend.plans() if route.takes_plans else None
        output = await queue.run(arguments, route.limits, plans)
    except ArgumentError as error:
        return plain(400, _reworded(route, error))
    except LimitExceeded as error:
        return plain(422, f"{error}; ask for less, or run the command on the host")
    except UserError as error:
        return plain(500, _reworded(route, error))
    headers = [(WARNINGS_HEADER, str(len(output.warnings)))]
    if chosen.file_name:
        headers.append(("Content-Disposition", f'attachment; filename="{chosen.file_name}"'))
    return Response(200, b"", chosen.content_type, tuple(headers), file=output)


def parse_switch(key: str, value: str) -> bool:
    if value.lower() not in _TRUTH:
        raise ArgumentError(f"{key}: {value[:40]!r} is neither true nor false")
    return _TRUTH[value.lower()]


def _command(route: ReportRoute, query: str, config: Config) -> tuple[list[str], Format]:
    flags = [f"--state.dir={state_dir(config).absolute()}"]
    known = (*route.words, *route.flags, *route.switches, "format")
    words, formats = [], []
    for key, value in parse_qsl(query, keep_blank_values=True):
        name = key.replace("_", "-")
        if name not in known:
            raise ArgumentError(
                f"unknown parameter {key[:40]!r}; this route takes {', '.join(known)}"
            )
        if name in route.switches:
            flags += [f"--{name}"] * parse_switch(key, value)
        elif value in ("", "--"):  # argparse would drop `--`, and no guest means every guest
            raise ArgumentError(f"{key} needs a value")
        elif name in route.words:
            words.append(value)
        elif name in route.flags:
            flags.append(f"--{name}={value}")
        else:
            formats.append(value)
    if len(formats) > 1 or not set(formats) <= set(route.formats):
        raise ArgumentError(f"format must be one of {', '.join(route.formats)}")
    chosen = route.formats[next(iter(formats or route.formats))]
    return [route.command, *flags, chosen.argument, *["--"] * bool(words), *words], chosen


def _reworded(route: ReportRoute, error: UserError) -> str:
    """The command's message, for someone who gave parameters and gets no file of the host's."""
    text = re.sub(r"^argument | \(see `[^`]*`\)$|; its copy is .*", "", str(error))
    names = {name: name for name in route.flags + route.switches} | {"plans": "plans_file"}
    return re.sub(r"(?<!\S)--([a-z-]+)", lambda flag: names.get(flag[1], flag[0]), text)
