"""Finds the column that tells ports apart, where its title does not say so."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, pairwise

from countermon.history.log.columns import BYTE_COLUMNS, PORT_COLUMNS, TIME_COLUMNS
from countermon.tables import Table
from countermon.tables.numbers import MAX_CELL_CHARS

SURVEY_ROWS = 2000
MOST_SURVEYED_COLUMNS = 30


def dividing_column(table: Table) -> int | None:
    """The position of a column, not yet part of the name, by which the rows are several ports."""
    at, width = table.positions, len(table.header.titles)
    spare = [n for n in range(width) if n not in at.values()][:MOST_SURVEYED_COLUMNS]
    spare = [at["ifindex"], *spare] if "ifindex" in at else spare
    named = [at[name] for name in PORT_COLUMNS if name in at]
    times = [at[name] for name in TIME_COLUMNS if name in at]
    counter = next(at[name] for name in BYTE_COLUMNS if name in at)
    rows = [
        cells
        for _, cells in islice(table.raw_rows(), SURVEY_ROWS if spare else 0)
        if len(cells) == width
        and cells[counter].strip().isdecimal()
        and len(cells[counter]) < MAX_CELL_CHARS
    ]

    def tally(key: Sequence[int], column: int) -> Counter[str]:
        groups: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
        for cells in rows:
            groups[tuple([cells[n] for n in key])].append(cells)
        steps = [step for group in groups.values() for step in pairwise(group)]
        changes = [int(new[counter]) - int(old[counter]) for old, new in steps]
        return Counter(
            steps=len(steps),
            # In a log that is newest first, it is the rises that are few.
            falls=min(sum(each < 0 for each in changes), sum(each > 0 for each in changes)),
            turns=sum(old[column] != new[column] for old, new in steps),
            ties=sum(
                old[counter] != new[counter] and all(old[n] == new[n] for n in times)
                for old, new in steps
            ),
        )

    for column in spare:
        together, apart = tally(named, column), tally([*named, column], column)
        in_turn = 2 * min(together["turns"], apart["steps"]) >= together["steps"]
        fewer_falls = together["falls"] > 2 * apart["falls"] + 1
        if in_turn and (fewer_falls or (together["ties"] > 1 and not apart["ties"])):
            return column
    return None
