"""Every path in a document's text, with its line. Text within text counts too, such as an inline patch or values."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import yaml

Path = tuple[str, ...]

_ACTION = re.compile(r"\{\{[^{}\n]*+\}\}")
_ONLY_ACTIONS = re.compile(rf"^(?:[ \t]*+{_ACTION.pattern})++[ \t]*+$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^([-.\w]++)=", re.MULTILINE)
_DEEPEST_TEXT = 3


class Entry(NamedTuple):
    path: Path
    line: int
    """The first is 0."""
    value: str | None = None
    """A scalar's text, which may be a credential."""
    overrides: bool = False
    """Whether it is a single setting of Helm's, which goes over every file of values."""


@dataclass
class _Open:
    path: Path
    is_a_list: bool
    count: int = 0
    key: str | None = None
    target: Path = ()
    """Where a JSON patch's operation puts its value."""

    def next_path(self) -> Path:
        if self.is_a_list:
            return (*self.path, str(self.count))
        return self.target if self.key == "value" and self.target else (*self.path, self.key or "")


def outline(content: str, depth: int = 0) -> list[Entry]:
    """Of a chart's template, or of other text that is not quite YAML, this gives as much as can be read."""
    content = _ACTION.sub("x", _ONLY_ACTIONS.sub("", content))
    breaks = [found.start() for found in re.finditer("\n", content)]
    entries = [Entry((found[1],), bisect_left(breaks, found.start())) for found in _ASSIGNMENT.finditer(content)]
    with suppress(yaml.YAMLError):
        for entry in _entries(content, breaks, depth):
            entries.append(entry)
    return entries


def _entries(content: str, breaks: list[int], depth: int) -> Iterator[Entry]:
    opened = [_Open((), is_a_list=False, key="")]
    for event in yaml.parse(content, yaml.CSafeLoader):
        parent = opened[-1]
        if isinstance(event, yaml.CollectionEndEvent):
            opened.pop()
        if not isinstance(event, yaml.NodeEvent) or event.start_mark is None:
            continue
        line = bisect_left(breaks, event.start_mark.index)
        if parent.key is None and not parent.is_a_list and isinstance(event, yaml.ScalarEvent):
            parent.key = event.value
            yield Entry(parent.next_path(), line)
            continue
        path = parent.next_path() if opened[1:] else ()
        if parent.is_a_list:
            yield Entry(path, line)
        if isinstance(event, yaml.ScalarEvent):
            yield Entry(path, line, event.value)
            yield from _within(event, parent, line, depth)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Open(path, is_a_list=isinstance(event, yaml.SequenceStartEvent)))
        parent.count, parent.key = parent.count + 1, None if parent is not opened[0] else ""


def _within(scalar: yaml.ScalarEvent, parent: _Open, line: int, depth: int) -> Iterator[Entry]:
    """The paths that a scalar names or holds."""
    value = scalar.value
    if parent.key == "path" and value.startswith("/"):
        parent.target = tuple(step.replace("~1", "/") for step in value[1:].split("/"))
        yield Entry(parent.target, line)
    elif parent.key in ("name", "targetPath") and parent.path[-2:-1] in (("parameters",), ("valuesFrom",)):
        yield Entry(tuple(re.findall(r"[^.\[\]]+", value)), line, overrides=True)
    elif depth < _DEEPEST_TEXT and ("\n" in value or parent.path[-1:] == ("literals",) or parent.key == "patch"):
        for entry in outline(value, depth + 1):
            yield entry._replace(line=line + 1 + entry.line if scalar.style == "|" else line)
