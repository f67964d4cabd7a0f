"""The host names under which a cluster's members and routers are dialled."""

from psmdb_reconciler.psmdb.cluster import Cluster, ReplicaSet
from psmdb_reconciler.psmdb.objects import dig, mapping, text

_MAX_ROUTERS = 200


def member_hosts(cluster: Cluster) -> list[str]:
    """Where the spec settles what members dial."""
    return [host for each in cluster.replica_sets for pod in cluster.pods(each) if (host := _host(cluster, each, pod))]


def reported_hosts(cluster: Cluster) -> list[str]:
    """What members dial according to the status. Only there does a load balancer's or a node's address show."""
    names = (_reported(cluster, each, pod) for each in cluster.replica_sets for pod in cluster.pods(each))
    return [_without_port(name) for name in names if name]


def has_unknown_hosts(cluster: Cluster) -> bool:
    return any(
        not (_host(cluster, each, pod) or _reported(cluster, each, pod))
        for each in cluster.replica_sets
        for pod in cluster.pods(each)
    )


def entry_hosts(cluster: Cluster) -> list[str]:
    """The way in for clients that do not dial a member's own host."""
    one_service = cluster.enabled("sharding") and not _routers(cluster)
    router = [f"{cluster.name}-mongos.{cluster.namespace}.{cluster.dns_suffix}"] if one_service else []
    return router + [host for shard in cluster.shards for host in shard.horizon_hosts]


def other_hosts(cluster: Cluster) -> list[str]:
    """They lead to the cluster too, but it runs without them."""
    hosts = [_local_host(cluster, each, pod) for each in cluster.replica_sets for pod in cluster.pods(each)]
    hosts += [f"{router}.{cluster.namespace}.{cluster.dns_suffix}" for router in _routers(cluster)]
    if cluster.enabled("sharding") and cluster.enabled("multiCluster"):
        services = _routers(cluster) or [f"{cluster.name}-mongos"]
        hosts += [f"{service}.{cluster.namespace}.{cluster.multi_cluster_suffix}" for service in services]
    return hosts


def _host(cluster: Cluster, replica_set: ReplicaSet, pod: str) -> str:
    mode, exposed = text(cluster.spec, "clusterServiceDNSMode"), dig(replica_set.spec, "expose", "enabled") is True
    if override := text(replica_set.spec, "replsetOverrides", pod, "host"):
        return _without_port(override)
    if mode == "ServiceMesh":
        return f"{pod}.{cluster.namespace}.{cluster.dns_suffix}"
    if exposed and cluster.enabled("multiCluster"):
        return f"{pod}.{cluster.namespace}.{cluster.multi_cluster_suffix}"
    return "" if exposed and mode == "External" else _local_host(cluster, replica_set, pod)


def _reported(cluster: Cluster, replica_set: ReplicaSet, pod: str) -> str:
    return text(cluster.obj, "status", "replsets", replica_set.name, "members", pod, "name")


def _local_host(cluster: Cluster, replica_set: ReplicaSet, pod: str) -> str:
    return f"{pod}.{cluster.name}-{replica_set.name}.{cluster.namespace}.{cluster.dns_suffix}"


def _routers(cluster: Cluster) -> list[str]:
    """The Services of single mongos pods, which take the place of the common one."""
    mongos = mapping(cluster.spec, "sharding", "mongos")
    size = mongos.get("size")
    if not (cluster.enabled("sharding") and dig(mongos, "expose", "servicePerPod") is True and isinstance(size, int)):
        return []
    return [f"{cluster.name}-mongos-{index}" for index in range(min(size, _MAX_ROUTERS))]


def _without_port(address: str) -> str:
    return (address.rpartition(":")[0] or address).strip("[]").lower()
