"""The host names under which a cluster's members and routers are dialled."""

from .cluster import Cluster, ReplicaSet
from .objects import dig, mapping, text

_MAX_ROUTERS = 200


def member_hosts(cluster: Cluster) -> list[str]:
    """What members dial, as far as the spec settles that."""
    return [host for replica_set, pod in _pods(cluster) if (host := _host(cluster, replica_set, pod))]


def reported_hosts(cluster: Cluster) -> list[str]:
    """What members dial according to the status. Only there does a load balancer's or a node's address show."""
    names = (_reported(cluster, replica_set, pod) for replica_set, pod in _pods(cluster))
    return [_without_port(name) for name in names if name]


def has_unknown_hosts(cluster: Cluster) -> bool:
    return not all(_host(cluster, *member) or _reported(cluster, *member) for member in _pods(cluster))


def entry_hosts(cluster: Cluster) -> list[str]:
    """The way in for clients that do not dial a member's own host."""
    one_service = cluster.enabled("sharding") and not router_services(cluster)
    router = [cluster.host_of(f"{cluster.name}-mongos")] if one_service else []
    return router + [host for shard in cluster.shards for host in shard.horizon_hosts]


def other_hosts(cluster: Cluster) -> list[str]:
    """Hosts that lead to the cluster too, and that the cluster runs without."""
    hosts = [_local_host(cluster, replica_set, pod) for replica_set, pod in _pods(cluster)]
    hosts += map(cluster.host_of, router_services(cluster))
    if cluster.enabled("sharding") and cluster.enabled("multiCluster"):
        hosts += map(cluster.multi_cluster_host_of, router_services(cluster) or [f"{cluster.name}-mongos"])
    return hosts


def _pods(cluster: Cluster) -> list[tuple[ReplicaSet, str]]:
    return [(replica_set, pod) for replica_set in cluster.replica_sets for pod in cluster.pods(replica_set)]


def _host(cluster: Cluster, replica_set: ReplicaSet, pod: str) -> str:
    mode, exposed = text(cluster.spec, "clusterServiceDNSMode"), dig(replica_set.spec, "expose", "enabled") is True
    if override := text(replica_set.spec, "replsetOverrides", pod, "host"):
        return _without_port(override)
    if mode == "ServiceMesh":
        return cluster.host_of(pod)
    if exposed and cluster.enabled("multiCluster"):
        return cluster.multi_cluster_host_of(pod)
    return "" if exposed and mode == "External" else _local_host(cluster, replica_set, pod)


def _reported(cluster: Cluster, replica_set: ReplicaSet, pod: str) -> str:
    return text(cluster.obj, "status", "replsets", replica_set.name, "members", pod, "name")


def _local_host(cluster: Cluster, replica_set: ReplicaSet, pod: str) -> str:
    return cluster.host_of(f"{pod}.{cluster.name}-{replica_set.name}")


def router_services(cluster: Cluster) -> list[str]:
    """The Services of single mongos pods, which take the place of the common one."""
    mongos = mapping(cluster.spec, "sharding", "mongos")
    size = mongos.get("size")
    if not (cluster.enabled("sharding") and dig(mongos, "expose", "servicePerPod") is True and isinstance(size, int)):
        return []
    return [f"{cluster.name}-mongos-{index}" for index in range(min(size, _MAX_ROUTERS))]


def _without_port(address: str) -> str:
    return (address.rpartition(":")[0] or address).strip("[]").lower()
