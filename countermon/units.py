"""Durations, rates and sizes, as people type them and read them."""

import math
import re

from countermon.errors import UserError

MAX_TEXT_LENGTH = 64
"""Far above any real quantity. It keeps the arithmetic and the messages small."""

MAX_VALUE = 2**63 - 1
"""What SQLite and the kernel's clocks hold: 292 years, or 9 EB."""

_SECOND_NS = 1_000_000_000
_TIME_UNITS_NS = {
    spelling: length_ns
    for length_ns, spellings in (
        (_SECOND_NS // 1000, "ms msec millisecond milliseconds"),
        (_SECOND_NS, "s sec secs second seconds"),
        (60 * _SECOND_NS, "m min mins minute minutes"),
        (3600 * _SECOND_NS, "h hr hrs hour hours"),
        (86400 * _SECOND_NS, "d day days"),
    )
    for spelling in spellings.split()
}

_NUMBER = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PREFIX = r"((?i:[kmgtp]i?)?)"
_PREFIXES = "kmgtp"

_DURATION_HELP = "write it like 200ms, 10s, 5m or 1h"
_RATE_HELP = "write it like 600Mbit, 10Gbit or 125MB/s"
_SIZE_HELP = "write it like 500GB, 2TB or 1.5TiB"


def parse_duration_ns(text: str) -> int:
    """`200ms`, `10s`, `5m`, `1h30m`, `7d` or bare seconds. Zero is refused."""
    spelled = _tidy(text, "duration", _DURATION_HELP)
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    part = rf"{_NUMBER} ?([A-Za-z]+) ?"
    if not re.fullmatch(f"(?:{part})+", spelled):
        raise UserError(f"{text!r} is not a duration; {_DURATION_HELP}")
    total_ns = 0
    previous_unit_ns = MAX_VALUE
    for number, unit in re.findall(part, spelled):
        unit_ns = _TIME_UNITS_NS.get(unit.lower())
        # To systemd and rrdtool a capital M is a month.
        if unit_ns is None or unit == "M" or unit_ns >= previous_unit_ns:
            raise UserError(f"the unit of {text!r} is unclear; {_DURATION_HELP}")
        total_ns += _scale(number, unit_ns)
        previous_unit_ns = unit_ns
    return _in_range(total_ns, 1, text, _DURATION_HELP)


def parse_rate(text: str) -> int:
    """Bytes per second, from `600Mbit`, `10 Gbit/s`, `10Gbps` or `125MB/s`. Zero is refused."""
    spelled = _tidy(text, "rate", _RATE_HELP)
    match = re.fullmatch(rf"{_NUMBER} ?{_PREFIX}([A-Za-z/]*)", spelled, re.ASCII)
    if not match:
        raise UserError(f"{text!r} is not a rate; {_RATE_HELP}")
    number, prefix, unit = match.groups()
    # b and B differ only where the writer minds case: to tc, `mbps` is megabytes.
    minds_case = prefix[:1] in ("", "k") or prefix[0].isupper()
    if re.fullmatch(r"bits?(/s|/sec|ps)?", unit.lower()) or (
        minds_case and re.fullmatch(r"b(/s|/sec|ps)", unit)
    ):
        units_per_byte = 8
    elif re.fullmatch(r"bytes?(/s|/sec|ps)", unit.lower()) or re.fullmatch(r"B(/s|/sec|ps)", unit):
        units_per_byte = 1
    else:
        raise UserError(f"the unit of {text!r} is unclear (bits or bytes a second?); {_RATE_HELP}")
    return _in_range(_scale(number, _multiplier(prefix), units_per_byte), 1, text, _RATE_HELP)


def parse_size(text: str) -> int:
    """Bytes, from `500GB` (powers of 1000), `1.5TiB` (of 1024) or a bare whole number."""
    spelled = _tidy(text, "size", _SIZE_HELP)
    match = re.fullmatch(rf"{_NUMBER} ?{_PREFIX}([A-Za-z]*)", spelled, re.ASCII)
    if not match:
        raise UserError(f"{text!r} is not a size; {_SIZE_HELP}")
    number, prefix, unit = match.groups()
    names_bytes = unit == "B" or unit.lower() in ("byte", "bytes")
    all_lower_case = unit == "b" and prefix.islower()  # `500gb` is bytes; `500Gb` may be bits
    if not (names_bytes or all_lower_case or spelled.isdigit()):
        raise UserError(f"the unit of {text!r} is unclear; {_SIZE_HELP}")
    return _in_range(_scale(number, _multiplier(prefix)), 0, text, _SIZE_HELP)


def format_duration(seconds: float) -> str:
    """`200 ms`, `57.3 s`, `5 min`, `1.5 h`, `12 d`."""
    if math.isinf(seconds):
        return "forever"
    if 0 < abs(seconds) < 1:
        return f"{_three_figures(seconds * 1000)} ms"
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        # 90 s reads better than 1.5 min.
        if abs(seconds) >= 2 * length or abs(seconds) == length:
            return f"{_three_figures(seconds / length)} {unit}"
    return f"{_three_figures(seconds)} s"


def format_rate(bytes_per_second: float) -> str:
    """`600 Mbit/s`."""
    return _with_prefix(bytes_per_second * 8, "bit/s")


def format_bytes(count: float) -> str:
    """`4.29 GB`, in powers of 1000."""
    return _with_prefix(count, "B")


def format_count(count: float) -> str:
    """`12.5k`."""
    return _with_prefix(count, "").replace(" ", "")


def _tidy(text: str, kind: str, advice: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(f"{text[:20]!r}... is too long for a {kind}; {advice}")
    return " ".join(text.split())


def _multiplier(prefix: str) -> int:
    if not prefix:
        return 1
    base = 1024 if len(prefix) == 2 else 1000
    return int(base ** (_PREFIXES.index(prefix[0].lower()) + 1))


def _scale(number: str, multiplier: int, divisor: int = 1) -> int:
    """The nearest integer, without passing through a float."""
    whole, _, fraction = number.partition(".")
    divisor *= int(10 ** len(fraction))
    return (int(whole + fraction) * multiplier + divisor // 2) // divisor


def _in_range(value: int, least: int, text: str, advice: str) -> int:
    if value < least:
        raise UserError(f"{text!r} is too small, as it must be above zero; {advice}")
    if value > MAX_VALUE:
        raise UserError(f"{text!r} is too large; {advice}")
    return value


def _with_prefix(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G", "T", "P"):
        if abs(value) < 999.5:  # from there it would round to 1000
            return f"{_three_figures(value)} {prefix}{unit}"
        value /= 1000
    return f"{_three_figures(value)} E{unit}"


def _three_figures(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:.0f}"
    return f"{value:.{1 if abs(value) >= 10 else 2}f}".rstrip("0").rstrip(".")
