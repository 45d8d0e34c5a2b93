"""argparse as every command needs it: errors are ours, and a repeated flag is noticed."""

import argparse
from typing import Any, NoReturn

from countermon.errors import ArgumentError


class Parser(argparse.ArgumentParser):
    """Flags whose values add up say `action="append"`. Any other keeps its last value."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in (None, "store"):
            self.register("action", name, _Store)
        self.register("action", "store_true", _StoreTrue)

    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message} (see `{self.prog} --help`)")


def repeated_flags(args: argparse.Namespace) -> list[str]:
    """Those that were given more than once, although their values do not add up."""
    given = getattr(args, "flags_given", [])
    return [flag for flag in dict.fromkeys(given) if given.count(flag) > 1]


class _Store(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        setattr(namespace, self.dest, self.const if self.nargs == 0 else values)
        if option_string:
            vars(namespace).setdefault("flags_given", []).append(self.option_strings[-1])


class _StoreTrue(_Store):
    def __init__(self, default: bool = False, **options: Any) -> None:
        super().__init__(nargs=0, const=True, default=default, **options)
