"""The StatefulSets that the operator wants for a cluster."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from tests.simulation.world.names import (
    BACKUP,
    CLUSTER,
    CLUSTER_ADMIN,
    CLUSTER_MONITOR,
    INTERNAL,
    KEY,
    OPERATOR,
    PMM_TOKEN,
    SSL,
    SSL_INTERNAL,
)

COMPONENT, REPLICA_SET = "app.kubernetes.io/component", "app.kubernetes.io/replset"
LABELS = {
    "app.kubernetes.io/managed-by": OPERATOR,
    "app.kubernetes.io/instance": CLUSTER,
    "app.kubernetes.io/name": "percona-server-mongodb",
    "app.kubernetes.io/part-of": "percona-server-mongodb",
}
# The field of a replica set's spec, what it adds to names, and its component label.
_EXTRA_MEMBERS = (
    ("hidden", "-hidden", "hidden"),
    ("nonvoting", "-nv", "nonVoting"),
    ("arbiter", "-arbiter", "arbiter"),
)
SIDECAR_VARIABLES = {
    "backup-agent": {
        "PBM_AGENT_MONGODB_USERNAME": f"{BACKUP}_USER_ESCAPED",
        "PBM_AGENT_MONGODB_PASSWORD": f"{BACKUP}_PASSWORD_ESCAPED",
    },
    "pmm-client": {
        "DB_USER": f"{CLUSTER_MONITOR}_USER",
        "DB_PASSWORD": f"{CLUSTER_MONITOR}_PASSWORD",
        "PMM_AGENT_SERVER_PASSWORD": PMM_TOKEN,
    },
    "logrotate": {
        "MONGODB_USER": f"{CLUSTER_ADMIN}_USER_ESCAPED",
        "MONGODB_PASSWORD": f"{CLUSTER_ADMIN}_PASSWORD_ESCAPED",
    },
}


class Group(NamedTuple):
    """The members that share a StatefulSet."""

    replica_set: str
    suffix: str
    component: str
    size: int

    @property
    def name(self):
        return f"{CLUSTER}-{self.replica_set}{self.suffix}"


def groups_of(site):
    groups = []
    for spec in site.spec("replsets"):
        groups.append(Group(spec["name"], "", "mongod", spec["size"]))
        for field, suffix, component in _EXTRA_MEMBERS:
            if spec.get(field, {}).get("enabled"):
                groups.append(Group(spec["name"], suffix, component, spec[field]["size"]))
    if site.spec("sharding", "enabled"):
        groups.append(Group("cfg", "", "cfg", site.spec("sharding", "configsvrReplSet", "size")))
    return groups


@lru_cache(256)
def _go_hash(entries):
    printed = " ".join(f"{key}:[{' '.join(map(str, value))}]" for key, value in entries)
    return hashlib.md5(f"map[{printed}]\n".encode(), usedforsecurity=False).hexdigest()


def sidecars_wanted(site):
    wanted = {
        "backup-agent": site.spec("backup", "enabled"),
        "pmm-client": site.spec("pmm", "enabled") and (site.data(INTERNAL) or {}).get(PMM_TOKEN),
        "logrotate": site.spec("logcollector", "enabled"),
    }
    return [name for name, enabled in wanted.items() if enabled]


def _sidecar(name):
    variables = SIDECAR_VARIABLES[name].items()
    env = [{"name": name, "valueFrom": {"secretKeyRef": {"name": INTERNAL, "key": key}}} for name, key in variables]
    return {"name": name, "image": name, "env": env}


def stateful_set_spec(site, group):
    labels = LABELS | {REPLICA_SET: group.replica_set, COMPONENT: group.component}
    hashes = {
        f"percona.com/{annotation}": _go_hash(tuple(sorted(data.items()))) if (data := site.data(name)) else ""
        for annotation, name in (("ssl-hash", SSL), ("ssl-internal-hash", SSL_INTERNAL))
    }
    sidecars = [] if group.component == "arbiter" else sidecars_wanted(site)
    pod = {
        "containers": [{"name": f"mongod{group.suffix}", "image": "mongod"}, *map(_sidecar, sidecars)],
        "volumes": [{"name": name, "secret": {"secretName": name}} for name in (KEY, SSL, SSL_INTERNAL, INTERNAL)],
    }
    return {
        "replicas": 0 if site.spec("pause") else group.size,
        "selector": {"matchLabels": labels},
        "updateStrategy": {"type": "OnDelete"},
        "template": {"metadata": {"labels": labels, "annotations": hashes}, "spec": pod},
    }
