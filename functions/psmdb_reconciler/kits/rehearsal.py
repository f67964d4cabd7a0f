"""unseal --as: a second cluster, beside the first, that restores its backup and can change nothing of it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from ..model.errors import GiveUp
from ..psmdb.cluster import Cluster
from ..psmdb.custom_users import custom_users
from ..psmdb.keys import uses_vault
from ..psmdb.objects import PREFIX, Obj, items, mapping, text
from ..psmdb.secret import encode
from ..psmdb.storage import RESYNCING
from ..psmdb.versions import Feature, Versions, parse_version
from .comeback import Comeback, Source, new_secret, restore_of
from .format import Kit

# Only these are copied. Anything else may reach outside the new cluster: a load balancer, a host's disk, a monitor,
# a sidecar, or a member of the first cluster.
_OF_THE_CLUSTER = (
    "crVersion", "image", "imagePullPolicy", "imagePullSecrets", "initImage", "initContainerSecurityContext",
    "platform", "clusterServiceDNSSuffix", "unsafeFlags", "allowUnsafeConfigurations", "users", "roles",
)  # fmt: skip
_OF_MEMBERS = (
    "name", "size", "configuration", "storage", "resources", "affinity", "tolerations", "nodeSelector",
    "podSecurityContext", "containerSecurityContext", "serviceAccountName", "livenessProbe", "readinessProbe",
)  # fmt: skip
_OF_BACKUPS = ("enabled", "image", "resources", "serviceAccountName", "containerSecurityContext", "configuration")
# Each agent needs a main storage that it may write. This one lies in its own container.
_SCRATCH = {"scratch": {"type": "filesystem", "main": True, "filesystem": {"path": "/tmp/pbm-rehearsal"}}}


def check_possible(kits: Sequence[Kit], name: str, *, physical: bool) -> None:
    """The first kit describes the cluster. The source may by now have the Secrets of any."""
    original = kits[0].source
    if name == original.name:
        raise GiveUp(f"--as needs another name than {name}, so that it cannot be taken for the cluster itself")
    if taken := max(_source_secret_like(kit, name) for kit in kits):
        raise GiveUp(f"a cluster called {name} could take the name of the source's Secret {taken}; choose another")
    if physical:
        raise GiveUp("a physical restore writes to its storage, so --as takes only a logical backup")
    if not Versions(parse_version(text(original.spec, "crVersion"))).has(Feature.STANDING_BACKUP_CONFIG):
        raise GiveUp("before crVersion 1.20 a restore makes its source the main storage, and writes to it")
    if any(map(uses_vault, original.replica_sets)):
        raise GiveUp("the cluster keeps its master key in Vault, where a second cluster would write to the same path")


def _source_secret_like(kit: Kit, name: str) -> str:
    """Ours and the operator's begin with their cluster's name, and the cleanup deletes the rehearsal's by name."""
    original, rehearsal = kit.source, Cluster({"metadata": {"name": name}})
    theirs = (*kit.secret_data, original.internal_secret, original.generations_secret)
    return next((one for one in theirs if one.startswith(f"{name}-") or one == rehearsal.internal_secret), "")


def _only(spec: Obj, keys: tuple[str, ...]) -> Obj:
    return {key: deepcopy(spec[key]) for key in keys if key in spec}


def _members(spec: Obj) -> Obj:
    claim = deepcopy(mapping(spec, "volumeSpec", "persistentVolumeClaim"))
    # These would bind, or copy, one particular volume.
    for key in ("volumeName", "selector", "dataSource", "dataSourceRef"):
        claim.pop(key, None)
    return _only(spec, _OF_MEMBERS) | {"volumeSpec": {"persistentVolumeClaim": claim} if claim else {"emptyDir": {}}}


def _spec(original: Cluster) -> Obj:
    spec = _only(original.spec, _OF_THE_CLUSTER) | {
        "upgradeOptions": {"apply": "disabled"},
        "tls": _only(mapping(original.spec, "tls"), ("mode",)),
        "replsets": [_members(shard.spec) for shard in original.shards],
        "backup": _only(mapping(original.spec, "backup"), _OF_BACKUPS) | {"storages": deepcopy(_SCRATCH)},
    }
    if original.enabled("sharding"):
        sharding = mapping(original.spec, "sharding")
        servers, routers = mapping(sharding, "configsvrReplSet"), mapping(sharding, "mongos")
        spec["sharding"] = {
            "enabled": True,
            "configsvrReplSet": _members(servers),
            "mongos": _only(routers, _OF_MEMBERS),
        }
    if any(replica_set.extra_members or replica_set.spec.get("externalNodes") for replica_set in original.replica_sets):
        # Without them a replica set may be smaller than the operator likes.
        spec["unsafeFlags"] = mapping(spec, "unsafeFlags") | {"replsetSize": True}
    return spec


class _Copies:
    """The rehearsal's Secrets, under names of its own, since it may share the first cluster's namespace."""

    def __init__(self, original: Comeback, name: str) -> None:
        self._original, self._name = original, name
        self.secrets: dict[str, Obj] = {}

    def of(self, secret_name: str, *keys: str, called: str = "") -> str:
        """With no keys, all of them."""
        name, source = f"{self._name}-{called or secret_name}", self._original.secrets.get(secret_name, {})
        copy = self.secrets.setdefault(name, new_secret(name, {}) | {"type": text(source, "type") or "Opaque"})
        copy["data"] |= {key: value for key, value in mapping(source, "data").items() if not keys or key in keys}
        return name

    def rename(self, reference: Any, *keys: str) -> None:
        if text(reference, "name") in self._original.secrets:
            reference["name"] = self.of(reference["name"], *keys)


def rehearsal_of(kit: Kit, whole: Comeback, source: Source, name: str) -> Comeback:
    """`whole` is what would bring the cluster itself back."""
    original, copies, spec = kit.source, _Copies(whole, name), _spec(kit.source)
    logins = [key for key in mapping(whole.secrets.get(original.users_secret), "data") if key.startswith("MONGODB_")]
    spec["secrets"] = {"users": copies.of(original.users_secret, *logins, called="users")}
    if ldap := text(original.spec, "secrets", "ldapSecret"):
        spec["secrets"]["ldapSecret"] = copies.of(ldap)
    for pull_secret in items(spec, "imagePullSecrets"):
        copies.rename(pull_secret)
    declared = {text(user, "name"): user for user in reversed(items(spec, "users"))}
    for user in custom_users(original):
        if user.secret in whole.secrets:
            declared[user.name]["passwordSecretRef"] = {"name": copies.of(user.secret, user.key), "key": user.key}
    settings = deepcopy(source.storage.settings)
    if source.storage.secret:
        settings["credentialsSecret"] = f"{name}-source"
        # The copy of a Secret that is called "source" has this name too.
        copies.secrets.setdefault(f"{name}-source", new_secret(f"{name}-source", {}))["data"] |= encode(source.keys)
    if source.storage.sse_keys:
        spec["secrets"]["sse"] = copies.of(text(original.spec, "secrets", "sse"), *source.storage.sse_keys)
    copies.rename(mapping(settings, "caBundle"))
    # While the agents have no storage, the operator would make the source their main one, and write to it. This
    # annotation holds any Restore until a person removes it, once they have their own.
    annotations = {RESYNCING: "true", PREFIX + "after-restore": "recover", PREFIX + "keep-credentials": "false"}
    metadata = {"name": name, "namespace": text(whole.cluster, "metadata", "namespace"), "annotations": annotations}
    return Comeback(
        whole.cluster | {"metadata": metadata, "spec": spec}, copies.secrets, restore_of(name, source, settings)
    )
