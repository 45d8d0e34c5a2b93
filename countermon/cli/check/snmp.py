"""The SNMP side of `countermon check`: its flags, its target and its polls.

`--help` imports this file, so everything else is imported when it is needed.
"""

import argparse
import logging
import os
from typing import TYPE_CHECKING

from countermon.cli import options
from countermon.errors import UserError

if TYPE_CHECKING:
    from countermon.config.model import Config
    from countermon.config.snmp.auth import Auth
    from countermon.config.snmp.targets import SnmpTarget
    from countermon.sources.poll import Poll

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--snmp",
        metavar="TARGET",
        help="read from an SNMP agent: a configured target's name, or HOST[:PORT]",
    )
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


class SnmpWatch:
    """Polls one target from the caller's thread. `same_host` is known after the first poll."""

    def __init__(self, target: "SnmpTarget") -> None:
        import asyncio

        from countermon.sources.snmp.agent import Agent

        self.target = target
        self._agent = Agent(target)
        self._loop = asyncio.new_event_loop()
        self._first: Poll | None = None
        self._first_is_unread = False
        self._errors_told: set[str] = set()

    def __enter__(self) -> "SnmpWatch":
        return self

    def __exit__(self, *_: object) -> None:
        import asyncio

        # After Ctrl-C a poll is still under way.
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.close()

    @property
    def same_host(self) -> bool:
        if self._first is None:
            self._first, self._first_is_unread = self.poll(), True
        return self._first.same_host

    def poll(self) -> "Poll":
        if self._first and self._first_is_unread:
            self._first_is_unread = False
            return self._first
        poll = self._loop.run_until_complete(self._agent.poll())
        if self._first is None:
            if poll.error and not poll.samples:
                raise UserError(poll.error)
            self._first = poll
        if poll.error and poll.error not in self._errors_told:
            self._errors_told.add(poll.error)
            log.warning("%s: %s", self.target.name, poll.error)
        return poll


def open_target(args: argparse.Namespace, config: "Config") -> SnmpWatch:
    return SnmpWatch(find_target(args, config))


def find_target(args: argparse.Namespace, config: "Config") -> "SnmpTarget":
    from dataclasses import replace

    from countermon.config.snmp.auth import Auth, auth_from_environment
    from countermon.config.snmp.targets import SnmpTarget, parse_address

    named = _named_auth(args, config)
    targets = config.snmp.targets
    target = next((target for target in targets if target.name == args.snmp), None)
    if target:
        return replace(target, auth=named or target.auth)
    try:
        host, port = parse_address(args.snmp)
    except UserError as error:
        raise UserError(f"--snmp names no configured target, and {error}") from None
    given = named or auth_from_environment(os.environ)
    # A configured secret goes to no other address unless the user names it.
    target = next((t for t in targets if (t.host, t.port) == (host, port)), None)
    if target:
        return replace(target, auth=given or target.auth)
    name = f"{host}:{port}" if args.snmp == "local" else args.snmp.strip()
    return SnmpTarget(name, host=host, port=port, auth=given or Auth())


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
