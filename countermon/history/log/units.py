"""The units that a table states, in its titles or in a row under them."""

import re
from itertools import islice, takewhile

from countermon.core.reading import COUNTERS, SECOND_NS
from countermon.errors import UserError
from countermon.history.log.columns import BYTE_COLUMNS
from countermon.tables import Table
from countermon.tables.header import bare
from countermon.tables.numbers import NO_VALUE, Counts

NOT_A_COUNTER = "holds rates or differences; countermon needs the raw counter"

RATE = re.compile(
    r"(?<![a-z])(i?rate|increase|i?delta|deriv|derivative|diff|difference|[kmg]?bps|pps)(?![a-z])"
    r"|(bytes?|bits?|octets|packets|\b[kmg]?i?b)[ _]?(/|per[ _]?)(s|sec|second|min|minute|h)\b|Δ",
    re.I,
)
_NOT_BYTES = re.compile(
    r"(?<![a-z])([kmgt]i?(b|bytes?|bits?)|(kilo|mega|giga)\w+|bits?)(?![a-z])", re.I
)
_BYTES = re.compile(
    r"b|bytes?|octets?|count(er(32|64)?)?|total|raw|int(eger)?|long|uint64|number"
    r"|rx|tx|in|out|received|sent"
)
_TIME_UNITS_NS = {
    word: unit_ns
    for unit_ns, words in (
        (1, "ns nsec nanoseconds"),
        (1000, "us μs usec microseconds"),
        (10**6, "ms msec millis milliseconds"),
        (SECOND_NS // 100, "ticks timeticks"),
        (SECOND_NS, "s sec secs second seconds"),
        (60 * SECOND_NS, "min mins minute minutes"),
        (3600 * SECOND_NS, "h hr hour hours"),
        (86_400 * SECOND_NS, "d day days"),
    )
    for word in words.split()
}


def _unit_rows(table: Table) -> list[tuple[int, list[str]]]:
    def is_units(row: tuple[int, list[str]]) -> bool:
        return not re.search(r"(?<![A-Za-z\d])\d", " ".join(row[1]))

    width = len(table.header.titles)
    rows = takewhile(is_units, islice(table.raw_rows(), 5))
    return [
        (n, cells + [""] * (width - len(cells))) for n, cells in rows if not table.is_header(cells)
    ]


def check_units(table: Table) -> None:
    """Counters must be whole counts. One in kB has lost the digits in which it wraps."""
    for line, cells in [(table.header.line, table.header.titles), *_unit_rows(table)]:
        for column in table.positions.keys() & COUNTERS:
            text = cells[table.positions[column]].strip()
            if RATE.search(text):
                raise table.error(line, f"{column} is {text!r}, so it {NOT_A_COUNTER}")
            known = (
                line == table.header.line
                or _BYTES.fullmatch(bare(text))
                or text.lower() in NO_VALUE
            )
            if column in BYTE_COLUMNS and (_NOT_BYTES.search(text) or not known):
                raise table.error(line, f"{column} is in {text!r}; record the counter in bytes")


def parse_count(counts: Counts, cell: str) -> int | None:
    """As `counts.parse`, but it says what a fraction or a unit means in a counter's column."""
    try:
        return counts.parse(cell)
    except UserError as error:
        if "whole number" not in str(error):
            raise
        if RATE.search(cell) or re.fullmatch(r"\d+[.,]\d+", cell.strip()):
            raise UserError(f"{error}, so the column probably {NOT_A_COUNTER}") from None
        if re.search(r"\d ?([kKMGTP]i?)?B", cell):
            raise UserError(f"{error}; in Grafana, turn off 'Formatted data'") from None
        raise


def time_unit_ns(table: Table) -> int | None:
    position = table.positions.get("time", table.positions.get("date", 0))
    words = re.findall(r"[^\W_]+", table.header.titles[position].casefold())[-1:]
    words += [bare(cells[position]) for _, cells in _unit_rows(table)]
    return next((_TIME_UNITS_NS[word] for word in reversed(words) if word in _TIME_UNITS_NS), None)
