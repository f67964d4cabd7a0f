"""Whether the members' certificate covers the hosts that are dialled."""

from collections.abc import Iterator

from cryptography import x509

from psmdb_reconciler.model import pki
from psmdb_reconciler.model.annotations import is_host
from psmdb_reconciler.model.findings import Code, Finding, Grade, blocked, warning
from psmdb_reconciler.model.our_ca import is_our_certificate
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.hosts import other_hosts, reported_hosts
from psmdb_reconciler.psmdb.objects import dig
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.tls.leaf import needed_names, wanted_names
from psmdb_reconciler.tls.remedy import remedy


def missing_names(snapshot: Snapshot, ssl: Secret, leaf: x509.Certificate) -> Iterator[Finding]:
    cluster, names = snapshot.cluster, pki.names_of(leaf)
    strict = dig(cluster.spec, "tls", "allowInvalidCertificates") is False
    if dialled := pki.uncovered([*needed_names(snapshot), *filter(is_host, reported_hosts(cluster))], names):
        yield _finding(snapshot, ssl, blocked if strict else warning, dialled)
    elif others := pki.uncovered(other_hosts(cluster), names):
        yield _finding(snapshot, ssl, warning, others)


def _finding(snapshot: Snapshot, ssl: Secret, grade: Grade, missing: list[str]) -> Finding:
    listed = ", ".join(missing[:6]) + (f" and {len(missing) - 6} more" if len(missing) > 6 else "")
    advice, command = remedy(snapshot, ssl)
    ours = snapshot.asked.tls_issuer or is_our_certificate(snapshot, ssl)
    if ours and (extra := [name for name in pki.uncovered(missing, wanted_names(snapshot)) if is_host(name)]):
        advice = "An address that Kubernetes assigns is issued only when you ask:"
        command = snapshot.annotate("tls-extra-names", ",".join((*snapshot.asked.tls_extra_names, *extra)))
    message = f"The certificate in Secret {ssl.name} does not cover {listed}."
    return grade(Code.CertificateNameMissing, ssl.ref, message, advice, command)
