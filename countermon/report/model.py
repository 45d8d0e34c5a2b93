"""What a report holds. The fields are the JSON keys, which docs/commands.md explains.

A field has a default if it is worked out later, or if an older daemon does not send it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from countermon.core.physics import WIDE_BITS
from countermon.core.reading import SIDE_NAMES
from countermon.text import printable

SCHEMA = 1

Status = Literal["ok", "warning", "critical"]
STATUSES: tuple[Status, ...] = get_args(Status)
"""In the order of their exit codes."""

Verdict = Literal["affected", "suspect", "healthy", "unknown"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True)
class Finding:
    code: str
    status: Status
    message: str


@dataclass(kw_only=True)
class CounterReport:
    """The bytes of one direction."""

    width_bits: int | None
    queues: int | None
    basis: str | None
    evidence: tuple[int, int] | None
    last_value: int | None
    observed_max: int | None  # None if the source lacks this direction
    apparent_bits: int | None
    wraps: int
    resets: int
    total: int
    estimate: int
    total_max: int
    packets: int | None
    hidden_wraps: bool
    wraps_suspected: bool = False
    stuck: bool = False
    mean_bytes_per_second: float
    bytes_per_second: float
    peak_bytes_per_second: float
    peak_timestamp_seconds: int | None = None
    risk_ratio: float = 0
    safe_interval_seconds: float | None = None
    missed_share: float | None = None

    @property
    def narrow(self) -> bool:
        return (self.width_bits or WIDE_BITS) < WIDE_BITS


@dataclass(kw_only=True)
class WatchDetails:
    """What `check` knows of an interface besides its readings."""

    ifindex: int | None
    driver: str
    netback: bool
    kernel_fixed: bool = False
    wide_columns_broken: bool = False
    guest_name: str | None


@dataclass(kw_only=True)
class DaemonDetails:
    """What the daemon knows of an interface besides its readings."""

    ifindex: int | None
    driver: str
    netback: bool = False
    kernel_fixed: bool = False
    wide_columns_broken: bool = False
    alias: str
    guest_name: str | None
    guest_uuid: str | None
    nic: str | None = None
    uplink: bool = False
    rates_known: bool = True
    history: list[int]
    history_step_seconds: int
    burst_safe_interval_seconds: float | None = None
    advised_interval_seconds: float | None = None


@dataclass(kw_only=True)
class InterfaceReport:
    device: str
    source: str
    target: str
    guest: str | None
    interval_seconds: float
    status: Status = "ok"
    findings: list[Finding] = field(default_factory=list)
    watched_seconds: float
    max_bytes_per_second: int
    max_rate_raised: bool
    ambiguous_polls: int
    rejected_readings: int
    reconnects: int = 0
    frequent_reconnects: bool = False
    rx_bytes: CounterReport
    tx_bytes: CounterReport
    details: WatchDetails | DaemonDetails | None = None  # in JSON, its keys follow the others

    @property
    def counters(self) -> tuple[CounterReport, CounterReport]:
        return self.rx_bytes, self.tx_bytes

    @property
    def shown_counters(self) -> list[tuple[str, CounterReport]]:
        """The directions that the source has, each with its name."""
        pairs = zip(SIDE_NAMES, self.counters, strict=True)
        return [(name, counter) for name, counter in pairs if counter.observed_max is not None]

    @property
    def severity(self) -> tuple[int, float]:
        """Higher is worse."""
        return STATUSES.index(self.status), max(counter.risk_ratio for counter in self.counters)

    @property
    def title(self) -> str:
        """The interface, and whatever else it takes to tell it apart."""
        where = f" on {self.target}" if self.source == "snmp" else ""
        guest = (self.details and self.details.guest_name) or self.guest
        return printable(self.device + where + (f" ({guest})" if guest else ""))


@dataclass
class DaemonVerdict:
    """What `check` finds of the daemon as a whole, or of agents that do not answer."""

    status: Status = "ok"
    findings: list[Finding] = field(default_factory=list)


@dataclass(kw_only=True)
class HostReport:
    """Whether a host's netback has the fault."""

    target: str
    verdict: Verdict
    basis: str | None
    kernel: str | None
    message: str


@dataclass
class Diagnosis:
    """All that `check` found."""

    interfaces: list[InterfaceReport] = field(default_factory=list)
    hosts: list[HostReport] = field(default_factory=list)
    overall: DaemonVerdict | None = None


@dataclass(kw_only=True)
class SourceReport:
    source: str
    target: str
    up: bool
    error: str | None
    failures: int
    interval_seconds: float
    last_poll_timestamp_seconds: float | None
    age_seconds: float | None = None  # of that poll, for a client whose clock differs
    poll_duration_seconds: float


@dataclass
class Outcome:
    ok: bool
    error: str | None


@dataclass(kw_only=True)
class DaemonReport:
    """/api/v1/interfaces"""

    schema: int = SCHEMA
    version: str
    boot_id: str | None
    sysfs: str | None
    sources: list[SourceReport]
    store: Outcome
    config: Outcome
    hosts: list[HostReport] = field(default_factory=list)
    interfaces: list[InterfaceReport]


@dataclass(kw_only=True)
class InterfaceTotals:
    device: str
    ifindex: int | None
    epoch: str  # changes whenever the totals start again from zero
    rx_packets: int
    tx_packets: int
    rx_bytes: int
    tx_bytes: int


@dataclass(kw_only=True)
class TotalsReport:
    """/api/v1/totals"""

    schema: int = SCHEMA
    age_seconds: float
    interval_seconds: float
    interfaces: list[InterfaceTotals]


def worst_first(reports: list[InterfaceReport]) -> list[InterfaceReport]:
    return sorted(reports, key=lambda report: report.severity, reverse=True)


def json_fields(report: object) -> dict[str, Any]:
    """The `default` of a JSON encoder, for every class here."""
    fields = dict(vars(report))
    details = fields.pop("details", None)
    return fields | vars(details) if details else fields
