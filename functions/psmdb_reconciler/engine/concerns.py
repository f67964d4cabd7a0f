"""Which clusters a changed object concerns: the one answer for the watches and for events from a bus."""

from collections.abc import Mapping
from typing import NamedTuple

from psmdb_reconciler.psmdb.claims import claims
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import BACKUP, CLUSTER, RESTORE, SECRET, STATEFUL_SET, Kind, Obj, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers import parse_supplier


class SecretNames(NamedTuple):
    """All that routing needs to know of a cluster."""

    watched: tuple[str, ...]
    claimed: tuple[str, ...]

    @classmethod
    def of(cls, cluster: Cluster) -> "SecretNames":
        return cls(tuple(watched_secrets(cluster)), tuple({name for name, _ in claims(cluster)}))


def concerned(clusters: Mapping[str, SecretNames], kind: Kind, name: str, obj: Obj | None = None) -> list[str]:
    """An event from a bus has only the name, which does not say whom a supplier, a backup or a restore serves."""
    if kind == CLUSTER:
        return [name]
    if kind == STATEFUL_SET:
        return [cluster for cluster in clusters if name.startswith(cluster + "-")]
    if kind != SECRET:
        if obj is None:
            return list(clusters)
        if kind in (BACKUP, RESTORE):
            return [cluster for cluster in clusters if cluster == text(obj, "spec", "clusterName")]
        name = parse_supplier(kind, obj).target
    return [cluster for cluster, secrets in clusters.items() if name in secrets.watched]
