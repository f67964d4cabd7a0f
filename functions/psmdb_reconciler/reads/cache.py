"""What `run` has read and its watches keep current. A kind is served from here only while its watch is up."""

import json
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from ..clients.kube import Kube
from ..model.errors import GiveUp
from ..model.secret_index import SecretIndex
from ..model.source import Source
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, SECRET, STATEFUL_SET, VOLUME_CLAIM, Kind
from ..psmdb.objects import INSTANCE, Obj, name_of, text, version_of
from ..psmdb.readers import ClientPod
from ..psmdb.references import named_secrets, watched_secrets
from ..psmdb.secret import Secret, without_large_values
from .live import NOT_HELM_RELEASES, LiveSource, Memo, fingerprint, listing

# Below this, a request for each costs less than a listing that holds other Secrets too.
_LIST_SECRETS_FROM = 40


class Entry(NamedTuple):
    version: int
    packed: bytes = b""
    """A tenth of the size of its dicts. Empty for an object that is absent."""

    @classmethod
    def of(cls, obj: Obj | None) -> "Entry":
        return cls(version_of(obj), zlib.compress(json.dumps(obj).encode(), 1)) if obj else cls(0)

    def unpacked(self) -> Obj | None:
        return json.loads(zlib.decompress(self.packed)) if self.packed else None


@dataclass
class Shelf:
    """All objects of one kind in one namespace."""

    entries: dict[str, Entry] = field(default_factory=dict)
    filled: bool = False
    filling: threading.Lock = field(default_factory=threading.Lock)
    index: SecretIndex = field(default_factory=SecretIndex)
    """For clusters."""

    def put(self, name: str, entry: Entry, secrets: Collection[str] = ()) -> None:
        """Listings, watches and our own writes overtake each other, so the later version stands."""
        if name in self.entries and self.entries[name].version >= entry.version:
            return
        self.entries[name] = entry
        if self.filled and not entry.packed:
            del self.entries[name]
        self.index.put(name, secrets)


class ObjectCache:
    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self._lock = threading.Lock()
        self._watched: set[tuple[Kind, str | None]] = set()
        self._shelves: dict[str, dict[Kind, Shelf]] = {}
        self._secrets: dict[str, dict[str, Entry | object]] = {}
        """Only those that a cluster names. Any other object stands for a read that is under way."""

    def watching(self, kind: Kind, scope: str | None, *, up: bool) -> None:
        with self._lock:
            (self._watched.add if up else self._watched.discard)((kind, scope))

    def serves(self, kind: Kind, namespace: str) -> bool:
        return (kind, namespace) in self._watched or (kind, None) in self._watched

    def forget(self, kind: Kind, scope: str | None) -> None:
        """For a watch that begins afresh, and so has missed changes."""
        with self._lock:
            namespaces = [scope] if scope else [*self._shelves, *self._secrets]
            for namespace in namespaces:
                self._shelves.get(namespace, {}).pop(kind, None)
                if kind == SECRET:
                    self._secrets.pop(namespace, None)

    def keep_namespaces(self, namespaces: Collection[str]) -> None:
        with self._lock:
            for gone in {*self._shelves, *self._secrets}.difference(namespaces):
                self._shelves.pop(gone, None)
                self._secrets.pop(gone, None)

    def changed(self, kind: Kind, obj: Obj, *, deleted: bool = False) -> None:
        namespace, name = text(obj, "metadata", "namespace"), name_of(obj)
        if kind == SECRET:
            with self._lock:
                held = self._secrets.get(namespace, {})
                if not (isinstance(entry := held.get(name), Entry) and entry.version >= version_of(obj)):
                    held.pop(name, None)
        elif shelf := self._shelves.get(namespace, {}).get(kind):
            self._put(shelf, kind, obj, deleted=deleted)

    def _put(self, shelf: Shelf, kind: Kind, obj: Obj, *, deleted: bool = False) -> None:
        entry = Entry(version_of(obj)) if deleted else Entry.of(obj)
        secrets = named_secrets(Cluster(obj)) if kind == CLUSTER and not deleted else ()
        with self._lock:
            shelf.put(name_of(obj), entry, secrets)

    def shelf(self, kind: Kind, namespace: str) -> Shelf:
        """Filled when it is first needed, so that a namespace with no cluster costs nothing."""
        with self._lock:
            shelf = self._shelves.setdefault(namespace, {}).setdefault(kind, Shelf())
        with shelf.filling:
            if not shelf.filled:
                for obj in listing(self.kube, kind, namespace):
                    self._put(shelf, kind, obj)
                with self._lock:
                    shelf.entries = {name: entry for name, entry in shelf.entries.items() if entry.packed}
                    shelf.filled = True
        return shelf

    def held_secret(self, namespace: str, name: str) -> Entry | None:
        entry = self._secrets.get(namespace, {}).get(name)
        return entry if isinstance(entry, Entry) else None

    def read_secrets(self, namespace: str, names: Iterable[str], read: Callable[[], Iterable[Obj]]) -> dict[str, Entry]:
        """Keeps what `read` finds of them, unless a change came while it ran."""
        found, under_way = dict.fromkeys(names, Entry(0)), object()
        with self._lock:
            held = self._secrets.setdefault(namespace, {})
            held.update(dict.fromkeys(found, under_way))
        found |= {name_of(obj): Entry.of(without_large_values(obj)) for obj in read() if name_of(obj) in found}
        with self._lock:
            held.update({name: entry for name, entry in found.items() if held.get(name) is under_way})
        return found

    def verify_everywhere(self) -> dict[Kind, list[str]]:
        """Verifies each kind that is watched everywhere by one listing. Returns the namespaces that have it."""
        verified = {}
        # Most Secrets are in namespaces that have no cluster.
        for kind in [kind for kind, scope in self._watched.copy() if scope is None and kind != SECRET]:
            if kind == CLUSTER or any(kind in held for held in list(self._shelves.values())):
                with suppress(GiveUp):
                    verified[kind] = self._verify_shelves(kind, None)
        return verified

    def _verify_shelves(self, kind: Kind, scope: str | None) -> list[str]:
        namespaces = [scope] if scope else list(self._shelves)
        held = ((namespace, self._shelves.get(namespace, {}).get(kind)) for namespace in namespaces)
        shelves = [(namespace, shelf, dict(shelf.entries)) for namespace, shelf in held if shelf and shelf.filled]
        found: dict[str, dict[str, int]] = defaultdict(dict)
        for obj in self.kube.each(kind, scope, metadata_only=True):
            found[text(obj, "metadata", "namespace")][name_of(obj)] = version_of(obj)
        with self._lock:
            for namespace, shelf, before in shelves:
                listed = found.get(namespace, {})
                # What the watch has changed meanwhile may be newer than the listing.
                untouched = (name for name in {*listed, *before} if shelf.entries.get(name) is before.get(name))
                if any(listed.get(name, 0) != before.get(name, Entry(0)).version for name in untouched):
                    self._shelves.get(namespace, {}).pop(kind, None)
        return sorted(found)

    def verify(self, namespace: str, verified: Container[Kind] = ()) -> None:
        """Drops whatever differs from the server's metadata, so that a sweep covers events that were lost."""
        for kind, shelf in list(self._shelves.get(namespace, {}).items()):
            if self.serves(kind, namespace) and shelf.filled and kind not in verified:
                self._verify_shelves(kind, namespace)
        if before_secrets := dict(held := self._secrets.get(namespace, {})):
            outlines = self.kube.each(SECRET, namespace, metadata_only=True)
            listed = {name_of(obj): version_of(obj) for obj in outlines if name_of(obj) in before_secrets}
            named = self.shelf(CLUSTER, namespace).index.naming
            with self._lock:
                for name, entry in before_secrets.items():
                    stale = isinstance(entry, Entry) and entry.version != listed.get(name, 0)
                    if (stale or not named(name)) and held.get(name) is entry:
                        del held[name]


class CachedSource(Source):
    live = complete = True

    def __init__(self, cache: ObjectCache, unwatched: LiveSource) -> None:
        self.namespace, self.unwatched = unwatched.namespace, unwatched
        self._cache, self._memo = cache, Memo()
        self._clusters = cache.shelf(CLUSTER, self.namespace)

    def cluster_names(self) -> list[str]:
        return sorted(self._clusters.entries)

    def cluster(self, name: str) -> Cluster | None:
        def read() -> Cluster | None:
            obj = self._clusters.entries.get(name, Entry(0)).unpacked()
            return Cluster(obj) if obj else None

        return self._memo.once((CLUSTER, name), read)

    def naming(self, secret_name: str) -> Sequence[str]:
        return self._clusters.index.naming(secret_name)

    def secret(self, name: str) -> Secret | None:
        return self._memo.once((SECRET, name), partial(self._read_secret, name))

    def _read_secret(self, name: str) -> Secret | None:
        if (entry := self._cache.held_secret(self.namespace, name)) is None:
            get = partial(self._cache.kube.get, SECRET, self.namespace, name)
            entry = self._cache.read_secrets(self.namespace, [name], lambda: filter(None, [get()]))[name]
        return self.unwatched.as_secret(entry.unpacked())

    def _entries(self, kind: Kind) -> dict[str, Entry] | None:
        """None for a kind that the cache does not serve."""
        if kind == SECRET or not self._cache.serves(kind, self.namespace):
            return None
        return self._cache.shelf(kind, self.namespace).entries.copy()

    def objects(self, kind: Kind) -> list[Obj]:
        def read() -> list[Obj]:
            if (entries := self._entries(kind)) is None:
                return self.unwatched.objects(kind)
            return [obj for _, entry in sorted(entries.items()) if (obj := entry.unpacked())]

        return self._memo.once(kind, read)

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self.unwatched.get(kind, name)

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        return self.unwatched.labelled(kind, key, value)

    def client_pods(self) -> list[ClientPod]:
        return self.unwatched.client_pods()

    def version_now(self, method: str, *arguments: Any) -> Hashable:
        """What `fingerprint` would make of that read, with nothing unpacked."""
        if method == "cluster":
            return self._clusters.entries.get(arguments[0], Entry(0)).version
        if method == "secret":
            entry = self._cache.held_secret(self.namespace, arguments[0])
            return entry.version if entry else None
        if method == "objects" and (entries := self._entries(arguments[0])) is not None:
            return hash(frozenset((name, entry.version) for name, entry in entries.items()))
        return fingerprint(getattr(self, method)(*arguments))

    def not_held(self, secrets: Iterable[str]) -> list[str]:
        return [name for name in secrets if self._cache.held_secret(self.namespace, name) is None]

    def read_secrets_of(self, clusters: Collection[Cluster]) -> None:
        missing = self.not_held({name for cluster in clusters for name in watched_secrets(cluster)})
        if len(missing) >= _LIST_SECRETS_FROM:
            read = partial(self._cache.kube.each, SECRET, self.namespace, fieldSelector=NOT_HELM_RELEASES)
            self._cache.read_secrets(self.namespace, missing, read)


class ConfirmingSource(CachedSource):
    """Reads one cluster's own objects live, and leaves to the cache what would take a listing of the namespace."""

    def __init__(self, cache: ObjectCache, unwatched: LiveSource, cluster_name: str) -> None:
        super().__init__(cache, unwatched)
        self._name = cluster_name

    def cluster(self, name: str) -> Cluster | None:
        return self.unwatched.cluster(name)

    def secret(self, name: str) -> Secret | None:
        return self.unwatched.secret(name)

    def objects(self, kind: Kind) -> list[Obj]:
        cached = super().objects(kind)
        if kind not in (STATEFUL_SET, VOLUME_CLAIM):
            return cached
        others = [obj for obj in cached if text(obj, "metadata", "labels", INSTANCE) != self._name]
        return sorted([*others, *self.labelled(kind, INSTANCE, self._name)], key=name_of)
