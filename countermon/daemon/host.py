"""What a target's vifs prove of its netback. That gives them a width, and the host a verdict."""

from collections.abc import Iterable
from typing import NamedTuple

from countermon.core.driver import Proof, driver_bits, proof_of, strongest
from countermon.core.width import DECLARED
from countermon.daemon.interface import Interface
from countermon.daemon.schedule import Schedule
from countermon.report.host import host_report
from countermon.report.model import HostReport
from countermon.sources.netback import is_netback
from countermon.sources.poll import Poll
from countermon.sources.uname import Kernel


class HostMemory(NamedTuple):
    """What is saved. The vifs that are present keep their own evidence."""

    kernel: Kernel | None = None
    boot_id: str | None = None
    former_proof: Proof | None = None  # by a vif that is gone; it counts while none other has one


class Host:
    def __init__(self, name: str, schedule: Schedule, through_agent: bool) -> None:
        self._name, self._schedule, self._through_agent = name, schedule, through_agent
        self.memory = HostMemory()
        self._vifs: set[Interface] = set()
        self._proofs: dict[Interface, Proof] = {}
        self._proof: Proof | None = None  # the one in force
        self._proofs_changed = self._rebooted = self._answers_in_part = False

    def report(self) -> HostReport:
        silence = None if self._answers_in_part else self._schedule.error
        return host_report(self._name, self._proof, self.memory.kernel, bool(self._vifs), silence)

    # The host itself.

    def note_system(self, kernel: Kernel | None, boot_id: str | None) -> None:
        """None is "not known now"."""
        before = self.memory
        now = HostMemory(kernel or before.kernel, boot_id or before.boot_id, before.former_proof)
        self._rebooted |= before.kernel not in (None, now.kernel)
        self._rebooted |= before.boot_id not in (None, now.boot_id)
        self.memory = now

    def note_poll(self, poll: Poll, boot_id: str | None) -> None:
        """After each attempt to poll an agent."""
        self._answers_in_part = bool(poll.samples)
        self.note_system(poll.kernel, boot_id)
        self.spread()

    def restore(self, memory: HostMemory, interfaces: Iterable[Interface]) -> None:
        now, self.memory, self._proofs_changed = self.memory, memory, True
        self.note_system(now.kernel, now.boot_id)
        for interface in interfaces:
            self.observe(interface)
        if not self._rebooted:  # otherwise after the first poll, which ends the old counters
            self.spread()

    # Its interfaces.

    def greet(self, interface: Interface) -> None:
        """It is about to get its first reading."""
        if is_netback(interface.device, interface.info):
            interface.tracker.take_driver_width(driver_bits(self._proof))

    def observe(self, interface: Interface) -> None:
        """Its tracker may have learned something."""
        proof = None
        if is_netback(interface.device, interface.info):
            if interface not in self._vifs:
                self._vifs.add(interface)
                if not self._proofs_changed:  # or `spread` will, and with the right width
                    self._give_width(interface, driver_bits(self._proof))
            proof = proof_of(interface.device, interface.tracker.state, self._through_agent)
        elif interface in self._vifs:
            self._vifs.remove(interface)
            self._give_width(interface, None)
        if proof is None:
            self._proofs_changed |= self._proofs.pop(interface, None) is not None
        elif not proof.repeats(self._proofs.get(interface)):
            self._proofs[interface], self._proofs_changed = proof, True

    def part_with(self, interface: Interface) -> None:
        """The driver stays when a guest leaves, and so does what its vif proved."""
        self.observe(interface)
        self._vifs.discard(interface)
        if proof := self._proofs.get(interface):
            if proof == strongest(self._proofs.values()) and proof.basis not in DECLARED:
                self.memory = self.memory._replace(former_proof=proof)
            del self._proofs[interface]
            self._proofs_changed = True

    def spread(self) -> None:
        """After each poll."""
        if self._rebooted:
            self._forget_the_driver()
        if self._proofs_changed:
            self._proofs_changed = False
            self._proof = strongest(self._proofs.values()) or self.memory.former_proof
            bits = driver_bits(self._proof)
            for interface in self._vifs:
                self._give_width(interface, bits)

    def forget(self) -> None:
        """The target's name now stands for another host."""
        self.memory, self._proof, self._proofs_changed = HostMemory(), None, True

    def _forget_the_driver(self) -> None:
        """A reboot may have brought another kernel, and a new vif has an old one's name."""
        self._rebooted, self._proofs_changed = False, True
        self.memory = self.memory._replace(former_proof=None)
        for interface in list(self._vifs):
            interface.tracker.forget_widths()
            self._note_change(interface)
            self.observe(interface)

    def _give_width(self, interface: Interface, bits: int | None) -> None:
        if interface.tracker.take_driver_width(bits):
            self._note_change(interface)

    def _note_change(self, interface: Interface) -> None:
        interface.revision += 1
        self._schedule.catch_up(interface)
        self._schedule.set_pace(interface)
