"""What `check` watches, and how the entries of its report come together."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from countermon.cli.check import daemon, snmp
from countermon.cli.check.follow import Watch
from countermon.cli.check.names import unknown_name
from countermon.cli.check.timer import repeat
from countermon.config.model import LOCAL, Config
from countermon.config.patterns import selected
from countermon.core.physics import NARROW_MODULUS
from countermon.core.reading import SECOND_NS
from countermon.errors import UserError
from countermon.guests.mapping_file import MappingFile
from countermon.history.log.recorder import Recorder
from countermon.report.cross_check import cross_check
from countermon.report.model import InterfaceReport
from countermon.sources.kernel.choice import open_sysfs
from countermon.sources.kernel.scan import boot_id
from countermon.sources.poll import Sample

POLLS = 20
SHORTEST_STEP_NS = SECOND_NS // 20
"""A watch has at least this many polls, unless they would come faster than this."""


Feed = tuple[Watch, Callable[[], Sequence[Sample]]]


def diagnose(args: argparse.Namespace, config: Config) -> list[InterfaceReport]:
    with ExitStack() as stack:
        feeds, first, elsewhere = _open_feeds(stack, args, config)
        if feeds:
            recorder = stack.enter_context(Recorder(args.record)) if args.record else None

            def take(samples_by_feed: Iterable[Sequence[Sample]]) -> None:
                for (watch, _), samples in zip(feeds, samples_by_feed, strict=True):
                    watch.take(samples, recorder if watch is feeds[0][0] else None)

            take(first)
            repeat(lambda: take(read() for _, read in feeds), args.duration, _step_ns(args, config))
    entries = [entry for watch, _ in feeds for entry in watch.entries()]
    if args.snmp:
        kernel = {entry.device: entry for entry in entries if entry.source == "sysfs"}
        for entry in entries:
            if entry.source == "snmp" and entry.device in kernel:
                cross_check(kernel[entry.device], entry)
        if kernel:
            return entries  # both were seen over the same time, which the comparison rests on
    devices = [entry.device for entry in entries]
    longer = daemon.known_to_daemon(config, devices, args.interval) if devices else []
    return [daemon.with_history(entry, longer) for entry in entries] + elsewhere


def _open_feeds(
    stack: ExitStack, args: argparse.Namespace, config: Config
) -> tuple[list[Feed], list[Sequence[Sample]], list[InterfaceReport]]:
    """What to watch, its first samples, and the daemon's entries for names that only it knows."""
    if not args.snmp:
        return _open_local(args, config)
    agent = stack.enter_context(snmp.open_target(args, config))
    poll = agent.poll()
    watch = Watch("snmp", agent.target.name, config, args)
    watch.max_bytes_per_second = agent.target.max_bytes_per_second
    watch.load_mapping(poll.guest_mapping)
    known = watch.aliases(poll.samples)
    for name in set(args.names) - known.keys():
        raise unknown_name(name, known, f" on {agent.target.name}")
    if not poll.samples:
        raise UserError(f"{agent.target.name} has no interface to check")
    watch.chosen = {device for name in args.names for device in known[name]} or None
    feeds: list[Feed] = [(watch, lambda: agent.poll().samples)]
    first = [poll.samples]
    if agent.same_host or config.sysfs:
        devices = watch.chosen or {sample.device for sample in poll.samples}
        kernel = open_sysfs(config.sysfs or Path("/sys"), devices.__contains__)
        feeds.append((_local_watch(args, config), lambda: kernel.scan().samples))
        first.append(kernel.scan().samples)
    return feeds, first, []


def _local_watch(args: argparse.Namespace, config: Config) -> Watch:
    watch = Watch("sysfs", LOCAL, config, args)
    watch.load_mapping(MappingFile(config.guest_mapping_file, boot_id()).changed_text())
    return watch


def _open_local(
    args: argparse.Namespace, config: Config
) -> tuple[list[Feed], list[Sequence[Sample]], list[InterfaceReport]]:
    def wanted(device: str) -> bool:
        if watch.chosen is not None:
            return device in watch.chosen
        return bool(args.names) or selected(device, config.include, config.exclude)

    watch = _local_watch(args, config)
    source = open_sysfs(config.sysfs or Path("/sys"), wanted)
    samples = source.scan().samples
    known = watch.aliases(samples)
    elsewhere: list[InterfaceReport] = []
    for name in dict.fromkeys(name for name in args.names if name not in known):
        if name in source.names():
            raise UserError(f"cannot read the byte counters of {name}; it may be going away")
        found = daemon.known_to_daemon(config, [name], args.interval)
        if not found:
            raise unknown_name(name, known)
        elsewhere += found
    if args.names:
        watch.chosen = {device for name in args.names for device in known.get(name, ())}
        if not watch.chosen:
            return [], [], elsewhere
    elif not samples:
        raise UserError("there is no interface to check; see `interfaces` in the config")
    return [(watch, lambda: source.scan().samples)], [samples], elsewhere


def _step_ns(args: argparse.Namespace, config: Config) -> int:
    """Short enough that no wrap can hide under the rate limit."""
    if args.snmp:
        return min(SECOND_NS, int(args.duration))
    safe_ns = NARROW_MODULUS * SECOND_NS // config.max_bytes_per_second // 2
    return max(min(SECOND_NS, safe_ns, int(args.duration) // POLLS), SHORTEST_STEP_NS)
