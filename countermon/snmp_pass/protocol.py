"""snmpd's pass_persist protocol: a command on one line, its arguments on the next."""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import BinaryIO

from countermon.errors import UserError

Oid = tuple[int, ...]

MAX_LINE_BYTES = 8192
"""snmpd's own buffers hold 4096."""

_OID = re.compile(rb"\.?[0-9]{1,20}(\.[0-9]{1,20})*")
_NONE = b"NONE\n"


class OidTable:
    """Counter64 values by OID."""

    def __init__(self, values: Mapping[Oid, int]) -> None:
        self.values = values
        self._order = sorted(values)

    def after(self, oid: Oid) -> Oid | None:
        place = bisect_right(self._order, oid)
        return self._order[place] if place < len(self._order) else None


def serve(requests: BinaryIO, answers: BinaryIO, table: Callable[[], OidTable]) -> None:
    """Until snmpd hangs up or, as it does when it stops, sends an empty line."""

    def line() -> bytes:
        text = requests.readline(MAX_LINE_BYTES + 1)
        if len(text) > MAX_LINE_BYTES:
            raise UserError(f"a request is longer than the limit of {MAX_LINE_BYTES} bytes")
        return text.strip().lower()

    while command := line():
        if command == b"ping":
            answer = b"PONG\n"
        elif command in (b"get", b"getnext"):
            answer = _look_up(line(), table, exact=command == b"get")
        elif command == b"set":
            line()  # the OID
            line()  # the type and the value
            answer = b"not-writable\n"
        else:
            answer = _NONE
        answers.write(answer)
        answers.flush()


def _look_up(text: bytes, table: Callable[[], OidTable], *, exact: bool) -> bytes:
    if not _OID.fullmatch(text):
        return _NONE
    asked = tuple(map(int, text.lstrip(b".").split(b".")))
    current = table()
    # The next OID may lie in another column. snmpd sees that, and asks that column's owner.
    oid = asked if exact else current.after(asked)
    if oid is None or oid not in current.values:
        return _NONE
    return f".{'.'.join(map(str, oid))}\ncounter64\n{current.values[oid]}\n".encode()
