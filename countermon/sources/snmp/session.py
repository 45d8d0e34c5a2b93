"""The small interface that both SNMP libraries sit behind.

A session sends one request and waits for one reply. Retries, request sizes and walks are the
client's. OIDs are dotted text without a leading dot.
"""

from collections.abc import Sequence
from typing import Protocol

from countermon.config.snmp.targets import SnmpTarget

Value = int | bytes | str
"""A number, an octet string or an OID. A sick agent may send any of them for any object."""


class Counter32(int):
    """A number that came with this type."""


class AgentError(Exception):
    """A poll cannot go on. The message is for the operator, and holds no secret."""


class NoAnswer(AgentError):
    """The request or its reply may only have been lost."""


class Refused(AgentError):
    """An error status or an unreadable reply; a smaller request may succeed."""


class Session(Protocol):
    async def get(self, oids: Sequence[str]) -> dict[str, Value]:
        """Objects that the agent lacks are left out."""

    async def get_typed(self, oids: Sequence[str]) -> dict[str, Value]:
        """As `get`, but perhaps slower, and sure to mark each `Counter32`."""

    async def get_after(self, column: str, oid: str, count: int) -> list[tuple[str, Value] | None]:
        """Up to `count` objects after `oid`, by GETNEXT if that is 1 and else by GETBULK.

        None is the end of `column`. The list is never empty.
        """

    def close(self) -> None:
        """Give back the socket. The next request opens another."""


def no_answer(target: SnmpTarget) -> NoAnswer:
    """An agent says nothing to a wrong community, so the causes cannot be told apart."""
    what = "the address" if target.auth.version == 3 else "the address, the community, the version"
    return NoAnswer(f"no answer from {target.address}; check {what} and any firewall")


def port_closed(target: SnmpTarget) -> AgentError:
    return AgentError(f"no answer from {target.address}: nothing listens on that UDP port")
