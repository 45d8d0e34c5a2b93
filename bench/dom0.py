"""A namespace of real, named vifs, some of them busy."""

import random
import socket
import subprocess
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from countermon.sources.kernel.scan import boot_id
from tests.rigs.network import Host

FIRST_IFINDEX = 100
SEND_SECONDS = 0.45
"""Under half a poll, so that a busy interface has moved at every one."""

FRAME = b"\xff" * 6 + b"\x02\0\0\0\0\1" + b"\x88\xb5" + bytes(1400)
"""An experimental EtherType, which the receiving side counts and drops."""


@contextmanager
def dom0(interfaces: int, busy: int, mapping: Path) -> Iterator[Any]:
    """Gives the namespace, and writes the guest mapping that the root helper would."""
    numbers = range(1, interfaces + 1)
    with Host() as host:
        peer = f"netns {host.guests.name}"
        host.dom0.ip(
            *(
                f"link add vif{n}.0 index {FIRST_IFINDEX + n} up type veth peer name g{n} {peer}"
                for n in numbers
            )
        )
        host.guests.ip(*(f"link set g{n} up" for n in numbers))
        nics = (
            f"nic vif{n}.0 {FIRST_IFINDEX + n} {n} 0 {uuid.uuid4()} 00:16:3e:00:00:01 - guest{n}"
            for n in numbers
        )
        mapping.write_text("\n".join([f"countermon-guests 1 {boot_id()} xl", *nics, "end", ""]))
        with _traffic(host, random.Random(1).sample(numbers, busy)):
            yield host.dom0
    subprocess.run(["ip", "link", "show", "lo"], check=True, capture_output=True)  # awaits teardown


@contextmanager
def _traffic(host: Any, numbers: list[int]) -> Iterator[None]:
    ends = []
    for namespace, pattern in ((host.dom0, "vif{}.0"), (host.guests, "g{}")):
        with namespace.entered():
            raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        ends.append((raw, [(pattern.format(n), 0) for n in numbers]))
    stop = threading.Event()

    def send() -> None:
        while not stop.wait(SEND_SECONDS):
            for raw, addresses in ends:
                for address in addresses:
                    raw.sendto(FRAME[: random.randrange(60, len(FRAME))], address)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()
        for raw, _ in ends:
            raw.close()
