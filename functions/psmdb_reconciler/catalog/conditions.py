"""When a check applies, and the kinds that checks name in `also_reads`."""

from ..model.snapshot import Snapshot
from ..psmdb import kinds, pods
from ..suppliers import SUPPLIER_KINDS

SUPPLIERS = (*SUPPLIER_KINDS, kinds.CERTIFICATE)
WORKLOADS = (kinds.STATEFUL_SET, kinds.VOLUME_CLAIM, kinds.POD)
JOBS = (kinds.BACKUP, kinds.RESTORE)
GATE = (kinds.POLICY, kinds.POLICY_BINDING, kinds.NAMESPACE)


def has_tls(snapshot: Snapshot) -> bool:
    return snapshot.cluster.tls_enabled


def has_sidecars(snapshot: Snapshot) -> bool:
    return pods.has_sidecars(snapshot.cluster, snapshot.versions)


def backs_up(snapshot: Snapshot) -> bool:
    return snapshot.cluster.enabled("backup")


def has_database(snapshot: Snapshot) -> bool:
    return snapshot.source.live and bool(snapshot.data_evidence)
