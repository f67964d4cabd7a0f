"""Reads from the cache what it serves, and the rest live."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from psmdb_reconciler.model.source import Source
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET, STATEFUL_SET, VOLUME_CLAIM, Kind
from psmdb_reconciler.psmdb.objects import INSTANCE, Obj, name_of, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.reads.cache import Entry, ObjectCache
from psmdb_reconciler.reads.live import NOT_HELM_RELEASES, LiveSource, Memo, fingerprint

# Below this, a request for each costs less than a listing that holds other Secrets too.
_LIST_SECRETS_FROM = 40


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
