"""Who issued a TLS Secret, and where a change of issuer stands.

Each stage is marked on the ssl Secret, in the same write that makes it.
"""

from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from ..model.sites import written_here
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX, Obj, managers_of, text
from ..psmdb.secret import Secret
from ..suppliers.cert_manager import issuer_of
from . import our_ca, pki
from .ladder import Stage

STAGE_KEY = PREFIX + "issuer-change"
INVOLVED_KEY = PREFIX + "issuer-change-cas"
ISSUED_BY_KEY = PREFIX + "issuer-change-to"
MARK_KEYS = (STAGE_KEY, INVOLVED_KEY, ISSUED_BY_KEY)
ANSWER_KEY = PREFIX + "changed-to"


def stage_of(snapshot: Snapshot, ssl: Secret) -> str:
    """Empty also where the stage was reached on the way to another issuer."""
    stage, _, issuer = text(ssl.annotations, STAGE_KEY).partition(" ")
    return stage if issuer == snapshot.asked.tls_issuer else ""


def stage_marks(snapshot: Snapshot, stage: Stage) -> Obj:
    return {STAGE_KEY: f"{stage} {snapshot.asked.tls_issuer}"}


def is_changing(snapshot: Snapshot) -> bool:
    """Whether a change was begun, or is asked for, needed and not yet answered."""
    ssl = snapshot.ssl
    if ssl is None or not snapshot.source.live:
        return False
    if text(ssl.annotations, STAGE_KEY):
        return True
    if not (snapshot.asked.change_issuer and snapshot.asked.tls_issuer):
        return False
    return not (has_the_asked_issuer(snapshot, ssl) or is_answered(snapshot))


def has_the_asked_issuer(snapshot: Snapshot, ssl: Secret) -> bool:
    issuer = snapshot.asked.tls_issuer
    if issuer == "builtin":
        return our_ca.is_our_certificate(snapshot, ssl)
    request = snapshot.certificate_for(ssl.name)
    return issuer_of(ssl) == issuer and not is_applied_over(ssl) and (request is None or our_ca.has_our_label(request))


def is_applied_over(secret: Secret) -> bool:
    """Whether the certificate was put there without cert-manager's marks, which then describe an earlier one."""
    of_marks = managers_of(secret.raw, "f:metadata", "f:annotations", "f:cert-manager.io/issuer-name")
    of_leaf = managers_of(secret.raw, "f:data", "f:tls.crt") | managers_of(secret.raw, "f:stringData", "f:tls.crt")
    by_cert_manager = any(manager.startswith("cert-manager") for manager in of_leaf)
    return bool(of_marks and of_leaf) and of_marks.isdisjoint(of_leaf) and not by_cert_manager


def issuer_at_this_site(snapshot: Snapshot, secret: Secret) -> str:
    """A copy names an issuer at another site, and the one of that name here may have another CA."""
    is_local = written_here(secret) or not snapshot.cluster.spans_sites
    return issuer_of(secret) if is_local and not is_applied_over(secret) else ""


def is_answered(snapshot: Snapshot) -> bool:
    """Whether change-issuer is still set after we acted on it, for the issuer that is named now."""
    answer = snapshot.secret(snapshot.cluster.issuer_answer_secret) if snapshot.asked.change_issuer else None
    return answer is not None and answer.annotations.get(ANSWER_KEY) == snapshot.asked.tls_issuer


def was_replaced_meanwhile(snapshot: Snapshot, ssl: Secret) -> bool:
    """Whether a person has applied, in the middle of a change, a certificate that the change did not expect."""
    expected = set(text(ssl.annotations, ISSUED_BY_KEY).split()) or involved_in(ssl)
    taken_back = snapshot.cluster.controls(ssl.raw) or snapshot.certificate_for(ssl.name)
    in_use = our_ca.authority_in_use(ssl)
    if not (expected and text(ssl.annotations, STAGE_KEY)) or taken_back:
        return False
    return in_use is None or fingerprint(in_use) not in expected


def issuers_of(secret: Secret) -> list[x509.Certificate]:
    """The CAs of the Secret's own certificate, up to the root."""
    trusted, chain = our_ca.cas_in(secret), our_ca.chain_in(secret)
    found = [*pki.chain_to(chain, trusted), *our_ca.put_by_us(secret)]
    for certificate in found:
        found += [issuer for issuer in trusted if issuer not in found and pki.signed_by(certificate, issuer)]
    return found


def added_for_clients(snapshot: Snapshot, secret: Secret) -> list[x509.Certificate]:
    """The CAs in this ca.crt that issue neither TLS Secret's certificate, and did not before this change."""
    of_members: set[str] = set()
    for tls in our_ca.tls_secrets(snapshot):
        of_members |= involved_in(tls).union(map(fingerprint, issuers_of(tls)))
    return [ca for ca in our_ca.cas_in(secret) if fingerprint(ca) not in of_members]


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()[:16]


def involved_in(secret: Secret) -> set[str]:
    """The CAs that this change has met. At its end, all but the new issuer's are dropped."""
    return set(text(secret.annotations, INVOLVED_KEY).split())


def involved_marks(secret: Secret, more: Iterable[x509.Certificate]) -> Obj:
    return {INVOLVED_KEY: " ".join(sorted(involved_in(secret).union(map(fingerprint, more))))}
