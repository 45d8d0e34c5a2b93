"""Validators that turn a YAML node into a dict, a list or the text that was typed.

No message here repeats a value, since it may be a secret.
"""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from voluptuous import Invalid
from yaml import MappingNode, Node, ScalarNode, SequenceNode

MAX_KEY_LENGTH = 256
"""Keys are shown in errors, and searched for close matches."""

_CURLY_QUOTES = tuple("\u2018\u2019\u201a\u201c\u201d\u201e")
_KINDS = {MappingNode: "`key: value` lines", SequenceNode: "a list", ScalarNode: "one value"}


class Entry(NamedTuple):
    key: Node
    value: Node


def is_empty(node: Node) -> bool:
    """Whether it is `null`, `~` or nothing at all."""
    return bool(node.tag == "tag:yaml.org,2002:null")


def says_null(node: Node) -> bool:
    """`key: null` asks for the default, whereas `key:` may be a slip."""
    return is_empty(node) and bool(node.value)


def text(node: Node) -> str:
    if not isinstance(node, ScalarNode):
        raise _expected("a single value (in quotes, if it starts with [ or {)", node)
    if says_null(node):
        raise Invalid("is required")
    if is_empty(node):
        raise Invalid("has no value (one that starts with # or & needs quotes)")
    if not node.style and node.start_mark.line != node.end_mark.line:
        raise Invalid("runs on into the next line; check that line's indentation and colon")
    if not node.style and node.value.startswith(_CURLY_QUOTES):
        raise Invalid('starts with a curly quote; use straight ones, like "this"')
    if re.search("[\0\ud800-\udfff]", node.value):
        raise Invalid("holds an escape that is no character; use single quotes")
    return str(node.value)


def sequence(node: Node) -> list[Node]:
    if not is_empty(node) and not isinstance(node, SequenceNode):
        raise _expected("a list, written [a, b] or as lines that start with `- `", node)
    return [] if is_empty(node) else list(node.value)


def mapping(node: Node) -> dict[str, Node]:
    return {name: entry.value for name, entry in entries(node).items()}


def entries(node: Node) -> dict[str, Entry]:
    """With those that `<<: *anchor` merges in."""
    if is_empty(node):
        return {}
    if not isinstance(node, MappingNode):
        raise _expected("`key: value` lines, with a space after each colon", node)
    merged: dict[str, Entry] = {}
    own: dict[str, Entry] = {}
    for key, value in node.value:
        try:
            name = _key_name(key, value, in_braces=bool(node.flow_style))
            if name in own:
                first_line = own[name].key.start_mark.line + 1
                raise Invalid(f"{name!r} is repeated from line {first_line}; keep one")
            own[name] = Entry(key, value)
            if name == "<<":
                for source in reversed(value.value if isinstance(value, SequenceNode) else [value]):
                    merged |= entries(source)
        except Invalid as error:
            raise Invalid(error.msg, error.path or [key]) from None
    own.pop("<<", None)
    return merged | own


def locate(node: Node, path: Iterable[Hashable]) -> tuple[int, str]:
    """The line index of an error's path, and its name, like `snmp.targets[2].address`.

    A path may end in a key's node, to give that key's line without showing the key.
    """
    line_index, name = 0, ""
    for step in path:
        if isinstance(step, Node):
            line_index = step.start_mark.line
        elif isinstance(step, int):
            node = node.value[step]
            line_index, name = node.start_mark.line, f"{name}[{step}]"
        else:
            name = f"{name}.{step}" if name else str(step)
            if entry := entries(node).get(str(step)):  # a missing key has its section's line
                line_index, node = entry.key.start_mark.line, entry.value
    return line_index, name


def _key_name(key: Node, value: Node, in_braces: bool) -> str:
    if not isinstance(key, ScalarNode) or is_empty(key):
        raise Invalid("a key must be a name; a value that starts with { needs quotes")
    # In {password: ab,cd} and {password:abcd}, YAML takes part of the secret for a key.
    if in_braces and is_empty(value) and not says_null(value):
        raise Invalid(
            "a key has no value; put a space after each colon, "
            "and quotes round a value that holds a comma"
        )
    name = text(key)
    if len(name) > MAX_KEY_LENGTH:
        raise Invalid(f"a key is longer than the limit of {MAX_KEY_LENGTH} characters")
    return name


def _expected(what: str, node: Node) -> Invalid:
    return Invalid(f"expected {what}, but found {_KINDS[type(node)]}")
