"""The exposition text of the rows that a large host has thousands of.

prometheus_client takes forty times as long for them, and its floats drop the last digits of a
large count. The tests read this text with its parsers.
"""

from collections.abc import Iterator, Sequence
from itertools import compress

from countermon.metrics.rows import Family, Row, families

LabelledRow = tuple[bytes, Row]
"""The result of `labels`, and the values that bear them."""


def labels(**pairs: object) -> bytes:
    text = ",".join(f'{name}="{_escaped(str(value))}"' for name, value in pairs.items())
    return b"{%b}" % text.encode("utf-8", "backslashreplace")


def _escaped(value: str) -> str:
    """For the exposition format, and then for Python's."""
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")


class CachedText:
    """The text of one table. Most of it stays as it is from scrape to scrape."""

    def __init__(self) -> None:
        self._table: Sequence[LabelledRow] = ()
        self._labels: tuple[bytes, ...] = ()
        self._columns: dict[Family, Row] = {}
        self._lines: dict[Family, bytes] = {}

    def render(self, table: Sequence[LabelledRow], openmetrics: bool) -> Iterator[bytes]:
        """The rows are all of one type."""
        if not table:
            return
        if table != self._table:
            all_labels, rows = zip(*table, strict=True)
            if all_labels != self._labels:
                self._columns.clear()
            self._table, self._labels = table, all_labels
            for family, column in zip(families(rows[0]), zip(*rows, strict=True), strict=True):
                if column != self._columns.get(family):
                    self._columns[family] = column
                    self._lines[family] = _lines(family, all_labels, column)
        for family, lines in self._lines.items():
            if lines:
                yield from (_heading(family, openmetrics), lines)


def _heading(family: Family, openmetrics: bool) -> bytes:
    name = family.name.removesuffix("_total") if openmetrics else family.name
    kind = "counter" if family.is_counter else "gauge"
    return f"# HELP {name} {family.help}\n# TYPE {name} {kind}\n".encode()


def _lines(family: Family, all_labels: Sequence[bytes], column: Row) -> bytes:
    """One format operation for all of them."""
    if None in column:
        present = [value is not None for value in column]
        all_labels, column = list(compress(all_labels, present)), tuple(compress(column, present))
    if not column:
        return b""
    name, end = family.name.encode(), b" %.15g\n" if family.is_float else b" %d\n"
    lines = b"".join((name, (end + name).join(all_labels), end)) % column
    return lines.replace(b" inf\n", b" +Inf\n") if family.is_float else lines
