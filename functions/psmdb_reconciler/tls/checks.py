"""What can be wrong with a TLS Secret, whoever made it."""

from collections.abc import Iterator
from datetime import timedelta

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from psmdb_reconciler.model import pki
from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, Finding, blocked, warning
from psmdb_reconciler.model.our_ca import is_our_certificate
from psmdb_reconciler.model.proofs import passed, untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes
from psmdb_reconciler.psmdb.objects import dig, text, timestamp
from psmdb_reconciler.psmdb.references import TLS_KEYS
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME
from psmdb_reconciler.tls.leaf import needed_names

_NOTICE = timedelta(days=30)
_MEMBER_ATTRIBUTES = (NameOID.ORGANIZATION_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.DOMAIN_COMPONENT)


def certificate_invalid(snapshot: Snapshot) -> Outcomes:
    present = [secret for name in snapshot.cluster.tls_secrets if (secret := snapshot.secret(name))]
    # A missing key is secret-wait's finding.
    secrets = [secret for secret in present if all(key in secret.readable for key in TLS_KEYS)]
    leaves, expiries = [], []
    for secret in secrets:
        chain, trusted = (pki.load_certificates(secret.data[key]) for key in ("tls.crt", "ca.crt"))
        issuers = pki.chain_to(chain, trusted) if chain else []
        faults = list(_faults(snapshot, secret, chain, trusted, issuers))
        if chain:
            leaves.append(chain[0])
            if secret is secrets[-1] and _uses_x509(snapshot):
                faults += _member_faults(leaves)
            yield from _missing_names(snapshot, secret, chain[0])
            for certificate in dict.fromkeys((chain[0], *issuers)):
                yield from _expiry(snapshot, secret, certificate, is_leaf=certificate == chain[0])
                expiries.append(certificate.not_valid_after_utc)
        if faults:
            message = f"In Secret {secret.name}, {'; '.join(faults)}."
            yield blocked(Code.CertificateInvalid, secret.ref, message, *_remedy(snapshot, secret))
    if expiries:
        yield Notes(expires=min(expiries))
    if present:
        whole = len(secrets) == len(present) and present[0].name == snapshot.cluster.ssl_secret
        yield passed(*secrets) if whole else untried()


def _remedy(snapshot: Snapshot, secret: Secret) -> tuple[str, str]:
    """The advice and the command."""
    if is_our_certificate(snapshot, secret):
        return "", snapshot.our_command("fix")
    if command := snapshot.kubectl("describe certificate", text(secret.annotations, CERT_MANAGER_NAME)):
        return "", command
    return f"Reissue the certificate in Secret {secret.name} under the same CA.", ""


def _uses_x509(snapshot: Snapshot) -> bool:
    spec = snapshot.cluster.spec
    return not text(spec, "secrets", "keyFile") and text(spec, "tls", "mode") != "allowTLS"


def _faults(
    snapshot: Snapshot,
    secret: Secret,
    chain: list[x509.Certificate],
    trusted: list[x509.Certificate],
    issuers: list[x509.Certificate],
) -> Iterator[str]:
    key = pki.load_key(secret.data["tls.key"])
    if not chain:
        yield "tls.crt is not a PEM certificate"
    if not trusted:
        yield "ca.crt is not a PEM certificate"
    if key is None:
        yield "tls.key is not an unencrypted PEM key"
    if not chain:
        return
    leaf = chain[0]
    if key and key.public_key() != leaf.public_key():
        yield "tls.key does not match tls.crt"
    if trusted and not issuers:
        yield "tls.crt does not chain to ca.crt"
    if leaf.not_valid_before_utc > snapshot.now + timedelta(minutes=5):
        yield f"tls.crt is not valid until {timestamp(leaf.not_valid_before_utc)}"
    for extension in (each.value for each in leaf.extensions):
        if isinstance(extension, x509.ExtendedKeyUsage):
            needed = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH}
            if secret.name != snapshot.cluster.ssl_secret:
                needed.remove(ExtendedKeyUsageOID.SERVER_AUTH)
            if not needed <= set(extension) and ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE not in extension:
                yield "the extended key usage does not allow both server and client authentication"
        elif isinstance(extension, x509.KeyUsage) and not extension.digital_signature:
            yield "the key usage does not allow digital signatures"


def _member_faults(leaves: list[x509.Certificate]) -> Iterator[str]:
    subjects = [{part for part in leaf.subject if part.oid in _MEMBER_ATTRIBUTES} for leaf in leaves]
    if not subjects[-1]:
        yield "the subject has no O, OU or DC, by which members recognise each other"
    elif subjects[0] != subjects[-1]:
        yield "the subject's O, OU and DC differ from those of the ssl Secret"


def _missing_names(snapshot: Snapshot, secret: Secret, leaf: x509.Certificate) -> Iterator[Finding]:
    if secret.name != snapshot.cluster.ssl_secret:
        return
    if missing := pki.uncovered(needed_names(snapshot), pki.names_of(leaf)):
        strict = dig(snapshot.cluster.spec, "tls", "allowInvalidCertificates") is False
        listed = ", ".join(missing[:6]) + (f" and {len(missing) - 6} more" if len(missing) > 6 else "")
        message = f"The certificate in Secret {secret.name} does not cover {listed}."
        yield (blocked if strict else warning)(
            Code.CertificateNameMissing, secret.ref, message, *_remedy(snapshot, secret)
        )


def _expiry(snapshot: Snapshot, secret: Secret, certificate: x509.Certificate, *, is_leaf: bool) -> Outcomes:
    end = certificate.not_valid_after_utc
    subject = f"The {'certificate' if is_leaf else 'CA'} in Secret {secret.name}"
    if secret.made_by_us:
        notice = end - pki.renewal_time(certificate)
    elif CERT_MANAGER_NAME in secret.annotations:
        # cert-manager renews with a third left, so half of that means it is late.
        notice = min(_NOTICE, (end - certificate.not_valid_before_utc) / 6)
    else:
        notice = _NOTICE
    if end <= snapshot.now:
        message = f"{subject} expired at {timestamp(end)}."
        yield blocked(Code.CertificateExpired, secret.ref, message, *_remedy(snapshot, secret))
    elif end - snapshot.now <= notice:
        message = f"{subject} expires at {timestamp(end)}."
        yield warning(Code.CertificateExpiring, secret.ref, message, *_remedy(snapshot, secret))
        yield CallAt(end)
    else:
        yield CallAt(end - notice)
