"""The values of the chart, each with its default and the comment above it in values.yaml."""

import json
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import yaml

from .markdown import ROOT


class Value(NamedTuple):
    default: str
    comment: str


def chart_values() -> dict[str, Value]:
    """By their dotted names."""
    text = (ROOT / "infra" / "chart" / "values.yaml").read_text(encoding="utf-8")
    return dict(_leaves(yaml.compose(text), "", text.splitlines()))


def _leaves(mapping: yaml.MappingNode, prefix: str, lines: list[str]) -> Iterator[tuple[str, Value]]:
    for key, node in mapping.value:
        if isinstance(node, yaml.MappingNode) and not node.flow_style:
            yield from _leaves(node, f"{prefix}{key.value}.", lines)
        else:
            default = json.dumps(yaml.safe_load(yaml.serialize(node)))
            yield prefix + key.value, Value(default, _comment_above(lines, key.start_mark.line))


def _comment_above(lines: list[str], number: int) -> str:
    upwards = takewhile(lambda line: line.startswith("#"), map(str.strip, reversed(lines[:number])))
    return " ".join(line.removeprefix("#").strip() for line in reversed(list(upwards)))
