"""Tells which form a log has."""

from countermon.history.log import layout
from countermon.history.log.dump import Dump, taken_as
from countermon.history.log.falls import UNLESS
from countermon.history.log.mixed import dividing_column, how_to_name
from countermon.history.log.names import Names
from countermon.history.log.prometheus import ApiAnswers, SeriesColumns, is_json
from countermon.history.log.rows import LogRows
from countermon.history.log.source import Source
from countermon.tables.header import NoHeader
from countermon.tables.textfile import TextFile


def open_source(
    file: TextFile, named: layout.Named | None, trusted: bool
) -> tuple[Source, list[str]]:
    """Its readings, and what was assumed to get them."""
    names = Names(file)
    if is_json(file):
        return ApiAnswers(file, names), []
    if isinstance(named, list) and (dump := Dump.find(file, names, named)):
        return dump, []
    try:
        table = layout.find_table(file, named)
    except NoHeader as error:
        if not named:
            if source := SeriesColumns.find(file, names) or Dump.find(file, names, None):
                return source, []
            if pairs := layout.two_columns(file):
                return LogRows(pairs, names), [f"{file.name}: {taken_as(['rx_bytes'])}"]
        raise layout.refusal(file, error) from None
    column = dividing_column(table)
    by_index = column is not None and column == table.positions.get("ifindex")
    if column is not None and not by_index and not trusted:
        title = table.header.titles[column]
        raise table.error(
            table.header.line,
            f"the rows are of several counters, which only the column {title!r} tells apart; "
            f"{how_to_name(table, column)}. {UNLESS}",
        )
    return LogRows(table, names, by_index), []
