"""What can be wrong with a TLS Secret, whoever made it."""

from collections.abc import Iterator
from datetime import timedelta

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from psmdb_reconciler.certificates import our_ca, pki
from psmdb_reconciler.certificates.names import missing_names
from psmdb_reconciler.certificates.notes import EXPIRES
from psmdb_reconciler.certificates.operator_faults import is_the_operators
from psmdb_reconciler.certificates.our_ca import certificates, members_trust
from psmdb_reconciler.certificates.remedy import remedy
from psmdb_reconciler.model.checks import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, Finding, blocked, warning
from psmdb_reconciler.model.proofs import passed, untried
from psmdb_reconciler.model.sites import REPLACE_FROM_MAIN_SITE, not_from_main_site, written_here
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import text, timestamp
from psmdb_reconciler.psmdb.references import PBM_KEYS, TLS_KEYS, needs_pbm_certificate
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME

_NOTICE = timedelta(days=30)
_MEMBER_ATTRIBUTES = (NameOID.ORGANIZATION_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.DOMAIN_COMPONENT)


def certificate_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    keys: dict[str, tuple[str, ...]] = dict.fromkeys(cluster.tls_secrets, TLS_KEYS)
    if needs_pbm_certificate(cluster, snapshot.versions):
        keys.setdefault(cluster.pbm_secret, PBM_KEYS)
    present = [secret for name in keys if (secret := snapshot.secret(name))]
    # A missing key is secret-wait's finding.
    secrets = [secret for secret in present if set(keys[secret.name]) <= set(secret.readable)]
    members = [secret for secret in secrets if secret.name in cluster.tls_secrets]
    leaves = [leaf for secret in members for leaf in certificates(secret, "tls.crt")[:1]]
    expiries = []
    for secret in secrets:
        chain = certificates(secret, "tls.crt")
        trusted = certificates(secret, "ca.crt") if secret in members else members_trust(snapshot)
        issuers = pki.chain_to(chain, trusted) if chain else []
        faults = list(faults_of(snapshot, secret, chain, trusted, issuers))
        if chain:
            if secret in members[-1:]:
                faults += _member_faults(snapshot, members, leaves)
            if secret.name == cluster.ssl_secret:
                yield from missing_names(snapshot, secret, chain[0])
            if secret.name == cluster.pbm_secret and needs_pbm_certificate(cluster, snapshot.versions):
                yield from _passes_for_a_member(snapshot, secret, chain[0], leaves)
            for certificate in dict.fromkeys((chain[0], *(issuers if secret in members else issuers[:-1]))):
                yield from _expiry(snapshot, secret, certificate, is_leaf=certificate == chain[0])
                expiries.append(certificate.not_valid_after_utc)
        if faults:
            message = f"In Secret {secret.name}, {'; '.join(faults)}."
            yield blocked(Code.CertificateInvalid, secret.ref, message, *remedy(snapshot, secret))
    yield EXPIRES.set_to(min(expiries, default=None))
    if present:
        absent = {cluster.ssl_secret, *(keys.keys() - set(cluster.tls_secrets))} - {each.name for each in secrets}
        yield untried() if absent or len(secrets) < len(present) else passed(*secrets)


def faults_of(
    snapshot: Snapshot,
    secret: Secret,
    chain: list[x509.Certificate],
    trusted: list[x509.Certificate],
    issuers: list[x509.Certificate],
) -> Iterator[str]:
    key, of_members = pki.load_key(secret.data["tls.key"]), secret.name in snapshot.cluster.tls_secrets
    if not chain:
        yield "tls.crt is not a PEM certificate"
    if of_members and not trusted:
        yield "ca.crt is not a PEM certificate"
    if key is None:
        yield "tls.key is not an unencrypted PEM key"
    if not chain:
        return
    leaf = chain[0]
    if key and key.public_key() != leaf.public_key():
        yield "tls.key does not match tls.crt"
    if trusted and not issuers:
        yield f"tls.crt does not chain to {'ca.crt' if of_members else 'a CA that the members trust'}"
    if leaf.not_valid_before_utc > snapshot.now + timedelta(minutes=5):
        yield f"tls.crt is not valid until {timestamp(leaf.not_valid_before_utc)}"
    for extension in (each.value for each in leaf.extensions):
        if isinstance(extension, x509.ExtendedKeyUsage):
            needed = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH}
            if secret.name != snapshot.cluster.ssl_secret:
                needed.remove(ExtendedKeyUsageOID.SERVER_AUTH)
            if not needed <= set(extension) and ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE not in extension:
                kinds = "both server and client" if len(needed) == 2 else "client"
                yield f"the extended key usage does not allow {kinds} authentication"
        elif isinstance(extension, x509.KeyUsage) and not extension.digital_signature:
            yield "the key usage does not allow digital signatures"


def membership(subject: x509.Name) -> set[x509.NameAttribute[str | bytes]]:
    return {part for part in subject if part.oid in _MEMBER_ATTRIBUTES}


def _member_faults(snapshot: Snapshot, secrets: list[Secret], leaves: list[x509.Certificate]) -> Iterator[str]:
    if len(secrets) == len(leaves) == 2:
        # The operator and the probes show ssl's certificate, and mongod verifies it against ssl-internal's CAs.
        trusted, shown = certificates(secrets[1], "ca.crt"), certificates(secrets[0], "tls.crt")
        # They show it to any CA of its issuer's name. The operator's own two CAs share one, and rely on lax mode.
        let_in = not snapshot.cluster.verifies_hosts and {ca.subject for ca in trusted} & {c.issuer for c in shown}
        if trusted and not let_in and not pki.chain_to(shown, trusted):
            yield f"ca.crt lacks the CA of {secrets[0].name}, so mongod refuses the operator"
    if snapshot.cluster.uses_keyfile:
        return
    if not membership(leaves[-1].subject):
        yield "the subject has no O, OU or DC, by which members recognise each other"
    elif membership(leaves[0].subject) != membership(leaves[-1].subject):
        yield "the subject's O, OU and DC differ from those of the ssl Secret"


def _passes_for_a_member(
    snapshot: Snapshot, secret: Secret, leaf: x509.Certificate, members: list[x509.Certificate]
) -> Iterator[Finding]:
    if members and not snapshot.cluster.uses_keyfile and membership(leaf.subject) == membership(members[-1].subject):
        message = f"The backup agent's certificate in Secret {secret.name} has a member's O, OU and DC."
        yield warning(Code.PbmCertificateIsAMembers, secret.ref, message, "Give it one of its own, with O=PBM.")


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
        yield blocked(Code.CertificateExpired, secret.ref, message, *remedy(snapshot, secret))
    elif end - snapshot.now <= notice:
        message = f"{subject} expires at {timestamp(end)}."
        yield warning(Code.CertificateExpiring, secret.ref, message, *remedy(snapshot, secret))
        yield CallAt(end)
    else:
        yield CallAt(end - notice)


def certificate_made_here(snapshot: Snapshot) -> Outcomes:
    for name in snapshot.cluster.tls_secrets:
        if (secret := snapshot.secret(name)) is None or not _ca_is_local(snapshot, secret):
            continue
        if written_here(secret):
            yield not_from_main_site(secret, "the CA of the certificate")
        elif is_the_operators(snapshot, secret):
            message = (
                f"This site's operator still counts Secret {name} as its own, and may sign it again with its own CA."
            )
            yield warning(Code.NotFromMainSite, secret.ref, message, REPLACE_FROM_MAIN_SITE)


def _ca_is_local(snapshot: Snapshot, secret: Secret) -> bool:
    """An issuer that the user named may serve both sites, and so may a CA Secret that was copied."""
    cluster = snapshot.cluster
    if our_ca.is_our_certificate(snapshot, secret):
        ca = snapshot.our_ca
    elif is_the_operators(snapshot, secret) and not text(cluster.spec, "tls", "issuerConf", "name"):
        ca = snapshot.secret(cluster.operator_ca_secret)
    else:
        return False
    # Without cert-manager, an operator before 1.23 signs with a CA that it keeps nowhere.
    held, chain = our_ca.certificates(ca, "ca.crt", "tls.crt", "retired.crt"), our_ca.certificates(secret, "tls.crt")
    return ca is None or written_here(ca) or not (chain and pki.chain_to(chain, held))
