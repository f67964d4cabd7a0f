"""Every Secret that a cluster names, and the keys that the operator reads from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.objects import Obj, dig, is_name, items, mapping, text
from psmdb_reconciler.psmdb.users import CORE_KEYS
from psmdb_reconciler.psmdb.versions import NEWEST, Feature, Versions

TLS_KEYS = ("ca.crt", "tls.crt", "tls.key")
ENCRYPTION_KEY = "encryption-key"
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_STORAGE_KEYS = {
    "s3": (_AWS_KEYS,),
    "minio": (_AWS_KEYS,),
    "azure": (("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"),),
    "gcs": (("GCS_CLIENT_EMAIL", "GCS_PRIVATE_KEY"), _AWS_KEYS),
    "oss": (("ALIBABA_ACCESS_KEY_ID", "ALIBABA_ACCESS_KEY_SECRET"), _AWS_KEYS),
}


@dataclass(frozen=True)
class Reference:
    name: str
    field: str
    key_sets: tuple[tuple[str, ...], ...] = ((),)
    """Any one of these sets will do."""
    generated: bool = False
    gate: str = ""
    """The part of the gate that stops the operator from generating it."""
    essential: bool = True
    """Whether the database itself cannot run without it."""

    def missing_keys(self, present: frozenset[str] | set[str]) -> list[str]:
        return min(([key for key in keys if key not in present] for keys in self.key_sets), key=len)


def references(cluster: Cluster, versions: Versions) -> list[Reference]:
    return [reference for reference in _all_references(cluster, versions) if is_name(reference.name)]


def invalid_references(cluster: Cluster, versions: Versions) -> list[Reference]:
    """Those whose name Kubernetes would not accept."""
    return [each for each in _all_references(cluster, versions) if each.name and not is_name(each.name)]


def watched_secrets(cluster: Cluster) -> frozenset[str]:
    """The names of all Secrets that any function may read for this cluster."""
    names = {reference.name for reference in references(cluster, Versions(NEWEST))}
    names |= {cluster.internal_secret, cluster.helm_secret, cluster.encryption_key_secret}
    names |= {cluster.operator_ca_secret, cluster.our_ca_secret, cluster.annotation("pmm-secret")}
    names |= {cluster.ssl_secret + "-old", cluster.ssl_internal_secret + "-old"}
    names |= {user.secret for user in custom_users(cluster)}
    return frozenset(filter(is_name, names))


def _all_references(cluster: Cluster, versions: Versions) -> Iterator[Reference]:
    spec = cluster.spec
    named = mapping(spec, "secrets")
    yield Reference(cluster.users_secret, "secrets.users", (CORE_KEYS,), not cluster.unmanaged, "users")
    if cluster.tls_enabled:
        self_signed = text(spec, "tls", "certManagementPolicy") != "userProvidedOnly"
        yield Reference(cluster.ssl_secret, "secrets.ssl", (TLS_KEYS,), self_signed, "tls")
        yield Reference(cluster.ssl_internal_secret, "secrets.sslInternal", (TLS_KEYS,), generated=True)
    if not (text(named, "vault") and versions.has(Feature.OPTIONAL_ENCRYPTION_KEY)):
        yield Reference(cluster.encryption_key_secret, "secrets.encryptionKey", ((ENCRYPTION_KEY,),), True, "keys")
    yield Reference(cluster.keyfile_secret, "secrets.keyFile", (("mongodb-key",),), generated=True)
    yield Reference(text(named, "vault"), "secrets.vault")
    yield Reference(text(named, "ldapSecret"), "secrets.ldapSecret", (("ca.crt",),), essential=False)
    yield Reference(text(named, "sse"), "secrets.sse", (("KMS_KEY_ID",), ("SSE_CUSTOMER_KEY",)), essential=False)
    if cluster.uses_vault:
        yield Reference(text(spec, "vault", "tlsSecret"), "vault.tlsSecret", (("ca.crt",),))
        token_secret = text(spec, "vault", "syncUsers", "tokenSecret")
        yield Reference(token_secret, "vault.syncUsers.tokenSecret", (("token",),))
    for index, user in enumerate(items(spec, "users")):
        key = text(user, "passwordSecretRef", "key") or "password"
        name = text(user, "passwordSecretRef", "name")
        yield Reference(name, f"users[{index}].passwordSecretRef", ((key,),), essential=False)
    if cluster.enabled("backup"):
        for name, storage in mapping(spec, "backup", "storages").items():
            yield from _storage_references(f"backup.storages.{name}", mapping(storage))
    for pull_secret in items(spec, "imagePullSecrets"):
        yield Reference(text(pull_secret, "name"), "imagePullSecrets", essential=False)
    for replica_set in cluster.replica_sets:
        yield from _sidecar_references(replica_set.name, replica_set.spec)
    if cluster.enabled("sharding"):
        yield from _sidecar_references("mongos", mapping(spec, "sharding", "mongos"))


def _storage_references(field: str, storage: Obj) -> Iterator[Reference]:
    for provider, key_sets in _STORAGE_KEYS.items():
        name = text(storage, provider, "credentialsSecret")
        yield Reference(name, f"{field}.{provider}.credentialsSecret", key_sets, essential=False)
    bundle = mapping(storage, "minio", "caBundle")
    bundle_key = text(bundle, "key") or "ca.crt"
    yield Reference(text(bundle, "name"), f"{field}.minio.caBundle", ((bundle_key,),), essential=False)
    name = text(storage, "oss", "serverSideEncryption", "secretName")
    yield Reference(name, f"{field}.oss.serverSideEncryption", (("SSE_CUSTOMER_KEY",),), essential=False)


def _sidecar_references(component: str, spec: Obj) -> Iterator[Reference]:
    selectors = [dig(volume, "secret") for volume in items(spec, "sidecarVolumes")]
    for sidecar in items(spec, "sidecars"):
        selectors += [dig(variable, "valueFrom", "secretKeyRef") for variable in items(sidecar, "env")]
        selectors += [dig(source, "secretRef") for source in items(sidecar, "envFrom")]
    for selector in selectors:
        if dig(selector, "optional") is not True:
            keys = (text(selector, "key"),) if text(selector, "key") else ()
            name = text(selector, "name") or text(selector, "secretName")
            yield Reference(name, f"sidecars of {component}", (keys,))
