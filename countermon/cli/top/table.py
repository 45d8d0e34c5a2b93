"""Rows as lines of text that fit a width."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from countermon.cli.top.rows import Row
from countermon.cli.top.trends import GRAPH_POINTS
from countermon.cli.top.usage import Cycle
from countermon.text import printable
from countermon.units import format_bytes, format_count, format_duration, format_rate

STATUS_WORDS = {
    "unsafe_interval": "unsafe 5m",
    "near_limit": "tight 5m",
    "unknown_width": "unsure 5m",
    "hidden_wraps": "bytes lost",
    "wraps_suspected": "in doubt",
    "stuck_counter": "stuck",
    "frequent_reconnects": "reconnects",
}
STATUS_STYLES = {"ok": "green", "warning": "yellow", "critical": "bold red"}

DISPENSABLE = {"devices": 60, "quota": 20, "graph": 14, "packets": 14, "usage": 14}
"""The columns that go, in this order, if they leave too little for names up to this long."""

NARROWEST_GRAPH = 9
LEAST_FULL_SCALE = 125_000
"""1 Mbit/s, so that the chatter of an idle guest does not look like a flood."""

_UNICODE = sys.stdout.encoding.lower().startswith("utf")
_BARS, _CUT, _DOWN, _UP = ("▁▂▃▄▅▆▇", "…", "▼", "▲") if _UNICODE else ("_.-=+*#", "~", "v", "^")


class Column(NamedTuple):
    name: str  # that of its sort, if it has one
    heading: str
    width: int
    cell: Callable[[Row], tuple[str, str]]  # the text and its style
    is_figure: bool = False


def shown(text: str) -> str:
    """As the terminal will get it, so that its width can be known."""
    encoding = sys.stdout.encoding
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def fit(text: str, width: int) -> str:
    """The middle is cut, since names that begin alike often differ in their ends."""
    if cell_len(text) > width > 0:
        tail = text[len(text) - width // 3 :]
        while cell_len(tail) > width // 3:
            tail = tail[1:]
        text = set_cell_size(text, width - 1 - cell_len(tail)).rstrip() + _CUT + tail
    return text + " " * (width - cell_len(text))


def status_word(row: Row) -> str:
    if row.old:
        return f"old {_age(max(time.time() - row.polled_at, 0))}" if row.polled_at else "old"
    return STATUS_WORDS.get(row.findings[0].code, row.status) if row.findings else row.status


def _age(seconds: float) -> str:
    unit = next((unit for unit in (86400, 3600, 60) if seconds >= 2 * unit), 1)
    return format_duration(seconds // unit * unit)


def sparkline(points: Sequence[float | None], width: int, peak: float) -> str:
    """The lowest bar is for no traffic, or next to none."""
    scale = (len(_BARS) - 1) / max(peak, LEAST_FULL_SCALE)
    bars = (" " if point is None else _BARS[round(point * scale)] for point in points[-width:])
    return "".join(bars).rjust(width)


def _figure(value: float | None, spell: Callable[[float], str]) -> tuple[str, str]:
    return "-" if value is None else spell(value), "" if value else "dim"


class Table:
    def __init__(
        self,
        rows: Sequence[Row],
        usage: Mapping[str, Cycle],
        width: int | None,
        step_seconds: float | None,
        by_interface: bool = False,
    ) -> None:
        """The columns suit all of `rows`. With no `width` no name is cut, and with no step of
        the graph there is none.
        """
        self._usage, self._by_interface = usage, by_interface
        self._points, self._peak = 1, 0.0  # of the graphs
        heading = "Interface" if by_interface else "Guest"
        longest = max([len(heading) + 1, *(cell_len(self._name(row)) for row in rows)])
        others = self._other_columns(rows)
        if not step_seconds:
            del others["graph"]
        if width is None:
            width = longest + sum(column.width + 2 for column in others.values())

        def room(gap: int = 1) -> int:
            return width - sum(column.width + gap for column in others.values())

        for column, name_width in DISPENSABLE.items():
            if room() < min(longest, name_width):
                others.pop(column, None)
        self._gap = " " * (2 if room(2) >= longest else 1)
        spare = room(len(self._gap)) - longest
        if step_seconds and "graph" in others:
            points = self._points = min(NARROWEST_GRAPH + max(spare, 0), GRAPH_POINTS)
            span = f"Last {_age(points * step_seconds)}"
            others["graph"] = Column(
                "graph",
                span if len(span) <= points else span.removeprefix("Last "),
                points,
                lambda row: (sparkline(row.graph, points, self._peak), "cyan"),
            )
        name_width = max(longest + min(spare, 0), len("Guest"))
        self._columns = [Column("name", heading, name_width, self._name_cell), *others.values()]

    def _other_columns(self, rows: Sequence[Row]) -> dict[str, Column]:
        def figure(
            name: str,
            heading: str,
            width: int,
            value: Callable[[Row], float | None],
            spell: Callable[[float], str],
        ) -> Column:
            return Column(name, heading, width, lambda row: _figure(value(row), spell), True)

        def devices(row: Row) -> str:
            return shown(" ".join(row.devices)) if row.guest else "no guest"

        cycles = list(filter(None, map(self._cycle, rows)))
        widest = min(max([10, *(cell_len(devices(row)) for row in rows)]), 22)
        columns = [
            not self._by_interface
            and Column("devices", "Interfaces", widest, lambda row: (devices(row), "dim")),
            figure("sent", "Sent", 11, lambda row: row.sent.bytes_per_second, format_rate),
            figure(
                "received", "Received", 11, lambda row: row.received.bytes_per_second, format_rate
            ),
            figure("packets", "Pkt/s", 6, lambda row: row.both.packets_per_second, format_count),
            Column("graph", "", NARROWEST_GRAPH, lambda _: ("", "")),
            bool(cycles) and Column("usage", "Cycle", 7, self._usage_cell, True),
            any(cycle.quota_bytes for cycle in cycles)
            and Column("quota", "Quota", 5, self._quota_cell, True),
            Column("status", "Status", 10, lambda r: (status_word(r), STATUS_STYLES[r.status])),
        ]
        return {column.name: column for column in columns if column}

    def _cycle(self, row: Row) -> Cycle | None:
        return self._usage.get(row.guest) if row.guest and not self._by_interface else None

    def _name(self, row: Row) -> str:
        both = self._by_interface and row.guest
        return shown(f"{row.devices[0]} {row.title}" if both else row.title)

    def _name_cell(self, row: Row) -> tuple[str, str]:
        return self._name(row), "bright_blue" if row.uplink else "bold" if row.guest else ""

    def _usage_cell(self, row: Row) -> tuple[str, str]:
        cycle = self._cycle(row)
        return (format_bytes(cycle.used_bytes), _quota_style(cycle)) if cycle else ("-", "dim")

    def _quota_cell(self, row: Row) -> tuple[str, str]:
        cycle = self._cycle(row)
        if not cycle or cycle.percent is None:
            return "", ""
        return f"{cycle.percent}%" if cycle.percent < 1000 else ">999%", _quota_style(cycle)

    def heading(self, sort: str | None = None, reverse: bool = False) -> Text:
        """With an arrow at the columns of `sort`."""
        marked = ("sent", "received") if sort == "rate" else (sort,)
        arrow = _UP if reverse != (sort == "name") else _DOWN
        cells = (_aligned(c, c.heading + arrow * (c.name in marked)) for c in self._columns)
        return Text(self._gap.join(cells))

    def lines(self, rows: Sequence[Row], marked: Row | None = None) -> list[Text]:
        """Their graphs share one scale."""
        points = (point or 0 for row in rows for point in row.graph[-self._points :])
        self._peak = max(points, default=0)
        return [self._line(row, row is marked) for row in rows]

    def _line(self, row: Row, marked: bool) -> Text:
        line = Text()
        for column in self._columns:
            text, style = column.cell(row)
            if row.old:
                style = "yellow" if column.name == "status" else "dim"
            if marked and column.name == "name":
                style += " reverse"
            line.append(self._gap * bool(line)).append(_aligned(column, text), style)
        return line


def _quota_style(cycle: Cycle) -> str:
    percent = cycle.percent or 0
    return "bold red" if percent >= 100 else "yellow" if percent >= 80 else ""


def _aligned(column: Column, text: str) -> str:
    return text.rjust(column.width) if column.is_figure else fit(text, column.width)
