"""The last state of each function that this process saw: for metrics, and in place of annotations when read-only."""

import time
from collections.abc import Container

from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import Obj


class LastResults:
    def __init__(self) -> None:
        self._states: dict[str, dict[str, dict[str, Obj]]] = {}
        self.swept_at = 0.0
        self.failures = 0

    def post(self, cluster: Cluster, function: str, state: Obj) -> None:
        self._states.setdefault(cluster.namespace, {}).setdefault(cluster.name, {})[function] = state

    def state(self, cluster: Cluster, function: str) -> Obj:
        state = self._states.get(cluster.namespace, {}).get(cluster.name, {}).get(function, {})
        return state if state.get("uid") == cluster.uid else {}

    def forget(self, namespace: str, name: str) -> None:
        self._states.get(namespace, {}).pop(name, None)

    def keep_only(self, namespace: str, names: Container[str]) -> None:
        for name in list(self._states.get(namespace, ())):
            if name not in names:
                self.forget(namespace, name)

    def finish_sweep(self, namespaces: Container[str] | None) -> None:
        """`namespaces` are all that hold a cluster, where the sweep saw them all."""
        for namespace in list(self._states):
            if namespaces is not None and namespace not in namespaces:
                self._states.pop(namespace, None)
        self.swept_at = time.time()

    def rows(self) -> list[tuple[str, str, str, Obj]]:
        # Copies, because workers write while a scrape reads.
        return [
            (namespace, name, function, state)
            for namespace, clusters in self._states.copy().items()
            for name, states in clusters.copy().items()
            for function, state in states.copy().items()
        ]
