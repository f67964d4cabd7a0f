"""What can be wrong with a TLS Secret, whoever made it."""

from collections.abc import Iterator
from datetime import timedelta

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ..model.annotations import is_host
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, Finding, Grade, blocked, listed, warning
from ..model.proofs import passed, untried
from ..model.sites import REPLACE_FROM_MAIN_SITE, not_from_main_site, written_here
from ..model.snapshot import Snapshot
from ..psmdb.hosts import has_unknown_hosts, other_hosts, reported_hosts
from ..psmdb.objects import text, timestamp
from ..psmdb.references import PBM_KEYS, TLS_KEYS, needs_pbm_certificate
from ..psmdb.secret import Secret
from ..psmdb.tls import operator_names
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from . import our_ca, pki
from .issuer_stages import issuer_at_this_site
from .leaf import deferred_hosts, needed_names, wanted_names
from .notes import EXPIRES, HOSTS_DEFERRED
from .operator_faults import is_the_operators
from .our_ca import cas_in, chain_in
from .remedy import remedy

NO_MEMBERSHIP = "the subject has no O, OU or DC, by which members recognise each other"
_NOTICE = timedelta(days=30)
_MEMBER_ATTRIBUTES = (NameOID.ORGANIZATION_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME, NameOID.DOMAIN_COMPONENT)
_NOT_THE_OPERATORS = (
    "The operator cannot add names. Supply the certificate, or have it issued with tls-issuer,"
    " and with change-issuer if the cluster runs."
)


def certificate_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    keys: dict[str, tuple[str, ...]] = dict.fromkeys(cluster.tls_secrets, TLS_KEYS)
    if needs_pbm_certificate(cluster, snapshot.versions):
        keys.setdefault(cluster.pbm_secret, PBM_KEYS)
    present = list(filter(None, map(snapshot.secret, keys)))
    # A missing key is secret-wait's finding.
    whole = [secret for secret in present if set(keys[secret.name]) <= set(secret.readable)]
    of_members = [secret for secret in whole if secret.name in cluster.tls_secrets]
    expiries = []
    for secret in whole:
        yield from _judge(snapshot, secret, of_members)
        expiries += [certificate.not_valid_after_utc for certificate in _relied_on(snapshot, secret)]
    yield EXPIRES.set_to(min(expiries, default=None))
    if present:
        required = {cluster.ssl_secret, *(keys.keys() - set(cluster.tls_secrets))}
        all_judged = len(whole) == len(present) and required <= {secret.name for secret in whole}
        yield passed(*whole) if all_judged else untried()


def _judge(snapshot: Snapshot, secret: Secret, of_members: list[Secret]) -> Outcomes:
    cluster, chain = snapshot.cluster, chain_in(secret)
    leaves = [leaf for shown in of_members for leaf in chain_in(shown)[:1]]
    faults = list(faults_of(snapshot, secret))
    if chain:
        if secret in of_members[-1:]:
            faults += _member_faults(snapshot, of_members, leaves)
        if secret.name == cluster.ssl_secret:
            yield from missing_names(snapshot, secret, chain[0])
        if secret.name == cluster.pbm_secret and needs_pbm_certificate(cluster, snapshot.versions):
            yield from _passes_for_a_member(snapshot, secret, leaves)
    for certificate in _relied_on(snapshot, secret):
        yield from _expiry(snapshot, secret, certificate)
    if faults:
        message = f"In Secret {secret.name}, {'; '.join(faults)}."
        yield blocked(Code.CertificateInvalid, secret.ref, message, *remedy(snapshot, secret))


def _verified_against(snapshot: Snapshot, secret: Secret) -> list[x509.Certificate]:
    return cas_in(secret) if secret.name in snapshot.cluster.tls_secrets else our_ca.members_trust(snapshot)


def _relied_on(snapshot: Snapshot, secret: Secret) -> list[x509.Certificate]:
    """The leaf and its issuers. The backup agent's last issuer is in the members' Secret, and is judged there."""
    chain = chain_in(secret)
    issuers = pki.chain_to(chain, _verified_against(snapshot, secret))
    if secret.name not in snapshot.cluster.tls_secrets:
        issuers = issuers[:-1]
    return list(dict.fromkeys([*chain[:1], *issuers]))


def faults_of(snapshot: Snapshot, secret: Secret) -> Iterator[str]:
    chain, trusted = chain_in(secret), _verified_against(snapshot, secret)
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
    if trusted and not pki.chain_to(chain, trusted):
        yield f"tls.crt does not chain to {'ca.crt' if of_members else 'a CA that the members trust'}"
    if leaf.not_valid_before_utc > snapshot.now + timedelta(minutes=5):
        yield f"tls.crt is not valid until {timestamp(leaf.not_valid_before_utc)}"
    yield from usage_faults(leaf, serves=secret.name == snapshot.cluster.ssl_secret)


def usage_faults(leaf: x509.Certificate, *, serves: bool) -> Iterator[str]:
    needed = {ExtendedKeyUsageOID.CLIENT_AUTH}
    if serves:
        needed.add(ExtendedKeyUsageOID.SERVER_AUTH)
    for usage in (extension.value for extension in leaf.extensions):
        if isinstance(usage, x509.ExtendedKeyUsage):
            if not needed <= set(usage) and ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE not in usage:
                kinds = "both server and client" if serves else "client"
                yield f"the extended key usage does not allow {kinds} authentication"
        elif isinstance(usage, x509.KeyUsage) and not usage.digital_signature:
            yield "the key usage does not allow digital signatures"


def membership(subject: x509.Name) -> set[x509.NameAttribute[str | bytes]]:
    return {part for part in subject if part.oid in _MEMBER_ATTRIBUTES}


def _member_faults(snapshot: Snapshot, secrets: list[Secret], leaves: list[x509.Certificate]) -> Iterator[str]:
    if len(secrets) == len(leaves) == 2:
        # The operator and the probes show ssl's certificate, and mongod verifies it against ssl-internal's CAs.
        trusted, shown = cas_in(secrets[1]), chain_in(secrets[0])
        # They show it to any CA of its issuer's name. The operator's own two CAs share one, and rely on lax mode.
        same_names = {ca.subject for ca in trusted} & {certificate.issuer for certificate in shown}
        let_in = same_names and not snapshot.cluster.verifies_hosts
        if trusted and not let_in and not pki.chain_to(shown, trusted):
            yield f"ca.crt lacks the CA of {secrets[0].name}, so mongod refuses the operator"
    if snapshot.cluster.uses_keyfile:
        return
    if not membership(leaves[-1].subject):
        yield NO_MEMBERSHIP
    elif membership(leaves[0].subject) != membership(leaves[-1].subject):
        yield "the subject's O, OU and DC differ from those of the ssl Secret"


def _passes_for_a_member(snapshot: Snapshot, secret: Secret, leaves: list[x509.Certificate]) -> Outcomes:
    agents = membership(chain_in(secret)[0].subject)
    if leaves and not snapshot.cluster.uses_keyfile and agents == membership(leaves[-1].subject):
        message = f"The backup agent's certificate in Secret {secret.name} has a member's O, OU and DC."
        yield warning(Code.PbmCertificateIsAMembers, secret.ref, message, "Give it one of its own, with O=PBM.")


def _expiry(snapshot: Snapshot, secret: Secret, certificate: x509.Certificate) -> Outcomes:
    end = certificate.not_valid_after_utc
    what = f"The {'certificate' if certificate == chain_in(secret)[0] else 'CA'} in Secret {secret.name}"
    if secret.made_by_us:
        notice = end - pki.renewal_time(certificate)
    elif CERT_MANAGER_NAME in secret.annotations:
        # cert-manager renews with a third left, so half of that means it is late.
        notice = min(_NOTICE, pki.life_of(certificate) / 6)
    else:
        notice = _NOTICE
    if end <= snapshot.now:
        message = f"{what} expired at {timestamp(end)}."
        yield blocked(Code.CertificateExpired, secret.ref, message, *remedy(snapshot, secret))
    elif end - snapshot.now <= notice:
        message = f"{what} expires at {timestamp(end)}."
        yield warning(Code.CertificateExpiring, secret.ref, message, *remedy(snapshot, secret))
        yield CallAt(end)
    else:
        yield CallAt(end - notice)


def certificate_made_here(snapshot: Snapshot) -> Outcomes:
    for secret in our_ca.tls_secrets(snapshot):
        if not _ca_is_local(snapshot, secret):
            continue
        if written_here(secret):
            yield not_from_main_site(secret, "the CA of the certificate")
        elif is_the_operators(snapshot, secret):
            message = f"This site's operator still counts Secret {secret.name} as its own,"
            message += " and may sign it again with its own CA."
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
    authorities, chain = our_ca.certificates(ca, "ca.crt", "tls.crt", "retired.crt"), chain_in(secret)
    return ca is None or written_here(ca) or not pki.chain_to(chain, authorities)


def known_names(snapshot: Snapshot) -> list[str]:
    # Hosts are in lower case, which hides a variable such as $NAME.
    return [name for name in needed_names(snapshot) if not snapshot.unresolved(name.upper())]


def missing_names(snapshot: Snapshot, ssl: Secret, leaf: x509.Certificate) -> Outcomes:
    cluster, names = snapshot.cluster, pki.names_of(leaf)
    if dialled := pki.uncovered([*known_names(snapshot), *filter(is_host, reported_hosts(cluster))], names):
        yield _not_covered(snapshot, ssl, dialled, grade=blocked if cluster.verifies_hosts else warning)
    elif others := pki.uncovered((host for host in other_hosts(cluster) if not snapshot.unresolved(host)), names):
        yield _not_covered(snapshot, ssl, others, grade=warning)
    if cluster.verifies_hosts and has_unknown_hosts(cluster):
        yield untried("the status does not give the members' addresses")


def note_deferred_hosts(snapshot: Snapshot) -> Outcomes:
    """Notes what was missing before the upgrade, so that a host which the spec gains later is still added."""
    hosts = deferred_hosts(snapshot)
    yield HOSTS_DEFERRED.set_to(None if hosts is None else " ".join(hosts))


def operators_names_missing(snapshot: Snapshot) -> Outcomes:
    """For manifests, in which the certificate is yet to be made."""
    cluster, name = snapshot.cluster, snapshot.cluster.ssl_secret
    supplied = any(our_ca.tls_secrets(snapshot)) or snapshot.supplier(name) or snapshot.certificate_for(name)
    if supplied or snapshot.asked.tls_issuer or cluster.signs_no_certificates or snapshot.unresolved(name):
        return
    if missing := pki.uncovered(known_names(snapshot), operator_names(cluster, snapshot.versions)):
        message = f"If the operator makes Secret {name}, its certificate will not cover {listed(missing)}."
        grade = blocked if snapshot.source.complete else warning
        yield grade(Code.CertificateNameMissing, f"Secret/{name}", message, _NOT_THE_OPERATORS)


def _not_covered(snapshot: Snapshot, ssl: Secret, missing: list[str], *, grade: Grade) -> Finding:
    message = f"The certificate in Secret {ssl.name} does not cover {listed(missing)}."
    return grade(Code.CertificateNameMissing, ssl.ref, message, *_how_to_add_names(snapshot, ssl, missing))


def _how_to_add_names(snapshot: Snapshot, ssl: Secret, missing: list[str]) -> tuple[str, str]:
    issuer = snapshot.asked.tls_issuer
    if not all(map(is_host, missing)):
        return "A certificate holds only names of ASCII letters, digits and -, with no final dot. Correct the host.", ""
    if is_the_operators(snapshot, ssl):
        return _NOT_THE_OPERATORS, ""
    is_ours = our_ca.is_our_certificate(snapshot, ssl)
    if not (is_ours or (issuer and issuer == issuer_at_this_site(snapshot, ssl))):
        copied = snapshot.cluster.unmanaged and not snapshot.certificate_for(ssl.name)
        advice = "Add them at the main site, with tls-extra-names if it has tls-issuer, and copy the Secret again."
        return (advice, "") if copied else remedy(snapshot, ssl)
    if extra := pki.uncovered(missing, wanted_names(snapshot)):
        command = snapshot.annotate("tls-extra-names", ",".join((*snapshot.asked.tls_extra_names, *extra)))
        return "An address that Kubernetes assigns is issued only when you ask:", command
    return remedy(snapshot, ssl) if is_ours else ("", snapshot.our_command("fix"))
