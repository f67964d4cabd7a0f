"""Notes what a decision read, and at which version, so that a later sweep can tell whether it still stands."""

from collections.abc import Callable, Hashable, Sequence
from sys import intern
from typing import Any

from ..model.errors import GiveUp
from ..model.source import Source
from ..model.state import Value
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj
from ..psmdb.readers import ClientPod
from ..psmdb.secret import Secret
from .cache import CachedSource
from .live import LiveSource, fingerprint

Read = tuple[Any, ...]
"""A method of Source, and its arguments."""


class NotingSource(Source):
    live = complete = True

    def __init__(self, real: LiveSource | CachedSource) -> None:
        self.namespace, self._real = real.namespace, real
        self._versions_now: dict[Read, Hashable] = {}
        self._own: dict[Read, Hashable] = {}
        self._shared: dict[Read, Hashable] = {}
        """The clusters of a namespace share what is made of these, so only the first may have read them."""

    def cluster(self, name: str) -> Cluster | None:
        return self._note(self._own, self._real.cluster, name)

    def naming(self, secret_name: str) -> Sequence[str]:
        return self._note(self._own, self._real.naming, intern(secret_name))

    def secret(self, name: str) -> Secret | None:
        return self._note(self._own, self._real.secret, intern(name))

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        return self._note(self._own, self._real.labelled, kind, key, value)

    def client_pods(self) -> list[ClientPod]:
        return self._note(self._shared, self._real.client_pods)

    def objects(self, kind: Kind) -> list[Obj]:
        return self._note(self._shared, self._real.objects, kind)

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self._note(self._own, self._real.get, kind, name)

    def _note(self, notes: dict[Read, Hashable], method: Callable[..., Value], *arguments: Any) -> Value:
        read = (method.__name__, *arguments)
        try:
            answer = method(*arguments)
        except GiveUp as error:
            notes[read] = str(error)
            raise
        if read not in notes:
            notes[read] = fingerprint(answer)
        return answer

    def take_notes(self) -> dict[Read, Hashable]:
        """What was read for one cluster, since the last call."""
        notes, self._own = self._shared | self._own, {}
        return notes

    def still_holds(self, read: Read, version: Hashable) -> bool:
        if read not in self._versions_now:
            try:
                self._versions_now[read] = self._real.version_now(*read)
            except GiveUp as error:
                self._versions_now[read] = str(error)
        return self._versions_now[read] == version
