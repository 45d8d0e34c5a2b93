"""What /metrics shows of the targets. It is all derived, so a scrape changes no total."""

import threading
from collections.abc import Callable, Sequence
from itertools import chain

from countermon.clock import now_ns
from countermon.daemon.accounts import AccountKey
from countermon.daemon.interface import Interface
from countermon.daemon.reports import source_report
from countermon.daemon.target import Target
from countermon.metrics.cached_text import CachedText, LabelledRow, labels
from countermon.metrics.interface_rows import InterfaceRows
from countermon.metrics.registry import OwnRows, Registry
from countermon.metrics.rows import GuestInfoRow, GuestRow, SourceRow, UnattributedRow


class Scraper:
    def __init__(
        self, targets: Callable[[], Sequence[Target]], daemon_rows: Callable[[], OwnRows]
    ) -> None:
        self._targets, self._daemon_rows = targets, daemon_rows
        self._rows: dict[Target, _TargetRows] = {}
        self._text, self._registry = CachedText(), Registry(self._own_rows)
        self._lock = threading.Lock()

    def scrape(self, openmetrics: bool, before_answering: Callable[[], None]) -> bytes:
        """`before_answering` is called once the totals have been read."""
        with self._lock:
            self._rows = {t: self._rows.get(t) or _TargetRows(t) for t in self._targets()}
            by_target = [rows.tables() for rows in self._rows.values()]
            before_answering()
            tables = [list(chain(*parts)) for parts in zip(*by_target, strict=True)]
            parts = self._text.render(tables, openmetrics)
            return b"".join([*parts, self._registry.render(openmetrics)])

    def _own_rows(self) -> OwnRows:
        for target in self._targets():
            source = source_report(target)
            row = SourceRow(
                source_up=source.up,
                last_poll_timestamp_seconds=source.last_poll_timestamp_seconds,
                poll_duration_seconds=source.poll_duration_seconds,
                poll_failures_total=source.failures,
                poll_interval_seconds=source.interval_seconds,
            )
            yield {"source": target.source, "target": target.name}, row
        yield from self._daemon_rows()


class _TargetRows:
    """Keeps the rows of the last scrape, and works out again only those that changed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._interfaces: dict[Interface, InterfaceRows] = {}
        self._guests: dict[AccountKey, LabelledRow] = {}
        self._guest_infos: list[LabelledRow] = []
        self._accounts_revision = -1

    def tables(self) -> list[list[LabelledRow]]:
        """One list for each type of row. The poll does not wait while their text is made."""
        target = self._target
        with target.lock:
            present, polled_ns = target.interfaces.present.values(), target.schedule.read_ns or 0
            target.interfaces.scraped_ns = now_ns()
            changed = self._update_interfaces(polled_ns)
            self._update_guests(changed, polled_ns)
            unattributed = UnattributedRow(target.accounts.unattributed(present))
        interfaces = self._interfaces.values()
        return [
            [rows.traffic for rows in interfaces],
            [rows.doubt for rows in interfaces],
            [rows.width for rows in interfaces],
            [rows.info for rows in interfaces],
            list(self._guests.values()),
            self._guest_infos,
            [(labels(target=target.name), unattributed)],
        ]

    def _update_interfaces(self, polled_ns: int) -> list[Interface]:
        """Gives those whose rows changed."""
        target, before, changed = self._target, self._interfaces, []
        interval_ns, fast_polled = target.interval_ns, target.schedule.fast_polled
        self._interfaces = {}
        for interface in (*target.interfaces.present.values(), *target.interfaces.gone.values()):
            if interface.awaiting_zero:
                continue
            tracker = interface.tracker
            rows = self._interfaces[interface] = before.get(interface) or InterfaceRows()
            if rows.revision != interface.revision:
                rows.revision, names = (
                    interface.revision,
                    (interface.device, target.source, target.name),
                )
                rows.update_labels(tracker, *names, interface.info, interface.guest)
                rows.update_doubt(tracker)
            if not rows.at_rest or rows.values is not tracker.state.values:
                own_ns = target.interval_ns_of(interface) if fast_polled else interval_ns
                rows.update_traffic(tracker, polled_ns, own_ns)
                changed.append(interface)
        return changed

    def _update_guests(self, changed: list[Interface], polled_ns: int) -> None:
        accounts, target = self._target.accounts, self._target.name
        keys = [owner[:2] for interface in changed if (owner := interface.share.owner)]
        if accounts.revision != self._accounts_revision:
            self._accounts_revision, keys = accounts.revision, list(accounts.by_key)
            self._guests = {
                key: self._guests.get(key) or (labels(guest=key[0], nic=key[1], target=target), ())
                for key in keys
            }
            # A guest has one of these, however many NICs. A NIC in use knows its name best.
            in_use_last = sorted(keys, key=accounts.interfaces_of.__contains__)
            owners = {key[0]: accounts.by_key[key].owner for key in in_use_last}
            self._guest_infos = [
                (labels(guest=guest, target=target, name=name, uuid=uuid), GuestInfoRow())
                for guest, _, name, uuid in owners.values()
            ]
        for key in keys:
            (sent, received), reconnecting = accounts.total(key), False
            for interface in accounts.interfaces_of.get(key, ()):
                reconnecting |= interface.tracker.state.reconnects.frequent(polled_ns)
            row = GuestRow(
                guest_sent_bytes_total=sent,
                guest_received_bytes_total=received,
                guest_reconnecting=reconnecting,
            )
            self._guests[key] = self._guests[key][0], row
