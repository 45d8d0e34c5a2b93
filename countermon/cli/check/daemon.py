"""What `check` learns from the running daemon."""

import sys
import time
from collections.abc import Sequence

from countermon.cli.check.names import unknown_name
from countermon.config.model import LOCAL, Config
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.report.entry import BYTE_KEYS, Entry, add_finding, judge_interval
from countermon.sources.kernel.scan import boot_id
from countermon.text import printable
from countermon.web.client import NoDaemon, fetch

STALLED_INTERVALS = 3
LEAST_STALL_SECONDS = 10

MOST_NAMES_IN_A_QUERY = 50
"""Beyond this, asking for everything is shorter."""

_WIDTH_KEYS = ("width_bits", "queues", "basis", "evidence")


def _report(config: Config, names: Sequence[str], interval_ns: int | None) -> Entry:
    query = [("name", name) for name in names] if len(names) <= MOST_NAMES_IN_A_QUERY else []
    if interval_ns:
        query.append(("interval", f"{interval_ns / SECOND_NS:.9f}"))
    return fetch(config, "/api/v1/interfaces", query)


def _names_of(entries: Sequence[Entry]) -> set[str]:
    keys = ("device", "guest", "guest_name", "guest_uuid")
    return {entry[key] for entry in entries for key in keys if entry.get(key)}


def audit(
    config: Config, names: Sequence[str], interval_ns: int | None
) -> tuple[list[Entry], Entry]:
    """The daemon's entries, and the verdict on the daemon as a whole."""
    report = _report(config, names, interval_ns)
    entries = [e for e in report["interfaces"] if not names or _names_of([e]).intersection(names)]
    for name in set(names) - _names_of(entries):
        known = _names_of(_report(config, (), None)["interfaces"])
        raise unknown_name(name, known, " in the daemon")
    overall: Entry = {"status": "ok", "findings": []}
    for source in report["sources"]:
        _judge_source(overall, source)
    if not report["store"]["ok"]:
        add_finding(overall, "critical", "store_failing", report["store"]["error"])
    if not report["config"]["ok"]:
        message = f"the last reload was refused: {report['config']['error']}"
        add_finding(overall, "warning", "reload_refused", message)
    return entries, overall


def _judge_source(overall: Entry, source: Entry) -> None:
    name, polled = source["target"], source["last_poll_timestamp_seconds"]
    patience = max(STALLED_INTERVALS * source["interval_seconds"], LEAST_STALL_SECONDS)
    if not source["up"]:
        status = "critical" if name == LOCAL or source["failures"] else "ok"
        add_finding(overall, status, "source_down", f"{name}: {source['error']}")
    elif (age := time.time() - polled) > patience:
        add_finding(overall, "critical", "polls_stalled", f"{name}: no poll for {age:.0f} s")


def known_to_daemon(config: Config, names: Sequence[str], interval_ns: int) -> list[Entry]:
    """The daemon's entries for these names; none if no daemon watches what we watch."""
    try:
        report = _report(config, names, interval_ns)
    except NoDaemon:
        return []
    except UserError as error:
        print(
            f"countermon: the daemon's history is not used: {printable(str(error))}",
            file=sys.stderr,
        )
        return []
    same_view = (report.get("boot_id"), report.get("sysfs")) == (boot_id(), config.sysfs_name)
    return report["interfaces"] if same_view else []


def with_history(entry: Entry, from_daemon: Sequence[Entry]) -> Entry:
    """The daemon's entry for the same interface if it has watched longer, else our own."""
    identity = ("device", "source", "target", "ifindex")
    for longer in from_daemon:
        if all(longer.get(key) == entry[key] for key in identity):
            if longer["watched_seconds"] < entry["watched_seconds"]:
                longer, entry = entry, longer
            for key in BYTE_KEYS:
                if longer[key]["width_bits"] is None and entry[key]["width_bits"]:
                    longer[key].update({name: entry[key][name] for name in _WIDTH_KEYS})
                    judge_interval(longer)
            return longer
    return entry
