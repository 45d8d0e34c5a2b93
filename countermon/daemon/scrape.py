"""What /metrics shows of the targets. It is all derived, so a scrape changes no total."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from countermon.clock import now_ns
from countermon.daemon.accounts import Account
from countermon.daemon.interface import Interface
from countermon.daemon.plans import Plans
from countermon.daemon.reports import host_report, source_report
from countermon.daemon.target import Target
from countermon.metrics.cached_text import CachedText, LabelledRow, labels
from countermon.metrics.interface_rows import InterfaceRows
from countermon.metrics.registry import OwnRows, Registry
from countermon.metrics.rows import GuestInfoRow, GuestRow, HostRow, SourceRow, UnattributedRow
from countermon.report.model import VERDICTS


class Scraper:
    def __init__(
        self,
        targets: Callable[[], Sequence[Target]],
        daemon_rows: Callable[[], OwnRows],
        plans: Plans,
    ) -> None:
        self._targets, self._daemon_rows, self._plans = targets, daemon_rows, plans
        self._plans_text = CachedText()
        self._rows: dict[Target, _TargetRows] = {}
        self._texts: dict[int, CachedText] = defaultdict(CachedText)  # by type of row
        self._registry = Registry(self._own_rows)
        self._lock = threading.Lock()

    def scrape(self, openmetrics: bool, before_answering: Callable[[], None]) -> bytes:
        """`before_answering` is called once the totals have been read."""
        with self._lock:
            self._rows = {t: self._rows.get(t) or _TargetRows(t) for t in self._targets()}
            by_target = [rows.tables() for rows in self._rows.values()]
            before_answering()
            parts: list[bytes] = []
            for number, tables in enumerate(zip(*by_target, strict=True)):
                parts += self._texts[number].render(list(chain(*tables)), openmetrics)
            parts += self._plans_text.render(self._plans.rows, openmetrics)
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
            present = host_report(target).verdict
            for verdict in VERDICTS:
                yield {"target": target.name, "verdict": verdict}, HostRow(verdict == present)
        yield from self._daemon_rows()


class _TargetRows:
    """Keeps the rows of the last scrape, and works out again only those that changed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._interfaces: dict[Interface, InterfaceRows] = {}
        self._guests: dict[Account, LabelledRow] = {}
        self._account_of: dict[Interface, Account] = {}
        self._guest_infos: list[LabelledRow] = []
        self._accounts_revision = -1

    def tables(self) -> list[list[LabelledRow]]:
        """One list for each type of row. The poll does not wait while their text is made."""
        target = self._target
        with target.lock:
            present, polled_ns = target.interfaces.present.values(), target.schedule.read_ns or 0
            target.interfaces.scraped_ns = now_ns()
            changed = self._update_interfaces(polled_ns)
            self._update_guests(changed)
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

    def _update_guests(self, changed: list[Interface]) -> None:
        stale: Iterable[Account] = filter(None, map(self._account_of.get, changed))
        if self._target.accounts.revision != self._accounts_revision:
            self._accounts_revision = self._target.accounts.revision
            stale = self._list_accounts()
        for account in stale:
            (sent, received), reconnecting = account.total(), False
            for interface in account.interfaces:
                if rows := self._interfaces.get(interface):
                    reconnecting |= rows.reconnecting
            row = GuestRow(
                guest_sent_bytes_total=sent,
                guest_received_bytes_total=received,
                guest_reconnecting=reconnecting,
            )
            self._guests[account] = self._guests[account][0], row

    def _list_accounts(self) -> list[Account]:
        accounts, target = list(self._target.accounts.by_key.values()), self._target.name
        self._account_of = {each: account for account in accounts for each in account.interfaces}
        self._guests = {
            account: self._guests.get(account)
            or (labels(guest=account.owner.guest, nic=account.owner.nic, target=target), ())
            for account in accounts
        }
        # A guest has one of these, however many NICs. A NIC in use knows its name best.
        in_use_last = sorted(accounts, key=lambda account: bool(account.interfaces))
        owners = {account.owner.guest: account.owner for account in in_use_last}
        self._guest_infos = [
            (labels(guest=guest, target=target, name=name, uuid=uuid), GuestInfoRow())
            for guest, _, name, uuid, _ in owners.values()
        ]
        return accounts
