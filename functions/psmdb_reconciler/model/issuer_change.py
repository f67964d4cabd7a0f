"""Where a change of issuer stands. Each stage is noted on the ssl Secret, in the same write that makes it."""

from collections.abc import Iterable
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from psmdb_reconciler.model import our_ca
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import PREFIX, Obj, name_of, text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers.cert_manager import issuer_of

STAGE_KEY = PREFIX + "issuer-change"
INVOLVED_KEY = PREFIX + "issuer-change-cas"
Stage = Literal["trust", "issue", "drop"]


def stage_of(snapshot: Snapshot, ssl: Secret) -> str:
    """Empty also where the stage was reached on the way to another issuer."""
    stage, _, issuer = text(ssl.annotations, STAGE_KEY).partition(" ")
    return stage if issuer == snapshot.asked.tls_issuer else ""


def stage_note(snapshot: Snapshot, stage: Stage) -> Obj:
    return {STAGE_KEY: f"{stage} {snapshot.asked.tls_issuer}"}


def is_changing(snapshot: Snapshot) -> bool:
    """Whether a change is asked for and needed, or was begun."""
    ssl, issuer = snapshot.secret(snapshot.cluster.ssl_secret), snapshot.asked.tls_issuer
    if ssl is None or not snapshot.source.live:
        return False
    if text(ssl.annotations, STAGE_KEY):
        return True
    if not (snapshot.asked.change_issuer and issuer):
        return False
    if issuer == "builtin":
        return not our_ca.is_our_certificate(snapshot, ssl)
    request = snapshot.certificate_for(ssl.name)
    return issuer_of(ssl) != issuer or bool(request and not our_ca.has_our_label(request))


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()[:16]


def involved_in(secret: Secret) -> set[str]:
    """The CAs that this change has met. At its end, all but the new issuer's are dropped."""
    return set(text(secret.annotations, INVOLVED_KEY).split())


def involved_note(secret: Secret, more: Iterable[x509.Certificate]) -> Obj:
    return {INVOLVED_KEY: " ".join(sorted(involved_in(secret).union(map(fingerprint, more))))}


def retired_secret(certificate: Obj) -> str:
    """Where a Certificate writes once it has let go. Deleting it instead could take its Secret along."""
    return f"{name_of(certificate)}-retired"
