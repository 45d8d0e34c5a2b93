"""What the keys have chosen: the order, the filter and the marked row."""

from collections.abc import Mapping

from countermon.cli.top import SORTS
from countermon.cli.top.feed import Snapshot
from countermon.cli.top.rows import Row, guests_first, ranked
from countermon.cli.top.table import status_word
from countermon.cli.top.usage import Cycle

MOST_FILTER_LENGTH = 200


class View:
    def __init__(self, sort: str) -> None:
        self.sort, self.reverse = sort, False
        self.filter, self.typing = "", False
        self.by_interface = self.helping = self.done = False
        self.rows: list[Row] = []  # those that pass the filter, in order
        self.marked = self.first = 0  # indexes of the marked row, and of the first on the screen
        self._follows: object = None  # the marked row's key, once the user has moved the mark
        self._page = 1
        self._arranged_for: object = None

    @property
    def marked_row(self) -> Row | None:
        return self.rows[self.marked] if self.rows else None

    def arrange(self, snapshot: Snapshot, usage: Mapping[str, Cycle]) -> None:
        wanted = (snapshot, usage, self.sort, self.reverse, self.filter, self.by_interface)
        if wanted == self._arranged_for:
            return
        self._arranged_for = wanted
        rows = snapshot.interfaces if self.by_interface else snapshot.guests
        if words := self.filter.casefold().split():
            rows = [row for row in rows if row.matches(words, status_word(row))]
        rows = ranked(rows, self.sort, usage, self.reverse)
        self.rows = rows if self.by_interface else guests_first(rows)
        followed = (index for index, row in enumerate(self.rows) if row.key == self._follows)
        self.marked = next(followed, min(self.marked, max(len(self.rows) - 1, 0)))

    def page(self, height: int) -> list[Row]:
        """The rows on the screen, scrolled no further than the mark needs."""
        self._page = height
        last_start = min(self.marked, len(self.rows) - height)
        self.first = max(min(self.first, last_start), self.marked - height + 1, 0)
        return self.rows[self.first : self.first + height]

    def press(self, key: str) -> None:
        if self.typing and self._type(key):
            self._to_top()
        elif key in ("q", "Q"):
            self.done = True
        elif self.helping or key in ("?", "h"):
            self.helping = not self.helping
        elif self._change_list(key):
            self._to_top()
        else:
            self._move(key)

    def _type(self, key: str) -> bool:
        if key == "enter":
            self.typing = False
        elif key == "escape":
            self.filter, self.typing = "", False
        elif key == "backspace":
            self.filter = self.filter[:-1]
        elif len(key) == 1 and key.isprintable():
            self.filter = (self.filter + key)[:MOST_FILTER_LENGTH]
        else:
            return False
        return True

    def _change_list(self, key: str) -> bool:
        if step := {"s": 1, "right": 1, ">": 1, "S": -1, "left": -1, "<": -1}.get(key):
            self.sort, self.reverse = SORTS[(SORTS.index(self.sort) + step) % len(SORTS)], False
        elif key == "r":
            self.reverse = not self.reverse
        elif key in ("i", "\t"):
            self.by_interface = not self.by_interface
        elif key in ("/", "f"):
            self.filter, self.typing = "", True
        elif key == "escape":
            self.filter = ""
        else:
            return False
        return True

    def _move(self, key: str) -> None:
        steps = {"up": -1, "k": -1, "down": 1, "j": 1, "end": len(self.rows)}
        steps |= {"page up": -self._page, "page down": self._page, " ": self._page}
        if key == "home":
            self._to_top()
        elif key in steps and self.rows:
            self.marked = max(min(self.marked + steps[key], len(self.rows) - 1), 0)
            self._follows = self.rows[self.marked].key if self.marked else None

    def _to_top(self) -> None:
        self.marked, self._follows = 0, None
