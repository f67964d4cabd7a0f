"""The questions that go to each member and each mongos, and their answers."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ..psmdb.users import Login
from .probes import Request


class Account(NamedTuple):
    database: str
    name: str


class Client(NamedTuple):
    address: str
    name: str
    """The client's own text, which may be anything."""
    account: Account | None
    """None on the connections by which a driver watches the servers."""


class Attempt(NamedTuple):
    client: Client
    at: datetime
    succeeded: bool


class Clients(NamedTuple):
    connected: frozenset[Client]
    attempts: tuple[Attempt, ...]
    """The logins that the servers' logs still hold, oldest first."""
    unseen: tuple[str, ...] = ()
    """The servers that did not say, each with the reason."""


@dataclass(frozen=True)
class ReadClients(Request[Clients]):
    login: Login


@dataclass(frozen=True)
class TryOnEachServer(Request[frozenset[bool]]):
    """The verdicts of the servers that applications dial. A secondary may lag, and each mongos caches its users."""

    login: Login
