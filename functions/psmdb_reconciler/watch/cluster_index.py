"""The Secret names of every cluster, kept in memory so that a change costs no API call to route."""

import threading
from collections.abc import Iterable
from sys import intern
from typing import NamedTuple

from psmdb_reconciler.psmdb.claims import claims
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import Kind, Obj, name_of, text
from psmdb_reconciler.psmdb.references import named_secrets
from psmdb_reconciler.reads.concerns import concerned


class SecretNames(NamedTuple):
    named: tuple[str, ...]
    claimed: tuple[str, ...]

    @classmethod
    def of(cls, cluster: Cluster) -> "SecretNames":
        return cls(tuple(map(intern, named_secrets(cluster))), tuple({intern(name) for name, _ in claims(cluster)}))


class ClusterIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[str, dict[str, SecretNames]] = {}

    def replace(self, namespace: str | None, clusters: Iterable[Cluster]) -> None:
        listed: dict[str, dict[str, SecretNames]] = {}
        for cluster in clusters:
            listed.setdefault(cluster.namespace, {})[cluster.name] = SecretNames.of(cluster)
        with self._lock:
            self._entries = self._entries | {namespace: listed.get(namespace, {})} if namespace else listed

    def update(self, cluster: Cluster, *, deleted: bool) -> list[str]:
        """Returns the cluster, and any with which it began or ceased to share a Secret."""
        after = None if deleted else SecretNames.of(cluster)
        with self._lock:
            entries = self._entries.setdefault(cluster.namespace, {})
            before = entries.pop(cluster.name, None)
            moved = set(before.claimed if before else ()) ^ set(after.claimed if after else ())
            peers = [name for name, entry in entries.items() if not moved.isdisjoint(entry.claimed)] if moved else []
            if after:
                entries[cluster.name] = after
            elif not entries:
                del self._entries[cluster.namespace]
        return [cluster.name, *peers]

    def concerned(self, kind: Kind, obj: Obj) -> list[str]:
        with self._lock:
            entries = self._entries.get(text(obj, "metadata", "namespace"), {})
            named = {name: entry.named for name, entry in entries.items()}
        return concerned(named, kind, name_of(obj), obj)

    def names(self) -> dict[str, list[str]]:
        with self._lock:
            return {namespace: list(entries) for namespace, entries in self._entries.items() if entries}
