"""The questions that a check may have for the world outside Kubernetes. The engine asks them."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

from ..psmdb.objects import Obj
from ..psmdb.pods import Container
from ..psmdb.users import Login
from .errors import Unreachable

Answer = TypeVar("Answer")


class Request(Generic[Answer]):
    pass


@dataclass(frozen=True)
class TryLogin(Request[bool]):
    replica_set: str
    login: Login | None
    """None stands for the member certificate."""


@dataclass(frozen=True)
class FindUser(Request[bool]):
    replica_set: str
    acting: Login | None
    name: str
    database: str


@dataclass(frozen=True)
class ReadVariables(Request[list[bytes]]):
    container: Container
    names: tuple[str, ...]


class PmmAnswer(NamedTuple):
    major: int
    refusal: str = ""


@dataclass(frozen=True)
class AskPmm(Request[PmmAnswer]):
    host: str
    credential: tuple[tuple[str, bytes], ...] = field(repr=False)


@dataclass(frozen=True)
class StoredValue:
    value: Obj = field(repr=False)
    version: str


@dataclass(frozen=True)
class ReadStore(Request[StoredValue]):
    url: str
    version: str = ""
    """The current one, unless this names another."""


class Unanswered(Exception):
    """A decision cannot go on until these have been asked."""

    def __init__(self, *requests: Request[Any]) -> None:
        self.requests = list(requests)


class Answers:
    """They hold for one snapshot, whose objects were read before the questions were asked."""

    def __init__(self) -> None:
        self._answers: dict[Request[Any], Any] = {}

    def get(self, request: Request[Answer]) -> Answer | Unreachable | None:
        """None until it has been asked."""
        answer: Answer | Unreachable | None = self._answers.get(request)
        return answer

    def need(self, request: Request[Answer]) -> Answer | Unreachable:
        """For a check or a guard whose next question depends on this answer. The engine asks, and runs it again."""
        if (answer := self.get(request)) is None:
            raise Unanswered(request)
        return answer

    def require(self, request: Request[Answer]) -> Answer:
        """Raises Unreachable where there is no answer."""
        if isinstance(answer := self.need(request), Unreachable):
            raise answer
        return answer

    def put(self, request: Request[Answer], answer: Answer | Unreachable) -> None:
        self._answers[request] = answer


class Probing(Enum):
    """When a probe is repeated though nothing that it rested on has changed."""

    WHEN_DUE = auto()
    POLL = auto()
    """For a sweep or a store's notification: also after a bad result, and where a check asks for it."""
    ALWAYS = auto()
    """For a person who asks."""
