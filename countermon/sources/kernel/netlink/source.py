"""Readings of all the kernel's interfaces in one request, or before Linux 4.7 from one file.

The counters are the ones that sysfs shows. Names and hints are fetched again only when the kernel
announces a change, so an interface that stands still costs one comparison.

Each announcement holds the counters too, and is a reading. That is how an interface's last bytes
are read before a reconnect or a removal, and how a new one is known to start at zero.
"""

import errno
import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from countermon.clock import now_ns
from countermon.core.reading import BYTES, RX, SIDES, Hints, Reading, Values
from countermon.guests.names import vif_of
from countermon.sources.kernel.netlink import messages
from countermon.sources.kernel.netlink.channel import Kernel, links_in
from countermon.sources.kernel.netlink.messages import Link
from countermon.sources.kernel.netlink.net_dev import NetDev
from countermon.sources.kernel.scan import Scan, Wanted, timed
from countermon.sources.kernel.sysfs import device as sysfs_device
from countermon.sources.poll import Info, Sample
from countermon.text import decode_name

_NO_GETSTATS = (errno.EOPNOTSUPP, errno.EINVAL)
_RX, _TX = (BYTES + side for side in SIDES)


class _Found(NamedTuple):
    ifindex: int
    link: Link | None  # None if it is gone
    time_ns: int
    age_ns: int = 0  # a message has no time stamp, and may have waited this long


class _Known(NamedTuple):
    device: str
    hints: Hints
    info: Info


class NetlinkSource:
    def __init__(self, wanted: Wanted, boot_id: str | None, has_getstats: bool = True) -> None:
        self._kernel = Kernel()
        self._wanted, self._boot_id, self._has_getstats = wanted, boot_id, has_getstats
        self._net_dev = None if has_getstats else _open_net_dev()
        self._names: dict[int, str] = {}  # of every interface
        self._known: dict[int, _Known] = {}  # the wanted ones
        self._values: dict[int, tuple[int, ...]] = {}
        self._off: set[int] = set()  # without a carrier
        self._chunks: list[bytes] = []
        self._rows: list[int] = []  # in each chunk
        self._news: list[_Found] = []  # messages that no scan has passed on yet
        self._news_ns = now_ns()  # when the last of them were fetched
        self._news_is_whole = True
        self._scanned_ns: int | None = None
        self._in_step = False  # false until all has been listed, and after any failure

    def names(self) -> Collection[str]:
        return self._names.values()

    def select(self, wanted: Wanted) -> None:
        self._wanted, self._in_step = wanted, False

    def scan(self) -> Scan:
        in_step, self._in_step = self._in_step, False
        scan = in_step and (self._scan_stats() if self._has_getstats else self._scan_net_dev())
        scan = scan or self._scan_links(in_step)
        self._scanned_ns, self._in_step = scan.time_ns, True
        return scan

    def sample(self, devices: Collection[str]) -> list[Sample] | None:
        indexes = [ifindex for ifindex, known in self._known.items() if known.device in devices]
        found = [self._fetch(ifindex) for ifindex in indexes]
        if not self._hear().isdisjoint(indexes):
            return None
        samples = []
        for ifindex, link, time_ns, _ in found:
            if link and link.values:
                known = self._known[ifindex]
                hints = known.hints._replace(
                    carrier_changes=link.carrier_changes, carrier=link.carrier
                )
                if link.carrier == 0:
                    self._off.add(ifindex)
                self._known[ifindex], self._values[ifindex] = (
                    known._replace(hints=hints),
                    link.values,
                )
                self._tell_net_dev(ifindex, link)
                samples.append(
                    Sample(known.device, Reading(time_ns, link.values, hints), known.info)
                )
        return samples

    def _fetch(self, ifindex: int) -> _Found:
        time_ns, link = timed(lambda: self._kernel.link(ifindex))
        return _Found(ifindex, link, time_ns)

    def _hear(self) -> set[int]:
        """Fetch the kernel's messages. Gives the ifindexes of all that wait.

        A message may be older than a read that came just before it, so such a read is dropped.
        """
        since_ns, self._news_ns = self._news_ns, now_ns()
        links, whole = self._kernel.news()
        self._news_is_whole &= whole
        if links:
            time_ns = now_ns()
            self._news += [
                _Found(link.ifindex, link, time_ns, time_ns - since_ns) for link in links
            ]
        return {found.ifindex for found in self._news}

    def _scan_stats(self) -> Scan | None:
        try:
            time_ns, chunks = timed(self._kernel.stats)
        except OSError as error:
            if error.errno not in _NO_GETSTATS:
                raise
            self._has_getstats, self._net_dev = False, _open_net_dev()
            return None
        changed = self._hear()
        if not self._news_is_whole:
            return None
        scan = Scan(time_ns, bulk=True, since_ns=self._scanned_ns)
        rows = self._note_chunks(scan, chunks, changed)
        if rows != len(self._names):
            # A dump that races with a change can skip a row.
            dumped = {ifindex for chunk in chunks for ifindex, _ in messages.stats(chunk)}
            changed |= dumped ^ self._names.keys()
        self._complete(scan, [], changed)
        return scan

    def _note_chunks(self, scan: Scan, chunks: list[bytes], changed: set[int]) -> int:
        """Gives the number of rows."""
        counts = []
        for number, chunk in enumerate(chunks):
            if number < len(self._chunks) and chunk == self._chunks[number]:
                counts.append(self._rows[number])
                continue
            rows = list(messages.stats(chunk))
            counts.append(len(rows))
            self._note_moves(scan, rows, changed)
        self._chunks, self._rows = chunks, counts
        return sum(counts)

    def _scan_net_dev(self) -> Scan | None:
        if self._net_dev is None:
            return None
        try:
            time_ns, text = timed(self._net_dev.read)
        except OSError:
            return None
        changed = self._hear()
        announced = [found.link for found in self._news if found.link]
        changes = self._news_is_whole and self._net_dev.changes(text, announced)
        if not changes:
            return None
        scan = Scan(time_ns, bulk=True, since_ns=self._scanned_ns)
        self._note_moves(scan, changes.rows, changed)
        self._complete(scan, [], changed | changes.unsure)
        return scan

    def _tell_net_dev(self, ifindex: int, link: Link | None) -> None:
        if self._net_dev and link:
            known = self._known.get(ifindex)
            self._net_dev.note(link, known.info.driver if known else None)
        elif self._net_dev:
            self._net_dev.forget(ifindex)

    def _note_moves(
        self, scan: Scan, rows: list[tuple[int, tuple[int, ...]]], changed: set[int]
    ) -> None:
        """The hot loop. Adds to `changed` what needs its hints."""
        values, names, off, moved = self._values, self._names, self._off, scan.moved
        for ifindex, new in rows:
            old = values.get(ifindex, new)
            if old != new and ifindex not in changed:
                # The kernel may announce a carrier change a second after its effect.
                if new[_RX] < old[_RX] or new[_TX] < old[_TX] or ifindex in off:
                    changed.add(ifindex)
                else:
                    values[ifindex] = new
                    moved.append((names[ifindex], new))

    def _scan_links(self, in_step: bool) -> Scan:
        """Ten times the work, but any kernel can do it, and it needs nothing to be known."""
        time_ns, chunks = timed(self._kernel.links)
        changed = self._hear()
        in_step = in_step and self._news_is_whole
        scan = Scan(time_ns, bulk=True, since_ns=self._scanned_ns if in_step else None)
        found, missing = [], set(self._names)
        for link in links_in(chunks):
            missing.discard(link.ifindex)
            if link.ifindex in changed:
                continue
            known = self._known.get(link.ifindex)
            if not (in_step and known and known.hints.carrier_changes == link.carrier_changes):
                found.append(_Found(link.ifindex, link, time_ns))
                continue
            self._tell_net_dev(link.ifindex, link)
            if link.values and link.values != self._values[link.ifindex]:
                self._values[link.ifindex] = link.values
                scan.moved.append((known.device, link.values))
        self._chunks = []
        self._complete(scan, found, changed | missing)
        return scan

    def _complete(self, scan: Scan, found: list[_Found], changed: set[int]) -> None:
        """Add the messages to the scan, and a full reading of each interface that changed."""
        heard, whole = len(self._news), self._news_is_whole
        fetched = [self._fetch(ifindex) for ifindex in sorted(changed)]
        if fetched and self._scanned_ns is not None:
            self._hear()
            overtaken = {each.ifindex for each in self._news[heard:]}
            fetched = [each for each in fetched if each.ifindex not in overtaken]
        # Before the first scan, nothing is known that a message could be about.
        news = self._news[:heard] if self._scanned_ns is not None else []
        found += fetched
        # Reading sysfs can fail, so all of it comes before anything is changed.
        latest = {each.ifindex: each.link for each in (*news, *found) if each.link}
        described = {ifindex: self._describe(link) for ifindex, link in latest.items()}
        for each in news:
            scan.news += self._note_message(each, described[each.ifindex], whole)
        self._note_links(scan, found, described, absent_ns=self._scanned_ns)
        del self._news[:heard]
        self._news_is_whole |= not whole

    def _note_message(
        self, found: _Found, about: tuple[Info, int | None], whole: bool
    ) -> list[Scan]:
        ifindex, link, time_ns, age_ns = found
        assert link
        # An interface's first message is of its birth, unless it came from another namespace.
        maybe_new = not whole or not any(link.values or ())
        absent_ns = time_ns - age_ns if maybe_new else None
        scans = [Scan(time_ns)]
        self._note_links(scans[0], [found], {ifindex: about}, absent_ns)
        if link.removed:
            scans.append(Scan(time_ns))
            self._note_links(scans[1], [found._replace(link=None)], {}, None)
        return scans

    def _note_links(
        self,
        scan: Scan,
        found: Iterable[_Found],
        described: dict[int, tuple[Info, int | None]],
        absent_ns: int | None,
    ) -> None:
        for ifindex, link, time_ns, age_ns in found:
            was, old = self._known.pop(ifindex, None), self._values.pop(ifindex, ())
            listed = self._names.pop(ifindex, None) is not None
            self._off.discard(ifindex)
            if link:
                device = self._names[ifindex] = decode_name(link.name)
                scan.highest_ifindex = max(scan.highest_ifindex, ifindex)
            if link and link.values and self._wanted(device):
                info, queues = described[ifindex]
                carrier, is_vif = 0 if link.removed else link.carrier, int(bool(info.vif))
                hints = Hints(ifindex, self._boot_id, link.carrier_changes, queues)
                hints = hints._replace(carrier=carrier, is_vif=is_vif)
                self._known[ifindex] = known = _Known(
                    device, hints, info._replace(alias=link.alias)
                )
                if carrier == 0:
                    self._off.add(ifindex)
                values = _true_values(link, link.values, old)
                self._values[ifindex] = old if None in values else link.values
                scan.samples.append(
                    Sample(device, Reading(time_ns, values, hints, age_ns), known.info)
                )
                if was and was.device != device:
                    scan.renamed.append((was.device, device))
                elif not listed and absent_ns is not None:
                    scan.born[device] = absent_ns
            elif was:
                scan.gone.append(was.device)
            self._tell_net_dev(ifindex, link)
        # One that was made anew under its old name has restarted, and is not gone.
        present = {sample.device for sample in scan.samples} - {new for _, new in scan.renamed}
        scan.gone = [device for device in scan.gone if device not in present]

    def _describe(self, link: Link) -> tuple[Info, int | None]:
        """What sysfs adds to a link: its driver and domain, and how many queues it sums."""
        device, was = decode_name(link.name), self._known.get(link.ifindex)
        folder = f"/sys/class/net/{os.fsdecode(link.name)}"
        # /sys may show another namespace, or a name that has changed hands since.
        if not self._wanted(device) or sysfs_device.number(folder, "ifindex") != link.ifindex:
            unseen = Info(driver=link.kind, vif=vif_of(device))
            return (was.info if was and was.info.vif else unseen), was.hints.queues if was else None
        if was and was.info.vif and was.info.driver:
            info = was.info
        elif link.kind:
            info = Info(driver=link.kind, vif=vif_of(device))
        else:
            info = sysfs_device.describe(folder, device)
        return info, sysfs_device.queues(folder, device, info)


def _open_net_dev() -> NetDev | None:
    try:
        return NetDev()
    except OSError:
        return None  # every poll is then a link dump


def _true_values(link: Link, new: tuple[int, ...], old: tuple[int, ...]) -> Values:
    """What a veth received is counted by its peer, and so reads zero while the pair is removed."""
    if link.kind != "veth" or not (link.removed or (old and new[_RX] < old[_RX])):
        return new
    return tuple(None if index % len(SIDES) == RX else value for index, value in enumerate(new))
