"""Reads our CA's Secret and the TLS Secrets: their certificates, which of those are ours, and which pods have them.

A rotation's stage is read from the CA Secret and the ssl Secret alone, so no crash or lost state can confuse it.
The CA Secret holds the signer (ca.*), its successor while trust in that spreads (next.*), and
the certificates to be distrusted at the end (retired.crt). It also keeps a copy of the CAs that a person
added to the ssl Secret (clients.crt). A key that is not in use is empty.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509

from ..model.actions import Recipe, WriteSecret
from ..model.sites import written_here
from ..model.snapshot import Snapshot
from ..psmdb.cluster import ROUTERS
from ..psmdb.objects import MANAGED_BY, PREFIX, RECONCILER, Obj, name_of, text
from ..psmdb.pods import is_rolling, running, running_mongod
from ..psmdb.secret import Data, Secret, data_of
from ..psmdb.tls import SSL_HASH, SSL_INTERNAL_HASH, ca_hashes, has_rolled, pod_annotation, ssl_hash
from ..psmdb.versions import Feature
from ..suppliers import marked_owner
from . import pki

AUTHORITIES = PREFIX + "authorities"
CLIENTS_CAS = "clients.crt"
CA_IS_ELSEWHERE = "Copy the CA Secret here from the site that has it. If it is lost, set a new rotate-ca value."


class NewAuthority(Recipe):
    def __init__(self, stem: str, cluster_name: str) -> None:
        self.stem, self.cluster_name, self.keys = stem, cluster_name, tuple(entries(stem, None))

    def make(self, now: datetime) -> Data:
        return entries(self.stem, pki.new_authority(self.cluster_name, now))


@dataclass
class NewLeaf(Recipe):
    signer: pki.KeyPair
    cluster_name: str
    names: tuple[str, ...]
    life: timedelta

    keys = ("tls.crt", "tls.key")

    def make(self, now: datetime) -> Data:
        return entries("tls", pki.new_leaf(self.signer, self.cluster_name, self.names, now=now, life=self.life))


class NewClientLeaf(NewLeaf):
    def make(self, now: datetime) -> Data:
        return entries("tls", pki.new_client(self.signer, self.cluster_name, now, life=self.life))


def pair(secret: Secret | None, stem: str) -> pki.KeyPair | None:
    data = data_of(secret)
    return pki.KeyPair.load(data.get(f"{stem}.crt", b""), data.get(f"{stem}.key", b""))


def entries(stem: str, key_pair: pki.KeyPair | None) -> dict[str, bytes]:
    certificate, key = (key_pair.certificate_pem, key_pair.key_pem) if key_pair else (b"", b"")
    return {f"{stem}.crt": certificate, f"{stem}.key": key}


def certificates(secret: Secret | None, *keys: str) -> list[x509.Certificate]:
    return [certificate for key in keys for certificate in pki.load_certificates(data_of(secret).get(key, b""))]


def cas_in(secret: Secret | None) -> list[x509.Certificate]:
    return certificates(secret, "ca.crt")


def chain_in(secret: Secret | None) -> list[x509.Certificate]:
    """The leaf comes first."""
    return certificates(secret, "tls.crt")


def names_in(secret: Secret) -> list[str]:
    chain = chain_in(secret)
    return pki.names_of(chain[0]) if chain else []


def all_our_cas(snapshot: Snapshot) -> list[x509.Certificate]:
    return certificates(snapshot.our_ca, "ca.crt", "next.crt", "retired.crt")


def tls_secrets(snapshot: Snapshot) -> Iterator[Secret]:
    """Those of ssl and ssl-internal that exist. Each is read only when its turn comes."""
    return filter(None, map(snapshot.secret, snapshot.cluster.tls_secrets))


def serial(certificate: x509.Certificate) -> str:
    return f"{certificate.serial_number:x}"


def tag(certificate: x509.Certificate) -> str:
    """Short enough for a person to put in an annotation."""
    return serial(certificate).zfill(8)[:8]


def authority_in_use(secret: Secret) -> x509.Certificate | None:
    """The CA in the Secret's ca.crt that its own certificate chains to."""
    chain = chain_in(secret)
    issuers = pki.chain_to(chain, cas_in(secret)) if chain else []
    return issuers[-1] if issuers else None


def bundle_after(write: WriteSecret) -> list[x509.Certificate]:
    return pki.load_certificates(write.data["ca.crt"]) if "ca.crt" in write.data else cas_in(write.base)


def signer_of(write: WriteSecret) -> x509.Certificate | None:
    return write.recipe.signer.certificate if isinstance(write.recipe, NewLeaf) else None


def put_by_us(ssl: Secret) -> list[x509.Certificate]:
    """The trusted CAs that are ours. Any other is the user's, and stays."""
    serials, leaf = text(ssl.annotations, AUTHORITIES).split(), pair(ssl, "tls")
    return [ca for ca in cas_in(ssl) if serial(ca) in serials or (leaf and pki.signed_by(leaf.certificate, ca))]


def has_our_label(obj: Obj | None) -> bool:
    return text(obj, "metadata", "labels", MANAGED_BY) == RECONCILER


def taken_over(snapshot: Snapshot, ssl: Secret) -> bool:
    return bool(marked_owner(ssl)) or snapshot.cluster.controls(ssl.raw)


def is_our_certificate(snapshot: Snapshot, ssl: Secret) -> bool:
    """The label alone does not tell: it outlasts another certificate that is applied over ours."""
    if not ssl.made_by_us or taken_over(snapshot, ssl):
        return False
    cluster, chain = snapshot.cluster, chain_in(ssl)
    ca = snapshot.our_ca
    # At an unmanaged site, one from a CA that is not here is a copy of the main site's.
    copied = cluster.unmanaged and not (ca and written_here(ssl))
    if not copied and (not chain or pki.names_our_authority(chain[0], cluster.name)):
        return True
    ours = all_our_cas(snapshot)
    return bool(chain) and any(pki.signed_by(chain[0], authority) for authority in ours)


def ca_may_be_elsewhere(snapshot: Snapshot, ssl: Secret) -> bool:
    """After a failover, a copy of the other site's certificate looks like one whose CA was lost."""
    copied = bool(ssl.data_managers) and RECONCILER not in ssl.data_managers
    return snapshot.our_ca is None and (copied or snapshot.cluster.spans_sites)


def members_trust(snapshot: Snapshot) -> list[x509.Certificate]:
    """The CAs against which mongod verifies a client's certificate."""
    return cas_in(snapshot.ssl_internal or snapshot.ssl)


def pod_hashes(snapshot: Snapshot, ssl: Secret) -> list[str]:
    """A pod with any of these hashes has this ca.crt, and a leaf from the same CA as this one."""
    chain, trusted = chain_in(ssl), cas_in(ssl)
    # We put the signer first, so a swap changes ca.crt as well.
    by_ca = snapshot.versions.has(Feature.CA_ONLY_HASH) and chain and trusted and pki.signed_by(chain[0], trusted[0])
    return [ssl_hash(ssl.data), *(ca_hashes(ssl.data) if by_ca else ())]


def not_rolled(snapshot: Snapshot, ssl: Secret) -> list[str]:
    """The StatefulSets that do not run, ready, with the Secrets as they are."""
    expected, internal = pod_hashes(snapshot, ssl), snapshot.ssl_internal
    # Pods go on using an ssl-internal that was deleted, until they restart.
    expected_internal = pod_hashes(snapshot, internal) if internal else [""]
    with_ssl = (obj for obj in snapshot.stateful_sets if has_rolled(obj, expected))
    rolled = [obj for obj in with_ssl if pod_annotation(obj, SSL_INTERNAL_HASH) in expected_internal]
    return _other_than(snapshot, rolled)


def not_given(snapshot: Snapshot, ssl: Secret, internal: Secret) -> list[str]:
    """The StatefulSets that lack this ssl-internal. A roll to the ssl Secret as it is does not count."""
    expected, expected_internal = pod_hashes(snapshot, ssl), pod_hashes(snapshot, internal)
    having = (obj for obj in snapshot.stateful_sets if pod_annotation(obj, SSL_INTERNAL_HASH) in expected_internal)
    given = [obj for obj in having if not is_rolling(obj) or pod_annotation(obj, SSL_HASH) in expected]
    return _other_than(snapshot, given)


def not_started_with(snapshot: Snapshot, ssl: Secret, internal: Secret) -> list[str]:
    """Those of `not_given`, and those with a pod that still runs with another, as after a person has replaced it."""
    expected, names = pod_hashes(snapshot, internal), set(map(name_of, snapshot.stateful_sets))
    hashes = {name_of(pod): text(pod, "metadata", "annotations", SSL_INTERNAL_HASH) for pod in snapshot.visible_pods}
    outdated = {pod.rpartition("-")[0] for pod, held in hashes.items() if held not in expected}
    return sorted({*not_given(snapshot, ssl, internal), *(outdated & names)})


def started_before_our_write(snapshot: Snapshot, ssl: Secret) -> list[str]:
    """The pods that have the Secret's hash, though we wrote its ca.crt after they had started.

    Somebody took the new CA out in between. A pod that started then lacks it, and its hash gives no cause to roll it.
    """
    written, (managers, _) = ssl.write_of("ca.crt").at, ssl.written_with("ca.crt")
    if written is None or managers != {RECONCILER}:
        return []
    alike = (
        pod for pod in snapshot.visible_pods if text(pod, "metadata", "annotations", SSL_HASH) == ssl_hash(ssl.data)
    )
    servers = filter(None, (running_mongod(pod) or running(pod, ROUTERS) for pod in alike))
    return sorted(server.pod for server in servers if server.started_at <= written)


def _other_than(snapshot: Snapshot, done: list[Obj]) -> list[str]:
    """An absent StatefulSet counts, since it may have left its pods."""
    cluster, done_names = snapshot.cluster, set(map(name_of, done))
    wanted = [f"{cluster.name}-{members.name}" for members in cluster.replica_sets] if snapshot.data_evidence else []
    return [name for name in dict.fromkeys([*map(name_of, snapshot.stateful_sets), *wanted]) if name not in done_names]
