"""Whether the members' certificate covers the hosts that are dialled."""

from cryptography import x509

from psmdb_reconciler.certificates import our_ca, pki
from psmdb_reconciler.certificates.issuer_stages import issuer_at_this_site
from psmdb_reconciler.certificates.leaf import deferred_hosts, needed_names, wanted_names
from psmdb_reconciler.certificates.notes import HOSTS_DEFERRED
from psmdb_reconciler.certificates.operator_faults import is_the_operators
from psmdb_reconciler.certificates.remedy import remedy
from psmdb_reconciler.model.annotations import is_host
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, Grade, blocked, listed, warning
from psmdb_reconciler.model.proofs import untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.hosts import has_unknown_hosts, other_hosts, reported_hosts
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.tls import operator_names

_NOT_THE_OPERATORS = (
    "The operator cannot add names. Supply the certificate, or have it issued with tls-issuer,"
    " and with change-issuer if the cluster runs."
)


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
    return grade(Code.CertificateNameMissing, ssl.ref, message, *_remedy(snapshot, ssl, missing))


def _remedy(snapshot: Snapshot, ssl: Secret, missing: list[str]) -> tuple[str, str]:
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
