"""Chooses how this host's interfaces are read."""

from pathlib import Path

from countermon.errors import UserError
from countermon.sources.kernel.netlink.source import NetlinkSource
from countermon.sources.kernel.scan import LocalSource, Wanted, boot_id
from countermon.sources.kernel.sysfs.source import SysfsSource


def open_local(sysfs: Path | None, wanted: Wanted) -> LocalSource:
    """The kernel's bulk read, unless a tree is named or netlink is barred."""
    if sysfs is None:
        try:
            return NetlinkSource(wanted, boot_id())
        except OSError:
            sysfs = Path("/sys")
    return open_sysfs(sysfs, wanted)


def open_sysfs(sysfs: Path, wanted: Wanted) -> SysfsSource:
    net = sysfs / "class" / "net"
    try:
        next(net.iterdir(), None)
    except OSError as error:
        raise UserError(
            f"cannot read {net}: {error.strerror}; --path.sysfs stands for /sys"
        ) from None
    return SysfsSource(sysfs, wanted, boot_id())
