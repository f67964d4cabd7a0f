"""The Secrets that a cluster keeps its own passwords, keys and certificates in."""

from enum import Enum

from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import INSTANCE, is_name, text
from psmdb_reconciler.psmdb.secret import Secret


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
