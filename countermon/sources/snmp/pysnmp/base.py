"""What the two pysnmp sessions share: the socket, and PDUs to and from plain values."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from pyasn1.codec.ber import decoder
from pyasn1.type import tag, univ
from pysnmp.proto import rfc1902, rfc1905
from pysnmp.proto.api import v1, v2c

from countermon.config.snmp.targets import SnmpTarget
from countermon.core.reading import SECOND_NS
from countermon.sources.snmp.read_waiter import ReadWaiter
from countermon.sources.snmp.session import (
    AgentError,
    Counter32,
    Refused,
    Value,
    port_closed,
)

MAX_DATAGRAM_BYTES = 65535

_NO_SUCH_NAME = 2
_AUTHORIZATION_ERROR = 16


class _UnsignedTolerantDecoder(decoder.IntegerPayloadDecoder):  # type: ignore[misc]
    """Some agents leave out the zero byte before a large counter, so that it looks negative.

    pysnmp would drop the whole reply. Every APPLICATION integer of SNMP is unsigned.
    """

    def valueDecoder(
        self,
        substrate: Any,
        spec: Any,
        tags: Any = None,
        length: int = 0,
        *more: Any,
        **options: Any,
    ) -> Iterator[Any]:
        if tags[0].tagClass != tag.tagClassApplication:
            yield from super().valueDecoder(substrate, spec, tags, length, *more, **options)
        else:
            yield self._createComponent(spec, tags, int.from_bytes(substrate.read(length), "big"))


decoder.TYPE_MAP[univ.Integer.typeId] = _UnsignedTolerantDecoder()


class PysnmpSession(ABC):
    def __init__(self, target: SnmpTarget, ip: str) -> None:
        self._target = target
        self._ip = ip
        self._api = v1 if target.auth.version == 1 else v2c
        self._open: tuple[socket.socket, ReadWaiter] | None = None

    @abstractmethod
    async def _exchange(self, pdu: Any) -> Any:
        """The response PDU."""

    async def get(self, oids: Sequence[str]) -> dict[str, Value]:
        reply = await self._exchange(self._filled(self._api.GetRequestPDU(), oids))
        found = self._read(reply)
        if len(found) < len(oids):
            raise Refused(f"{self._target.address} cuts its replies short")
        return {oid: value for oid, value in found if value is not None}

    get_typed = get

    async def get_after(self, column: str, oid: str, count: int) -> list[tuple[str, Value] | None]:
        if count == 1:
            reply = await self._exchange(self._filled(self._api.GetNextRequestPDU(), [oid]))
            if reply["error-status"] == _NO_SUCH_NAME:  # v1's end of the view
                return [None]
        else:
            request = v2c.GetBulkRequestPDU()
            v2c.apiBulkPDU.set_defaults(request)
            v2c.apiBulkPDU.set_max_repetitions(request, count)
            v2c.apiBulkPDU.set_varbinds(request, [(oid, v2c.null)])
            reply = await self._exchange(request)
        found: list[tuple[str, Value] | None] = []
        for (name, value), binding in zip(self._read(reply), reply[3], strict=True):
            ended = isinstance(binding[1].getComponent(True), rfc1905.EndOfMibView)
            if ended or not name.startswith(column + "."):
                return [*found, None]
            found.append((name, b"" if value is None else value))
        return found

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open[0].close()
            self._open = None

    def _filled(self, pdu: Any, oids: Sequence[str]) -> Any:
        self._api.apiPDU.set_defaults(pdu)
        self._api.apiPDU.set_varbinds(pdu, [(oid, self._api.null) for oid in oids])
        return pdu

    def _read(self, reply: Any) -> list[tuple[str, Value | None]]:
        status = reply["error-status"]
        if status == _AUTHORIZATION_ERROR:
            raise AgentError(
                f"{self._target.address} denies access; check security_level, "
                "and that snmpd.conf has a `rouser` line for this user"
            )
        if status:
            raise Refused(f"{self._target.address} answers with the error {status.prettyPrint()}")
        if not len(reply[3]):
            raise Refused(f"{self._target.address} sends empty replies")
        return [(str(binding[0]), _plain(binding[1].getComponent(True))) for binding in reply[3]]

    def _send(self, datagram: bytes) -> float:
        """Returns the time by which the reply is due."""
        if self._open is None:
            family, kind, _, _, address = socket.getaddrinfo(
                self._ip, self._target.port, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
            )[0]
            udp = socket.socket(family, kind | socket.SOCK_NONBLOCK)
            try:
                udp.connect(address)
            except OSError:
                udp.close()
                raise
            self._open = udp, ReadWaiter(udp.fileno())
        self._open[0].send(datagram)
        return asyncio.get_running_loop().time() + self._target.timeout_ns / SECOND_NS

    async def _receive(self, deadline: float) -> bytes | None:
        """None if nothing came in time."""
        assert self._open
        udp, waiter = self._open
        while asyncio.get_running_loop().time() < deadline and await waiter.wait(deadline):
            try:
                return udp.recv(MAX_DATAGRAM_BYTES)
            except BlockingIOError:
                continue
            except ConnectionRefusedError:
                raise port_closed(self._target) from None
        return None


def _plain(value: Any) -> Value | None:
    if isinstance(value, univ.Integer):
        return Counter32(value) if value.tagSet == rfc1902.Counter32.tagSet else int(value)
    if isinstance(value, univ.Null):  # also noSuchObject, noSuchInstance and endOfMibView
        return None
    return bytes(value) if isinstance(value, univ.OctetString) else str(value)
