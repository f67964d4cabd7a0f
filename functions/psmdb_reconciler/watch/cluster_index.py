"""Which clusters an object concerns, answered from memory."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import RESTORE, SECRET, STATEFUL_SET, Kind, Obj, name_of, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers import parse_supplier


class _Entry(NamedTuple):
    users_secret: str
    secrets: tuple[str, ...]


def _entry(cluster: Cluster) -> _Entry:
    return _Entry(cluster.users_secret, tuple(watched_secrets(cluster)))


class ClusterIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[str, dict[str, _Entry]] = {}

    def replace(self, namespace: str | None, clusters: Iterable[Cluster]) -> None:
        listed: dict[str, dict[str, _Entry]] = {}
        for cluster in clusters:
            listed.setdefault(cluster.namespace, {})[cluster.name] = _entry(cluster)
        with self._lock:
            self._entries = self._entries | {namespace: listed.get(namespace, {})} if namespace else listed

    def update(self, cluster: Cluster, *, deleted: bool) -> list[str]:
        """Returns the cluster, and any with which it began or ceased to share a users Secret."""
        with self._lock:
            entries = self._entries.setdefault(cluster.namespace, {})
            before = entries.pop(cluster.name).users_secret if cluster.name in entries else None
            after = None if deleted else cluster.users_secret
            moved = (before, after) if before != after else ()
            peers = [name for name, entry in entries.items() if entry.users_secret in moved]
            if not deleted:
                entries[cluster.name] = _entry(cluster)
            elif not entries:
                del self._entries[cluster.namespace]
        return [cluster.name, *peers]

    def concerned(self, kind: Kind, obj: Obj) -> list[str]:
        with self._lock:
            entries = dict(self._entries.get(text(obj, "metadata", "namespace"), {}))
        if kind == STATEFUL_SET:
            return [name for name in entries if name_of(obj).startswith(name + "-")]
        if kind == RESTORE:
            return [name for name in entries if name == text(obj, "spec", "clusterName")]
        supplier = None if kind == SECRET else parse_supplier(kind, obj)
        secret = supplier.target if supplier else name_of(obj)
        return [name for name, entry in entries.items() if secret in entry.secrets]

    def names(self) -> dict[str, list[str]]:
        with self._lock:
            return {namespace: list(entries) for namespace, entries in self._entries.items() if entries}
