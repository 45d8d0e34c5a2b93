"""A vif in a sysfs tree whose byte counters are sums of two 32-bit queues."""

from tests.rigs.sysfs_tree import SysfsTree

G = 2**32
STEP_BYTES = 700_000_000
PACKET_BYTES = 1000
DAEMON_CONFIG = "interval: 20ms\nmax_rate: 800Gbit\n"


class NarrowVif:
    def __init__(self, root, device="vif1.0", ifindex=70_001):
        self.tree, self.device, self.ifindex = SysfsTree(root), device, ifindex
        self.queues = [0, 0]
        self.tree.set(device, ifindex=ifindex, rx_packets=0, tx_packets=0)

    @property
    def true_bytes(self):
        return sum(self.queues)

    @property
    def raw_bytes(self):
        return sum(queue % G for queue in self.queues)

    def carry(self, daemon, steps):
        """In step with the daemon's polls, so that a busy machine hides no wrap from it."""
        for _ in range(steps):
            self.queues[0] += STEP_BYTES * 7 // 10
            self.queues[1] += STEP_BYTES * 3 // 10
            self._publish()
            daemon.wait_polls()

    def _publish(self):
        """In place and at once: a poll between the two would see a wrap with no packets."""
        folder = self.tree.net / self.device / "statistics"
        with (
            open(folder / "rx_bytes", "r+b", 0) as octets,
            open(folder / "rx_packets", "r+b", 0) as packets,
        ):
            octets.write(b"%-20d\n" % self.raw_bytes)
            packets.write(b"%-20d\n" % (self.true_bytes // PACKET_BYTES))
