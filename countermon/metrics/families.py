"""Every metric's name, type and help. docs/metrics.md is tested against this."""

from typing import NamedTuple


class Family(NamedTuple):
    name: str
    help: str

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"

    @property
    def whole(self) -> bool:
        """Counts are written to the last digit, however large."""
        return not self.name.endswith(("_ratio", "_seconds", "_seconds_total"))


def _families(*rows: tuple[str, str]) -> tuple[Family, ...]:
    """A name with DIR stands for two: receive, then transmit."""
    return tuple(
        Family(f"countermon_{name.replace('DIR', direction)}", text.replace("DIR", past))
        for name, text in rows
        for direction, past in (("receive", "received"), ("transmit", "transmitted"))[
            : 2 if "DIR" in name else 1
        ]
    )


# The families of a group bear the same labels.

TRAFFIC = _families(
    ("DIR_packets_total", "Corrected packets DIR."),
    ("DIR_bytes_total", "Corrected bytes that were certainly DIR."),
    ("DIR_errors_total", "Corrected count of errors in what was DIR."),
    ("DIR_drops_total", "Corrected count of drops in what was DIR."),
    ("DIR_bytes_per_second", "Recent rate of bytes DIR, estimate included."),
    ("observed_max_bytes", "Highest raw byte reading."),
    (
        "wrap_risk_ratio",
        "Recent peak rate x polling interval / modulus. From 1 up, wraps are lost.",
    ),
    ("safe_interval_seconds", "Longest polling interval that is safe at the recent peak."),
)

FINDINGS = _families(
    ("DIR_probably_missed_bytes_total", "The estimate of bytes DIR, less the total."),
    ("DIR_possibly_missed_bytes_total", "The upper bound on bytes DIR, less the total."),
    ("DIR_wraps_total", "Wraps corrected in the bytes DIR."),
    ("ambiguous_polls_total", "Steps that may have hidden a wrap."),
    ("resets_total", "Restarts of the interface's counters."),
    ("rejected_readings_total", "Readings that no traffic explains."),
    ("queues", "How many counters the byte count is a sum of."),
)

WIDTH = _families(
    ("width_info", "The width at which the byte count wraps, and the evidence for it."),
)

ABOUT = _families(
    ("interface_info", "The interface's driver, domain, guest and alias."),
)

GUEST = _families(
    ("guest_sent_bytes_total", "Bytes that the guest certainly sent, across its reboots."),
    ("guest_received_bytes_total", "Bytes that the guest certainly received, across its reboots."),
    ("guest_reconnecting", "1 while the guest's NIC restarts unusually often."),
)

GUEST_ABOUT = _families(
    ("guest_info", "What the guest key stands for."),
)

TARGET = _families(
    ("source_up", "1 if the last poll read every interface."),
    ("last_poll_timestamp_seconds", "When the source was last read."),
    ("poll_duration_seconds", "How long the last poll took."),
    ("poll_failures_total", "Polls that failed, wholly or in part."),
    ("poll_interval_seconds", "The present time between polls."),
)

UNATTRIBUTED = _families(
    ("unattributed_bytes_total", "Traffic, both ways, of vifs with no known guest."),
)

DAEMON = (
    *_families(
        ("store_up", "1 if the last write to the store succeeded."),
        ("store_failures_total", "Writes to the store that failed."),
        ("config_last_reload_successful", "0 if the last reload was refused."),
    ),
    Family("process_cpu_seconds_total", "User and system CPU time spent."),
    Family("process_resident_memory_bytes", "Resident memory."),
    Family("process_open_fds", "Open file descriptors."),
    Family("process_max_fds", "The limit on open file descriptors."),
    Family("process_start_time_seconds", "When the process started, in Unix time."),
)

BUILD = _families(("build_info", "The version of countermon."))

ALL = (
    TRAFFIC
    + FINDINGS
    + WIDTH
    + ABOUT
    + GUEST
    + GUEST_ABOUT
    + TARGET
    + UNATTRIBUTED
    + DAEMON
    + BUILD
)
