"""The SNMP side of `countermon check`: its flags, its targets and its polls.

`--help` imports this file, so everything else is imported when it is needed.
"""

import argparse
import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from countermon.cli import options
from countermon.errors import UserError

if TYPE_CHECKING:
    from countermon.config.model import Config
    from countermon.config.snmp.auth import Auth
    from countermon.config.snmp.targets import SnmpTarget
    from countermon.sources.poll import Poll

MOST_TARGETS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--snmp",
        action="append",
        metavar="TARGET",
        help="read from an SNMP agent: a configured target's name, or HOST[:PORT]; repeatable",
    )
    add_credentials(parser)


def add_credentials(parser: argparse.ArgumentParser) -> None:
    credentials = parser.add_mutually_exclusive_group()
    credentials.add_argument(
        "--snmp.auth",
        dest="snmp_auth",
        metavar="NAME",
        help="use this entry of the config's snmp.auths",
    )
    credentials.add_argument(
        "--snmp.auth-file",
        dest="snmp_auth_file",
        type=options.path,
        metavar="FILE",
        help="use the credentials in this file, which has the keys of one entry of snmp.auths "
        "(default: the target's, or else COUNTERMON_SNMP_COMMUNITY and its kin)",
    )


class Agents:
    """Polls targets together, from the caller's thread."""

    def __init__(self, targets: Sequence["SnmpTarget"]) -> None:
        import asyncio

        from countermon.sources.snmp.agent import Agent

        self._agents = [Agent(target) for target in targets]
        self._loop = asyncio.new_event_loop()

    def __enter__(self) -> "Agents":
        return self

    def __exit__(self, *_: object) -> None:
        import asyncio

        # After Ctrl-C a poll is still under way.
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.close()

    def keep(self, names: Collection[str]) -> None:
        self._agents = [agent for agent in self._agents if agent.target.name in names]

    def poll(self) -> list["Poll"]:
        import asyncio

        polls = [self._loop.create_task(agent.poll()) for agent in self._agents]
        return self._loop.run_until_complete(asyncio.gather(*polls))


def find_targets(
    named: Sequence[tuple[str, str]], args: argparse.Namespace, config: "Config"
) -> list["SnmpTarget"]:
    """From each name or address, with its place for an error. One named twice counts once."""
    from dataclasses import replace

    from countermon.config.model import LOCAL
    from countermon.config.snmp.auth import Auth, auth_from_environment
    from countermon.config.snmp.targets import SnmpTarget, parse_address

    if len(named) > MOST_TARGETS:
        raise UserError(f"{len(named):,} targets are over the limit of {MOST_TARGETS:,}")
    auth = _named_auth(args, config)
    by_name = {target.name: target for target in config.snmp.targets}
    by_address = {(target.host, target.port): target for target in reversed(config.snmp.targets)}

    def find(text: str, place: str) -> SnmpTarget:
        if target := by_name.get(text):
            return replace(target, auth=auth or target.auth)
        try:
            host, port = parse_address(text)
        except UserError as error:
            raise UserError(f"{place} names no configured target, and {error}") from None
        given = auth or auth_from_environment(os.environ)
        # A configured secret goes to no other address unless the user names it.
        if target := by_address.get((host, port)):
            return replace(target, auth=given or target.auth)
        name = f"{host}:{port}" if text == LOCAL else text.strip()
        return SnmpTarget(name, host=host, port=port, auth=given or Auth())

    found: dict[str, SnmpTarget] = {}
    for text, place in named:
        target = find(text, place)
        found.setdefault(target.name, target)
    return list(found.values())


def _named_auth(args: argparse.Namespace, config: "Config") -> "Auth | None":
    if args.snmp_auth_file:
        from countermon.config.snmp.schema import load_auth_file

        return load_auth_file(args.snmp_auth_file)
    if args.snmp_auth is None:
        return None
    if args.snmp_auth not in config.snmp.auths:
        known = ", ".join(list(config.snmp.auths)[:10]) or "the config has none"
        raise UserError(f"--snmp.auth must name an entry of snmp.auths ({known})")
    return config.snmp.auths[args.snmp_auth]
