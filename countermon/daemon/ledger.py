"""Gives one target's traffic to guests: as exported totals, and as spans for the store.

Each byte goes to exactly one exported counter. A new vif's bytes wait a little for its name,
and after that count as unattributed. The store is told of a late name too, so a bill is whole.
"""

from collections.abc import Iterable
from operator import sub
from typing import NamedTuple

from countermon.core.reading import BYTES, SECOND_NS
from countermon.daemon.saved_state import Listing, SavedAccount, SavedAccounts, Tally
from countermon.daemon.series import Series
from countermon.guests.owners import Owner
from countermon.metrics.exposition import ONE, Row, labels
from countermon.store.records import Batch, Claim, GuestName, Span, StoredEvent

MILLISECOND_NS = 1_000_000

IDLE_ACCOUNT_NS = 24 * 3600 * SECOND_NS
MOST_IDLE_ACCOUNTS = 2000
"""A stopped guest's exported totals wait this long for its return. The store keeps its usage."""

MOST_FORMER_NAMES = 3


class _OpenBatch(NamedTuple):
    names: list[GuestName]
    spans: list[Span]
    claims: list[Claim]
    events: list[StoredEvent]


class Account:
    """One NIC of one guest."""

    __slots__ = ("closed", "labels", "left_ns", "live", "owner")

    def __init__(self, owner: Owner, target: str) -> None:
        self.owner = owner
        self.labels = labels(guest=owner.guest, nic=owner.nic, target=target)
        self.closed = (0, 0)  # from interfaces that it has no more
        self.live: list[Series] = []
        self.left_ns = 0


class Ledger:
    def __init__(self, target: str) -> None:
        self.target = target
        self.wall_offset_ns = 0  # Unix time less our clock, as of the last poll
        self.accounts: dict[tuple[str, str], Account] = {}
        self.unattributed = 0  # from vifs that have since gone or been named
        self.saved: bytes | None = None
        self.batch = _OpenBatch([], [], [], [])
        self._about: list[Row] | None = None

    def wall_ms(self, time_ns: int) -> int:
        return (time_ns + self.wall_offset_ns) // MILLISECOND_NS

    def take_batch(self) -> Batch | None:
        if not any(self.batch):
            return None
        batch, self.batch = self.batch, _OpenBatch([], [], [], [])
        return Batch(*batch)

    def add_event(self, event: StoredEvent) -> None:
        self.batch.events.append(event)

    def book(
        self, series: Series, end_ns: int, watched: bool = True, tally: Tally | None = None
    ) -> None:
        """Hand the store what the series moved since it was last booked."""
        start_ns, tally = series.booked_ns, tally or series.tally()
        if end_ns <= start_ns and tally == series.booked:
            return
        if series.billed:
            start_ms, end_ms = self.wall_ms(min(start_ns, end_ns)), self.wall_ms(end_ns)
            if series.owner:
                who = series.owner.guest, True, series.owner.nic
            else:
                who = series.device, False, str(series.info.vif[1] if series.info.vif else 0)
                if not series.listed_as or series.listed_as[-1][0] != series.device:
                    series.listed_as = (
                        *series.listed_as[-MOST_FORMER_NAMES:],
                        Listing(who[0], start_ms),
                    )
            times = start_ms, end_ms, end_ms - start_ms if watched else 0
            self.batch.spans.append(
                Span(self.target, *who, *times, *map(sub, tally, series.booked))
            )
        series.booked, series.booked_ns, series.saved = tally, max(start_ns, end_ns), None

    def name(self, series: Series, owner: Owner, now_ns: int) -> None:
        """The series turns out to be this guest's, or the guest was renamed."""
        if series.owner:
            self.book(series, now_ns)
        if series.waiting_ns is None:
            self.release(series, now_ns)
        for device, since_ms in series.listed_as:
            self.batch.claims.append(Claim(self.target, device, since_ms, owner.guest, owner.nic))
        series.owner, series.billed, series.waiting_ns, series.listed_as = owner, True, None, ()
        self.join(series, owner)
        self.batch.names.append(GuestName(self.target, owner.guest, owner.name, owner.uuid))
        series.touch()

    def repeat_names(self) -> None:
        """For a new store, which does not know what the keys stand for."""
        for guest, _, name, uuid in (account.owner for account in self.accounts.values()):
            self.batch.names.append(GuestName(self.target, guest, name, uuid))

    def join(self, series: Series, owner: Owner) -> None:
        account = self.accounts.setdefault(owner[:2], Account(owner, self.target))
        account.live.append(series)
        account.owner, self.saved, self._about = owner, None, None

    def release(self, series: Series, now_ns: int, totals: Tally | None = None) -> None:
        """Close the series' share of its exported counter. What follows belongs to nobody yet."""
        rx, tx = (totals or series.tally())[:2]
        sent, received = (
            (0, 0) if series.awaiting_zero else (rx - series.base[0], tx - series.base[1])
        )
        if series.owner:
            account = self.accounts[series.owner[:2]]
            account.closed = account.closed[0] + sent, account.closed[1] + received
            account.live.remove(series)
            account.left_ns = now_ns
        elif series.billed:
            self.unattributed += sent + received
        series.base, series.owner, self.saved = (rx, tx), None, None
        series.touch()

    def disown(self, series: Series, time_ns: int) -> None:
        """What the series moves from now on is billed to nobody."""
        self.book(series, time_ns)
        self.release(series, time_ns)
        series.billed, series.listed_as = False, ()

    def expire(self, now_ns: int) -> None:
        idle = sorted((a.left_ns, key) for key, a in self.accounts.items() if not a.live)
        for rank, (left_ns, key) in enumerate(idle):
            if now_ns - left_ns > IDLE_ACCOUNT_NS or len(idle) - rank > MOST_IDLE_ACCOUNTS:
                del self.accounts[key]
                self.saved = self._about = None

    # The exported counters. They follow the series' rows, so refresh those first.

    def guest_rows(self) -> list[Row]:
        rows: list[Row] = []
        for account in self.accounts.values():
            (sent, received), flagged = account.closed, False
            for series in account.live:
                flagged = flagged or series.rows.reconnecting
                if not series.awaiting_zero:
                    totals, base = series.rows.totals, series.base
                    sent += totals[BYTES] - base[0]
                    received += totals[BYTES + 1] - base[1]
            rows.append((account.labels, (sent, received, flagged)))
        return rows

    def guest_about_rows(self) -> list[Row]:
        """A guest has one, however many NICs; a live NIC knows its name best."""
        if self._about is None:
            accounts = sorted(self.accounts.values(), key=lambda account: bool(account.live))
            owners = {account.owner.guest: account.owner for account in accounts}
            self._about = [
                (labels(guest=guest, target=self.target, name=name, uuid=uuid), ONE)
                for guest, _, name, uuid in owners.values()
            ]
        return self._about

    def unattributed_bytes(self, all_series: Iterable[Series], now_ns: int) -> int:
        total = self.unattributed
        for series in all_series:
            if series.billed and not series.owner and not series.awaiting_zero:
                if series.waiting_ns is not None and now_ns >= series.waiting_ns:
                    series.waiting_ns = series.saved = None
                if series.waiting_ns is None:
                    totals, base = series.rows.totals, series.base
                    total += totals[BYTES] + totals[BYTES + 1] - base[0] - base[1]
        return total

    # Across a restart of the daemon.

    def save(self) -> SavedAccounts:
        accounts = [SavedAccount(a.owner, a.left_ns, *a.closed) for a in self.accounts.values()]
        return SavedAccounts(self.unattributed, accounts)

    def restore(self, saved: SavedAccounts, shift_ns: int) -> None:
        self.unattributed = saved.unattributed
        for each in saved.accounts:
            account = self.accounts[each.owner[:2]] = Account(each.owner, self.target)
            account.closed, account.left_ns = (each.sent, each.received), each.left_ns + shift_ns
