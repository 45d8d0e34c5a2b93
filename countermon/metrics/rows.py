"""Every metric of ours. A field's name, after `countermon_`, is the metric's; its text is the help.

The metrics of one row bear the same labels. One whose name ends in `_total` is a counter, and any
other is a gauge. A value of None gives no sample. docs/metrics.md is tested against this file.
"""

from functools import cache
from typing import Annotated, NamedTuple, get_type_hints

# An interface has one of each of these, made in `interface_rows.py`.


class TrafficRow(NamedTuple):
    """What plain growth, or the passing of time, can change."""

    receive_packets_total: Annotated[int | None, "Corrected packets received."]
    transmit_packets_total: Annotated[int | None, "Corrected packets transmitted."]
    receive_bytes_total: Annotated[int | None, "Corrected bytes that were certainly received."]
    transmit_bytes_total: Annotated[int | None, "Corrected bytes that were certainly transmitted."]
    receive_errors_total: Annotated[int | None, "Corrected count of errors in what was received."]
    transmit_errors_total: Annotated[
        int | None, "Corrected count of errors in what was transmitted."
    ]
    receive_drops_total: Annotated[int | None, "Corrected count of drops in what was received."]
    transmit_drops_total: Annotated[int | None, "Corrected count of drops in what was transmitted."]
    receive_bytes_per_second: Annotated[int, "Recent rate of bytes received, estimate included."]
    transmit_bytes_per_second: Annotated[
        int, "Recent rate of bytes transmitted, estimate included."
    ]
    observed_max_bytes: Annotated[int, "Highest raw byte reading."]
    wrap_risk_ratio: Annotated[
        float, "Recent peak rate x polling interval / modulus. From 1 up, wraps are lost."
    ]
    safe_interval_seconds: Annotated[
        float, "Longest polling interval that is safe at the recent peak."
    ]


class DoubtRow(NamedTuple):
    """What only another kind of step can change."""

    receive_probably_missed_bytes_total: Annotated[
        int, "The estimate of bytes received, less the total."
    ]
    transmit_probably_missed_bytes_total: Annotated[
        int, "The estimate of bytes transmitted, less the total."
    ]
    receive_possibly_missed_bytes_total: Annotated[
        int, "The upper bound on bytes received, less the total."
    ]
    transmit_possibly_missed_bytes_total: Annotated[
        int, "The upper bound on bytes transmitted, less the total."
    ]
    receive_wraps_total: Annotated[int, "Wraps corrected in the bytes received."]
    transmit_wraps_total: Annotated[int, "Wraps corrected in the bytes transmitted."]
    ambiguous_polls_total: Annotated[int, "Steps that may have hidden a wrap."]
    resets_total: Annotated[int, "Restarts of the interface's counters."]
    rejected_readings_total: Annotated[int, "Readings that no traffic explains."]
    queues: Annotated[int | None, "How many counters the byte count is a sum of."]


class WidthRow(NamedTuple):
    width_info: Annotated[
        int, "The width at which the byte count wraps, and the evidence for it."
    ] = 1


class InterfaceInfoRow(NamedTuple):
    interface_info: Annotated[int, "The interface's driver, domain, guest and alias."] = 1


# These are made in `daemon/scrape.py`.


class GuestRow(NamedTuple):
    guest_sent_bytes_total: Annotated[
        int, "Bytes that the guest certainly sent, across its reboots."
    ]
    guest_received_bytes_total: Annotated[
        int, "Bytes that the guest certainly received, across its reboots."
    ]
    guest_reconnecting: Annotated[bool, "1 while the guest's NIC restarts unusually often."]


class GuestInfoRow(NamedTuple):
    guest_info: Annotated[int, "What the guest key stands for."] = 1


class PlanRow(NamedTuple):
    """This one is made in `daemon/plans.py`."""

    guest_cycle_billed_bytes: Annotated[
        int, "This host's part of the bytes that the guest's plan bills in the cycle under way."
    ]
    guest_quota_bytes: Annotated[int | None, "The quota of the guest's plan."]


class UnattributedRow(NamedTuple):
    unattributed_bytes_total: Annotated[int, "Traffic, both ways, of vifs with no known guest."]


class SourceRow(NamedTuple):
    source_up: Annotated[bool, "1 if the last poll read every interface."]
    last_poll_timestamp_seconds: Annotated[float | None, "When the source was last read."]
    poll_duration_seconds: Annotated[float, "How long the last poll took."]
    poll_failures_total: Annotated[int, "Polls that failed, wholly or in part."]
    poll_interval_seconds: Annotated[float, "The present time between polls."]


class HostRow(NamedTuple):
    host_verdict: Annotated[bool, "1 for the present verdict on the host's netback, else 0."]


class DaemonRow(NamedTuple):
    store_up: Annotated[bool, "1 if the last write to the store succeeded."]
    store_failures_total: Annotated[int, "Writes to the store that failed."]
    clock_steps_total: Annotated[int, "Steps of the wall clock, which can misplace usage."]
    config_last_reload_successful: Annotated[bool, "0 if the last reload was refused."]
    plans_up: Annotated[bool | None, "0 if usage cannot be held against plans_file."]


class BuildRow(NamedTuple):
    build_info: Annotated[int, "The version of countermon."] = 1


Row = tuple[float | None, ...]
"""Any of the above."""


class Family(NamedTuple):
    name: str
    help: str
    is_float: bool  # otherwise it is written to the last digit, however large

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")


def families(row: Row) -> tuple[Family, ...]:
    """One for each of its values."""
    row_type: type = type(row)
    return families_of(row_type)


@cache
def families_of(row_type: type) -> tuple[Family, ...]:
    fields = get_type_hints(row_type, include_extras=True).items()
    return tuple(
        Family(f"countermon_{name}", hint.__metadata__[0], hint.__origin__ in (float, float | None))
        for name, hint in fields
    )
