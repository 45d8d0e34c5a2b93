"""A YAML file as a tree of nodes, within limits.

PyYAML only composes here: no object is constructed, and every scalar stays the text that
was typed, so `no`, `0123` and `1:30` mean what they say. Its own messages quote the source,
which may hold a password, so none of them is passed on.
"""

import io
import re
from pathlib import Path

import yaml
from yaml.composer import Composer
from yaml.reader import Reader
from yaml.resolver import Resolver

from countermon.config.files import open_limited
from countermon.errors import UserError

MAX_FILE_BYTES = 1024 * 1024
"""A thousand SNMP targets take about a tenth of this."""

MAX_DEPTH = 16
"""The deepest real config has 6 levels."""

MAX_VALUES = 100_000
"""Keys and values, counting an alias as all that it stands for."""

MAX_EXPANDED_CHARACTERS = 4 * MAX_FILE_BYTES
"""The text of those, so that aliases of one long value cannot multiply the work."""

MAX_TAG_DIRECTIVES = 100
"""No config needs one, and libyaml takes quadratic time over them."""

_QUOTE_IT = "put quotes round a value that starts with one of * & ! % @ ` [ { | > or holds ': '"
_CONTROL_CHARACTER = "this line holds a control character; remove it, and save the file as UTF-8"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_SYNTAX_ADVICE = (
    ("nesting depth", _TOO_DEEP),
    (r"\btab\b", "a tab is not allowed here; use spaces"),
    ("escape|hexdecimal", "a backslash in double quotes starts an escape; use single quotes"),
    ("quoted scalar", "a quote is not closed"),
    ("single document", "a second document starts here; remove the `---`"),
    ("duplicate anchor", "this anchor's name is used twice"),
    ("alias|anchor", 'a value that starts with * or & needs quotes, like "*"'),
    ("flow sequence", f"a [ list ] lacks a comma or its ]; {_QUOTE_IT}"),
    ("flow mapping", f"a {{ section }} lacks a comma or its }}; {_QUOTE_IT}"),
    ("simple key", "expected `key: value`, with a space after the colon"),
    (
        "mapping values are not allowed",
        "unexpected colon; check the indentation, and that the line above is `key: value`",
    ),
    ("block mapping|block collection", f"check the indentation, or {_QUOTE_IT}"),
)
_OPENED_EARLIER = "quoted scalar|simple key|flow sequence|flow mapping"
"""Faults that show only further down. The line to look at is where the construct began."""

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "bool", "map", "seq")}


def error_at(file: Path, line_index: int, problem: str) -> UserError:
    return UserError(f"{file}, line {line_index + 1}: {problem}")


def compose_file(file: Path) -> yaml.Node:
    """A file with nothing in it but comments is an empty mapping."""
    text = _read_text(file)
    if text.count("%TAG") > MAX_TAG_DIRECTIVES:
        raise error_at(file, 0, f"has more than the limit of {MAX_TAG_DIRECTIVES} %TAG directives")
    try:
        return _Composer(file, text).get_single_node() or yaml.MappingNode("", [])
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, text, error) from None
    except (ValueError, OverflowError):  # PyYAML lets these out, for "\U99999999" or "!%ff"
        raise error_at(file, 0, "not valid YAML: an escape in this file is no character") from None


def _read_text(file: Path) -> str:
    stream = open_limited(file, MAX_FILE_BYTES)
    if stream.encoding not in ("utf-8", "utf-8-sig", "utf-16"):
        raise error_at(file, 0, _CONTROL_CHARACTER)  # a NUL, among the first four bytes
    try:
        text = stream.read()
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        problem = "this line is not UTF-8 text; save the file as UTF-8"
        raise error_at(file, before.count("\n"), problem) from None
    if control := Reader.NON_PRINTABLE.search(text):
        raise error_at(file, text.count("\n", 0, control.start()), _CONTROL_CHARACTER)
    return text.lstrip("\ufeff")


def _syntax_error(file: Path, text: str, error: yaml.MarkedYAMLError) -> UserError:
    said = f"{error.context} {error.problem}"
    mark = error.problem_mark
    if mark and text.startswith("\t", mark.index):
        said = "tab"
    elif re.search(_OPENED_EARLIER, said) and "tab" not in said:
        mark = error.context_mark
    advice = next((fix for sign, fix in _SYNTAX_ADVICE if re.search(sign, said)), _QUOTE_IT)
    line_index = mark.line if mark else 0
    # Text pasted from a page. YAML may notice it only on a later line.
    for index, line in enumerate(text.splitlines()[: line_index + 1]):
        if line.startswith("```"):
            return error_at(file, index, "not valid YAML: remove the ``` lines round it")
        if re.match(r"[ -]*(?:\w+:)?\xa0", line):
            return error_at(file, index, "not valid YAML: retype the no-break space as a space")
    return error_at(file, line_index, f"not valid YAML: {advice}")


class _Composer(Composer, Resolver):
    def __init__(self, file: Path, text: str) -> None:
        Composer.__init__(self)
        Resolver.__init__(self)
        stream = io.StringIO(text)
        stream.name = str(file)  # every node's `start_mark.name`, where relative paths start
        # libyaml is faster, and allows a tab before a comment. Its own composer has no limits.
        parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(stream)
        self.check_event = parser.check_event
        self.peek_event = parser.peek_event
        self.get_event = parser.get_event
        self._file = file
        self._depth = self._values = self._characters = 0
        self._cost_of_anchor: dict[str, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()
        line = event.start_mark.line
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if event.anchor not in self._cost_of_anchor:
                raise error_at(self._file, line, "this alias stands inside its own anchor")
            self._charge(line, *self._cost_of_anchor[event.anchor])
            return node
        if event.tag is not None and event.tag not in _PLAIN_TAGS:
            raise error_at(self._file, line, "a value that starts with ! needs quotes")
        if self._depth >= MAX_DEPTH:
            raise error_at(self._file, line, _TOO_DEEP)
        values, characters = self._values, self._characters
        self._charge(line, 1, len(getattr(event, "value", "")))
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor is not None:
            cost = (self._values - values, self._characters - characters)
            self._cost_of_anchor[event.anchor] = cost
        return node

    def _charge(self, line: int, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_EXPANDED_CHARACTERS // 2**20} MiB of text"
            raise error_at(self._file, line, f"past the limit of {limit}, aliases expanded")
