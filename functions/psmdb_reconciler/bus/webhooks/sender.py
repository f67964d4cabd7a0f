"""What every webhook sender's file has in common."""

import hashlib
import hmac
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from psmdb_reconciler.bus.events import Answer, Call
from psmdb_reconciler.model.hints import StoreChanged

Outcome = Answer | list[StoreChanged]
UNAUTHENTICATED = Answer(401, "the call is unsigned, wrongly signed or stale\n")


class Setting(NamedTuple):
    name: str
    metavar: str = "TEXT"
    help: str = ""


class Sender(ABC):
    settings: ClassVar[tuple[Setting, ...]]
    """The first setting is the credential; without that the sender is closed."""
    methods: ClassVar[tuple[str, ...]] = ("POST",)

    def __init__(self, given: Mapping[str, Any]) -> None:
        # A Secret made from a file often ends in a newline, which no sender signs with.
        self.credential: str = (given.get(self.settings[0].name) or "").strip()

    @abstractmethod
    def read(self, call: Call) -> Outcome:
        """Authenticates the call before it parses the body."""


def equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def signature(secret: str, body: bytes) -> str:
    return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def strings(values: Any) -> tuple[str, ...]:
    return tuple(value for value in values if isinstance(value, str) and value) if isinstance(values, list) else ()
