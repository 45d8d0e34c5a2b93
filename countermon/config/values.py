"""Values that a flag and a config key share, so that both accept the same."""

import re

from countermon.errors import UserError
from countermon.units import parse_duration_ns, parse_rate

MIN_INTERVAL_NS = 10_000_000
"""10 ms is safe for a 32-bit counter up to 3.4 Tbit/s. Less would only burn CPU."""

MAX_INTERVAL_NS = 3600 * 1_000_000_000
"""An hour. At that interval a 32-bit counter already loses wraps from 9.5 Mbit/s."""

MIN_BYTES_PER_SECOND = 1000 // 8
MAX_BYTES_PER_SECOND = 100 * 10**12 // 8
"""1 kbit/s to 100 Tbit/s holds every real link; a limit outside is a slip of the unit."""

MAX_NAME_LENGTH = 255
"""The longest ifDescr or host name."""

LOG_LEVELS = ("debug", "info", "warning", "error")

_ADDRESS_HELP = "write it like 127.0.0.1:19232, [::1]:19232, or :19232 for every address"


def parse_poll_interval_ns(text: str) -> int:
    interval_ns = parse_duration_ns(text)
    if not MIN_INTERVAL_NS <= interval_ns <= MAX_INTERVAL_NS:
        raise UserError(f"{text!r} is out of range; a polling interval is from 10ms to 1h")
    return interval_ns


def parse_max_rate(text: str) -> int:
    bytes_per_second = parse_rate(text)
    if not MIN_BYTES_PER_SECOND <= bytes_per_second <= MAX_BYTES_PER_SECOND:
        raise UserError(f"{text!r} is out of range; a rate limit is from 1kbit to 100Tbit")
    return bytes_per_second


def parse_listen_address(text: str) -> tuple[str, int]:
    """`host:port`, `[::1]:port` or `:port`, whose empty host is every address."""
    match = re.fullmatch(
        r"(?:\[([0-9A-Fa-f.]*:[0-9A-Fa-f:.]+(?:%[\w.-]+)?)\]|([\w.-]{0,253})):([0-9]{1,5})",
        text.strip(),
        re.ASCII,
    )
    if not match or re.search(r"^\.|\.\.|[^.]{64}", match[2] or ""):  # labels of 1 to 63
        raise UserError(f"{text[:80]!r} is not an address and port; {_ADDRESS_HELP}")
    port = int(match[3])
    if not 1 <= port <= 65535:
        raise UserError(f"port {port} is out of range; a port is from 1 to 65535")
    return match[1] or match[2], port


def parse_log_level(text: str) -> str:
    level = text.strip().lower()
    if level == "warn":  # the spelling of Prometheus's exporters
        return "warning"
    if level not in LOG_LEVELS:
        raise UserError(f"{text[:80]!r} is not a log level; use one of {', '.join(LOG_LEVELS)}")
    return level
