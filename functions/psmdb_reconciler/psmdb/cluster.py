"""The custom resource, with the defaults that the operator applies in memory."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import yaml

from . import objects
from .kinds import CLUSTER
from .objects import Obj, controller_of, created_at, dig, is_name, items, latest_time, mapping, name_of, text
from .placeholders import has_placeholder

# A replica set's key for each further kind of member, with the infix in the names of those members' pods.
MEMBER_INFIXES = {"hidden": "hidden", "nonvoting": "nv", "arbiter": "arbiter"}
DEFAULT_USERS_SECRET = "percona-server-mongodb-users"
ROUTERS = "mongos"
_ROTATION_ANNOTATIONS = ("rotate-passwords", "rotate-every", "rotation-window", "rotation-priority")


def _size(spec: Obj, default: int) -> int:
    size = spec.get("size")
    return min(size, 50) if isinstance(size, int) else default


@dataclass(frozen=True)
class ReplicaSet:
    name: str
    spec: Obj = field(repr=False)

    @property
    def size(self) -> int:
        return _size(self.spec, 3)

    @property
    def extra_members(self) -> dict[str, Obj]:
        """The enabled kinds of member that have a StatefulSet of their own, by the infix in their pods' names."""
        enabled = (key for key in MEMBER_INFIXES if dig(self.spec, key, "enabled") is True)
        return {MEMBER_INFIXES[key]: self.spec[key] for key in enabled}

    @cached_property
    def configuration(self) -> Obj:
        try:
            # The base loader knows no merge keys, with which a few lines can expand without end.
            return mapping(yaml.load(text(self.spec, "configuration"), yaml.BaseLoader))
        except (yaml.YAMLError, RecursionError):
            return {}

    @property
    def port(self) -> int:
        port = text(self.configuration, "net", "port")
        return int(port) if port.isdecimal() and len(port) < 6 else 27017

    @property
    def name_in_mongodb(self) -> str:
        return text(self.configuration, "replication", "replSetName") or self.name

    @property
    def horizon_hosts(self) -> list[str]:
        if not (declared := mapping(self.spec, "splitHorizons")):
            return []
        overrides = mapping(self.spec, "replsetOverrides")
        horizons = (mapping(declared, pod) | mapping(overrides, pod, "horizons") for pod in {*declared, *overrides})
        hosts = {host.partition(":")[0] for horizon in horizons for host in horizon.values() if isinstance(host, str)}
        return sorted(hosts)


@dataclass(frozen=True)
class Member:
    pod: str
    host: str
    port: int
    overridden: bool


class Cluster:
    def __init__(self, obj: Obj) -> None:
        self.obj = obj
        self.name = name_of(obj)
        self.namespace = text(obj, "metadata", "namespace")
        self.uid = text(obj, "metadata", "uid")
        self.generation = dig(obj, "metadata", "generation")
        self.annotations = mapping(obj, "metadata", "annotations")
        self.terminating = bool(dig(obj, "metadata", "deletionTimestamp"))
        self.spec = mapping(obj, "spec")
        self.state = text(obj, "status", "state")
        self.ready = self.state == "ready"
        self.ref = f"{CLUSTER.name}/{self.name}"

        self.users_secret = self._secret_name("users", DEFAULT_USERS_SECRET)
        self.internal_secret = f"internal-{self.name}-users"
        self.custom_users_secret = f"{self.name}-custom-user-secret"
        self.helm_secret = f"{self.name}-secrets"
        self.ssl_secret = self._secret_name("ssl", f"{self.name}-ssl")
        self.ssl_internal_secret = self._secret_name("sslInternal", f"{self.name}-ssl-internal")
        self.tls_secrets = tuple(dict.fromkeys((self.ssl_secret, self.ssl_internal_secret)))
        self.pbm_secret = self._secret_name("sslPBM", f"{self.name}-pbm")
        self.operator_ca_secret = f"{self.name}-ca-cert"
        self.our_ca_secret = f"{self.name}-reconciler-ca"
        self.issuer_answer_secret = f"{self.name}-reconciler-issuer"
        self.bundle_config_map = f"{self.name}-ca-bundle"
        self.rotation_secret = f"{self.name}-reconciler-rotation"
        self.kept_keys_secret = f"{self.name}-reconciler-key"
        self.generations_secret = f"{self.name}-reconciler-generations"
        self.holders_secret = f"{self.name}-reconciler-holders"
        self.keyfile_secret = self._secret_name("keyFile", f"{self.name}-mongodb-keyfile")
        self.encryption_key_secret = self._secret_name("encryptionKey", f"{self.name}-mongodb-encryption-key")

        unsafe = self.spec.get("allowUnsafeConfigurations") is True
        self.tls_enabled = not unsafe and text(self.spec, "tls", "mode") != "disabled"
        self.backs_up_over_tls = self.tls_enabled and self.enabled("backup")
        self.signs_no_certificates = text(self.spec, "tls", "certManagementPolicy") == "userProvidedOnly"
        self.verifies_hosts = dig(self.spec, "tls", "allowInvalidCertificates") is False
        self.uses_vault = bool(text(self.spec, "vault", "endpointURL"))
        self.paused = self.spec.get("pause") is True
        self.unmanaged = self.spec.get("unmanaged") is True

    def _secret_name(self, key: str, default: str) -> str:
        name = text(self.spec, "secrets", key) or default
        awaits_rendering = not self.uid and has_placeholder(name)
        if is_name(name) or (awaits_rendering and name.isprintable() and not name.startswith("-")):
            return name
        # Any other name could pass for a flag or a line of our output, so the field stands in for it.
        return f"<secrets.{key}>"

    def enabled(self, section: str) -> bool:
        return dig(self.spec, section, "enabled") is True

    def annotation(self, key: str) -> str:
        return text(self.annotations, objects.PREFIX + key).strip()

    @property
    def staged_ssl_secret(self) -> str:
        """Where cert-manager first issues during a change of issuer. Its Certificate has the same name."""
        tag = hashlib.sha256(self.annotation("tls-issuer").encode(errors="replace")).hexdigest()[:6]
        return f"{self.name}-reconciler-ssl-{tag}"

    @property
    def asks_about_rotation(self) -> bool:
        return any(objects.PREFIX + key in self.annotations for key in _ROTATION_ANNOTATIONS)

    @property
    def spans_sites(self) -> bool:
        return self.unmanaged or any(replica_set.spec.get("externalNodes") for replica_set in self.replica_sets)

    @property
    def only_ever_joined(self) -> bool:
        """Unmanaged, and not a former main site, whose own certificates and keyfile are the originals."""
        return self.unmanaged and not any(map(self.has_initialized, self.replica_set_names))

    @property
    def uses_keyfile(self) -> bool:
        """Without a keyfile, members know each other by their certificates."""
        named = bool(text(self.spec, "secrets", "keyFile"))
        return named or not self.tls_enabled or text(self.spec, "tls", "mode") == "allowTLS"

    @property
    def deletes_secrets(self) -> bool:
        finalizers = dig(self.obj, "metadata", "finalizers")
        names = ("percona.com/delete-psmdb-pvc", "delete-psmdb-pvc")
        return isinstance(finalizers, list) and any(name in finalizers for name in names)

    @property
    def created_at(self) -> datetime | None:
        return created_at(self.obj)

    def has_initialized(self, replica_set: str) -> bool:
        """The operator notes this once it has made the system users there."""
        return dig(self.obj, "status", "replsets", replica_set, "initialized") is True

    @property
    def state_changed_at(self) -> datetime | None:
        return latest_time(items(self.obj, "status", "conditions"), "lastTransitionTime")

    @property
    def status_written_at(self) -> datetime | None:
        """Conditions keep the time at which they first appeared, so only the managed fields show this."""
        entries = items(self.obj, "metadata", "managedFields")
        return latest_time([entry for entry in entries if entry.get("subresource") == "status"], "time")

    def host_of(self, service: str) -> str:
        suffix = text(self.spec, "clusterServiceDNSSuffix") or "svc.cluster.local"
        return f"{service}.{self.namespace}.{suffix}"

    def multi_cluster_host_of(self, service: str) -> str:
        suffix = text(self.spec, "multiCluster", "DNSSuffix") or "svc.clusterset.local"
        return f"{service}.{self.namespace}.{suffix}"

    @cached_property
    def shards(self) -> list[ReplicaSet]:
        specs = items(self.spec, "replsets")
        return [ReplicaSet(text(spec, "name") or f"rs{index}", spec) for index, spec in enumerate(specs)]

    @cached_property
    def replica_sets(self) -> list[ReplicaSet]:
        """Every replica set that keeps its own copy of the system users."""
        if not self.enabled("sharding"):
            return self.shards
        return [*self.shards, ReplicaSet("cfg", mapping(self.spec, "sharding", "configsvrReplSet"))]

    @property
    def replica_set_names(self) -> list[str]:
        return [replica_set.name for replica_set in self.replica_sets]

    def pods(self, replica_set: ReplicaSet, *, arbiter: bool = True) -> list[str]:
        stem = f"{self.name}-{replica_set.name}"
        pods = [f"{stem}-{index}" for index in range(replica_set.size)]
        for infix, spec in replica_set.extra_members.items():
            if arbiter or infix != "arbiter":
                pods += [f"{stem}-{infix}-{index}" for index in range(_size(spec, 1))]
        return pods

    @property
    def pods_that_the_operator_skips(self) -> list[str]:
        """It restarts the backup agent after a rotation, but not on a shard's hidden and non-voting members."""
        return [pod for shard in self.shards for pod in self.pods(shard, arbiter=False)[shard.size :]]

    def members(self, replica_set: ReplicaSet, *, extra: bool = False) -> list[Member]:
        """With `extra`, the hidden and the non-voting ones too."""
        service, port = f"{self.name}-{replica_set.name}", replica_set.port
        in_mesh = text(self.spec, "clusterServiceDNSMode") == "ServiceMesh"
        members = []
        for pod in self.pods(replica_set, arbiter=False)[: None if extra else replica_set.size]:
            override = text(replica_set.spec, "replsetOverrides", pod, "host")
            host = override or self.host_of(pod if in_mesh else f"{pod}.{service}")
            members.append(Member(pod, host if ":" in override else f"{host}:{port}", port, bool(override)))
        return members

    def controls(self, obj: Obj) -> bool:
        owner = controller_of(obj)
        return owner.get("kind") == CLUSTER.name and owner.get("name") == self.name

    def has_workload(self, obj: Obj) -> bool:
        """Whether a StatefulSet or a volume claim is this cluster's. A restored claim may lack labels."""
        labels = mapping(obj, "metadata", "labels")
        if self.controls(obj):
            return True
        if labels.get(objects.MANAGED_BY) == objects.OPERATOR and objects.INSTANCE in labels:
            return bool(labels[objects.INSTANCE] == self.name)
        if labels.get(objects.INSTANCE) == self.name and objects.MANAGED_BY not in labels:
            return True
        name = name_of(obj)
        services = {f"{self.name}-{part}" for part in ("cfg", "mongos", *(shard.name for shard in self.shards))}
        return name in services or name.startswith(f"mongod-data-{self.name}-")
