"""Which guest owns an interface, and the key that its traffic is kept under.

No owner is better than a wrong one: the caller holds unnamed bytes until a name comes, but
cannot take back bytes that it has billed.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from countermon.config.model import GuestPattern, StaticGuest
from countermon.guests.mapping import Mapping, Nic, parse
from countermon.guests.names import is_migration_uuid, settled_name, vif_of

_REMEMBERED_DEVICES = 20_000


class Owner(NamedTuple):
    guest: str  # the key
    nic: str
    name: str
    uuid: str
    uplink: bool = False  # it sends what the host transmits; a guest sends what the host receives


class _Entry(NamedTuple):
    nic: Nic
    owner: Owner


class Directory:
    """The owners of one target's interfaces. The config overrules the mapping."""

    def __init__(
        self, guest_key: str, static: Sequence[StaticGuest], patterns: Sequence[GuestPattern] = ()
    ) -> None:
        self._mapping: Mapping | None = None
        self.configure(guest_key, static, patterns)

    @property
    def boot_id(self) -> str | None:
        """The boot of the host that wrote the mapping."""
        return self._mapping.boot_id if self._mapping else None

    def configure(
        self, guest_key: str, static: Sequence[StaticGuest], patterns: Sequence[GuestPattern] = ()
    ) -> None:
        self._guest_key = guest_key
        self._static = _static_owners(guest_key, static)
        remember = lru_cache(maxsize=_REMEMBERED_DEVICES * bool(patterns))
        self.by_pattern = remember(partial(_patterned_owner, patterns))
        self._index()

    def configured(self, device: str) -> Owner | None:
        return self._static.get(device) or self.by_pattern(device)

    def load(self, text: str) -> None:
        """Take a new mapping. After a UserError, the old one is still in force."""
        self._mapping = parse(text)
        self._index()

    def forget(self) -> None:
        self._mapping = None
        self._index()

    def owner(self, device: str, vif: tuple[int, int] | None, ifindex: int | None) -> Owner | None:
        if owner := self.configured(device):
            return owner
        # Names and domain ids come round again within one boot; an ifindex does not.
        entry = self._by_device.get(device) if ifindex is None else self._by_ifindex.get(ifindex)
        if entry is None:
            return None
        if vif is None and device == entry.nic.device:
            return entry.owner
        # Around a rename, the mapping and the poll know the interface by different names.
        return entry.owner if (vif or vif_of(device)) == entry.nic.vif else None

    def vif(self, device: str, ifindex: int | None) -> tuple[int, int] | None:
        entry = None if ifindex is None else self._by_ifindex.get(ifindex)
        return entry.nic.vif if entry and entry.nic.device == device else None

    def _index(self) -> None:
        entries = _mapped_owners(self._guest_key, self._mapping) if self._mapping else []
        self._by_ifindex = {entry.nic.ifindex: entry for entry in entries}
        self._by_device = {entry.nic.device: entry for entry in entries}


def _key_apart(key: str, uuid: str) -> str:
    """The key of a guest whose name or MAC another guest had first."""
    return f"{key}@{uuid}"


def _mapped_owners(guest_key: str, mapping: Mapping) -> list[_Entry]:
    xapi = mapping.toolstack == "xapi"
    if guest_key == "auto":
        guest_key = "uuid" if xapi else "name"

    def migrating(nic: Nic) -> bool:
        return not xapi and settled_name(nic.name) != nic.name

    entries = []
    uuid_by_key: dict[str, str] = {}
    for nic in sorted(mapping.nics, key=lambda nic: (migrating(nic), nic.vif)):
        if xapi and is_migration_uuid(nic.uuid):
            continue
        name = settled_name(nic.name) if migrating(nic) else nic.name
        key = {"name": name, "mac": nic.mac}.get(guest_key) or nic.uuid
        # The helper remembers who had a name first, so this outlasts us and the other guest.
        if guest_key in nic.shared and key != nic.uuid:
            key = _key_apart(key, nic.uuid)
        if uuid_by_key.setdefault(key, nic.uuid) != nic.uuid:
            if migrating(nic):
                continue  # A namesake, or the same guest with a new UUID: the end will tell.
            key = _key_apart(key, nic.uuid)
        entries.append(_Entry(nic, Owner(key, str(nic.vif[1]), name or nic.uuid, nic.uuid)))
    return entries


def _static_owners(guest_key: str, static: Sequence[StaticGuest]) -> dict[str, Owner]:
    """`auto` is the name here, so that no key changes when a mapping arrives late."""
    first_uuid: dict[str, str] = {}
    for guest in static:
        if guest.uuid:
            first_uuid.setdefault(guest.name, guest.uuid.lower())

    def identity(guest: StaticGuest) -> tuple[str, str]:
        return guest.name, guest.uuid.lower() or first_uuid.get(guest.name, "")

    first_mac: dict[tuple[str, str], str] = {}
    for guest in static:
        if guest.mac:
            first_mac.setdefault(identity(guest), guest.mac.lower())

    owners: dict[str, Owner] = {}
    uuid_by_key: dict[str, str] = {}
    for guest in static:
        name, uuid = identity(guest)
        key = {"uuid": uuid, "mac": first_mac.get((name, uuid))}.get(guest_key) or name
        if uuid_by_key.setdefault(key, uuid) != uuid:
            key = _key_apart(key, uuid or name)
        _, number = vif_of(guest.device) or (0, 0)
        nic = str(number) if guest.nic is None else guest.nic
        owners.setdefault(guest.device, Owner(key, nic, name, uuid, guest.uplink))
    return owners


def _patterned_owner(patterns: Sequence[GuestPattern], device: str) -> Owner | None:
    """The first pattern that fits the whole name wins."""
    for pattern in patterns:
        if (match := pattern.match.fullmatch(device)) and (name := match.expand(pattern.name)):
            _, number = vif_of(device) or (0, 0)
            return Owner(name, match.expand(pattern.nic or "") or str(number), name, "")
    return None
