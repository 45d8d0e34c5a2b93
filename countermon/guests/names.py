"""What the names that Xen's toolstacks give say by themselves."""

import re

# Nine digits hold any domain id or NIC number, and keep int() cheap on a name from outside.
_VIF = re.compile(r"(?:vif|tap(?!.*-emu))([0-9]{1,9})\.([0-9]{1,9})(?:-emu)?")

_XL_MIGRATION_SUFFIXES = ("--incoming", "--migratedaway")
_XAPI_MIGRATION_ENDINGS = ("-000000000000", "-000000000001")


def vif_of(device: str) -> tuple[int, int] | None:
    """The domain id and NIC number in `vifD.N`, `vifD.N-emu` or `tapD.N`."""
    match = _VIF.fullmatch(device)
    return (int(match[1]), int(match[2])) if match else None


def settled_name(name: str) -> str:
    """The guest's name without what xl appends during a migration."""
    for suffix in _XL_MIGRATION_SUFFIXES:
        if name.endswith(suffix):
            return name.removesuffix(suffix)
    return name


def is_migration_uuid(uuid: str) -> bool:
    """Whether XAPI would use this UUID in a migration. Under xl, people choose such UUIDs."""
    return uuid.endswith(_XAPI_MIGRATION_ENDINGS)
