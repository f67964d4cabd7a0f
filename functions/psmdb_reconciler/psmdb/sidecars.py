"""The operator's sidecars that read a login from the internal Secret, which each does only when it starts."""

from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.pmm import PMM_KEYS
from psmdb_reconciler.psmdb.pods import BACKUP_AGENT, PMM_CLIENT
from psmdb_reconciler.psmdb.users import BACKUP, CLUSTER_MONITOR
from psmdb_reconciler.psmdb.versions import Versions

# Its first process is go-cron or supercronic. Both end on SIGTERM, once a job that runs has finished.
LOGROTATE = "logrotate"
KEYS_READ = {
    BACKUP_AGENT: BACKUP.keys,
    PMM_CLIENT: (*CLUSTER_MONITOR.keys, *PMM_KEYS),
    LOGROTATE: ("MONGODB_CLUSTER_ADMIN_USER", "MONGODB_CLUSTER_ADMIN_PASSWORD"),
}
_FIRST_WITH_LOGROTATE = (1, 21)


def has_logrotate(cluster: Cluster, versions: Versions) -> bool:
    return cluster.enabled("logcollector") and versions.cr >= _FIRST_WITH_LOGROTATE


def has_sidecars(cluster: Cluster, versions: Versions) -> bool:
    return cluster.enabled("backup") or cluster.enabled("pmm") or has_logrotate(cluster, versions)
