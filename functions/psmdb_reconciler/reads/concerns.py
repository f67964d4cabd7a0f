"""Which clusters a changed object concerns: the one answer for the watches and for events from a bus."""

from collections.abc import Collection, Mapping

from psmdb_reconciler.psmdb.objects import BACKUP, CLUSTER, RESTORE, SECRET, STATEFUL_SET, VOLUME_CLAIM, Kind, Obj, text
from psmdb_reconciler.suppliers import parse_supplier


def concerned(clusters: Mapping[str, Collection[str]], kind: Kind, name: str, obj: Obj | None = None) -> list[str]:
    """`clusters` has the Secrets that each names.

    An event from a bus has only the name, which does not say whom a supplier, a backup or a restore serves.
    """
    if kind == CLUSTER:
        return [name]
    if kind == STATEFUL_SET:
        return [cluster for cluster in clusters if name.startswith(cluster + "-")]
    if kind == VOLUME_CLAIM:
        return [cluster for cluster in clusters if f"-{cluster}-" in name]
    if kind != SECRET:
        if obj is None:
            return list(clusters)
        if kind in (BACKUP, RESTORE):
            return [cluster for cluster in clusters if cluster == text(obj, "spec", "clusterName")]
        name = parse_supplier(kind, obj).target
    return [cluster for cluster, secrets in clusters.items() if name in secrets]
