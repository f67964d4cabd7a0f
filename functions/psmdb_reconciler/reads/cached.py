"""Reads from the cache what it serves, and the rest live. It notes what was read, and at which version."""

from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from functools import partial
from sys import intern
from typing import Any

from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.source import Source, with_label
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import CLUSTER, SECRET, Kind, Obj, name_of
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.reads.cache import Entry, ObjectCache, version_of
from psmdb_reconciler.reads.live import NOT_HELM_RELEASES, LiveSource, Memo, side_by_side

# Below this, a request for each costs less than a listing that holds other Secrets too.
_LIST_SECRETS_FROM = 40
Reads = dict[tuple[Any, ...], Hashable]
"""A method of CachedSource with its arguments, and the version of its answer."""


class CachedSource(Source):
    live = True
    complete = True

    def __init__(self, cache: ObjectCache, unwatched: LiveSource) -> None:
        self.namespace, self.unwatched = unwatched.namespace, unwatched
        self._cache, self._memo = cache, Memo()
        self._clusters = cache.shelf(CLUSTER, self.namespace)
        self.own_reads: Reads = {}
        """Of clusters and Secrets, by name."""
        self.common_reads: Reads = {}

    def cluster_names(self) -> list[str]:
        return sorted(self._clusters.entries)

    def cluster(self, name: str) -> Cluster | None:
        def read() -> Cluster | None:
            obj = self._clusters.entries.get(name, Entry(0)).unpacked()
            return Cluster(obj) if obj else None

        cluster: Cluster | None = self._memo.once((CLUSTER, name), read)
        self.own_reads["cluster", name] = version_of(cluster.obj if cluster else None)
        return cluster

    def naming(self, secret_name: str) -> list[str]:
        names = self.own_reads["naming", intern(secret_name)] = self._clusters.naming.get(secret_name, ())
        return list(names)

    def secret(self, name: str) -> Secret | None:
        self.own_reads["secret", intern(name)] = None
        secret: Secret | None = self._memo.once((SECRET, name), partial(self._read_secret, name))
        self.own_reads["secret", name] = version_of(secret.raw if secret else None)
        return secret

    def _read_secret(self, name: str) -> Secret | None:
        if (entry := self._cache.held_secret(self.namespace, name)) is None:
            get = partial(self._cache.kube.get, SECRET, self.namespace, name)
            entry = self._cache.read_secrets(self.namespace, [name], lambda: filter(None, [get()]))[name]
        return Secret.from_api(obj) if (obj := entry.unpacked()) else None

    def objects(self, kind: Kind) -> list[Obj]:
        if kind == SECRET or not self._cache.serves(kind, self.namespace):
            installed = not kind.group or self._cache.kube.serves(kind.group)
            return self._live(("objects", kind), lambda: self.unwatched.objects(kind) if installed else [])

        def read() -> list[Obj]:
            shelf = self._cache.shelf(kind, self.namespace)
            self.common_reads["shelf", kind] = shelf.stamp
            return [obj for _, entry in sorted(shelf.entries.copy().items()) if (obj := entry.unpacked())]

        found: list[Obj] = self._memo.once(kind, read)
        return found

    def get(self, kind: Kind, name: str) -> Obj | None:
        found = self._live(("get", kind, name), lambda: [*filter(None, [self.unwatched.get(kind, name)])])
        return found[0] if found else None

    def selected(self, kind: Kind, selector: str) -> list[Obj]:
        return self._live(("selected", kind, selector), partial(self.unwatched.selected, kind, selector))

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        return with_label(self.selected(kind, self.unwatched.selector(key, value)), key, value)

    def _live(self, key: tuple[Any, ...], read: Callable[[], list[Obj]]) -> list[Obj]:
        try:
            found = read()
        except GiveUp as error:
            self.common_reads[key] = str(error)
            raise
        if key not in self.common_reads:
            self.common_reads[key] = hash(tuple((name_of(obj), version_of(obj)) for obj in found))
        return found

    def still_holds(self, reads: Iterable[tuple[tuple[Any, ...], Hashable]]) -> bool:
        return all(self._version_now(*key) == version for key, version in reads)

    def _version_now(self, method: str, *arguments: Any) -> Hashable:
        match method, arguments[0]:
            case "cluster", name:
                return self._clusters.entries.get(name, Entry(0)).version
            case "naming", name:
                return self._clusters.naming.get(name, ())
            case "secret", name:
                return entry.version if (entry := self._cache.held_secret(self.namespace, name)) else -1
            case "shelf", kind:
                return self._cache.shelf(kind, self.namespace).stamp if self._cache.serves(kind, self.namespace) else -1
        with suppress(GiveUp):
            getattr(self, method)(*arguments)
        return self.common_reads.get((method, *arguments))

    def _not_held(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._cache.held_secret(self.namespace, name) is None]

    def read_ahead(self, secrets: Iterable[str], reads: Iterable[Callable[[Source], object]]) -> None:
        side_by_side(
            [
                *(partial(self.secret, name) for name in self._not_held(secrets)),
                *(partial(each, self) for each in reads),
            ]
        )

    def list_secrets(self, wanted: Collection[str]) -> None:
        if len(missing := self._not_held(wanted)) >= _LIST_SECRETS_FROM:
            read = partial(self._cache.kube.each, SECRET, self.namespace, fieldSelector=NOT_HELM_RELEASES)
            self._cache.read_secrets(self.namespace, missing, read)
