"""Gets and walks that finish in spite of lost replies, small buffers and broken GETBULK."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from countermon.config.snmp.targets import SnmpTarget
from countermon.sources.snmp.session import AgentError, NoAnswer, Refused, Session, Value

T = TypeVar("T")

MAX_ROWS = 20_000
"""In one walk: twice the interfaces of the largest host."""

MAX_WALK_BYTES = 1 << 20
"""Of text in one walk: ten times what snmpd keeps of an `extend` command's output."""

MAX_REQUESTS = 100_000
"""In one poll: a table of MAX_ROWS needs about 12,000, or 3000 rows one value at a time."""

SIZE_STEP = 4
"""Each step down costs a timeout, and this way 50 values become GETNEXT in three."""

MAX_PATIENCE_POLLS = 256
"""The longest wait before a larger request is tried again."""


class RequestSize:
    """How many values to ask for at once.

    Silence shrinks it only while this size has never been answered: on a lossy path smaller
    requests would just mean more of them to lose. It grows back, ever less often.
    """

    def __init__(self, most: int) -> None:
        self.now = self._most = most
        self.answered = 1
        self._patience_polls = 1
        self._polls_until_growth = 0

    def shrink_to(self, size: int) -> None:
        self.now = max(1, min(self.now, size))
        self.answered = min(self.answered, self.now)
        self._polls_until_growth = self._patience_polls + 1

    def next_poll(self) -> None:
        self._polls_until_growth -= 1
        if self.now < self._most and self._polls_until_growth <= 0:
            self.now = min(self._most, self.now * SIZE_STEP)
            self._patience_polls = min(self._patience_polls * SIZE_STEP, MAX_PATIENCE_POLLS)


class BrokenWalk(AgentError):
    """The agent's order of rows cannot be followed to the end."""

    def __init__(self, message: str, rows: dict[int, Value]) -> None:
        super().__init__(message)
        self.rows = rows


class EndlessWalk(BrokenWalk):
    """Its rows are not kept: nothing tells the real ones from the rest."""


class Client:
    def __init__(self, target: SnmpTarget, session: Session) -> None:
        self._target = target
        self._session = session
        self._requests = 0
        bulk = 1 if target.auth.version == 1 else target.max_repetitions
        # Text makes longer replies than numbers do.
        self.numbers, self.texts = (RequestSize(target.max_repetitions) for _ in range(2))
        self._number_walks, self._text_walks = RequestSize(bulk), RequestSize(bulk)
        self._sizes = self.numbers, self.texts, self._number_walks, self._text_walks

    def begin_poll(self) -> None:
        self._requests = 0
        for size in self._sizes:
            size.next_poll()

    def end_poll(self, failed: bool) -> None:
        self._session.close()
        if failed:  # the agent or the path may no longer carry what it once did
            for size in self._sizes:
                size.answered = 1

    async def greet(self, oids: Sequence[str]) -> dict[str, Value]:
        """A small get, whose silence says that nobody is there rather than that it is too big."""
        size = RequestSize(min(len(oids), self._target.max_repetitions))
        size.answered = size.now
        return await self.get(oids, size)

    async def get(
        self, oids: Sequence[str], size: RequestSize, typed: bool = False
    ) -> dict[str, Value]:
        """Those of `oids` that the agent has."""
        ask = self._session.get_typed if typed else self._session.get
        found: dict[str, Value] = {}
        done = 0
        while done < len(oids):
            part = oids[done : done + size.now]
            try:
                reply = await self._persist(size, len(part), ask, part)
            except Refused:
                reply = await self._get_halves(part, size, typed)
                done += len(part)
            else:
                if reply is None:
                    continue
                done += len(part) if part[-1] in reply else _answered_count(part, reply)
            if not found and done == len(oids):
                return reply
            found |= reply
        return found

    async def _get_halves(
        self, oids: Sequence[str], size: RequestSize, typed: bool
    ) -> dict[str, Value]:
        """An error is about the size, or about one object: SNMPv1 says so of any that it lacks."""
        if len(oids) == 1:
            return {}
        half = (len(oids) + 1) // 2
        found = await self.get(oids[:half], size, typed) | await self.get(oids[half:], size, typed)
        if len(found) == len(oids):
            size.shrink_to(half)
        return found

    async def has_rows(self, column: str) -> bool:
        first = await self._persist(RequestSize(1), 1, self._session.get_after, column, column, 1)
        return bool(first and first[0])

    async def walk(self, column: str, text: bool = False) -> dict[int, Value]:
        """A column's values by row index."""
        size = self._text_walks if text else self._number_walks
        rows: dict[int, Value] = {}
        oid, last_index, index_at, text_bytes = column, -1, len(column) + 1, 0
        while True:
            count = size.now
            try:
                reply = await self._persist(
                    size, count, self._session.get_after, column, oid, count
                )
            except Refused as error:
                if count == 1:
                    raise BrokenWalk(f"{error}, after {oid}", rows) from None
                size.shrink_to(count // 2)
                continue
            for entry in reply or ():
                if entry is None:
                    return rows
                oid, value = entry
                try:
                    index = int(oid[index_at:])
                except ValueError:
                    raise BrokenWalk(f"{oid[:100]} is not a row of its table", rows) from None
                if index <= last_index:
                    raise BrokenWalk(f"the agent's OIDs do not increase at {oid}", rows)
                last_index = index
                rows[index] = value
                if type(value) is bytes:
                    text_bytes += len(value)
            if len(rows) > MAX_ROWS or text_bytes > MAX_WALK_BYTES:
                limits = f"{MAX_ROWS} rows or {MAX_WALK_BYTES >> 20} MiB"
                raise EndlessWalk(f"column {column} is over the limit of {limits}", {})

    async def _persist(
        self, size: RequestSize, count: int, ask: Callable[..., Awaitable[T]], *request: object
    ) -> T | None:
        """The reply to a request for `count` values, or None if a smaller one is to be tried."""
        silences = 0
        while True:
            self._requests += 1
            if self._requests > MAX_REQUESTS:
                raise AgentError(f"the poll is over the limit of {MAX_REQUESTS} requests")
            try:
                reply = await ask(*request)
            except NoAnswer:
                silences += 1
                if count > size.answered and silences > min(1, self._target.retries):
                    size.shrink_to(max(size.answered, count // SIZE_STEP))
                    return None
                if silences > self._target.retries:
                    raise
            else:
                if count > size.answered:
                    size.answered = count
                return reply


def _answered_count(oids: Sequence[str], reply: dict[str, Value]) -> int:
    """A reply may have been cut short, so what follows its last object is asked for again."""
    return next((n for n in range(len(oids), 0, -1) if oids[n - 1] in reply), len(oids))
