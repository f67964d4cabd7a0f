"""An index for each namespace, kept in memory so that a change costs no API call to route."""

import threading
from collections.abc import Iterable, Sequence
from sys import intern

from psmdb_reconciler.model.secret_index import SecretIndex
from psmdb_reconciler.psmdb.claims import claims
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.psmdb.objects import Obj, name_of, text
from psmdb_reconciler.psmdb.references import named_secrets


class ClusterIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._named: dict[str, SecretIndex] = {}
        self._claimed: dict[tuple[str, str], tuple[str, ...]] = {}

    def replace(self, namespace: str | None, clusters: Iterable[Cluster]) -> None:
        listed = ClusterIndex()
        for cluster in clusters:
            listed._put(cluster, deleted=False)
        with self._lock:
            others = {name for name in self._named if namespace not in (None, name)}
            self._named = {name: self._named[name] for name in others} | listed._named
            self._claimed = {key: names for key, names in self._claimed.items() if key[0] in others} | listed._claimed

    def update(self, cluster: Cluster, *, deleted: bool) -> list[str]:
        """Returns the cluster, and any with which it began or ceased to share a Secret that both claim."""
        with self._lock:
            moved = self._put(cluster, deleted=deleted)
            index = self._named.get(cluster.namespace, SecretIndex())
            naming = ((name, secret) for secret in sorted(moved) for name in index.naming(secret))
            peers = [name for name, secret in naming if secret in self._claimed[cluster.namespace, name]]
        return list(dict.fromkeys([cluster.name, *peers]))

    def _put(self, cluster: Cluster, *, deleted: bool) -> set[str]:
        """Returns the Secrets that it began or ceased to claim."""
        key, index = (cluster.namespace, cluster.name), self._named.setdefault(cluster.namespace, SecretIndex())
        before = self._claimed.pop(key, ())
        index.put(cluster.name, () if deleted else named_secrets(cluster))
        if not deleted:
            self._claimed[key] = tuple({intern(name) for name, _ in claims(cluster)})
        elif not index.secrets_of:
            del self._named[cluster.namespace]
        return set(before).symmetric_difference(self._claimed.get(key, ()))

    def concerned(self, kind: Kind, obj: Obj) -> Sequence[str]:
        index = self._named.get(text(obj, "metadata", "namespace"))
        return index.concerned(kind, name_of(obj), obj) if index else ()

    def names(self) -> dict[str, list[str]]:
        with self._lock:
            return {namespace: list(index.secrets_of) for namespace, index in self._named.items()}
