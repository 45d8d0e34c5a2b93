"""Writes a store of the current format from a run of the real daemon.

Usage, as root: python -m tests.store.make_fixture
Run it once for each new format. The file of a released format is never made again.
"""

import gzip
import tempfile
from contextlib import closing
from pathlib import Path

from countermon.store.layout import FORMAT_VERSION
from countermon.store.records import Batch
from countermon.store.writer import StoreWriter
from tests.rigs import needs
from tests.rigs.processes import countermon, daemon
from tests.rigs.sysfs_tree import SysfsTree
from tests.store.rig import DAY, GB, MARCH, SLOT, span

CONFIG = """
interval: 200ms
host_name: xen1
guests:
  static:
    - {device: vif1.0, name: web1, uuid: 0b9f2c1e-7d55-4c0a-9e63-5a1f0c2d3e4f}
"""


def run_daemon(folder, boot_id=None):
    (folder / "countermon.yml").write_text(CONFIG)
    # The saved state belongs to one tree, so a private mount gives it the same path every time.
    needs.root()
    script = 'mount --bind sys /mnt && exec "$@"'
    if boot_id:
        (folder / "boot_id").write_text(boot_id)
        script = f"mount --bind boot_id /proc/sys/kernel/random/boot_id && {script}"
    command = [needs.program("unshare"), "--mount", "sh", "-c", script, "sh", *needs.COUNTERMON]
    flags = "--config.file=countermon.yml", "--state.dir=state", "--path.sysfs=/mnt"
    return daemon(*flags, command=command, cwd=folder)


def make(folder):
    # A short run packs no days, so two come first, with a cell of each kind.
    doubt = {"received_probably_missed": 5, "received_possibly_missed": 12}
    first = span("db1", MARCH, 288 * GB, 7, length=DAY, **doubt)
    second = [span("db1", MARCH + DAY + n * SLOT, n * GB) for n in range(288)]
    with closing(StoreWriter(folder / "state", "xen1", 13)) as writer:
        writer.commit([Batch(spans=[first, *second])], b"")
    tree = SysfsTree(folder / "sys")
    tree.set("vif1.0", ifindex=5, rx_bytes=4_200_000_000, tx_bytes=1000)
    tree.set("vif2.0", ifindex=6, rx_bytes=500)
    with run_daemon(folder) as running:
        for rx_bytes in (4_290_000_000, 85_032_704, 175_032_704):  # 90 MB each, and one wrap
            tree.set("vif1.0", rx_bytes=rx_bytes)
            running.wait_polls(4)
        tree.set("vif1.0", tx_bytes=3000)
        tree.set("vif2.0", rx_bytes=800)
        running.wait_polls(4)
        countermon("backup", folder / "copy", "--state.dir", folder / "state", check=True)
    return (folder / "copy").read_bytes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        packed = gzip.compress(make(Path(scratch)), mtime=0)
    Path(__file__).with_name(f"format-{FORMAT_VERSION}.db.gz").write_bytes(packed)
