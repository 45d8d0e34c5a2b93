"""An SNMP agent as a target."""

from collections.abc import Callable, Sequence

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.config.snmp.targets import SnmpTarget
from countermon.core.physics import LATE_VALUE_NS
from countermon.core.reading import BYTES, ERRORS, SECOND_NS, Reading
from countermon.core.signals import TICK_NS, Signal, agent_restarted, restart_signal
from countermon.core.state import numbers
from countermon.daemon.identity import SourceMemory
from countermon.daemon.interface import Interface
from countermon.daemon.local_target import LocalTarget, wanted_by
from countermon.daemon.newcomers import Newcomers
from countermon.daemon.outages import most_since
from countermon.daemon.target import Target
from countermon.guests.names import vif_of
from countermon.sources.poll import Poll, Sample

AGENT_START_NS = 5 * SECOND_NS

UNCONFIRMED = "?"
"""Before a boot id: the agent restarted, and has served no mapping since."""


class AgentTarget(Target):
    source = "snmp"
    cache_ns = LATE_VALUE_NS
    shortest_interval_ns = LATE_VALUE_NS // 3
    """Each of the agent's refreshes is then seen; asking more often shows nothing more."""

    def __init__(
        self,
        agent: SnmpTarget,
        config: Config,
        wake_persister: Callable[[bool], None],
        local: LocalTarget,
    ) -> None:
        self.agent, self._local = agent, local
        super().__init__(agent.name, config, wake_persister)
        self._same_host = False  # once true it stays, since a partial poll cannot tell
        self._mapping_text: str | None = None
        self._host_boot_id: str | None = None
        self._uptime: Reading | None = None  # of the agent, at the last poll
        self._read_address = self.address  # where the interfaces that it holds were read

    @property
    def interval_ns(self) -> int:
        return self.agent.interval_ns

    @property
    def max_bytes_per_second(self) -> int:
        return self.agent.max_bytes_per_second or self.config.max_bytes_per_second

    @property
    def address(self) -> str:
        return f"{self.agent.host} {self.agent.port} {self.agent.auth.context_name}"

    def source_memory(self) -> SourceMemory:
        agent, newcomers = self.agent, self.interfaces.newcomers
        known = newcomers.highest_index, newcomers.departed, self._same_host, self._host_boot_id
        return SourceMemory(self._read_address, agent.include, agent.exclude, *known)

    def can_resume(self, memory: SourceMemory) -> bool:
        return True

    def restore_source(self, memory: SourceMemory, same_boot: bool) -> None:
        self._read_address, self._host_boot_id = memory.address, memory.host_boot_id
        self._same_host = memory.same_host and memory.address == self.address
        patterns = self.agent.include, self.agent.exclude
        same_rows = not memory.include or (memory.include, memory.exclude) == patterns
        self.interfaces.newcomers = Newcomers(
            memory.highest_index if same_rows else None, memory.departed
        )
        self._uptime = next(
            (interface.tracker.latest for interface in self.interfaces.present.values()), None
        )

    def configure(self, config: Config) -> None:
        agent = next(target for target in config.snmp.targets if target.name == self.name)
        if agent != self.agent:
            before, said, self.agent = self.address, self.agent.same_host, agent
            self.interfaces.newcomers.highest_index = None  # other rows may be selected now
            self._same_host &= (self.address, agent.same_host) == (before, said)
        super().configure(config)

    def _wanted_locally(self, interface: Interface) -> bool:
        return self._same_host and wanted_by(self._local.config)(interface.device)

    def note_arrival(self, interface: Interface) -> None:
        if self._wanted_locally(interface):
            # The agent can see a new vif a moment before the local poll does.
            self.accounts.note_other_source(interface, None)
            self._choose_source(interface, waiting=self.schedule.polled_ns is not None)

    def _choose_source(self, interface: Interface, waiting: bool) -> None:
        """What sysfs reads too is billed from there alone, also while its row outlasts it."""
        local, share, device = self._local.interfaces, interface.share, interface.device
        before = elsewhere = share.billed_elsewhere
        if not self._wanted_locally(interface):
            elsewhere = False
        elif device in local.present or device in local.gone:
            elsewhere = True
        elif before is None and not waiting:
            elsewhere = False
        if elsewhere != before:
            self.accounts.note_other_source(interface, elsewhere)
            if interface.tracker.started:
                if before:
                    self.accounts.book(interface, interface.tracker.state.time_ns)
                self.attribute(interface)

    def deliver(self, poll: Poll) -> int:
        """Gives the interval at which the agent now needs polling."""
        with self.lock:
            if poll.samples or poll.error is None:
                time_ns = max((s.reading.time_ns for s in poll.samples), default=now_ns())
                with self.polling(time_ns):
                    self._apply(poll, time_ns)
            self.host.note_poll(poll, self._host_boot_id)
            self.note_outcome(poll.error, poll.duration_ns)
            return self.schedule.present_interval_ns

    def _apply(self, poll: Poll, time_ns: int) -> None:
        if self._read_address != self.address:
            self._start_over(time_ns)
        self._same_host |= poll.same_host
        restarted = self._agent_restarted(poll.samples)
        if restarted:
            self._forget_mapping()  # its host may have rebooted, which gives out the names anew
        new_mapping = poll.guest_mapping not in (None, self._mapping_text)
        if new_mapping:
            self._mapping_text = poll.guest_mapping
            self.accounts.load_mapping(poll.guest_mapping or "")
        if poll.error is None:
            self._follow_names(poll.samples, time_ns)
        rebooted = self._note_reboot(poll.samples, restarted, time_ns)
        for known in self.interfaces.present.values():
            started_ns = known.tracker.state.rates.started_ns
            self._choose_source(known, (self._local.schedule.polled_ns or 0) <= started_ns)
        for sample in poll.samples:
            self._take_row(self._with_domain(sample), rebooted)
        if poll.error is None and self._table_is_whole(poll.samples):
            indexes = (sample.reading.hints.agent_index or 0 for sample in poll.samples)
            newcomers = self.interfaces.newcomers
            newcomers.highest_index = max(newcomers.highest_index or 0, *indexes, 0)
        if new_mapping:
            self.attribute_all()

    def _with_domain(self, sample: Sample) -> Sample:
        """A vif with a name of its own shows its domain only in the mapping."""
        device, reading, info = sample
        if info.vif or not self._is_xen:
            return sample
        vif = self.accounts.directory.vif(device, reading.hints.agent_index)
        return Sample(device, reading, info._replace(vif=vif)) if vif else sample

    def _take_row(self, sample: Sample, rebooted: bool) -> None:
        known, polled_ns = self.interfaces.present.get(sample.device), self.schedule.polled_ns
        if known and (_is_guests(known) or known.share.held):
            renumbered = known.hints.agent_index != sample.reading.hints.agent_index
            replaced = renumbered or (rebooted and _is_guests(known))
            self.take(sample, polled_ns if replaced else None, replaced)
        elif self.interfaces.newcomers.highest_index is None:
            self.take(sample)
        elif sample.info.vif or self._is_xen or self.accounts.directory.by_pattern(sample.device):
            self.take(sample, polled_ns)
        else:  # it may be a port that the agent has only now found
            self.take(sample)
            if not known and polled_ns is not None:
                self._doubt_its_past(self.interfaces.present[sample.device], polled_ns)

    def _doubt_its_past(self, interface: Interface, absent_ns: int) -> None:
        state = interface.tracker.state
        time_ns, values = state.time_ns, numbers(state.values)[BYTES:ERRORS]
        if interface.share.billed and any(values):
            rx, tx = map(min, values, most_since(interface, absent_ns, time_ns)[4:])
            self.accounts.enter(interface, time_ns, time_ns, (0, 0, 0, 0, rx, tx), absent_ns)

    @property
    def _is_xen(self) -> bool:
        """It has served the helper's mapping, in which a guest's vif may have any name."""
        return self._host_boot_id is not None

    def may_be_a_guests(self, interface: Interface) -> bool:
        return self._is_xen and not self.accounts.is_static(interface.device)

    def _start_over(self, time_ns: int) -> None:
        """The first answer from a new address. Until now its guests' traffic stayed in doubt."""
        for device in list(self.interfaces.present):
            self.retire(device, time_ns)
        self.interfaces.gone.clear()
        self.host.forget()
        self._forget_mapping()
        self.interfaces.newcomers, self._uptime, self._host_boot_id = Newcomers(), None, None
        self._read_address = self.address

    def _forget_mapping(self) -> None:
        self._mapping_text = None
        self.accounts.directory.forget()

    def _table_is_whole(self, samples: Sequence[Sample]) -> bool:
        """An agent that has only just started may not list every row yet."""
        ticks = samples[0].reading.hints.agent_uptime_ticks if samples else None
        known = self.interfaces.newcomers.highest_index is not None
        return known or ticks is None or ticks * TICK_NS >= AGENT_START_NS

    def _agent_restarted(self, samples: Sequence[Sample]) -> bool:
        old, new = self._uptime, samples[0].reading if samples else None
        self._uptime = new or old
        return bool(
            old and new and agent_restarted(old.hints, new.hints, new.time_ns - old.time_ns)
        )

    def _note_reboot(self, samples: Sequence[Sample], restarted: bool, time_ns: int) -> bool:
        """Whether every vif is a new one. Only the helper's mapping can say that for certain."""
        interfaces, before = self.interfaces, self._host_boot_id
        boot_id = self.accounts.directory.boot_id
        if before and before.startswith(UNCONFIRMED):
            if boot_id is not None and before != UNCONFIRMED + boot_id:
                # It did reboot: its rows are numbered anew, and none that has left can be back.
                indexes = (each.hints.agent_index or 0 for each in interfaces.present.values())
                interfaces.newcomers = Newcomers(max(indexes, default=0))
                interfaces.gone.clear()
            before = None
        certain = bool(before and boot_id and before != boot_id)
        self._host_boot_id = boot_id or self._host_boot_id
        if not certain and (not restarted or (before and boot_id == before)):
            return False
        devices = {sample.device for sample in samples}
        for interface in [each for each in interfaces.present.values() if _is_guests(each)]:
            if interface.device not in devices:
                self.retire(interface.device, time_ns)
        kept = [each for each in interfaces.present.values() if _is_guests(each)]
        if boot_id is None and before is not None:
            self._host_boot_id = UNCONFIRMED + before
        if kept and not certain:
            for interface in kept:
                self._doubt_owner(interface, time_ns)
            return False
        if certain:  # none that has left can be back, whatever its name and counters
            interfaces.gone.clear()
        interfaces.newcomers = Newcomers(0, () if certain else interfaces.newcomers.departed)
        ticks = samples[0].reading.hints.agent_uptime_ticks if samples else None
        if ticks is not None:  # the agent starts after its host
            interfaces.booted_ns = samples[0].reading.time_ns - ticks * TICK_NS
        return True

    def _doubt_owner(self, interface: Interface, time_ns: int) -> None:
        """It may be another guest's now. Its bytes wait under its name until a mapping says."""
        share, accounts = interface.share, self.accounts
        if share.static or not share.billed:
            return
        self._announce(interface, interface.tracker.finish())
        last_ns = interface.tracker.state.time_ns
        accounts.book(interface, last_ns)
        if share.owner:
            doubt = most_since(interface, last_ns, time_ns)
            accounts.enter(interface, last_ns, time_ns, doubt, last_ns)
        accounts.disown(interface, last_ns)
        share.arrived_ns = time_ns
        accounts.wait_for_name(interface, time_ns, self.interval_ns)

    def _follow_names(self, samples: Sequence[Sample], time_ns: int) -> None:
        devices = {sample.device for sample in samples}
        missing = {
            s.hints.agent_index: s for d, s in self.interfaces.present.items() if d not in devices
        }
        renamed = []
        for device, reading, _ in samples:
            was = missing.get(reading.hints.agent_index)
            if was and device not in self.interfaces.present and not vif_of(device):
                elapsed_ns = reading.time_ns - was.tracker.latest.time_ns
                # An agent that restarted may have given the index to another port.
                if restart_signal(was.hints, reading.hints, elapsed_ns) is Signal.NONE:
                    renamed.append((was.device, device))
        self.rename(renamed, time_ns)
        for device in self.interfaces.present.keys() - devices:
            self.retire(device, time_ns)


def _is_guests(interface: Interface) -> bool:
    """It lives and dies with a guest, as a port that the config names does not."""
    return bool(interface.info.vif or (interface.share.billed and not interface.share.static))
