"""A request and its answer, whether they pass through our server or through Lambda."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Call(NamedTuple):
    method: str
    headers: Mapping[str, str]
    """With lower-case names."""
    query: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Answer:
    status: int = 204
    body: str = ""
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/plain"})
