"""SNMPv1 and v2c on gufo-snmp, which is the `fast` extra.

gufo-snmp shows neither a reply's error status nor its values' types, and reads at most 4080
bytes. Whenever that leaves doubt, the same request goes through pysnmp.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from gufo.snmp import SnmpError

# The public session cannot go on with a walk from a given row, or at a smaller size.
from gufo.snmp._fast import GetIter, SnmpV1ClientSocket, SnmpV2cClientSocket

from countermon.config.snmp.targets import SnmpTarget
from countermon.core.reading import SECOND_NS
from countermon.sources.snmp.read_waiter import ReadWaiter
from countermon.sources.snmp.session import Session, Value, no_answer, port_closed

_Socket = SnmpV1ClientSocket | SnmpV2cClientSocket


class GufoSession:
    def __init__(self, target: SnmpTarget, ip: str) -> None:
        self._target = target
        self._ip = ip
        self._open: tuple[_Socket, ReadWaiter] | None = None
        self._pysnmp: Session | None = None

    async def get(self, oids: Sequence[str]) -> dict[str, Value]:
        socket, waiter = self._open or self._connect()
        socket.send_get_many(list(oids))
        found: dict[str, Value] | None = await self._receive(waiter, socket.recv_get_many)
        return found or await self._exact().get(oids)

    async def get_typed(self, oids: Sequence[str]) -> dict[str, Value]:
        return await self._exact().get_typed(oids)

    async def get_after(self, column: str, oid: str, count: int) -> list[tuple[str, Value] | None]:
        socket, waiter = self._open or self._connect()
        within = GetIter(column)
        found: list[tuple[str, Value] | None] | None
        if count == 1:
            socket.send_get_next(GetIter(oid))
            found = await self._receive(waiter, lambda: [socket.recv_get_next(within)])
        else:
            socket.send_get_bulk(GetIter(oid, count))
            found = await self._receive(waiter, lambda: socket.recv_get_bulk(within))
        return found or await self._exact().get_after(column, oid, count)

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None  # the socket closes with its last reference
        if self._pysnmp:
            self._pysnmp.close()

    def _connect(self) -> tuple[_Socket, ReadWaiter]:
        target = self._target
        kind = SnmpV1ClientSocket if target.auth.version == 1 else SnmpV2cClientSocket
        host = f"[{self._ip}]" if ":" in self._ip else self._ip
        socket = kind(f"{host}:{target.port}", target.auth.community.reveal(), 0, 0, 0, 0)
        self._open = socket, ReadWaiter(socket.get_fd())
        return self._open

    async def _receive(self, waiter: ReadWaiter, read: Callable[[], Any]) -> Any:
        """The reply, or None if it is in doubt."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._target.timeout_ns / SECOND_NS
        while await waiter.wait(deadline):
            try:
                return read()
            except BlockingIOError:  # it was the reply to an earlier request
                if loop.time() > deadline:
                    break
            except TimeoutError:  # gufo-snmp's word for ECONNREFUSED
                raise port_closed(self._target) from None
            except (SnmpError, StopAsyncIteration, ValueError, RuntimeError):
                return None
            except BaseException as error:
                if type(error).__name__ != "PanicException":  # PyO3 does not export the class
                    raise
                return None
        raise no_answer(self._target)

    def _exact(self) -> Session:
        if self._pysnmp is None:
            from countermon.sources.snmp.pysnmp.community import CommunitySession

            self._pysnmp = CommunitySession(self._target, self._ip)
        return self._pysnmp
