"""One poll of one agent.

Counters are read by GET, whole rows at a time and with sysUpTime in each request. So a row's
bytes and packets are as close in time as the agent allows: net-snmp may still refresh its cache
between two values of one request.
"""

import logging
import socket
from collections.abc import Iterator, Sequence

from countermon import clock
from countermon.config.snmp.targets import SnmpTarget
from countermon.core.reading import BYTES, COUNTERS, SECOND_NS, SIDES
from countermon.sources.poll import Sample
from countermon.sources.snmp import mib
from countermon.sources.snmp.client import BrokenWalk, Client
from countermon.sources.snmp.row import IfRow, number
from countermon.sources.snmp.session import AgentError, NoAnswer, Session
from countermon.sources.snmp.table import IfTable
from countermon.sources.uname import Kernel, kernel_in

SURVEY_INTERVAL_NS = 300 * SECOND_NS
"""How long a new alias, or a change that the agent does not announce, can go unseen."""

SURVEY_RETRY_NS = 30 * SECOND_NS

YOUTH_NS = 30 * SECOND_NS
"""A new vif is renamed about 2 s after it appears, and snmpd keeps the guest mapping for 5 s.
The rest is for a busy host."""

_SIGNS_OF_CHANGE = (mib.IF_NUMBER, mib.IF_TABLE_LAST_CHANGE)
_UPTIME_MODULUS = 1 << 32

_log = logging.getLogger(__name__)


class Reader:
    """After `read`, however it ends, `samples` holds what can be trusted."""

    def __init__(self, target: SnmpTarget, session: Session) -> None:
        self._target = target
        self.client = Client(target, session)
        self._table = IfTable(target, self.client)
        self.samples: list[Sample] = []
        self.guest_mapping: str | None = None
        self.kernel: Kernel | None = None
        self.has_our_name = False
        self._uptime_ticks: int | None = None
        self._signs: object = None
        self._must_survey = True
        self._survey_due_ns = 0
        self._polled_ns = 0
        self._mapping_is_due = self._kernel_is_due = False

    async def greet(self) -> None:
        """The first request of a poll. It fails if the agent is not there."""
        try:
            reply = await self.client.greet([*_SIGNS_OF_CHANGE, mib.SYS_UPTIME])
        except (AgentError, OSError):
            self._must_survey = True  # it may have restarted by the time it is back
            self.guest_mapping = None
            raise
        uptime_ticks = number(reply.get(mib.SYS_UPTIME))
        signs = [reply.get(oid) for oid in _SIGNS_OF_CHANGE]
        if self._restarted(uptime_ticks):  # its host may have too, and has other guests then
            self._must_survey, self.guest_mapping = True, None
        self._must_survey |= signs != self._signs
        self._uptime_ticks, self._signs = uptime_ticks, signs

    async def read(self) -> str | None:
        """Returns why rows are missing, if any are and the poll could go on."""
        table = self._table
        # Counted from the last poll, so that a slow poller too looks once more.
        born_after_ns, self._polled_ns = self._polled_ns - YOUTH_NS, clock.now_ns()
        young = [row for row in table.rows if row.born_ns and row.born_ns > born_after_ns]
        self._must_survey = self._must_survey or not await table.has_same_rows()
        if young and table.net_snmp and not self._must_survey:
            self._must_survey = not await table.has_same_names(young)
        if self._must_survey:
            await self._survey()
        await self._read_counters()
        if self._must_survey:
            await self._survey()
            await self._read_counters()
        problem = self._problem()
        self._warn_of_unreadable_rows(problem)
        self._mapping_is_due |= bool(young) and self.guest_mapping is not None
        try:
            if clock.now_ns() >= self._survey_due_ns:
                self._survey_due_ns = clock.now_ns() + SURVEY_RETRY_NS
                await self._survey()
            if self._mapping_is_due:
                await self._read_guest_mapping()
            if self._kernel_is_due:
                await self._read_kernel()
        except NoAnswer:
            pass  # the counters are whole, and the rest is asked for again
        return problem

    def _problem(self) -> str | None:
        if self._must_survey:
            return "the agent's ports changed their names during the poll"
        for row in self._table.rows:
            if row.frozen:
                return (
                    f"snmpd stopped counting {row.device} when it was renamed to "
                    f"{row.label.description}; restart snmpd"
                )
            if row.unreadable:
                return self._unreadable(row)
        blank = self.samples and all(set(s.reading.values) == {None} for s in self.samples)
        # A 64-bit column that is behind was given, and is only held back.
        if blank and not any(row.witness.polls_behind for row in self._table.rows):
            return f"{self._target.address} lists its interfaces, but gives no counter when asked"
        return self._table.broken_walk

    def _warn_of_unreadable_rows(self, problem: str | None) -> None:
        """A poll has one error, which names only the first."""
        for row in self._table.rows:
            if row.unreadable and not row.warned:
                row.warned = True
                if (message := self._unreadable(row)) != problem:
                    _log.warning("%s: %s", self._target.name, message)

    def _unreadable(self, row: IfRow) -> str:
        address = self._target.address
        return f"{address} sends no number for the bytes of {row.device}; exclude that interface"

    async def _survey(self) -> None:
        reply = await self.client.greet([mib.SYS_OBJECT_ID, mib.SYS_NAME])
        self._table.net_snmp = reply.get(mib.SYS_OBJECT_ID) == mib.NET_SNMP_ON_LINUX
        name = reply.get(mib.SYS_NAME)
        self.has_our_name = isinstance(name, bytes) and is_our_name(name.decode("latin-1"))
        await self._table.survey()
        self._must_survey = False
        self._mapping_is_due = True
        self._kernel_is_due = any(row.info.vif for row in self._table.rows)
        # The first survey cannot tell which rows are young, so the second follows soon.
        wait_ns = SURVEY_INTERVAL_NS if self._survey_due_ns else YOUTH_NS
        self._survey_due_ns = clock.now_ns() + wait_ns

    async def _read_counters(self) -> None:
        read: dict[IfRow, Sample] = {}
        doubted: list[IfRow] = []
        rows = self._table.rows
        try:
            for _ in range(2):  # a reply may show that a row needs other columns
                await self._table.plan([row for row in rows if row.needs_plan])
                for batch in self._batches(rows):
                    await self._read_batch(batch, read, doubted)
                rows = [row for row in rows if row.needs_plan]
            if doubted and await self._table.has_same_names(doubted):
                doubted.clear()
            self._must_survey = bool(doubted)
        finally:
            # One port's counters must never be handed on under another's name.
            if not doubted:
                for row, sample in read.items():
                    row.last = sample.reading
                self.samples = list(read.values())

    def _batches(self, rows: Sequence[IfRow]) -> Iterator[list[IfRow]]:
        batch: list[IfRow] = []
        values = 1  # sysUpTime
        for row in rows:
            if batch and values + len(row.oids) > self.client.numbers.now:
                yield batch
                batch, values = [], 1
            batch.append(row)
            values += len(row.oids)
        if batch:
            yield batch

    async def _read_batch(
        self, rows: Sequence[IfRow], read: dict[IfRow, Sample], doubted: list[IfRow]
    ) -> None:
        oids = []
        for row in rows:
            oids += row.oids
        oids.append(mib.SYS_UPTIME)
        reply = await self.client.get(oids, self.client.numbers)
        time_ns = clock.now_ns()
        uptime_ticks = number(reply.get(mib.SYS_UPTIME))
        if self._restarted(uptime_ticks):
            self._must_survey = True
            raise AgentError(f"the agent at {self._target.address} restarted during the poll")
        for row in rows:
            sample = row.sample(reply, time_ns, uptime_ticks)
            if row.frozen:  # its values would say that nothing passes
                blank = sample.reading._replace(values=(None,) * len(COUNTERS))
                sample = sample._replace(reading=blank)
            if row.unreadable and all(sample.reading.values[BYTES + s] is None for s in SIDES):
                read.pop(row, None)  # or it would pass for a sound and idle port
                continue
            if row.may_be_another_port(sample.reading):
                doubted.append(row)
            read[row] = sample

    def _restarted(self, uptime_ticks: int | None) -> bool:
        if uptime_ticks is None or self._uptime_ticks is None:
            return False
        return (uptime_ticks - self._uptime_ticks) % _UPTIME_MODULUS > _UPTIME_MODULUS // 2

    async def _read_kernel(self) -> None:
        self._kernel_is_due = False  # silence is not worth a timeout at every poll
        description = (await self.client.greet([mib.SYS_DESCR, mib.SYS_UPTIME])).get(mib.SYS_DESCR)
        if isinstance(description, bytes):
            self.kernel = kernel_in(description.decode("latin-1"))

    async def _read_guest_mapping(self) -> None:
        exit_code = (await self.client.greet([mib.GUESTS_EXIT_CODE, mib.SYS_UPTIME])).get(
            mib.GUESTS_EXIT_CODE
        )
        lines = {}
        if exit_code == 0:  # otherwise the lines are cat's complaint
            try:
                lines = await self.client.walk(mib.GUESTS_LINES, text=True)
            except BrokenWalk as error:
                _log.warning("%s: cannot read the guest mapping: %s", self._target.name, error)
        text = b"".join(line + b"\n" for line in lines.values() if isinstance(line, bytes))
        self.guest_mapping = text.decode("utf-8", "replace") or None
        self._mapping_is_due = False


def is_our_name(name: str) -> bool:
    """One side may leave the domain out. Every unnamed host is called localhost."""
    theirs, ours = (n.lower().partition(".") for n in (name, socket.gethostname()))
    same_domain = theirs[2] == ours[2] or not theirs[2] or not ours[2]
    return theirs[0] == ours[0] and ours[0] not in ("", "localhost") and same_domain
