"""Parses the mapping that the root helper writes.

    countermon-guests 1 BOOT_ID TOOLSTACK
    nic DEVICE IFINDEX DOMID NIC UUID MAC SHARED NAME
    end

Each `nic` line stands alone, because snmpd hands the text over line by line. Other kinds of
line and further fields are ignored, so a newer helper can add them under the same version.
"""

import re
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from countermon.errors import UserError
from countermon.text import decode_name

MAX_BYTES = 8 * 2**20
"""Room for 10,000 interfaces with the longest names that the helper writes."""

MAX_LINES = 100_000
"""Ten times the interfaces of the largest host."""

_MAGIC = "countermon-guests"
_VERSION = "1"
_EMPTY = "-"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NUMBER = r"[0-9]{1,10}"
_ESCAPED = r"[!-~]{1,1024}"
_HEADER = re.compile(rf"{_MAGIC} {_VERSION} ({_UUID}) ([a-z]{{1,16}})(?: .*)?")
_NIC = re.compile(
    rf"nic ({_ESCAPED}) ({_NUMBER}) ({_NUMBER}) ({_NUMBER}) ({_UUID})"
    rf" ([0-9a-f]{{2}}(?::[0-9a-f]{{2}}){{5}}) ([a-z,-]{{1,64}}) ({_ESCAPED})(?: .*)?"
)


class Nic(NamedTuple):
    device: str
    ifindex: int
    vif: tuple[int, int]  # domain id and NIC number
    uuid: str
    mac: str  # of the guest's first NIC
    shared: frozenset[str]  # "name" or "mac", if another guest had it first
    name: str


class Mapping(NamedTuple):
    boot_id: str
    toolstack: str
    nics: tuple[Nic, ...]


def boot_id_of(text: str) -> str | None:
    """The boot id in the first line, without parsing the rest."""
    header = _HEADER.fullmatch(text.partition("\n")[0].strip())
    return header[1] if header else None


def parse(text: str) -> Mapping:
    if len(text) > MAX_BYTES or text.count("\n") > MAX_LINES:
        raise UserError(f"the guest mapping is over {MAX_BYTES >> 20} MiB or {MAX_LINES} lines")
    lines = [line.strip() for line in text.rstrip().split("\n")]
    header = _HEADER.fullmatch(lines[0])
    if not header:
        raise UserError(_header_problem(lines[0]))
    if lines[-1] != "end":
        raise UserError("the guest mapping is cut short: its last line is not `end`")
    nics: dict[int, Nic] = {}
    for number, line in enumerate(lines, start=1):
        if line.split(maxsplit=1)[:1] == ["nic"]:
            nic = _parse_nic(line, number)
            if nics.setdefault(nic.ifindex, nic) != nic:
                raise UserError(f"line {number} of the guest mapping repeats ifindex {nic.ifindex}")
    return Mapping(header[1], header[2], tuple(nics.values()))


def _header_problem(line: str) -> str:
    words = line[:100].split()
    if words[:1] != [_MAGIC]:
        return f"the guest mapping does not start with `{_MAGIC}`, but with {line[:80]!r}"
    if len(words) > 1 and words[1] != _VERSION:
        return f"the guest mapping has format {words[1]!r}, not {_VERSION}; upgrade countermon"
    return f"the guest mapping's first line is not `{_MAGIC} {_VERSION} BOOT_ID TOOLSTACK`"


def _parse_nic(line: str, number: int) -> Nic:
    match = _NIC.fullmatch(line)
    if not match:
        raise UserError(
            f"line {number} of the guest mapping is not "
            "`nic DEVICE IFINDEX DOMID NIC UUID MAC SHARED NAME`"
        )
    device, ifindex, domid, nic, uuid, mac, shared, name = match.groups()
    return Nic(
        device=_unescape(device),
        ifindex=int(ifindex),
        vif=(int(domid), int(nic)),
        uuid=uuid,
        mac=mac,
        shared=frozenset(shared.split(",")) - {_EMPTY},
        name=_unescape(name),
    )


def _unescape(field: str) -> str:
    return "" if field == _EMPTY else decode_name(unquote_to_bytes(field))
