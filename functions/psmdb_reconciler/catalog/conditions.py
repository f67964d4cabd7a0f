"""When a check applies, and the kinds that checks name in `also_reads`."""

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb import pods
from psmdb_reconciler.psmdb.kinds import (
    BACKUP,
    CERTIFICATE,
    NAMESPACE,
    POD,
    POLICY,
    POLICY_BINDING,
    RESTORE,
    STATEFUL_SET,
    VOLUME_CLAIM,
)
from psmdb_reconciler.suppliers import SUPPLIER_KINDS

SUPPLIERS = (*SUPPLIER_KINDS, CERTIFICATE)
WORKLOADS = (STATEFUL_SET, VOLUME_CLAIM, POD)
JOBS = (BACKUP, RESTORE)
GATE = (POLICY, POLICY_BINDING, NAMESPACE)


def has_tls(snapshot: Snapshot) -> bool:
    return snapshot.cluster.tls_enabled


def has_sidecars(snapshot: Snapshot) -> bool:
    return pods.has_sidecars(snapshot.cluster, snapshot.versions)


def backs_up(snapshot: Snapshot) -> bool:
    return snapshot.cluster.enabled("backup")
