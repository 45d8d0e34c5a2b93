"""What `check` watches, and how the parts of its report come together."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from countermon.cli.check import daemon, snmp
from countermon.cli.check.follow import Watch
from countermon.cli.check.names import unknown_name
from countermon.cli.check.timer import repeat
from countermon.config.model import Config
from countermon.config.patterns import selected
from countermon.core.physics import NARROW_MODULUS
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.guests.mapping_file import MappingFile
from countermon.history.log.recorder import Recorder
from countermon.report.cross_check import cross_check
from countermon.report.findings import add_finding
from countermon.report.model import DaemonVerdict, Diagnosis
from countermon.sources.kernel.choice import open_sysfs
from countermon.sources.kernel.scan import boot_id
from countermon.sources.poll import Poll

POLLS = 20
SHORTEST_STEP_NS = SECOND_NS // 20
"""A watch has at least this many polls, unless they would come faster than this."""


def diagnose(args: argparse.Namespace, config: Config) -> Diagnosis:
    with ExitStack() as stack:
        return (_of_agents if args.snmp else _of_this_host)(stack, args, config)


def _of_this_host(stack: ExitStack, args: argparse.Namespace, config: Config) -> Diagnosis:
    def wanted(device: str) -> bool:
        if watch.chosen is not None:
            return device in watch.followed
        return bool(args.names) or selected(device, config.include, config.exclude)

    watch = _local_watch(args, config)
    source = open_sysfs(config.sysfs or Path("/sys"), wanted)
    samples = source.scan().samples
    known = watch.aliases(samples)
    elsewhere = []  # the daemon's word on names that only it knows
    for name in dict.fromkeys(name for name in args.names if name not in known):
        if name in source.names():
            raise UserError(f"cannot read the byte counters of {name}; it may be going away")
        found = daemon.known_to_daemon(config, [name], args.interval)
        if not found.interfaces:
            raise unknown_name(name, known)
        elsewhere.append(found)
    if args.names:
        watch.chosen = {device for name in args.names for device in known.get(name, ())}
    elif not samples:
        raise UserError("there is no interface to check; see `interfaces` in the config")
    result = Diagnosis()
    if watch.chosen or not args.names:
        watch.recorder = stack.enter_context(Recorder(args.record)) if args.record else None
        watch.take(samples)
        repeat(lambda: watch.take(source.scan().samples), args.duration, _step_ns(args, config))
        result = daemon.with_history(_finish([watch]), config, args.interval)
    for found in elsewhere:
        targets = {entry.target for entry in found.interfaces} - {h.target for h in result.hosts}
        result.interfaces += found.interfaces
        result.hosts += [host for host in found.hosts if host.target in targets]
    return result


def _of_agents(stack: ExitStack, args: argparse.Namespace, config: Config) -> Diagnosis:
    targets = snmp.find_targets([(text, "--snmp") for text in args.snmp], args, config)
    if args.record and len(targets) > 1:
        raise UserError("--record takes one --snmp target, since a log is of one host")
    agents = stack.enter_context(snmp.Agents(targets))
    watches = {each.name: Watch(each, config, args.interval, args.max_rate) for each in targets}
    first = agents.poll()
    _choose(watches, first, args.names)
    for watch in watches.values():
        watch.recorder = stack.enter_context(Recorder(args.record)) if args.record else None

    # An agent on this host is compared with the kernel. A tree stands for a lone agent's.
    lone_with_tree = config.sysfs and len(targets) == 1
    here = [poll for poll in first if poll.samples and (poll.same_host or lone_with_tree)]
    kernel = _local_watch(args, config) if here else None
    read_kernel = _kernel_reader(kernel, watches, here, config) if kernel else lambda: None

    def take(polls: Sequence[Poll]) -> None:
        for poll in polls:
            watches[poll.target].take_poll(poll)
        read_kernel()

    take(first)
    agents.keep({poll.target for poll in first if poll.samples})  # each silent poll takes seconds
    repeat(lambda: take(agents.poll()), args.duration, min(SECOND_NS, args.duration))
    result = _finish([*watches.values(), *filter(None, [kernel])])
    if kernel and not any(each.netback for each in kernel.followed.values()):
        result.hosts.pop()  # only the agents' interfaces were read, which says nothing of this host
    compared = _compare(result, {poll.target for poll in here})
    result = daemon.with_history(result, config, args.interval, but_not=compared)
    for name, watch in watches.items():
        if watch.silence:
            result.overall = result.overall or DaemonVerdict()
            add_finding(result.overall, "critical", "source_down", f"{name}: {watch.silence}")
    return result


def _choose(watches: dict[str, Watch], polls: Sequence[Poll], names: Sequence[str]) -> None:
    """A name must be known on one of the agents, and stands for its interfaces on all."""
    if all(poll.error and not poll.samples for poll in polls):
        raise UserError("; ".join(poll.error or "" for poll in polls))
    everywhere: set[str] = set()
    for poll in polls:
        watch = watches[poll.target]
        watch.load_mapping(poll.guest_mapping)
        known = watch.aliases(poll.samples)
        everywhere |= known.keys()
        if names:
            watch.chosen = {device for name in names for device in known.get(name, ())}
    answered = " or ".join(poll.target for poll in polls if poll.samples or not poll.error)
    for name in set(names) - everywhere:
        raise unknown_name(name, everywhere, f" on {answered}")
    if not everywhere:
        raise UserError(f"{answered} has no interface to check")


def _kernel_reader(
    kernel: Watch, watches: dict[str, Watch], polls: Sequence[Poll], config: Config
) -> Callable[[], None]:
    """It reads the interfaces that these agents have, and reports on those chosen there."""
    devices = {sample.device for poll in polls for sample in poll.samples}
    chosen = [watches[poll.target].chosen for poll in polls]
    kernel.chosen = None if None in chosen else set().union(*filter(None, chosen))
    source = open_sysfs(config.sysfs or Path("/sys"), devices.__contains__)
    return lambda: kernel.take(source.scan().samples)


def _compare(result: Diagnosis, agents: set[str]) -> set[str]:
    """Gives the targets that were compared. That rests on their being seen over the same time."""
    kernel = {entry.device: entry for entry in result.interfaces if entry.source == "sysfs"}
    compared = {entry.target for entry in kernel.values()}
    for entry in result.interfaces:
        if entry.target in agents and entry.device in kernel:
            cross_check(kernel[entry.device], entry)
            compared.add(entry.target)
    return compared


def _finish(watches: Sequence[Watch]) -> Diagnosis:
    hosts = [watch.finish() for watch in watches]
    return Diagnosis([entry for watch in watches for entry in watch.entries()], hosts)


def _local_watch(args: argparse.Namespace, config: Config) -> Watch:
    watch = Watch(None, config, args.interval, args.max_rate)
    watch.load_mapping(MappingFile(config.guest_mapping_file, boot_id()).changed_text())
    return watch


def _step_ns(args: argparse.Namespace, config: Config) -> int:
    """Short enough that no wrap can hide under the rate limit."""
    safe_ns = NARROW_MODULUS * SECOND_NS // config.max_bytes_per_second // 2
    return max(min(SECOND_NS, safe_ns, int(args.duration) // POLLS), SHORTEST_STEP_NS)
