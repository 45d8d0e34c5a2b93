"""An SNMP agent as a target."""

from collections.abc import Callable, Sequence

from countermon.clock import now_ns
from countermon.config.model import Config
from countermon.config.snmp.targets import SnmpTarget
from countermon.core.physics import LATE_VALUE_NS
from countermon.core.reading import SECOND_NS, Reading
from countermon.core.signals import TICK_NS, Signal, agent_restarted, restart_signal
from countermon.daemon.identity import SourceMemory
from countermon.daemon.interface import Interface
from countermon.daemon.local_target import LocalTarget, wanted_by
from countermon.daemon.newcomers import Newcomers
from countermon.daemon.target import Target
from countermon.guests.names import vif_of
from countermon.sources.poll import Poll, Sample

AGENT_START_NS = 5 * SECOND_NS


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
        return SourceMemory(self.address, agent.include, agent.exclude, *known)

    def restore_source(self, memory: SourceMemory, same_boot: bool) -> None:
        self._same_host, self._host_boot_id = memory.same_host, memory.host_boot_id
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
            if self.address != before:
                self.retire_all()
                self.interfaces.newcomers, self._uptime, self._host_boot_id = (
                    Newcomers(),
                    None,
                    None,
                )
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
                    self.accounts.book(interface, self.schedule.polled_ns or share.booked_ns)
                self.attribute(interface)

    def deliver(self, poll: Poll) -> int:
        """Gives the interval at which the agent now needs polling."""
        with self.lock:
            if poll.samples or poll.error is None:
                time_ns = max((s.reading.time_ns for s in poll.samples), default=now_ns())
                with self.polling(time_ns):
                    self._apply(poll, time_ns)
            self.host.note_poll(poll, self._host_boot_id)
            self.schedule.note_outcome(poll.error, poll.duration_ns)
            return self.schedule.present_interval_ns

    def _apply(self, poll: Poll, time_ns: int) -> None:
        self._same_host |= poll.same_host
        new_mapping = poll.guest_mapping not in (None, self._mapping_text)
        if new_mapping:
            self._mapping_text = poll.guest_mapping
            self.accounts.load_mapping(poll.guest_mapping or "")
        if poll.error is None:
            self._follow_names(poll.samples, time_ns)
        rebooted = self._note_reboot(poll.samples)
        for known in self.interfaces.present.values():
            started_ns = known.tracker.state.rates.started_ns
            self._choose_source(known, (self._local.schedule.polled_ns or 0) <= started_ns)
        absent_ns = (
            None if self.interfaces.newcomers.highest_index is None else self.schedule.polled_ns
        )
        for sample in poll.samples:
            interface, index = (
                self.interfaces.present.get(sample.device),
                sample.reading.hints.agent_index or 0,
            )
            if (
                interface
                and interface.info.vif
                and (rebooted or interface.hints.agent_index != index)
            ):
                self.take(sample, self.schedule.polled_ns, replaced=True)
            else:  # any other row than a vif's may be a port that the agent has only now found
                self.take(sample, absent_ns if sample.info.vif else None)
        if poll.error is None and self._table_is_whole(poll.samples):
            indexes = (sample.reading.hints.agent_index or 0 for sample in poll.samples)
            newcomers = self.interfaces.newcomers
            newcomers.highest_index = max(newcomers.highest_index or 0, *indexes, 0)
        if new_mapping:
            self.attribute_all()

    def _table_is_whole(self, samples: Sequence[Sample]) -> bool:
        """An agent that has only just started may not list every row yet."""
        ticks = samples[0].reading.hints.agent_uptime_ticks if samples else None
        known = self.interfaces.newcomers.highest_index is not None
        return known or ticks is None or ticks * TICK_NS >= AGENT_START_NS

    def _note_reboot(self, samples: Sequence[Sample]) -> bool:
        """The helper's mapping says so. Or it may be so: the agent restarted, and kept no vif."""
        before = self._host_boot_id
        self._host_boot_id = self.accounts.directory.boot_id or before
        old, new = self._uptime, samples[0].reading if samples else None
        self._uptime = new or old
        restarted = old and new and agent_restarted(old.hints, new.hints, new.time_ns - old.time_ns)
        certain = bool(before and before != self._host_boot_id)
        kept_a_vif = any(
            sample.device in self.interfaces.present for sample in samples if sample.info.vif
        )
        if not certain and (not restarted or kept_a_vif):
            return False
        self.interfaces.newcomers = Newcomers(
            0, () if certain else self.interfaces.newcomers.departed
        )
        if new and new.hints.agent_uptime_ticks is not None:  # the agent starts after its host
            self.interfaces.booted_ns = new.time_ns - new.hints.agent_uptime_ticks * TICK_NS
        return True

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
