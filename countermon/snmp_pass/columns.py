"""The four columns: corrected totals where countermon watches, the kernel's own elsewhere."""

import logging
import os
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from countermon.config.model import Config
from countermon.config.patterns import selected
from countermon.errors import UserError
from countermon.snmp_pass import served
from countermon.snmp_pass.protocol import Oid, OidTable
from countermon.text import decode_name
from countermon.web import client

log = logging.getLogger(__name__)

IF_X_ENTRY = (1, 3, 6, 1, 2, 1, 31, 1, 1, 1)
COLUMNS = {"rx_bytes": 6, "rx_packets": 7, "tx_bytes": 10, "tx_packets": 11}

PAST_THE_TABLE = (1, 3, 6, 1, 2, 1, 31, 1, 2)
"""Where a walk of our values ends. Told NONE instead, snmpd puts the same question to its own
ifXTable, which answers with raw counters. An OID out of our range makes it drop the answer and
go on from the end of the column."""

CACHE_SECONDS = 1.0
"""One fetch serves a whole walk. snmpd keeps its own values for 3 s."""

TIMEOUT_SECONDS = 1.0
"""snmpd answers nobody while it waits for us."""

REST_AFTER_FAILURE = 10
"""Times as long as the failure took, so that a hung daemon does not keep snmpd waiting."""

STALE_AFTER_POLLS = 3
STALE_SLACK_SECONDS = 2.0
"""Older totals are frozen ones. The slack is for a busy host with a short interval."""

SNMPD_FOLDERS = (Path("/var/lib/snmp"), Path("/var/lib/net-snmp"))
"""Debian's and Red Hat's. snmpd's user can write there, and seldom anywhere else."""


class Columns:
    def __init__(self, load_config: Callable[[], Config]) -> None:
        self._load_config = load_config
        self._table = OidTable({})
        self._fresh_until = float("-inf")
        self._problem = ""  # why values are missing; each new cause is logged once

    def table(self) -> OidTable:
        began = time.monotonic()
        if began < self._fresh_until:
            return self._table
        rows: dict[int, Mapping[str, int]] = {}
        lifetime = CACHE_SECONDS
        try:
            config = self._load_config()
            rows = _unwatched_rows(config)
            rows |= _corrected_rows(config)
            self._problem = ""
        except (UserError, OSError) as error:
            lifetime = max(lifetime, REST_AFTER_FAILURE * (time.monotonic() - began))
            if str(error) != self._problem:
                self._problem = str(error)
                log.warning("serving no corrected values: %s", error)
        self._table = OidTable(_values(rows) | {PAST_THE_TABLE: 0})
        self._fresh_until = time.monotonic() + lifetime
        return self._table


def _values(rows: Mapping[int, Mapping[str, int]]) -> dict[Oid, int]:
    return {
        (*IF_X_ENTRY, COLUMNS[name], ifindex): count % 2**64
        for ifindex, counts in rows.items()
        for name, count in counts.items()
    }


def _corrected_rows(config: Config) -> dict[int, Mapping[str, int]]:
    # Fetched under the lock, so that totals are taken in the order in which they were made.
    with served.opened(_served_path(config)) as counters:
        interfaces = _fresh_totals(config)
        values = counters.advance(interfaces)
    return {
        now.ifindex: {name: values[now.device][name] for name in now.counts} for now in interfaces
    }


def _fresh_totals(config: Config) -> list[served.Totals]:
    document = client.fetch(config, "/api/v1/totals", timeout_seconds=TIMEOUT_SECONDS)
    try:
        age_seconds = document["age_seconds"]
        limit_seconds = STALE_AFTER_POLLS * document["interval_seconds"] + STALE_SLACK_SECONDS
        if age_seconds is None or age_seconds > limit_seconds:
            raise UserError(f"the daemon has made no good poll in the last {limit_seconds:g} s")
        return [
            served.Totals(
                entry["device"],
                int(entry["ifindex"]),
                entry["epoch"],
                {name: int(entry[name]) for name in COLUMNS if entry.get(name) is not None},
            )
            for entry in document["interfaces"]
            if entry["ifindex"] is not None
        ]
    except (KeyError, TypeError, ValueError):
        raise UserError("the daemon's totals are not in a form that this version knows") from None


def _unwatched_rows(config: Config) -> dict[int, Mapping[str, int]]:
    """What snmpd itself would serve: it hands over whole columns, and takes no row back."""
    rows: dict[int, Mapping[str, int]] = {}
    indexes = {os.fsencode(name): index for index, name in socket.if_nameindex()}
    for line in Path("/proc/net/dev").read_bytes().split(b"\n")[2:]:
        name, _, figures = line.strip().rpartition(b":")
        if name in indexes and not selected(decode_name(name), config.include, config.exclude):
            counts = list(map(int, figures.split()))
            multicast_packets = counts[7]
            rows[indexes[name]] = {
                "rx_bytes": counts[0],
                "rx_packets": max(0, counts[1] - multicast_packets),
                "tx_bytes": counts[8],
                "tx_packets": counts[9],
            }
    return rows


def _served_path(config: Config) -> Path:
    named = os.environ.get("SNMP_PERSISTENT_DIR")  # net-snmp's own variable
    folder = Path(named) if named else next(filter(os.path.isdir, SNMPD_FOLDERS), None)
    if folder is None:
        raise UserError("set SNMP_PERSISTENT_DIR to a folder that snmpd's user can write")
    return folder / f"countermon-{config.listen_address[1]}.json"
