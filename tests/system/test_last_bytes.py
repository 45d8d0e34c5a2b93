"""Real taps that are removed under traffic. The kernel's last message holds their final counts."""

import fcntl
import json
import os
import socket
import struct
from contextlib import contextmanager

import pytest

from tests.rigs import needs
from tests.rigs.network import Namespace
from tests.rigs.processes import countermon, daemon, eventually

TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
FRAME = b"\2\0\0\0\0\1\2\0\0\0\0\2\x88\xb5" + bytes(986)


@contextmanager
def tap(namespace, name):
    """It exists while its descriptor is open, as a guest's does. Gives a way to move frames."""
    with namespace.entered():
        descriptor = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITHOUT_HEADER))
        host_side = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    namespace.ip(f"link set {name} up")

    def carry(frames):
        """The guest sends this many, and receives a tenth of that."""
        for number in range(frames):
            os.write(descriptor, FRAME)
            if number % 10 == 0:
                host_side.sendto(FRAME, (name, 0))
                os.read(descriptor, 2000)

    with host_side:
        try:
            yield carry
        finally:
            os.close(descriptor)


@pytest.fixture
def dom0():
    needs.root()
    needs.program("ip")
    if not os.path.exists("/dev/net/tun"):
        pytest.skip("needs /dev/net/tun")
    with Namespace() as namespace:
        yield namespace


@pytest.mark.parametrize("interval", ["1s", "1h"], ids=["polled", "never polled"])
def test_taps_that_are_removed_under_traffic_lose_no_byte(dom0, tmp_path, interval):
    (config := tmp_path / "countermon.yml").write_text(f"interval: {interval}\n")
    flags = "--config.file", config, "--state.dir", tmp_path / "state"
    with dom0.entered(), daemon(*flags, command=[*dom0.prefix, *needs.COUNTERMON]) as ours:
        for name in ("tap1.0", "tap1.0", "tap2.0"):
            with tap(dom0, name) as carry:
                carry(3000)
                if interval == "1s":
                    eventually(
                        lambda n=name: ours.value("countermon_receive_bytes_total", device=n)
                    )
                carry(2000)
    done = countermon("usage", "--state.dir", tmp_path / "state", "--from", "2020-01-01", "--json")
    columns = ("sent_bytes", "sent_max_bytes", "received_bytes", "received_max_bytes")
    found = {row["guest"]: [row[c] for c in columns] for row in json.loads(done.stdout)["usage"]}
    assert found == {
        "tap1.0": [10_000_000, 10_000_000, 1_000_000, 1_000_000],
        "tap2.0": [5_000_000, 5_000_000, 500_000, 500_000],
    }
