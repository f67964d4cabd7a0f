"""Where a cluster's data lies."""

import re
from collections.abc import Sequence

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.cluster import ReplicaSet
from psmdb_reconciler.psmdb.keys import encrypted_replica_sets
from psmdb_reconciler.psmdb.kinds import VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import Obj, dig, mapping, name_of


def volumes(snapshot: Snapshot, replica_sets: Sequence[ReplicaSet]) -> list[Obj]:
    """The members' volume claims. A StatefulSet stands for a hostPath or an emptyDir."""
    cluster, found = snapshot.cluster, []
    for replica_set in replica_sets:
        workload = f"{cluster.name}-{replica_set.name}"
        pattern = re.compile(rf"mongod-data-{re.escape(workload)}-(hidden-|nv-)?\d+")
        found += [claim for claim in snapshot.source.objects(VOLUME_CLAIM) if pattern.fullmatch(name_of(claim))]
        if {"hostPath", "emptyDir"} & mapping(replica_set.spec, "volumeSpec").keys():
            found += [stateful_set for stateful_set in snapshot.stateful_sets if name_of(stateful_set) == workload]
    return [volume for volume in found if not dig(volume, "metadata", "deletionTimestamp")]


def encrypted_volumes(snapshot: Snapshot) -> list[Obj]:
    return volumes(snapshot, encrypted_replica_sets(snapshot.cluster))
