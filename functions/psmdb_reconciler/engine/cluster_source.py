"""Live reads for a pass over one cluster, which fetch no other cluster whole unless it shares a Secret."""

from psmdb_reconciler.engine.source import LiveSource
from psmdb_reconciler.model.state import read_state
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import CLUSTER, is_name
from psmdb_reconciler.psmdb.references import named_secrets

_LIST_WHOLE_FROM = 5
_LONGEST_LABEL = 63


class ClusterSource(LiveSource):
    def cluster(self, name: str) -> Cluster | None:
        def read() -> Cluster | None:
            # A listing, since the Roles grant no get.
            found = self._kube.each(CLUSTER, self.namespace, fieldSelector=f"metadata.name={name}")
            return next(map(Cluster, found), None)

        if CLUSTER in self._memo.results or not is_name(name):
            return super().cluster(name)
        cluster: Cluster | None = self._memo.once((CLUSTER, name), read)
        return cluster

    def secret_names(self) -> dict[str, frozenset[str]]:
        listed = self._memo.once("metadata", lambda: list(self._kube.each(CLUSTER, self.namespace, metadata_only=True)))
        recorded = {(outline := Cluster(obj)).name: _recorded_names(outline) for obj in listed}
        if sum(names is None for names in recorded.values()) >= _LIST_WHOLE_FROM:
            return super().secret_names()
        found = {name: names for name, names in recorded.items() if names is not None}
        unknown = filter(None, map(self.cluster, recorded.keys() - found.keys()))
        return found | {cluster.name: named_secrets(cluster) for cluster in unknown}

    def selector(self, key: str, value: str | None) -> str:
        return f"{key}={value}" if value and len(value) <= _LONGEST_LABEL else key


def _recorded_names(outline: Cluster) -> frozenset[str] | None:
    """The defaults and the annotations show in the metadata. secret-wait records what the spec adds."""
    state = read_state(outline, "secret-wait")
    if state is None or state.names is None or state.names.generation != outline.generation:
        return None
    return named_secrets(outline).union(state.names.secrets)
