"""Parses JSON, and YAML as Kubernetes reads it.

YAML is built from libyaml's events, since PyYAML refuses an anchor used twice.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import yaml

from ..model.errors import MAX_BYTES
from ..psmdb.objects import text
from .documents import BadInput, Place

SUFFIXES = (".yaml", ".yml", ".json")
# A YAML flow mapping also begins with a brace, but hardly with a quoted key.
_JSON_START = re.compile(r'\s*+\{\s*+["}]')
_JSON_ITEMS, _JSON_COMMA = re.compile(r'"items"\s*+:\s*+\[\s*+'), re.compile(r"\s*+,\s*+")
_MAX_DEPTH, _MAX_NODES, _NODE_BYTES = 100, 1_500_000, 16
_TOO_DEEP, _TOO_MANY = f"nested over {_MAX_DEPTH} deep", f"over the limit of {_MAX_NODES:,} values"
_MISPLACED = "not valid YAML (an alias, a merge or a {{ template }} is misplaced)"
# What pasting and editors leave behind, and libyaml does not name.
_SLIPS = {
    r"^ *\t": "a tab in the indentation",
    "\xa0": "a no-break space in place of a space",
    "^```": "a Markdown fence",
    r"^[ \t]*//": "a // comment",
}
# For Kubernetes, y and 1e3 are no strings, while dates, 12:30 and = are.
_WORDS = {
    spelling: value
    for value, words in ((None, "~ null "), (True, "y yes true on"), (False, "n no false off"))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<based>0[xX][0-9a-fA-F_]{1,16}|0[oO]?[0-7_]{1,22}|0[bB][01_]{1,64})|\.(?:inf|Inf|INF)"
    r"|(?:\.[0-9]+|[0-9][0-9_]*(?:\.[0-9_]*)?)(?:[eE][-+]?[0-9]{1,2})?)|\.(?:nan|NaN|NAN)"
)
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


def parse(name: str, content: str) -> Iterator[tuple[Place, Any]]:
    """Each document that is not empty, with Lists taken apart."""
    content = content.removeprefix("\ufeff")
    read = _json_documents if _JSON_START.match(content) else _yaml_documents
    documents = list(read(name, content))
    ends, line, counted = [*(start for start, _ in documents[1:]), len(content)], 1, 0
    for (start, document), end in zip(documents, ends, strict=False):
        # libyaml's own line numbers also count breaks that Git and editors do not, such as U+2028.
        line, counted = line + content.count("\n", counted, start), start
        if document is not None:
            yield Place(name, line, content[start:end]), document


def _is_list(document: Any) -> bool:
    return text(document, "kind").endswith("List") and isinstance(document.get("items"), list)


def _taken_apart(start: int, document: Any, item_starts: Sequence[int]) -> Iterator[tuple[int, Any]]:
    """An item whose own start is not known, as in a List within a List, has that of the List."""
    if not _is_list(document):
        yield start, document
        return
    # The API server's typed lists leave kind and apiVersion out of their items.
    kind = document["kind"].removesuffix("List")
    implied = {"kind": kind, "apiVersion": document.get("apiVersion")} if kind else {}
    starts = item_starts if len(item_starts) == len(document["items"]) else repeat(start)
    for item_start, item in zip(starts, document["items"], strict=False):
        yield from _taken_apart(item_start, implied | item if isinstance(item, dict) else item, ())


def _json_item_starts(content: str, start: int, end: int) -> list[int]:
    decoder, starts = json.JSONDecoder(), []
    found = _JSON_ITEMS.search(content, start, end)
    with suppress(ValueError):
        while found and content[found.end()] != "]":
            starts.append(found.end())
            found = _JSON_COMMA.match(content, decoder.raw_decode(content, found.end())[1])
    return starts


def _json_excess(document: Any) -> str:
    level, count = [document], 0
    for _ in range(_MAX_DEPTH + 1):
        groups = (value.values() if type(value) is dict else value for value in level if type(value) in (dict, list))
        level = [child for group in groups for child in group]
        count += len(level)
        if count > _MAX_NODES:
            return _TOO_MANY
        if not level:
            return ""
    return _TOO_DEEP


def _json_documents(name: str, content: str) -> Iterator[tuple[int, Any]]:
    """Each document, after the offset at which it starts."""
    decoder, position = json.JSONDecoder(), 0
    between = re.compile(r"(?:\s|^---)*+", re.MULTILINE)
    while (gap := between.match(content, position)) and gap.end() < len(content):
        try:
            document, position = decoder.raw_decode(content, gap.end())
        except json.JSONDecodeError as error:
            raise BadInput(f"not valid JSON ({error.msg})", name, error.lineno) from None
        except (ValueError, RecursionError):
            line = content.count("\n", 0, gap.end()) + 1
            raise BadInput("a number is too long, or the nesting too deep", name, line) from None
        if excess := _json_excess(document):
            raise BadInput(excess, name, content.count("\n", 0, gap.end()) + 1)
        item_starts = _json_item_starts(content, gap.end(), position) if _is_list(document) else []
        yield from _taken_apart(gap.end(), document, item_starts)


def _yaml_documents(name: str, content: str) -> Iterator[tuple[int, Any]]:
    builder, start, item_starts = _Builder(), 0, list[int]()
    try:
        for event in yaml.parse(content, yaml.CSafeLoader):
            if isinstance(event, yaml.DocumentEndEvent):
                yield from _taken_apart(start, builder.open[0].value.pop(), item_starts)
                item_starts = []
                continue
            depth = len(builder.open)
            if depth == 1 and event.start_mark:
                start = event.start_mark.index - event.start_mark.column
            elif depth == 3 and builder.open[1].key == "items" and type(event) is yaml.MappingStartEvent:
                item_starts.append(event.start_mark.index - event.start_mark.column if event.start_mark else start)
            builder.take(event)
    except BadInput as refusal:
        line = event.start_mark.line + 1 if event.start_mark else 1
        raise BadInput(refusal.reason, name, line) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = "\n".join(content.split("\n", line)[max(line - 3, 0) : line])
        # libyaml's problems are fixed phrases, which quote no input.
        slips = (slip for pattern, slip in _SLIPS.items() if re.search(pattern, nearby, re.MULTILINE))
        raise BadInput(f"not valid YAML ({next(slips, error.problem)})", name, line) from None
    except yaml.reader.ReaderError as error:
        line = content.encode().count(b"\n", 0, error.position) + 1
        raise BadInput("not valid YAML (it holds a control character)", name, line) from None


def _scalar(event: Any) -> Any:
    value = event.value
    if not (event.implicit[0] or event.tag in _TYPED):
        return value
    if value in _WORDS:
        return _WORDS[value]
    if (number := _NUMBER.fullmatch(value)) is None:
        return value
    digits = value.replace("_", "")
    try:
        if number["based"]:
            has_prefix = digits.lstrip("+-0")[:1].isalpha()
            result = float(int(digits, 0 if has_prefix else 8))
        else:
            result = float(re.sub(r"\.(?=[iInN])", "", digits))
    except ValueError:
        return value
    # No setting needs a larger whole number, and a check might count up to it.
    return int(result) if result.is_integer() and abs(result) < 10**9 else result


@dataclass(slots=True)
class _Open:
    """A mapping or a list whose end has yet to come."""

    value: Any
    anchor: str | None
    size_before: int
    key: str | None = None
    merged: list[Any] = field(default_factory=list)
    height: int = 1
    """How deep the nesting goes from here, through aliases too."""


class _Builder:
    """Raises BadInput without a place, which the caller adds."""

    def __init__(self) -> None:
        self.open = [_Open([], None, 0)]
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        # What the aliases would expand to is measured, and not built.
        self.size = self.expanded = self.nodes = 0

    def take(self, event: Any) -> None:
        parent, kind = self.open[-1], type(event)
        self.nodes += 1
        if kind is yaml.ScalarEvent:
            self._take_scalar(event, parent)
        elif kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise BadInput(_MISPLACED)
            value, size, height = self.anchors[event.anchor]
            self.size, self.expanded = self.size + size, self.expanded + size
            if self.expanded > MAX_BYTES:
                raise BadInput("aliases expand past the limit of 16 MiB")
            if len(self.open) + height > _MAX_DEPTH + 1:
                raise BadInput(_TOO_DEEP)
            self._add(value, None, 0, height)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(self.open) > _MAX_DEPTH:
                raise BadInput(_TOO_DEEP)
            self.open.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, self.size))
            self.size += _NODE_BYTES
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = self.open.pop().value
            for other in parent.merged:
                if not isinstance(other, dict):
                    raise BadInput(_MISPLACED)
                value = other | value
            self._add(value, parent.anchor, self.size - parent.size_before, parent.height)
        if self.nodes > _MAX_NODES:
            raise BadInput(_TOO_MANY)

    def _take_scalar(self, event: Any, parent: _Open) -> None:
        size = _NODE_BYTES + len(event.value)
        self.size += size
        is_key = parent.key is None and type(parent.value) is dict
        # YAML would take a // comment for the whole document, or for part of an outermost key.
        is_outermost = len(self.open) == (2 if is_key else 1)
        if is_outermost and not event.style and event.value.startswith("//"):
            raise BadInput("not valid YAML (a // comment)")
        self._add(event.value if is_key else _scalar(event), event.anchor, size)

    def _add(self, value: Any, anchor: str | None, size: int, height: int = 0) -> None:
        parent = self.open[-1]
        if height >= parent.height:
            parent.height = height + 1
        if anchor:
            self.anchors[anchor] = value, size, height
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is None:
            if isinstance(value, dict | list):
                raise BadInput(_MISPLACED)
            parent.key = str(value)
        else:
            if parent.key == "<<":
                parent.merged += value if isinstance(value, list) else [value]
            else:
                parent.value[parent.key] = value
            parent.key = None
