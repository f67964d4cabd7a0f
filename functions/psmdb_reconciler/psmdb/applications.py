"""The applications that a cluster's annotation declares, and the way by which a client reaches the cluster."""

import re
from typing import NamedTuple

from .cluster import ROUTERS, Cluster, ReplicaSet
from .hosts import router_services
from .objects import dig, mapping, text

MOST_APPLICATIONS = 20
_ENTRY = re.compile(r"([a-z0-9](?:[-a-z0-9]{0,38}[a-z0-9])?)=([\w.@-]{1,63})\+([\w.@-]{1,63})", re.ASCII)
# A driver learns the other members from any one, so a larger replica set needs no other URI.
_SEEDS = 3


class Application(NamedTuple):
    name: str
    users: tuple[str, str]


def parse_applications(value: str) -> tuple[Application, ...]:
    """Empty where any part is malformed, or a name or a user stands twice."""
    found = []
    for entry in re.sub(r" *([=+]) *", r"\1", value).replace(",", " ").split():
        if (parts := _ENTRY.fullmatch(entry)) is None:
            return ()
        found.append(Application(parts[1], (parts[2], parts[3])))
    names, users = {one.name for one in found}, {user for one in found for user in one.users}
    is_unambiguous = len(names) == len(found) and len(users) == 2 * len(found)
    return tuple(found) if is_unambiguous and len(found) <= MOST_APPLICATIONS else ()


def applications_of(cluster: Cluster) -> tuple[Application, ...]:
    return parse_applications(cluster.annotation("applications"))


def binding_secret(cluster: Cluster, application: str) -> str:
    return f"{cluster.name}-app-{application}"


def certificate_secret(cluster: Cluster, application: str) -> str:
    """Where cert-manager, or the user, puts the application's client certificate."""
    return f"{cluster.name}-appcert-{application}"


def _routers(cluster: Cluster) -> ReplicaSet:
    """mongos is configured in the same form as a replica set."""
    return ReplicaSet(ROUTERS, mapping(cluster.spec, "sharding", "mongos"))


def router_port(cluster: Cluster) -> int:
    routers = _routers(cluster)
    port = routers.spec.get("port")
    if isinstance(port, int) and port > 0 and not dig(routers.configuration, "net", "port"):
        return port
    return routers.port


def seed_hosts(cluster: Cluster) -> list[str]:
    """HOST:PORT of the servers that a client dials first."""
    if cluster.enabled("sharding"):
        services = router_services(cluster) or [f"{cluster.name}-mongos"]
        return [f"{cluster.host_of(service)}:{router_port(cluster)}" for service in services]
    return [member.host for shard in cluster.shards[:1] for member in cluster.members(shard)][:_SEEDS]


def demands_client_certificate(cluster: Cluster) -> bool:
    """The operator gives each server a CA file, so it refuses a TLS client that shows no certificate."""
    servers = [_routers(cluster)] if cluster.enabled("sharding") else cluster.shards[:1]
    waivers = (
        text(server.configuration, "net", section, "allowConnectionsWithoutCertificates").lower()
        for server in servers
        for section in ("tls", "ssl")
    )
    return cluster.tls_enabled and "true" not in waivers
