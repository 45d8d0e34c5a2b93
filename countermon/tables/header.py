"""Which line is the header, what separates its cells, and where each column is."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from countermon.errors import UserError
from countermon.tables.textfile import TextFile

SPACES = " "
SEPARATORS = (",", ";", "\t", SPACES)

MAX_HEADER_LINE = 100
"""Room for any title and export details, while a wrong file is refused at once."""

MAX_COLUMNS = 1000
"""Far more than the counters that any driver has."""

Columns = Mapping[str, Sequence[str]]
"""The caller's name of each column -> its other names, best first."""

Required = Sequence[str | tuple[str, ...]]
"""Columns that make a line the header. Of a tuple, any one will do."""


class NoHeader(UserError):
    """No line names the required columns."""


class Header(NamedTuple):
    line: int
    separator: str
    titles: list[str]
    positions: dict[str, int]

    @property
    def other_titles(self) -> list[str]:
        used = set(self.positions.values())
        return [title for at, title in enumerate(self.titles) if title and at not in used]


def bare(title: str) -> str:
    """`Rx Bytes`, `rx-bytes` and `RX (bytes)` are one name."""
    return re.sub(r"[\W_]+", "", title.casefold())


def find_header(
    file: TextFile, columns: Columns, required: Required, titles: Mapping[str, str] | None = None
) -> Header:
    """`titles` gives some columns one title, in place of their names."""
    needs = [(need,) if isinstance(need, str) else need for need in required]
    names = {name: [bare(title) for title in (name, *others)] for name, others in columns.items()}
    chosen = {name: [bare(title)] for name, title in (titles or {}).items()}
    for name, known in names.items():
        names[name] = chosen.get(name) or [each for each in known if [each] not in chosen.values()]

    def missing(header: Header) -> list[tuple[str, ...]]:
        return [need for need in needs if header.positions.keys().isdisjoint(need)]

    def merit(header: Header) -> tuple[int, int, int]:
        return -len(missing(header)), len(header.positions), -len(header.other_titles)

    best = None
    for number, line in enumerate(islice(file.lines(), MAX_HEADER_LINE), 1):
        if not line.strip():
            continue
        header = max(_ways_to_read(number, line, names), key=merit)
        best = max(best or header, header, key=merit)
        # A title such as "Guest plans" has a column's name among other words: look further.
        if not missing(header) and (header.separator != SPACES or not header.other_titles):
            best = header
            break
    if best is None:
        raise UserError(f"{file.name} is empty")
    wanted = ", and ".join(" or ".join(need) for need in missing(best))
    if not best.positions:
        raise NoHeader(
            f"{file.name}: no header in the first {MAX_HEADER_LINE} lines; "
            f"expected CSV text with a line that names the columns {wanted}"
        )
    if wanted:
        raise NoHeader(str(file.error(best.line, f"the header needs a column named {wanted}")))
    _check(file, best)
    return best


def _check(file: TextFile, header: Header) -> None:
    if len(header.titles) > MAX_COLUMNS:
        raise file.error(header.line, f"more than {MAX_COLUMNS} columns")
    titles = [bare(title) for title in header.titles]
    for name, position in header.positions.items():
        if titles.count(titles[position]) > 1:
            raise file.error(header.line, f"two columns are named {name}; remove or rename one")


def split_line(line: str, separator: str) -> list[str]:
    line = line.replace("\0", "?")  # csv refuses NUL before Python 3.11
    text = line.strip().replace("\t", " ") if separator == SPACES else line
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _ways_to_read(number: int, line: str, names: Mapping[str, list[str]]) -> Iterator[Header]:
    for separator in SEPARATORS:
        titles = split_line(line.lstrip("#"), separator)
        if separator == SPACES:
            titles = _join_words(titles, {title for known in names.values() for title in known})
        places = {bare(title): position for position, title in enumerate(titles)}
        positions = {
            name: next(places[title] for title in known if title in places)
            for name, known in names.items()
            if not places.keys().isdisjoint(known)
        }
        yield Header(number, separator, titles, positions)


def _join_words(words: list[str], known: set[str]) -> list[str]:
    """Between spaces, `Rx Bytes` is still one title, but `Date Time` is two."""
    titles: list[str] = []
    for word in words:
        last = titles[-1] if titles else ""
        if last and bare(last + word) in known and not {bare(last), bare(word)} <= known:
            titles[-1] += f" {word}"
        else:
            titles.append(word)
    return titles
