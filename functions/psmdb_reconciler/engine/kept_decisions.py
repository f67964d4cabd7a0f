"""Which clusters `run` need not decide again, since nothing that their last decision read has changed."""

import json
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from psmdb_reconciler.engine.results import ClusterResult
from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.snapshot import NamespaceView
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import PREFIX, mapping
from psmdb_reconciler.reads.cached import CachedSource, Reads

# What checks read of a cluster. Should one read more, a sweep still sees the change.
_METADATA = ("uid", "generation", "labels", "finalizers", "deletionTimestamp")
_STATUS = ("state", "message", "observedGeneration", "conditions", "backupVersion", "backupConfigHash")


def gist(cluster: Cluster) -> int:
    """The same for two versions of a cluster that differ in nothing that matters."""
    metadata, status = mapping(cluster.obj, "metadata"), mapping(cluster.obj, "status")
    annotations = {key: value for key, value in cluster.annotations.items() if key.startswith((PREFIX, "percona.com/"))}
    replica_sets = {
        name: [
            mapping(each).get("initialized"),
            {pod: mapping(member).get("name") for pod, member in mapping(each, "members").items()},
        ]
        for name, each in mapping(status, "replsets").items()
    }
    parts = [*map(metadata.get, _METADATA), *map(status.get, _STATUS), annotations, replica_sets]
    return hash(json.dumps(parts, sort_keys=True))


class _Kept(NamedTuple):
    result: ClusterResult
    """Any later pass or failure replaces it."""
    until: datetime
    keys: tuple[tuple[Any, ...], ...]
    versions: tuple[Hashable, ...]


@dataclass
class KeptDecisions:
    """Of one namespace, from sweep to sweep."""

    _installation: object = None
    _common: Reads = field(default_factory=dict)
    _clusters: dict[str, _Kept] = field(default_factory=dict)

    def begin(self, view: NamespaceView, source: CachedSource, names: Collection[str]) -> None:
        try:
            gate: object = view.installation.gate()
        except GiveUp as error:
            gate = str(error)
        installation = gate, view.installation.operator(source.namespace)
        if installation != self._installation or not source.still_holds(self._common.items()):
            self._installation, self._common, self._clusters = installation, {}, {}
        self._clusters = {name: self._clusters[name] for name in names if name in self._clusters}

    def holds(self, name: str, result: ClusterResult | None, source: CachedSource, now: datetime) -> bool:
        kept = self._clusters.get(name)
        if kept is None or kept.result is not result or now >= kept.until:
            return False
        return source.still_holds(zip(kept.keys, kept.versions, strict=True))

    def keep(self, name: str, result: ClusterResult, source: CachedSource, times: Iterable[datetime]) -> None:
        # An older version stands, so that the decisions that rest on it are dropped in the next sweep.
        self._common = source.common_reads | self._common
        self._clusters[name] = _Kept(result, min(times), tuple(source.own_reads), tuple(source.own_reads.values()))
