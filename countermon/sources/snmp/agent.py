"""One target, polled: whatever goes wrong, the outcome is a `Poll`."""

import asyncio
import traceback
from importlib.util import find_spec
from ipaddress import ip_address

from countermon import clock
from countermon.config.snmp.targets import SnmpTarget
from countermon.core.reading import SECOND_NS
from countermon.sources.poll import Poll
from countermon.sources.snmp.reader import Reader
from countermon.sources.snmp.resolver import Resolver
from countermon.sources.snmp.session import AgentError, Session

MAX_POLL_SECONDS = 120
"""Or the interval, if that is longer. pysnmp needs about a minute to survey 5000 rows."""


class Agent:
    def __init__(self, target: SnmpTarget) -> None:
        self.target = target
        self._resolver = Resolver(target.host)
        self._readers: dict[str, Reader] = {}
        self._ip = ""  # of the last attempt

    async def poll(self) -> Poll:
        started_ns = clock.now_ns()
        limit_seconds = max(MAX_POLL_SECONDS, self.target.interval_ns / SECOND_NS)
        for earlier in self._readers.values():
            earlier.samples = []
        failed = True
        try:
            error = await asyncio.wait_for(self._read(), limit_seconds)
            failed = False
        except AgentError as problem:
            error = str(problem)
        except asyncio.TimeoutError:
            error = f"the poll is over the limit of {limit_seconds:.0f} s"
        except OSError as problem:
            error = f"no answer from {self.target.address}: {problem.strerror or problem}"
        except Exception as problem:  # its text could quote a message, community and all
            error = f"internal error: {type(problem).__name__} at {_place(problem)}"
        finally:
            for used in self._readers.values():
                used.client.end_poll(failed)
        reader = self._readers.get(self._ip)
        return Poll(
            target=self.target.name,
            samples=reader.samples if reader else (),
            duration_ns=clock.now_ns() - started_ns,
            error=error,
            guest_mapping=reader.guest_mapping if reader else None,
            same_host=self._is_on_this_host(reader),
            kernel=reader.kernel if reader else None,
        )

    async def _read(self) -> str | None:
        ips = await self._resolver.addresses()
        self._readers = {ip: reader for ip, reader in self._readers.items() if ip in ips}
        problems = []
        for ip in sorted(ips, key=lambda ip: ip != self._ip):
            self._ip = ip
            if ip not in self._readers:
                self._readers[ip] = Reader(self.target, open_session(self.target, ip))
            reader = self._readers[ip]
            reader.client.begin_poll()
            try:
                await reader.greet()
            except (AgentError, OSError) as problem:
                problems.append(problem)
            else:
                return await reader.read()
        raise problems[0]

    def _is_on_this_host(self, reader: Reader | None) -> bool:
        if self.target.same_host is not None:
            return self.target.same_host
        return reader is not None and (reader.has_our_name or ip_address(self._ip).is_loopback)


def _place(problem: BaseException) -> str:
    frame = traceback.extract_tb(problem.__traceback__)[-1]
    return f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"


def open_session(target: SnmpTarget, ip: str) -> Session:
    """gufo-snmp 0.13 checks no v3 reply's digest and has no contexts, so v3 is pysnmp's."""
    if target.auth.version == 3:
        from countermon.sources.snmp.pysnmp.usm import UsmSession

        return UsmSession(target, ip)
    # Nor can it parse the zone of a link-local address.
    if target.library == "auto" and "%" not in ip and find_spec("gufo") and find_spec("gufo.snmp"):
        from countermon.sources.snmp.gufo import GufoSession

        return GufoSession(target, ip)
    from countermon.sources.snmp.pysnmp.community import CommunitySession

    return CommunitySession(target, ip)
