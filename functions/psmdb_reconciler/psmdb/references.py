"""Every Secret that a cluster names, the keys that the operator reads from it, and which are the cluster's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from itertools import chain

from .applications import applications_of, binding_secret, certificate_secret
from .cluster import Cluster
from .custom_users import custom_users
from .keys import ENCRYPTION_KEY, KEYFILE_KEY
from .objects import INSTANCE, Obj, is_name, items, mapping, text
from .secret import Secret
from .storage import KMS_KEY_ID, SSE_CUSTOMER_KEY, Storage, credential_key_sets, storages
from .users import CORE_KEYS
from .versions import NEWEST, Feature, Versions

TLS_KEYS = ("ca.crt", "tls.crt", "tls.key")
PBM_KEYS = ("tls.crt", "tls.key")
_OCI_KEYS = ("OCI_TENANCY", "OCI_USER", "OCI_FINGERPRINT", "OCI_PRIVATE_KEY")
# Many checks of one pass ask about the same cluster.
_RECENT = 16


class Use(Enum):
    USERS = "users Secret"
    INTERNAL = "internal Secret"
    TLS = "TLS Secret"
    PBM = "backup agent's TLS Secret"
    """No cluster claims this Secret, since before crVersion 1.24 its name is free for any use."""
    OUR_CA = "CA Secret"
    OPERATOR_CA = "operator's CA Secret"
    KEY = "key Secret"
    KEPT_KEYS = "Secret of kept keys"
    UNCLAIMED = "Secret"
    """A recovery backup, or the Secret that pmm-secret names."""


def claims(cluster: Cluster) -> frozenset[tuple[str, Use]]:
    found = [
        (cluster.users_secret, Use.USERS),
        (cluster.internal_secret, Use.INTERNAL),
        (cluster.encryption_key_secret, Use.KEY),
        (cluster.keyfile_secret, Use.KEY),
        (cluster.kept_keys_secret, Use.KEPT_KEYS),
        (cluster.our_ca_secret, Use.OUR_CA),
        (cluster.operator_ca_secret, Use.OPERATOR_CA),
    ]
    if cluster.tls_enabled:
        found += [(name, Use.TLS) for name in cluster.tls_secrets]
    return frozenset((name, use) for name, use in found if is_name(name))


def internal_secret_of(secret: Secret) -> str:
    """The cluster for which the operator made `secret` as the internal Secret, even if that cluster is gone; or ""."""
    instance = text(secret.labels, INSTANCE)
    return instance if secret.made_by_operator and secret.name == f"internal-{instance}-users" else ""


@dataclass(frozen=True)
class Reference:
    name: str
    field: str
    key_sets: tuple[tuple[str, ...], ...] = ((),)
    """Any one of these sets will do."""
    generated: bool = False
    gate: str = ""
    """The part of the gate that stops the operator from generating the Secret."""
    essential: bool = True
    """Whether the database, or the operator, cannot run without the Secret."""
    needs_keys: bool = True
    from_main_site: bool = False
    """Whether only a copy of the main site's will do."""
    read_by_pods: bool = False
    """Whether the user added the Secret to the pods, which cannot start without it."""
    without: str = ""
    """What happens without the Secret, where that is less than a person would fear."""

    @property
    def is_certificate(self) -> bool:
        return self.field.startswith("secrets.ssl")

    @property
    def needed_to_start(self) -> bool:
        """Whether a member's pod cannot start without the Secret. The keys and the certificates are judged apart."""
        return self.read_by_pods or self.field == "secrets.vault" or self.field.endswith(".caBundle")

    def missing_keys(self, present: frozenset[str] | set[str]) -> list[str]:
        return min(([key for key in keys if key not in present] for keys in self.key_sets), key=len)


@lru_cache(_RECENT)
def references(cluster: Cluster, versions: Versions) -> tuple[Reference, ...]:
    return tuple(reference for reference in _all_references(cluster, versions) if is_name(reference.name))


@lru_cache(_RECENT)
def invalid_references(cluster: Cluster, versions: Versions) -> tuple[Reference, ...]:
    """The references whose name Kubernetes would not accept."""
    named = (reference for reference in _all_references(cluster, versions) if reference.name)
    return tuple(reference for reference in named if not is_name(reference.name))


def needs_pbm_certificate(cluster: Cluster, versions: Versions) -> bool:
    return cluster.backs_up_over_tls and versions.has(Feature.PBM_CERTIFICATE)


@lru_cache(_RECENT)
def watched_secrets(cluster: Cluster) -> frozenset[str]:
    """The names of all Secrets that any function may read for this cluster."""
    names = {reference.name for reference in references(cluster, Versions(NEWEST))}
    names |= {cluster.internal_secret, cluster.helm_secret, cluster.encryption_key_secret, cluster.kept_keys_secret}
    names |= {cluster.operator_ca_secret, cluster.our_ca_secret, cluster.annotation("pmm-secret")}
    names |= {cluster.ssl_secret + "-old", cluster.ssl_internal_secret + "-old"}
    names |= {user.secret for user in custom_users(cluster)}
    if cluster.enabled("backup"):
        names.add(cluster.generations_secret)
    if cluster.backs_up_over_tls:
        names.add(cluster.pbm_secret)
    if cluster.asks_about_rotation or cluster.annotation("rotation") or cluster.annotation("users-source"):
        names.add(cluster.rotation_secret)
    if cluster.annotation("change-issuer"):
        names |= {cluster.staged_ssl_secret, cluster.issuer_answer_secret}
    for application in applications_of(cluster):
        names |= {binding_secret(cluster, application.name), certificate_secret(cluster, application.name)}
    return frozenset(filter(is_name, names))


def named_secrets(cluster: Cluster) -> frozenset[str]:
    """The watched Secrets, and any other that the cluster claims."""
    return watched_secrets(cluster).union(name for name, _ in claims(cluster))


def _all_references(cluster: Cluster, versions: Versions) -> Iterator[Reference]:
    own = [*_member_references(cluster, versions), *_service_references(cluster, versions)]
    generated = _made_by_the_operator(cluster, versions) | {reference.name for reference in own if reference.generated}
    if versions.has(Feature.OPTIONAL_KEYFILE) and not cluster.uses_keyfile:
        generated.discard(cluster.keyfile_secret)
    for reference in own:
        # A CA bundle may come from a Secret that the operator makes.
        is_made = reference.field.endswith(("caBundle", "ldapSecret")) and reference.name in generated
        yield replace(reference, generated=True, read_by_pods=True) if is_made else reference
    for reference in _pod_references(cluster, versions):
        yield replace(reference, generated=reference.name in generated)


def _member_references(cluster: Cluster, versions: Versions) -> Iterator[Reference]:
    """The members' own passwords, certificates and keys."""
    spec, joins = cluster.spec, cluster.unmanaged
    yield Reference(cluster.users_secret, "secrets.users", (CORE_KEYS,), generated=not joins, gate="users")
    if cluster.tls_enabled:
        signs, copied = not cluster.signs_no_certificates, joins and not text(spec, "tls", "issuerConf", "name")
        yield Reference(cluster.ssl_secret, "secrets.ssl", (TLS_KEYS,), signs, gate="tls", from_main_site=copied)
        yield Reference(cluster.ssl_internal_secret, "secrets.sslInternal", (TLS_KEYS,), generated=True)
    if needs_pbm_certificate(cluster, versions):
        # The operator makes this one only beside its own ssl Secret, so its absence is the tls function's finding.
        yield Reference(cluster.pbm_secret, "secrets.sslPBM", (PBM_KEYS,), generated=True)
    if not (text(spec, "secrets", "vault") and versions.has(Feature.OPTIONAL_ENCRYPTION_KEY)):
        name = cluster.encryption_key_secret
        yield Reference(name, "secrets.encryptionKey", ((ENCRYPTION_KEY,),), generated=True, gate="keys")
    copied = joins and cluster.uses_keyfile
    yield Reference(cluster.keyfile_secret, "secrets.keyFile", ((KEYFILE_KEY,),), generated=True, from_main_site=copied)


def _service_references(cluster: Cluster, versions: Versions) -> Iterator[Reference]:
    """The Secrets for Vault, LDAP, custom users, backup storages and image registries."""
    spec, named = cluster.spec, mapping(cluster.spec, "secrets")
    yield Reference(text(named, "vault"), "secrets.vault")
    yield Reference(text(named, "ldapSecret"), "secrets.ldapSecret", (("ca.crt",),), essential=False)
    if cluster.uses_vault:
        yield Reference(text(spec, "vault", "tlsSecret"), "vault.tlsSecret", (("ca.crt",),))
        yield Reference(text(spec, "vault", "syncUsers", "tokenSecret"), "vault.syncUsers.tokenSecret", (("token",),))
    for index, user in enumerate(items(spec, "users")):
        key = text(user, "passwordSecretRef", "key") or "password"
        name = text(user, "passwordSecretRef", "name")
        # The operator tops up its own Secret, and reads none for an external user.
        if name != cluster.custom_users_secret and text(user, "db") != "$external":
            without = "The cluster runs without it; the operator only skips that user."
            yield Reference(name, f"users[{index}].passwordSecretRef", ((key,),), essential=False, without=without)
    used = storages(cluster) if cluster.enabled("backup") else []
    yield from dict.fromkeys(chain.from_iterable(storage_references(cluster, storage, versions) for storage in used))
    if not any(storage.sse_keys for storage in used):
        yield Reference(text(named, "sse"), "secrets.sse", ((KMS_KEY_ID,), (SSE_CUSTOMER_KEY,)), essential=False)
    for pull_secret in items(spec, "imagePullSecrets"):
        yield Reference(text(pull_secret, "name"), "imagePullSecrets", essential=False)


def storage_references(cluster: Cluster, storage: Storage, versions: Versions) -> Iterator[Reference]:
    """The operator reads every storage's Secrets in each pass, and fails on an absent one, from crVersion 1.20."""
    provider, settings, field = storage.provider, storage.settings, f"{storage.field}.{storage.provider}"
    stops = versions.has(Feature.STANDING_BACKUP_CONFIG)
    if key_sets := credential_key_sets(provider, versions):
        # Without its keys, the S3 client falls back on the pod's IAM role.
        needs_keys = provider != "s3"
        yield Reference(storage.secret, f"{field}.credentialsSecret", key_sets, essential=stops, needs_keys=needs_keys)
    if storage.sse_keys:
        yield Reference(text(cluster.spec, "secrets", "sse"), "secrets.sse", (storage.sse_keys,), essential=stops)
    if provider == "oci" and text(settings, "credentials", "type") != "okeWorkloadIdentity":
        name = text(settings, "credentials", "secretName")
        yield Reference(name, f"{field}.credentials", (_OCI_KEYS,), essential=stops)
    if provider == "minio":
        bundle = mapping(settings, "caBundle")
        yield Reference(text(bundle, "name"), f"{field}.caBundle", ((text(bundle, "key") or "ca.crt",),))
    encryption = mapping(settings, "serverSideEncryption")
    read_for_oss = text(encryption, "encryptionAlgorithm") and not text(encryption, "encryptionKeyId")
    if provider == "oci" or (provider == "oss" and read_for_oss):
        key = "OCI_SSE_CUSTOMER_KEY" if provider == "oci" else SSE_CUSTOMER_KEY
        yield Reference(text(encryption, "secretName"), f"{field}.serverSideEncryption", ((key,),), essential=stops)


def _pod_references(cluster: Cluster, versions: Versions) -> Iterator[Reference]:
    """What the containers and volumes that the user adds to the pods read."""
    components = {}
    for replica_set in cluster.replica_sets:
        components[replica_set.name] = replica_set.spec
        components |= {f"{replica_set.name}-{infix}": spec for infix, spec in replica_set.extra_members.items()}
    if cluster.enabled("sharding"):
        components["mongos"] = mapping(cluster.spec, "sharding", "mongos")
    if cluster.enabled("logcollector"):
        components["logcollector"] = mapping(cluster.spec, "logcollector")
    for component, spec in components.items():
        if versions.has(Feature.CONTAINER_ENV):
            yield from _required(f"env of {component}", _variable_selectors(spec))
        selectors = [selector for sidecar in items(spec, "sidecars") for selector in _variable_selectors(sidecar)]
        for volume in items(spec, "sidecarVolumes"):
            selectors += [mapping(source, "secret") for source in (volume, *items(volume, "projected", "sources"))]
        yield from _required(f"sidecars of {component}", selectors)


def _variable_selectors(container: Obj) -> list[Obj]:
    selectors = [mapping(variable, "valueFrom", "secretKeyRef") for variable in items(container, "env")]
    return selectors + [mapping(source, "secretRef") for source in items(container, "envFrom")]


def _required(field: str, selectors: list[Obj]) -> Iterator[Reference]:
    for selector in selectors:
        if selector.get("optional") is not True:
            keys = tuple(filter(None, (text(entry, "key") for entry in (selector, *items(selector, "items")))))
            yield Reference(text(selector, "name") or text(selector, "secretName"), field, (keys,), read_by_pods=True)


def _made_by_the_operator(cluster: Cluster, versions: Versions) -> set[str]:
    """The Secrets that need nothing from the user, though a sidecar may read them."""
    names = {cluster.internal_secret, cluster.operator_ca_secret, cluster.custom_users_secret}
    if versions.has(Feature.CONNECTION_STRINGS):
        stems = (f"{cluster.name}-databaseadmin", *(user.secret for user in custom_users(cluster)))
        names |= {f"{stem}-conn-str" for stem in stems}
    return names
