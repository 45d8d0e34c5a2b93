"""Reads one line of what `cat`, `ip`, `ifconfig`, `snmpwalk` and their like print."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from countermon.core.reading import COUNTERS
from countermon.errors import UserError
from countermon.history.log.names import Port
from countermon.history.log.prometheus import parse_series, sample_value, split_metric

IF_TABLE = {2: "ifDescr", 10: "ifInOctets", 16: "ifOutOctets"}
IF_X_TABLE = {1: "ifName", 6: "ifHCInOctets", 10: "ifHCOutOctets"}

UNREAD = "unread"
"""The name of a fact whose value names a column that could not be read."""

_NET_DEV = re.compile(r"(?<!\S)([^\s:]+): *(\d{1,20}(?:\s+\d{1,20}){15})$")
_NET_DEV_COLUMNS = {
    f"{side}_{name}": start + n
    for side, start in (("rx", 0), ("tx", 8))
    for n, name in enumerate(("bytes", "packets", "errors", "dropped"))
}
_SNMP = re.compile(
    r"(?<!\S)(?:(?:[\w-]+::|[a-zA-Z.\d-]*\.)?(if(?:HC)?(?:In|Out)Octets|ifName|ifDescr)"
    r"|(?:\.?1|iso)\.3\.6\.1\.2\.1\.(?:2\.2\.1\.(\d\d?)|31\.1\.1\.1\.(\d\d?)))[.\[](\d{1,10})\]?"
    r'(?: =)? (?:[\w -]{1,40}\): )?(?:(Counter32|Counter64|STRING): ?)?("[^"]*"|\d+(?!\S)|.*)'
)
_SYSFS = re.compile(r"(?<!\S)(?:\S*?([^/\s]+)/statistics/)?([rt]x_[a-z]+): ?(\d{1,20})$")
_HEAD = re.compile(r"==> (?:\S*?([^/\s]+)/statistics/|\S*/)?([rt]x_[a-z]+) <==")
_EXPOSED = re.compile(r"(\w+\{.*\}) (\d\S*)( \d+)?")
_PSUTIL = re.compile(r"(?:'([^']+)': )?snetio\(([^()]*)\)")
_ROUNDED = re.compile(r"[^\W\d][\w.]{0,20}:[\d ]{0,400} (\d(?:[.,]\d+)?E\+\d\d)(?!\S)")
_IP_LINK = re.compile(r"(?:\d+: )?([^\s@]+?)(?:@\S+)?(?:: <|: flags=|\s+Link encap)")
_IP_TITLES = re.compile(r"([RT]X):\s+bytes\s+packets")
_IFCONFIG = re.compile(r"([RT]X) (?:packets[ :](\d{1,20}))?\s*(?:bytes[ :](\d{1,20}))?")


class Fact(NamedTuple):
    start: int  # in the line; a time may stand before it
    port: Port  # for SNMP, it has only the index, as its detail
    name: str  # of a counter or an SNMP column
    value: int | str


class LineReader:
    def __init__(self) -> None:
        self._port = Port()  # `ip` and `ifconfig` name it in a line of its own
        self._side = ""  # whose numbers `ip` prints in the next line
        self._counter = ""  # whose number `head` prints in the next line

    def facts(self, text: str) -> Iterator[Fact]:
        side, self._side = self._side, ""
        counter, self._counter = self._counter, ""
        if counter and text.isdecimal() and len(text) <= 20:
            yield Fact(0, self._port, counter, int(text))
        elif (match := _HEAD.fullmatch(text)) and match[2] in COUNTERS:
            self._port, self._counter = Port(name=match[1] or ""), match[2]
        elif side and (match := re.match(r"(\d{1,20})\s+(\d{1,20})\s", text)):
            yield Fact(0, self._port, f"{side}_bytes", int(match[1]))
            yield Fact(0, self._port, f"{side}_packets", int(match[2]))
        elif side and re.match(r"[\d.]+[kKMGTP]|\d+\s+[\d.]+[kKMGTP]", text):
            raise UserError("these numbers are rounded; run `ip -s link` without -h")
        elif match := _NET_DEV.search(text):
            numbers = match[2].split()
            for name, at in _NET_DEV_COLUMNS.items():
                yield Fact(match.start(), Port(name=match[1]), name, int(numbers[at]))
        elif (match := _SYSFS.search(text)) and match[2] in COUNTERS:
            yield Fact(match.start(), Port(name=match[1] or ""), match[2], int(match[3]))
        elif (match := _EXPOSED.fullmatch(text)) and (series := parse_series(match[1])):
            if (value := sample_value(match[2])) is not None:
                yield Fact(0, *series, value)
        elif "snetio(" in text:
            yield from _psutil_facts(text)
        elif match := _IP_TITLES.match(text):
            self._side = match[1].lower()
        elif match := _IP_LINK.match(text):
            self._port = Port(name=match[1])
        elif text.startswith(("RX ", "TX ")):
            for match in _IFCONFIG.finditer(text):
                for name, digits in (("packets", match[2]), ("bytes", match[3])):
                    if digits:
                        yield Fact(0, self._port, f"{match[1].lower()}_{name}", int(digits))
        elif match := _ROUNDED.search(text):
            raise UserError(f"a spreadsheet has made {match[1]} of a number; use the original")
        else:
            yield from _snmp_facts(text)


def _psutil_facts(text: str) -> Iterator[Fact]:
    for match in _PSUTIL.finditer(text):
        start = len(text[: match.start()].rstrip("{"))
        for title, digits in re.findall(r"(\w+)=(\d{1,20})", match[2]):
            if counter := split_metric(title)[1]:
                yield Fact(start, Port(name=match[1] or ""), counter, int(digits))


def _snmp_facts(text: str) -> Iterator[Fact]:
    for match in _SNMP.finditer(text):
        name = match[1] or IF_TABLE.get(int(match[2] or 0)) or IF_X_TABLE.get(int(match[3] or 0))
        port, value = Port(detail=match[4]), match[6]
        if name in ("ifName", "ifDescr") and not value.startswith("No Such"):
            yield Fact(match.start(), port, name, value.strip('"'))
        elif name and value.isdecimal() and len(value) <= 20:
            yield Fact(match.start(), port, name, int(value))
        elif name and not value.startswith(("No Such", "No more")):
            yield Fact(match.start(), port, UNREAD, name)
