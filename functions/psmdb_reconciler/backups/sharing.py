"""Two clusters that write to one bucket and prefix. The paths of oplog chunks name only the replica set."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from ..model.buckets import ListBackups, ReadHosts
from ..model.checks import Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, warning
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup
from ..psmdb.buckets import Bucket, address_of, host_of
from ..psmdb.cluster import Cluster
from ..psmdb.objects import is_name
from ..psmdb.storage import Storage, storages

_MOST_STRANGERS_READ = 2


def began_at(name_in_storage: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(name_in_storage, "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC)
    return None


def shared_path(cluster: Cluster, storage: Storage, other: str) -> Finding:
    message = f"{storage.field} names the same bucket and prefix as {other}."
    advice = "Give each cluster a prefix of its own. To restore another's backup, use a backupSource."
    return warning(Code.SharedBackupPath, cluster.ref, message, advice).at(storage.field)


def written_paths(cluster: Cluster) -> dict[str, Storage]:
    """By a name that is the same in any namespace for one path, and differs wherever two paths may be two."""
    # The sites of one cluster share their storage, as they must.
    if not cluster.enabled("backup") or cluster.unmanaged:
        return {}
    return {_scoped(cluster, storage): storage for storage in storages(cluster) if storage.place[0]}


def _scoped(cluster: Cluster, storage: Storage) -> str:
    host = host_of(storage).partition(":")[0]
    if storage.provider == "azure" and not host:
        return f"{address_of(storage)} {cluster.namespace}/{storage.secret}"  # The account is in that Secret.
    is_a_local_service = host and "." not in host
    return f"{address_of(storage)} {cluster.namespace}" if is_a_local_service else address_of(storage)


def path_shared(snapshot: Snapshot) -> Outcomes:
    """Among the neighbours that use the same Secret. doctor compares all the clusters that it looks at."""
    cluster = snapshot.cluster
    for path, storage in written_paths(cluster).items():
        neighbours = snapshot.view.clusters_naming(storage.secret) if storage.secret else []
        if other := next((one for one in neighbours if one.name != cluster.name and path in written_paths(one)), None):
            yield shared_path(cluster, storage, f"cluster {other.namespace}/{other.name}")


def other_writers(snapshot: Snapshot, backup: Backup, bucket: Bucket) -> Iterator[Finding]:
    """A backup names the members that took it. Those from before this cluster was made may be its own past."""
    cluster, since = snapshot.cluster, snapshot.cluster.created_at
    if since is None or cluster.spans_sites:
        return
    if isinstance(inventory := snapshot.answers.need(ListBackups(bucket)), Unreachable):
        return
    ours = {known.name_in_storage for known in snapshot.backups}
    strangers = [name for name in inventory.backups if name not in ours and (began_at(name) or since) > since]
    for name in reversed(strangers[-_MOST_STRANGERS_READ:]):
        hosts = snapshot.answers.need(ReadHosts(bucket, name))
        if not isinstance(hosts, Unreachable) and (pod := _foreign_pod(cluster, hosts)):
            message = f"Beside backup {backup.name} lies {name}, which another cluster's pod {pod} took."
            advice = "Give each cluster a prefix of its own."
            yield warning(Code.SharedBackupPath, cluster.ref, message, advice)
            return


def _foreign_pod(cluster: Cluster, hosts: tuple[str, ...]) -> str:
    """NAMESPACE/POD, or "" where any host may be ours. Only a Service's host name tells."""
    pods = []
    for labels in (host.partition(":")[0].split(".") for host in hosts):
        if "svc" not in labels[2:]:
            return ""
        pod, namespace = labels[0], labels[labels.index("svc", 2) - 1]
        stems = tuple(f"{cluster.name}-{name}-" for name in cluster.replica_set_names)
        if (namespace == cluster.namespace and pod.startswith(stems)) or not (is_name(pod) and is_name(namespace)):
            return ""
        pods.append(f"{namespace}/{pod}")
    return min(pods, default="")
