"""SNMPv3 on pysnmp's engine, which is given no socket and no timer of its own.

Its own transport is one socket for every agent. There a flood from one agent drops the replies
of the others, and an agent that comes back with a new engine id is shut out for five minutes.
"""

import asyncio
from contextlib import suppress
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from pysnmp.entity import config
from pysnmp.entity.engine import SnmpEngine
from pysnmp.proto import errind
from pysnmp.proto.error import StatusInformation

from countermon.config.snmp.auth import Auth
from countermon.config.snmp.targets import SnmpTarget
from countermon.sources.snmp.pysnmp.base import PysnmpSession
from countermon.sources.snmp.session import AgentError, NoAnswer, no_answer

_AUTH_PROTOCOLS = {
    "MD5": config.USM_AUTH_HMAC96_MD5,
    "SHA": config.USM_AUTH_HMAC96_SHA,
    "SHA224": config.USM_AUTH_HMAC128_SHA224,
    "SHA256": config.USM_AUTH_HMAC192_SHA256,
    "SHA384": config.USM_AUTH_HMAC256_SHA384,
    "SHA512": config.USM_AUTH_HMAC384_SHA512,
}
_PRIV_PROTOCOLS = {
    "DES": config.USM_PRIV_CBC56_DES,
    "AES": config.USM_PRIV_CFB128_AES,
    "AES192": config.USM_PRIV_CFB192_AES_BLUMENTHAL,
    "AES256": config.USM_PRIV_CFB256_AES_BLUMENTHAL,
    "AES192C": config.USM_PRIV_CFB192_AES,
    "AES256C": config.USM_PRIV_CFB256_AES,
}
_VERSION = _SECURITY_MODEL = 3
_PDU_VERSION = 1

MAX_EXCHANGES = 5
"""For one request: a stale engine id, discovery, the agent's time, the request, one to spare."""


class _Engine:
    """An engine that knows one user, and the dispatcher that it takes for its transport."""

    def __init__(self, auth: Auth) -> None:
        self.snmp = SnmpEngine()
        self.snmp.transport_dispatcher = self
        self.outgoing = b""
        self.routes = count()
        self._ticks = 0
        self._ticked_at = asyncio.get_running_loop().time()
        config.add_v3_user(
            self.snmp,
            auth.username.encode(),
            _AUTH_PROTOCOLS[auth.auth_protocol] if auth.password else config.USM_AUTH_NONE,
            auth.password.reveal().encode() if auth.password else None,
            _PRIV_PROTOCOLS[auth.priv_protocol] if auth.priv_password else config.USM_PRIV_NONE,
            auth.priv_password.reveal().encode() if auth.priv_password else None,
        )

    def send_message(self, message: bytes, *_: object) -> None:
        self.outgoing = message

    def get_timer_resolution(self) -> float:
        return 1.0

    def get_timer_ticks(self) -> int:
        return self._ticks

    def agent_id(self, route: int) -> bytes:
        """Empty until it has been discovered."""
        processing = self.snmp.message_processing_subsystems[_VERSION]
        return bytes(processing.get_peer_engine_info((), route)[0] or b"")

    def expire_caches(self) -> None:
        now = asyncio.get_running_loop().time()
        while self._ticked_at + 1 <= now:
            self._ticked_at += 1
            self._ticks += 1
            self.snmp.message_processing_subsystems[_VERSION].receive_timer_tick(self.snmp, now)
            self.snmp.security_models[_SECURITY_MODEL].receive_timer_tick(self.snmp, now)


_engines: "WeakValueDictionary[tuple[Auth, object], _Engine]" = WeakValueDictionary()
"""An engine is slow to make and large, but it can hold only one set of keys for a user name."""


class UsmSession(PysnmpSession):
    def __init__(self, target: SnmpTarget, ip: str) -> None:
        super().__init__(target, ip)
        key = target.auth, asyncio.get_running_loop()
        self._engine = _engines[key] = _engines.get(key) or _Engine(target.auth)
        # The engine caches an agent's id under its address; a new route makes it ask again.
        self._route = next(self._engine.routes)
        self._discovered = False  # the agent has sent a report, but no response yet
        self._answered = True
        self._level = 1 + bool(target.auth.password) + bool(target.auth.priv_password)

    def close(self) -> None:
        super().close()
        if not self._answered:
            self._route, self._discovered = next(self._engine.routes), False

    async def _exchange(self, pdu: Any) -> Any:
        self._engine.expire_caches()
        self._answered = False
        for _ in range(MAX_EXCHANGES):
            agent_id = self._engine.agent_id(self._route)
            problem, reply = await self._round_trip(pdu, agent_id)
            if problem is None:
                self._answered, self._discovered = True, False
                return reply
            if problem == errind.unknownEngineID:
                self._discovered = True
                if agent_id:
                    self._route = next(self._engine.routes)
            elif problem != errind.notInTimeWindow:
                raise AgentError(self._explain(problem))
        raise AgentError(f"{self._target.address} keeps changing its SNMPv3 engine id or time")

    async def _round_trip(self, pdu: Any, agent_id: bytes) -> tuple[Any, Any]:
        """What the engine objects to, or else the response."""
        snmp, auth = self._engine.snmp, self._target.auth
        outcomes: list[tuple[Any, Any]] = []

        def finished(*arguments: Any) -> None:
            reply, status = arguments[8:10]
            outcomes.append((status.get("errorIndication", "") if status else None, reply))

        try:
            handle = snmp.message_dispatcher.send_pdu(
                *(snmp, (), self._route, _VERSION, _SECURITY_MODEL, auth.username.encode()),
                *(self._level, None, auth.context_name.encode(), _PDU_VERSION, pdu),
                expectResponse=True,
                cbFun=finished,
            )
        except StatusInformation as status:
            return status.get("errorIndication", ""), None
        try:
            deadline = self._send(self._engine.outgoing)
            while not outcomes:
                datagram = await self._receive(deadline)
                if datagram is None:
                    raise self._silence()
                if agent_id not in datagram:  # the engine would drop this report without a word
                    return errind.unknownEngineID, None
                with suppress(Exception):  # what the engine cannot parse is not the reply
                    snmp.message_dispatcher.receive_message(snmp, (), self._route, datagram)
        finally:
            snmp.message_dispatcher.release_state_information(snmp, handle, _VERSION)
        return outcomes[0]

    def _silence(self) -> NoAnswer:
        auth, address = self._target.auth, self._target.address
        suspects = ["priv_password", "priv_protocol"] if auth.priv_password else []
        suspects += ["context_name"] if auth.context_name else []
        if self._discovered and suspects:
            return NoAnswer(
                f"{address} answers SNMPv3's discovery but no request, "
                f"as it does for a wrong privacy password or context; check {', '.join(suspects)}"
            )
        return no_answer(self._target)

    def _explain(self, problem: Any) -> str:
        address, user = self._target.address, self._target.auth.username
        if problem in (errind.unknownUserName, errind.unknownSecurityName):
            return f"unknown user: {address} has no user {user!r}"
        if problem in (errind.wrongDigest, errind.authenticationFailure):
            return f"wrong password: {address} refuses the password or auth_protocol of {user!r}"
        if problem == errind.decryptionError:
            return f"wrong privacy password: check priv_password and priv_protocol for {address}"
        if problem == errind.unsupportedSecurityLevel:
            return f"{address} does not offer this security_level to the user {user!r}"
        return f"{address} refuses the SNMPv3 request: {problem}"
