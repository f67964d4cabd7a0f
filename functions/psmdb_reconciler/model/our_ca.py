"""Our CA's Secret, the certificates that came from it, and what the pods are known to trust.

A rotation's stage is read from the two Secrets alone, so no crash or lost annotation can confuse it.
The CA Secret holds the signer (ca.*), its successor while trust in that spreads (next.*), and
the certificates to be distrusted at the end (retired.crt). A key that is not in use is empty.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509

from psmdb_reconciler.model import pki
from psmdb_reconciler.model.actions import Recipe
from psmdb_reconciler.model.pki import KeyPair
from psmdb_reconciler.model.sites import written_here
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import PodsTrust
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, Obj, dig, name_of, text
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, ca_hashes, has_rolled, pod_annotation, ssl_hash
from psmdb_reconciler.psmdb.versions import Feature
from psmdb_reconciler.suppliers import marked_owner


def pair(secret: Secret | None, stem: str) -> KeyPair | None:
    data = secret.data if secret else {}
    return KeyPair.load(data.get(f"{stem}.crt", b""), data.get(f"{stem}.key", b""))


def entries(stem: str, key_pair: KeyPair | None) -> dict[str, bytes]:
    return {
        f"{stem}.crt": key_pair.certificate_pem if key_pair else b"",
        f"{stem}.key": key_pair.key_pem if key_pair else b"",
    }


def certificates(secret: Secret | None, *keys: str) -> list[x509.Certificate]:
    return [each for key in keys if secret for each in pki.load_certificates(secret.data.get(key, b""))]


def serial(certificate: x509.Certificate) -> str:
    return f"{certificate.serial_number:x}"


@dataclass(frozen=True)
class NewAuthority(Recipe):
    stem: str
    cluster_name: str

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(entries(self.stem, None))

    def make(self, now: datetime) -> Data:
        return entries(self.stem, pki.new_authority(self.cluster_name, now))


@dataclass(frozen=True)
class NewLeaf(Recipe):
    signer: KeyPair
    cluster_name: str
    names: tuple[str, ...]
    life: timedelta

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(entries("tls", None))

    def make(self, now: datetime) -> Data:
        return entries("tls", pki.new_leaf(self.signer, self.cluster_name, self.names, now, self.life))


class NewClientLeaf(NewLeaf):
    def make(self, now: datetime) -> Data:
        return entries("tls", pki.new_client(self.signer, self.cluster_name, now, self.life))


def has_our_label(obj: Obj) -> bool:
    return text(obj, "metadata", "labels", MANAGED_BY) == RECONCILER


def taken_over(snapshot: Snapshot, ssl: Secret) -> bool:
    return bool(marked_owner(ssl)) or snapshot.cluster.controls(ssl.raw)


def is_our_certificate(snapshot: Snapshot, ssl: Secret) -> bool:
    """The label alone does not tell: it outlasts another certificate that is applied over ours."""
    if not ssl.made_by_us or taken_over(snapshot, ssl):
        return False
    cluster, chain = snapshot.cluster, certificates(ssl, "tls.crt")
    ca = snapshot.secret(cluster.our_ca_secret)
    # At an unmanaged site, one from a CA that is not here is a copy of the main site's.
    copied = cluster.unmanaged and not (ca and written_here(ssl))
    if not copied and (not chain or pki.names_our_authority(chain[0], cluster.name)):
        return True
    held = certificates(ca, "ca.crt", "next.crt", "retired.crt")
    return bool(chain) and any(pki.signed_by(chain[0], authority) for authority in held)


def ca_may_be_elsewhere(snapshot: Snapshot, ssl: Secret) -> bool:
    """After a failover, a copy of the other site's certificate looks like one whose CA was lost."""
    copied = bool(ssl.data_managers) and RECONCILER not in ssl.data_managers
    return snapshot.secret(snapshot.cluster.our_ca_secret) is None and (copied or snapshot.cluster.spans_sites)


def members_trust(snapshot: Snapshot) -> list[x509.Certificate]:
    """The CAs against which mongod verifies a client's certificate."""
    cluster = snapshot.cluster
    return certificates(snapshot.secret(cluster.ssl_internal_secret) or snapshot.secret(cluster.ssl_secret), "ca.crt")


def pod_hashes(snapshot: Snapshot, ssl: Secret) -> list[str]:
    """Any of these on a pod shows that it has this ca.crt, and a leaf from the same CA as this one."""
    leaf, trusted = certificates(ssl, "tls.crt"), certificates(ssl, "ca.crt")
    # We put the signer first, so a swap changes ca.crt as well.
    by_ca = snapshot.versions.has(Feature.CA_ONLY_HASH) and leaf and trusted and pki.signed_by(leaf[0], trusted[0])
    return [ssl_hash(ssl.data), *(ca_hashes(ssl.data) if by_ca else ())]


def running_sets(snapshot: Snapshot) -> list[Obj]:
    return [obj for obj in snapshot.stateful_sets if dig(obj, "spec", "replicas") != 0]


def not_rolled(snapshot: Snapshot, ssl: Secret) -> list[str]:
    """The StatefulSets that do not run, ready, with the Secrets as they are. An absent one may have left its pods."""
    cluster, expected = snapshot.cluster, pod_hashes(snapshot, ssl)
    internal = snapshot.secret(cluster.ssl_internal_secret)
    also = pod_hashes(snapshot, internal) if internal else None
    rolled = {
        name_of(obj): has_rolled(obj, expected) and (also is None or pod_annotation(obj, SSL_INTERNAL_HASH) in also)
        for obj in snapshot.stateful_sets
    }
    wanted = [f"{cluster.name}-{each.name}" for each in cluster.replica_sets] if snapshot.data_evidence else []
    return [name for name in dict.fromkeys([*rolled, *wanted]) if not rolled.get(name)]


def recorded_trust(snapshot: Snapshot) -> PodsTrust | None:
    state = snapshot.recorded("tls")
    return state.pods_trust if state else None
