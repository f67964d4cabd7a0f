"""The backup agent's certificate comes only from a CA that the members trust, and replaces none but our own."""

from collections.abc import Iterator

from ..model import ownership
from ..model.actions import WriteSecret
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Snapshot
from ..psmdb.objects import name_of
from ..psmdb.references import Use
from ..suppliers.cert_manager import CERT_MANAGER_NAME, issuer_named_by
from . import guards, ladder_guards, pki
from .actions import WriteCertificate
from .issuer_stages import issuer_at_this_site
from .our_ca import has_our_label, is_our_certificate, members_trust, pair, signer_of

_SUPPLY_IT = "Supply it yourself, or name another Secret in secrets.sslPBM."


def refusals(snapshot: Snapshot, action: WriteSecret | WriteCertificate) -> Iterator[Finding]:
    if shared := guards.shared_tls_secret(snapshot):
        yield shared
    targeting = snapshot.certificate_for(snapshot.cluster.pbm_secret)
    if targeting and not (isinstance(action, WriteCertificate) and name_of(targeting) == action.name):
        yield _refused(snapshot, f"Certificate {name_of(targeting)} targets it")
    yield from _request(snapshot, action) if isinstance(action, WriteCertificate) else _secret(snapshot, action)


def _secret(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    existing, ssl = snapshot.secret(write.name), snapshot.ssl
    signer, trusted = signer_of(write), members_trust(snapshot)
    if existing and not is_our_certificate(snapshot, existing):
        yield _refused(snapshot, "it exists and is not ours")
    yield from ownership.refusals(snapshot, write.name, Use.UNCLAIMED, keys=write.keys)
    if ssl is None or signer is None or signer not in trusted:
        yield _refused(snapshot, "the members do not trust our CA")
        return
    # Without a certificate that works there is nothing to lose, and the operator may roll no pod until it has one.
    leaf = pair(existing, "tls")
    if leaf and pki.chain_to([leaf.certificate], trusted) and not pki.signed_by(leaf.certificate, signer):
        yield from ladder_guards.until_trusted(snapshot, ssl, signer)


def _request(snapshot: Snapshot, write: WriteCertificate) -> Iterator[Finding]:
    cluster = snapshot.cluster
    existing, ssl = snapshot.secret(cluster.pbm_secret), snapshot.ssl
    if write.base and not has_our_label(write.base):
        yield _refused(snapshot, f"Certificate {write.name} is not ours")
    if existing is None:
        yield from ownership.refusals(snapshot, cluster.pbm_secret, Use.UNCLAIMED, keys=["the certificate"])
    elif existing.annotations.get(CERT_MANAGER_NAME) != write.name:
        yield _refused(snapshot, "it exists and is not ours")
    issuer, members_request = issuer_named_by(write.obj), snapshot.certificate_for(cluster.ssl_secret)
    if ssl is None and members_request is None:
        yield from guards.first_issue(snapshot, None)
        return
    members_issuer = issuer_at_this_site(snapshot, ssl) if ssl else issuer_named_by(members_request or {})
    if issuer and issuer != members_issuer:
        yield _refused(snapshot, f"Secret {cluster.ssl_secret} is not from {issuer}")


def _refused(snapshot: Snapshot, reason: str) -> Finding:
    name = snapshot.cluster.pbm_secret
    return blocked(Code.CertificateNotIssued, f"Secret/{name}", f"Secret {name} was not issued: {reason}.", _SUPPLY_IT)
