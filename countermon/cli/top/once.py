"""One table, or its JSON, for scripts."""

import json
import logging
import time
from typing import Any

from rich.console import Console

from countermon.cli.top.feed import REFRESH_SECONDS, Feed
from countermon.cli.top.rows import Row, guests_first, ranked
from countermon.cli.top.table import Table
from countermon.cli.top.usage import Cycle
from countermon.core.explanations import MOST_WAITING
from countermon.errors import UserError
from countermon.report.model import SCHEMA, json_fields

log = logging.getLogger(__name__)

USAGE_SECONDS = 20
MOST_EXTRA_SECONDS = MOST_WAITING + 1
"""The busiest guest is the likeliest to wrap at once, and a first wrap waits to be judged."""


def show(feed: Feed, sort: str, as_json: bool) -> None:
    answered = feed.usage.wait(USAGE_SECONDS)
    feed.advance(feed.chosen_refresh or REFRESH_SECONDS)  # a rate takes two readings
    for _ in range(MOST_EXTRA_SECONDS):
        if feed.snapshot.daemon_lost or not any(row.awaits_rates for row in feed.snapshot.guests):
            break
        feed.advance(1)
    snapshot, usage = feed.snapshot, feed.usage.by_guest
    if snapshot.daemon_lost:
        raise UserError(snapshot.daemon_lost)
    warnings = list(snapshot.troubles)
    why_not = feed.usage.why_not if answered else f"it took over {USAGE_SECONDS} s"
    if why_not:
        warnings.append(f"No usage: {why_not}")
    for warning in warnings:
        log.warning("%s", warning)
    rows = guests_first(ranked(snapshot.guests, sort, usage))
    if as_json:
        document = {
            "schema": SCHEMA,
            "from_daemon": snapshot.from_daemon,
            "warnings": warnings,
            "hosts": snapshot.hosts,
            "rows": [_fields(row, usage.get(row.guest or "")) for row in rows],
        }
        print(json.dumps(document, indent=2, default=json_fields))
        return
    console = Console(soft_wrap=True)
    width = console.width if console.is_terminal else None
    table = Table(rows, usage, width, step_seconds=None)
    for line in (table.heading(), *table.lines(rows)):
        line.rstrip()
        console.print(line)


def _fields(row: Row, cycle: Cycle | None) -> dict[str, Any]:
    return {
        "name": row.name,
        "guest": row.guest,
        "uuid": row.uuid,
        "target": row.target,
        "devices": row.devices,
        "uplink": row.uplink,
        "sent_bytes_per_second": row.sent.bytes_per_second,
        "received_bytes_per_second": row.received.bytes_per_second,
        "sent_packets_per_second": row.sent.packets_per_second,
        "received_packets_per_second": row.received.packets_per_second,
        "cycle_bytes": cycle and cycle.used_bytes,
        "quota_bytes": cycle and cycle.quota_bytes,
        "status": row.status,
        "findings": row.findings,
        "old": row.old,
        "age_seconds": round(max(time.time() - row.polled_at, 0), 3) if row.polled_at else None,
    }
