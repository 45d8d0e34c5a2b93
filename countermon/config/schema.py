"""What our voluptuous schemas are built from, and how a file is read with one.

    LOGIN = section({Required("user"): text, "port": integer(1, 65535)})
    read_file(file, LOGIN)  # {"user": "ann"}, or a UserError: `FILE, line 2: port: ...`

`choice` and most parsers repeat the value in an error: keep secrets from them.
"""

import re
from collections.abc import Callable, Collection, Hashable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from voluptuous import (
    All,
    In,
    Invalid,
    Length,
    Lower,
    MultipleInvalid,
    RequiredFieldInvalid,
    Schema,
)
from yaml import Node

from countermon.config import nodes
from countermon.config.document import compose_file, error_at
from countermon.config.nodes import text
from countermon.config.patterns import MAX_PATTERNS, parse_pattern
from countermon.config.secret import CREDENTIAL_PREFIXES, credential_path
from countermon.errors import UserError

MAX_PATH_LENGTH = 4096
"""Linux's PATH_MAX."""

Keys = dict[str, Any]
"""A section once it is valid: the keys that it has, with their converted values."""

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_FIELD_OF_KEY = {
    "interval": "interval_ns",
    "timeout": "timeout_ns",
    "max_rate": "max_bytes_per_second",
    "width": "width_bits",
    "static": "static_guests",
    "patterns": "guest_patterns",
    "mapping_file": "guest_mapping_file",
    "config_file": "web_config_file",
    "usage": "web_usage",
}


class Conflict(Invalid):
    """Two keys of a section, or two items of a list. `problem` goes on with the other's line."""

    def __init__(self, problem: str, this: Hashable, other: Hashable) -> None:
        super().__init__(problem, [this])
        self.other = other


def read_file(file: Path, schema: Any) -> Any:
    root = compose_file(file)
    try:
        return Schema(schema)(root)
    except MultipleInvalid as invalid:
        # Missing keys come last, in an order that changes from run to run.
        error = invalid.errors[0]
        if isinstance(error, RequiredFieldInvalid):
            error = min((e for e in invalid.errors if e.path[:-1] == error.path[:-1]), key=str)
    problem = "is required" if isinstance(error, RequiredFieldInvalid) else error.msg
    if isinstance(error, Conflict):
        other_line_index, _ = nodes.locate(root, [*error.path[:-1], error.other])
        problem += f" line {other_line_index + 1}; keep one"
    line_index, name = nodes.locate(root, error.path)
    raise error_at(file, line_index, f"{name}: {problem}" if name else problem)


def section(
    keys: Mapping[Any, Any],
    advice: Callable[[str], str | None] = lambda key: None,
    *,
    has_secrets: bool = False,
) -> All:
    """A mapping with only these keys. `advice` may know why another one was written."""
    known = [str(key) for key in keys]

    def given(node: Node) -> dict[str, Node]:
        entries = nodes.entries(node)
        for name, entry in entries.items():
            if name not in known:
                raise Invalid(_unknown_key(name, known, advice(name), has_secrets), [entry.key])
        values = {name: entries[name].value for name in known if name in entries}
        return {name: value for name, value in values.items() if not nodes.says_null(value)}

    return All(given, keys)


def fields(keys: Keys) -> dict[str, Any]:
    """Under their names in the dataclasses."""
    return {_FIELD_OF_KEY.get(key, key): value for key, value in keys.items()}


def list_of(item: Any, most: int | None = None, of_what: str = "entries; use wildcards") -> All:
    limit = Length(max=most, msg=f"has more than the limit of {most} {of_what}")
    each = each_value(item)
    return All(nodes.sequence, limit, lambda items: tuple(each(dict(enumerate(items))).values()))


def each_value(schema: Any) -> Callable[[dict[Any, Node]], dict[Any, Any]]:
    """Stops at the first error. voluptuous would keep one for every value, and fill the memory."""
    validate = Schema(schema)

    def check(values: dict[Any, Node]) -> dict[Any, Any]:
        valid = {}
        for key, value in values.items():
            try:
                valid[key] = validate(value)
            except Invalid as error:
                error.prepend([key])
                raise
        return valid

    return check


def unique(identity: Callable[[Any], Hashable], problem: Callable[[Any], str]) -> Any:
    def check(items: tuple[Any, ...]) -> tuple[Any, ...]:
        first_index: dict[Hashable, int] = {}
        for index, item in enumerate(items):
            if (first := first_index.setdefault(identity(item), index)) != index:
                raise Conflict(problem(item), index, first)
        return items

    return check


def not_blank(node: Node) -> Node:
    """For a list where a bare `key:` could mean none or the default."""
    if nodes.is_empty(node):
        raise Invalid("has no value; write [] for none, or remove the key for the default")
    return node


def validator(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """From a function that raises UserError."""

    def validate(value: Any) -> Any:
        try:
            return convert(value)
        except UserError as error:
            raise Invalid(str(error)) from None

    return validate


def parsed(parse: Callable[[str], Any]) -> All:
    return All(text, validator(parse))


def integer(least: int, most: int) -> All:
    def parse(typed: str) -> int:
        # YAML reads a leading zero as octal, and people do not.
        if not re.fullmatch(r"0|[1-9][0-9]{0,29}", typed) or not least <= int(typed) <= most:
            raise Invalid(f"expected a whole number from {least} to {most}")
        return int(typed)

    return All(text, parse)


def choice(choices: Collection[str]) -> All:
    """One of `choices`, in its spelling there; the file may use any case."""

    def parse(typed: str) -> str:
        for word in choices:
            if word.lower() == typed.lower():
                return word
        raise Invalid(f"{typed[: nodes.MAX_KEY_LENGTH]!r} is not one of {', '.join(choices)}")

    return All(text, parse)


@validator
def path(node: Node) -> Path:
    """Relative to the file's folder, or `$CREDENTIALS_DIRECTORY/NAME`."""
    typed = text(node)
    if not 0 < len(typed) <= MAX_PATH_LENGTH or "\n" in typed:
        raise Invalid("expected a path")
    for prefix in CREDENTIAL_PREFIXES:
        if typed.startswith(prefix):
            return credential_path(typed.removeprefix(prefix))
    if typed.startswith(("~", "$")):
        raise Invalid(
            "write the path in full; only $CREDENTIALS_DIRECTORY/ is expanded at its start"
        )
    return Path(node.start_mark.name).absolute().parent / typed


boolean = All(text, Lower, In(_BOOLEANS, msg="expected true or false"), _BOOLEANS.get)
pattern = parsed(parse_pattern)
patterns = All(not_blank, list_of(pattern, MAX_PATTERNS))


def _unknown_key(key: str, known: list[str], advice: str | None, near_secrets: bool) -> str:
    if advice:
        return f"{key!r} is not a key here; {advice}"
    close = get_close_matches(key.lower(), known, n=1)
    fix = f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(known)}"
    if near_secrets and not (close and re.fullmatch(r"[A-Za-z_-]+", key)):
        return f"unknown key (not shown, as it may be part of a secret); {fix}"
    return f"unknown key {key!r}; {fix}"
