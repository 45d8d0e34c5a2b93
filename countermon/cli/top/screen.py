"""The lines of the live screen."""

import time
from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from countermon.cli.top import summary
from countermon.cli.top.feed import Snapshot
from countermon.cli.top.table import Table, shown, status_word
from countermon.cli.top.usage import Cycle
from countermon.cli.top.view import View
from countermon.units import format_duration

KEYS = {"q": "quit", "s": "sort", "r": "reverse", "/": "filter", "i": "interfaces", "?": "help"}
FILTER_KEYS = {"Enter": "keep", "Esc": "clear"}

HELP = """\
s, Left, Right   Sort by rate, sent, received, packets, usage, status or name
r                Reverse the order
/                Filter by name, interface or status; Esc clears the filter
i, Tab           List each interface, or each guest
Up, Down         Mark a row, to read more below; also PgUp, PgDn, Home and End
q                Quit

Sent, Received   As the guest sees them; for a blue name, as the host does
Pkt/s, graph     Both directions. The graphs on the screen share one scale.
Cycle, Quota     The bytes that its plan bills; with no plan, both directions

unsafe 5m        Another tool that polls every 5 minutes loses wraps here
tight 5m         It would at twice this traffic
unsure 5m        It would if the counter is narrow, which is not known yet
bytes lost       countermon missed a wrap; `in doubt` if it may have
stuck            The counter has stopped counting
reconnects       The guest restarts its NIC unusually often
old              The source or the daemon has not answered for this long
host: affected   The host's netback has 32-bit counters
`countermon check NAME` gives the evidence and the remedy."""

FOOT_LINES = 3
LEAST_HEIGHT_FOR_EXTRAS = 12


class Screen:
    def __init__(self, console: Console, view: View) -> None:
        self._console, self._view = console, view
        self._table: tuple[tuple[object, ...], Table] | None = None  # with what it was made for
        self._rows: tuple[object, list[Text]] = None, []  # the same

    def lines(
        self,
        snapshot: Snapshot,
        usage: Mapping[str, Cycle],
        notes: Sequence[Text],
        width: int,
        height: int,
    ) -> list[Text]:
        view, roomy = self._view, height >= LEAST_HEIGHT_FOR_EXTRAS
        head = [self._title(snapshot, usage, width)]
        if view.helping:
            body = [Text(line) for line in ("", *HELP.splitlines())]
            foot = [_keys({"Any key": "goes back"})]
        else:
            head += [_summary(snapshot, width)] * roomy
            head += self._wrapped(notes, width, most=max(height // 6, 1))
            room = max(height - len(head) - (FOOT_LINES if roomy else 1) - 1, 1)
            body = self._body(snapshot, usage, width, room)
            foot = [*(self._about(usage, width) if roomy else ()), self._bottom(width, room)]
        blank = [Text()] * height
        lines = [
            line.copy() for line in [*head, *body, *blank][: max(height - len(foot), 1)] + foot
        ]
        for line in lines:
            line.truncate(width, overflow="crop")
        return lines[:height]

    def _title(self, snapshot: Snapshot, usage: Mapping[str, Cycle], width: int) -> Text:
        pace = f"every {format_duration(snapshot.refresh_seconds)}"
        if not snapshot.from_daemon:
            source = f"reads the kernel {pace}; usage needs the daemon"
        else:
            source = "waits for the daemon" if snapshot.daemon_lost else f"asks the daemon {pace}"
        if cycle := next(iter(usage.values()), None):
            source += time.strftime("; usage as of %H:%M", time.localtime(cycle.counted_at))
        title = Text.assemble(("countermon top", "bold"), (f" {source}", "dim"))
        return _ends(title, Text(time.strftime("%H:%M:%S")), width)

    def _body(
        self, snapshot: Snapshot, usage: Mapping[str, Cycle], width: int, room: int
    ) -> list[Text]:
        view = self._view
        made_for = (snapshot, usage, width, view.by_interface)
        if not self._table or self._table[0] != made_for:
            rows = snapshot.interfaces if view.by_interface else snapshot.guests
            table = Table(rows, usage, width, snapshot.refresh_seconds, view.by_interface)
            self._table = made_for, table
        table = self._table[1]
        heading = table.heading(view.sort, view.reverse)
        heading.truncate(width, overflow="crop", pad=True)
        heading.stylize("reverse")
        page = view.page(room)
        wanted = (table, page, view.marked_row, [status_word(row) for row in page])
        if wanted != self._rows[0]:  # mostly, only the clock has moved
            self._rows = wanted, table.lines(page, view.marked_row)
        lines = self._rows[1]
        if not lines:
            return [heading, Text("Nothing matches." if view.filter else "No interfaces.", "dim")]
        return [heading, *lines]

    def _about(self, usage: Mapping[str, Cycle], width: int) -> list[Text]:
        row, most = self._view.marked_row, FOOT_LINES - 1
        about = [Text(shown(summary.about(row, usage.get(row.guest or ""))))] if row else []
        return [*[Text()] * most, *self._wrapped(about, width, most)][-most:]

    def _bottom(self, width: int, room: int) -> Text:
        view, count = self._view, len(self._view.rows)
        rows = f"{view.first + 1}-{min(view.first + room, count)}/{count} " * (count > room)
        state = Text(f"{rows}by {view.sort}", "dim")
        typed = ("/" + shown(view.filter), "bold yellow")
        if view.typing:
            keys = Text.assemble(typed, (" ", "reverse"), "  ", _keys(FILTER_KEYS))
        elif view.filter:
            keys = Text.assemble(typed, "  ", _keys({"Esc": "clear", "q": "quit", "?": "help"}))
        else:
            keys = _keys(KEYS | {"i": "guests"} if view.by_interface else KEYS)
        return _ends(keys, state, width)

    def _wrapped(self, texts: Sequence[Text], width: int, most: int) -> list[Text]:
        lines = [line for text in texts[: most + 1] for line in text.wrap(self._console, width)]
        if len(lines) > most:
            lines[most - 1].truncate(max(width - 4, 0), overflow="crop")
            lines[most - 1].rstrip()
            lines[most - 1].append(" ...")
        return lines[:most]


def _summary(snapshot: Snapshot, width: int) -> Text:
    """The verdict is the last to go."""
    found = {host.verdict for host in snapshot.hosts}
    style = "bold red" if "affected" in found else "yellow" if "suspect" in found else "dim"
    verdict = Text(summary.verdict(snapshot), style)
    fitting = (each for each in summary.traffic(snapshot) if len(each) + len(verdict) < width)
    return _ends(Text(next(fitting, "")), verdict, max(width, len(verdict) + 1))


def _keys(keys: Mapping[str, str]) -> Text:
    return Text("  ").join(
        Text.assemble((key, "bold cyan"), f" {job}") for key, job in keys.items()
    )


def _ends(left: Text, right: Text, width: int) -> Text:
    """`right` is left out if there is no room."""
    gap = width - cell_len(left.plain) - cell_len(right.plain)
    return Text.assemble(left, " " * gap, right) if gap >= 1 else left
