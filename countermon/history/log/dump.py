"""The output of a loop: `date`, and then a command that prints counters."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import multimode

from countermon.core.reading import COUNTERS, NO_HINTS, SECOND_NS, Hints, Reading, values_of
from countermon.errors import UserError
from countermon.history.log.columns import BYTE_COLUMNS
from countermon.history.log.dump_lines import UNREAD, Fact, LineReader
from countermon.history.log.layout import Named
from countermon.history.log.names import Names, Port
from countermon.history.log.source import LogRow, RowByRow
from countermon.history.log.stamps import are_unix_times, time_in
from countermon.history.log.units import parse_count
from countermon.tables.numbers import Counts
from countermon.tables.textfile import TextFile
from countermon.tables.times import Times

SURVEY_LINES = 5000
"""In a walk of a large switch, the octets come after thousands of other lines."""

BARE_SURVEY_LINES = 200
FIRST_TIMES = 3
MOST_NUMBERS = 16
MOST_WARNINGS = 8
MAX_LINE_CHARS = 2000
"""Longer lines hold no counter that is read here, and are not searched."""

LONGEST_STEP_NS = 32 * 86_400 * SECOND_NS
"""Between two Unix times among bare numbers. A longer one means that a line is missing."""

_BARE = re.compile(
    r"(?!\d{10}\.\d{3,}$)"  # date +%s.%N
    r"(?:Counter(?:32|64): )?(\+?\d[\d.,' ]{0,30}(?:[eE][+-]?\d\d?)?)"
)
_INVISIBLE = re.compile(r"\x1b\[[\d;]*[mK]|\0")  # colours, as `grep` and `ip` print them


@dataclass
class _Stanza:
    """A time, and what was printed from there to the next."""

    line: int = 1
    time_ns: int | None = None
    counters: dict[Port, dict[str, int]] = field(default_factory=dict)
    numbers: list[int] = field(default_factory=list)  # that stand alone on their lines
    next_line: int = 0  # the first after the time


def _lines(file: TextFile) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file.lines(), 1):
        text = " ".join(_INVISIBLE.sub("", line).split()).strip(",;")
        if text[:1] == '"' == text[-1:]:  # as a spreadsheet saves it
            text = text[1:-1].replace('""', '"')
        if text and len(text) <= MAX_LINE_CHARS:
            yield number, text


def _numbers_between_times(texts: list[str]) -> int:
    """By the first few times. If a line is missing further down, reading names the place."""
    counts = range(1, MOST_NUMBERS)
    return next((n for n in counts if are_unix_times(texts[:: n + 1][:FIRST_TIMES])), 0)


def _has_facts(texts: list[str]) -> bool:
    reader = LineReader()
    try:
        return any(list(reader.facts(text)) for text in texts)
    except UserError:
        return True  # reading finds the fault again, and names its line


class Dump(RowByRow):
    @classmethod
    def find(cls, file: TextFile, names: Names, named: Named | None) -> "Dump | None":
        texts = [text for _, text in islice(_lines(file), SURVEY_LINES)]
        if not named and _has_facts(texts):
            return cls(file, names, [], False)
        texts = [
            text for text in texts[:BARE_SURVEY_LINES] if time_in(text) or _BARE.fullmatch(text)
        ]
        dates = [n for n, text in enumerate(texts) if time_in(text) and not _BARE.fullmatch(text)]
        if dates:
            counts = [b - a - 1 for a, b in pairwise([*dates, len(texts)])]
            count = max(multimode(filter(None, counts)), default=0)
        elif are_unix_times(texts):
            return None  # whatever stands between the times is no known counter
        else:
            count = _numbers_between_times(texts)
        if not count or isinstance(named, dict):
            return None
        columns = [name for name in named or BYTE_COLUMNS[:count] if name != "time"]
        if len(columns) != count:
            raise UserError(
                f"{file.name}: {count} numbers follow each time. Name them with --columns, "
                "as time,rx_bytes,tx_bytes,rx_packets,tx_packets"
            )
        dump = cls(file, names, columns, not dates)
        if not named:
            dump.warnings.append(f"{file.name}: {taken_as(columns)}")
        return dump

    def __init__(self, file: TextFile, names: Names, bare: list[str], by_position: bool) -> None:
        """`bare` names the numbers that stand alone. `by_position`: so do the times."""
        super().__init__()
        self._file, self._names, self._bare, self._by_position = file, names, bare, by_position
        self._times = Times(lambda: (text for _, text in _lines(file) if time_in(text)))
        self._counts = Counts(lambda: (t for _, t in _lines(file) if _BARE.fullmatch(t)), "")
        self._labels: dict[Port, dict[str, str]] = {}
        self._problems: set[str] = set()

    def __iter__(self) -> Iterator[LogRow]:
        self._labels, reader, stanza = {}, LineReader(), _Stanza()
        for line, text in _lines(self._file):
            if line == self._file.unended_line and self._may_be_cut(text):
                self._warn(
                    line, "left out, as it may be cut short; if not, end it with a line break"
                )
                break
            ended = stanza
            try:
                if self._bare:
                    stanza = self._take_bare(stanza, line, text)
                else:
                    stanza = self._take_facts(stanza, line, text, list(reader.facts(text)))
            except UserError as error:
                raise self._file.error(line, str(error)) from None
            if stanza is ended:
                stanza.next_line = stanza.next_line or line
            else:
                yield from self._rows(ended)
        yield from self._rows(stanza)

    def _take_bare(self, stanza: _Stanza, line: int, text: str) -> _Stanza:
        """Gives the stanza that the line begins or belongs to."""
        number = _BARE.fullmatch(text)
        time_is_due = self._by_position and (
            stanza.time_ns is None or len(stanza.numbers) == len(self._bare)
        )
        if number and not time_is_due:
            stanza.numbers.append(parse_count(self._counts, number[1]) or 0)
            return stanza
        if not (time := text if number else time_in(text)):
            return stanza
        time_ns = self._times.parse(time)
        if number and stanza.time_ns and abs(time_ns - stanza.time_ns) > LONGEST_STEP_NS:
            raise UserError(f"{text} should be a time; a line is missing above")
        return _Stanza(line, time_ns)

    def _take_facts(self, stanza: _Stanza, line: int, text: str, facts: list[Fact]) -> _Stanza:
        """The same. A time may stand before the facts of each line."""
        if time := time_in(text[: facts[0].start] if facts else text):
            time_ns = self._times.parse(time)
            if not facts or time_ns != stanza.time_ns:
                stanza = _Stanza(line, time_ns)
        for _, port, name, value in facts:
            if name == UNREAD:
                self._warn(line, f"{value} is left out wherever it is not a counter")
            elif isinstance(value, str):
                self._labels.setdefault(port, {})[name] = value
            elif stanza.counters.setdefault(port, {}).setdefault(name, value) != value:
                raise UserError(
                    f"{name} comes twice with no time between; print `date +%s` before "
                    "each reading, and give each host a file of its own"
                )
        return stanza

    def _may_be_cut(self, text: str) -> bool:
        """It ends in a number that has fewer digits than in the last line of its kind."""
        kind, lines = text.rstrip("0123456789"), _lines(self._file)
        if kind == text or len(kind.split()) > 15:  # the last column of /proc/net/dev is not read
            return bool(time_in(text))
        if not kind and not self._bare:
            return True  # under `head`, the last line of its kind is another counter's
        back = len(self._bare) + self._by_position or 1
        alike = deque((old for _, old in lines if old.rstrip("0123456789") == kind), back + 1)
        return len(alike) > back and len(text) < len(alike[0])

    def _warn(self, line: int, problem: str) -> None:
        """Of the first line that has this problem."""
        if problem not in self._problems and len(self._problems) < MOST_WARNINGS:
            self._problems.add(problem)
            self.warnings.append(str(self._file.error(line, problem)))

    def _rows(self, stanza: _Stanza) -> Iterator[LogRow]:
        line, time_ns, counters, numbers = (
            stanza.line,
            stanza.time_ns,
            stanza.counters,
            stanza.numbers,
        )
        if time_ns is None:
            if counters or numbers:
                self._warn(1, "the counters above the first time are left out")
            return
        if stanza.next_line and not counters and not numbers:
            self._warn(stanza.next_line, "no counter can be read here; such readings are left out")
        elif numbers and len(numbers) != len(self._bare):
            problem = f"{len(numbers)} numbers follow, not {len(self._bare)}"
            self._warn(line, f"left out, as is each time after which {problem}")
        elif numbers:
            counters = {Port(): dict(zip(self._bare, numbers, strict=True))}
        for port, found in counters.items():
            if max(found.values()) >= 2**64:
                raise self._file.error(line, "a counter does not fit in 64 bits")
            hints = NO_HINTS
            if not found.keys() & COUNTERS and not self._bare:
                labels = self._labels.get(port, {})
                name = labels.get("ifName") or labels.get("ifDescr") or f"if#{port.detail}"
                sides = {"In" in column for column in found}
                port, (found, hints) = port._replace(name=name), _of_agent(int(port.detail), found)
                if len(found) < len(sides):
                    self._warn(line, "one direction is left out; ask for ifHC columns in both")
            if not found.keys().isdisjoint(BYTE_COLUMNS):
                yield line, self._names.of(line, port), Reading(time_ns, values_of(**found), hints)


def taken_as(columns: list[str]) -> str:
    return f"the numbers have no names, and are taken as {' and '.join(columns)}; see --columns"


def _of_agent(index: int, found: dict[str, int]) -> tuple[dict[str, int], Hints]:
    """The 64-bit columns, unless they only show zero."""
    narrow, wide = (
        {c: found[n] for c, n in zip(BYTE_COLUMNS, names, strict=True) if n in found}
        for names in (("ifInOctets", "ifOutOctets"), ("ifHCInOctets", "ifHCOutOctets"))
    )
    if any(wide.values()) or not narrow:
        return wide, Hints(agent_index=index, byte_columns="ifHCOctets")
    return narrow, Hints(agent_index=index, byte_columns="ifOctets", type_bits=32)
