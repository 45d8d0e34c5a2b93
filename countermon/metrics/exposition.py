"""The exposition text.

Each family is one format operation over labels that were built once: prometheus_client
takes forty times as long at 1000 interfaces. The tests read this text with its parsers.
"""

from collections.abc import Iterable, Sequence
from itertools import compress

from countermon.metrics.families import Family

Figures = tuple[float | None, ...]
"""One for each family of a group; None where there is no sample."""

Row = tuple[bytes, Figures]
"""Labels, and the figures that bear them."""

Group = tuple[Family, ...]

ONE = (1,)


def labels(**pairs: object) -> bytes:
    if not pairs:
        return b""
    text = ",".join(f'{name}="{_escaped(str(value))}"' for name, value in pairs.items())
    return b"{%b}" % text.encode("utf-8", "backslashreplace")


def _escaped(value: str) -> str:
    """For the exposition format, and then for Python's."""
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")


class Renderer:
    """Keeps each family's last text, since most stay as they are from scrape to scrape."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, bytes]] = {}

    def render(self, groups: Iterable[tuple[Group, Sequence[Row]]], openmetrics: bool) -> bytes:
        parts: list[bytes] = []
        kept: dict[str, tuple[object, bytes]] = {}
        for families, rows in groups:
            all_labels, figures = zip(*rows, strict=True) if rows else ((), ())
            for family, column in zip(families, zip(*figures, strict=True), strict=bool(rows)):
                made_from, lines = self._last.get(family.name, (None, b""))
                if made_from != (all_labels, column):
                    lines = _lines(family, all_labels, column)
                kept[family.name] = (all_labels, column), lines
                if lines:
                    parts += _heading(family, openmetrics), lines
        self._last = kept
        return b"".join([*parts, b"# EOF\n"] if openmetrics else parts)


def _heading(family: Family, openmetrics: bool) -> bytes:
    name = family.name.removesuffix("_total") if openmetrics else family.name
    return f"# HELP {name} {family.help}\n# TYPE {name} {family.type}\n".encode()


def _lines(family: Family, all_labels: Sequence[bytes], column: Figures) -> bytes:
    if None in column:
        present = [figure is not None for figure in column]
        all_labels, column = list(compress(all_labels, present)), tuple(compress(column, present))
    if not column:
        return b""
    name, end = family.name.encode(), b" %d\n" if family.whole else b" %.15g\n"
    lines = b"".join((name, (end + name).join(all_labels), end)) % column
    return lines if family.whole else lines.replace(b" inf\n", b" +Inf\n")
