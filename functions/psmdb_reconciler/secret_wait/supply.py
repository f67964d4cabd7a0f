"""Whether the suppliers of a cluster's Secrets are delivering."""

from dataclasses import replace

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.findings import Code, Finding, Severity, blocked, warning
from psmdb_reconciler.model.proofs import Result, Verdict, passed, untried
from psmdb_reconciler.model.redaction import quote
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import CERTIFICATE
from psmdb_reconciler.psmdb.references import Reference, references
from psmdb_reconciler.suppliers import marked_owner, parse_supplier
from psmdb_reconciler.suppliers.supplier import Supplier


def supplier_of(snapshot: Snapshot, reference: Reference) -> Supplier | None:
    if supplier := snapshot.supplier(reference.name):
        return supplier
    if not reference.is_certificate:
        return None
    secret = snapshot.secret(reference.name)
    # A whole Secret that nobody has marked costs no look at the Certificates.
    if secret and not marked_owner(secret) and not reference.missing_keys(set(secret.data)):
        return None
    certificate = snapshot.certificate_for(reference.name)
    if certificate is None or snapshot.cluster.controls(certificate):
        return None
    return parse_supplier(CERTIFICATE, certificate)


def describe_command(snapshot: Snapshot, supplier: Supplier) -> str:
    return snapshot.kubectl(f"describe {supplier.kind.name.lower()}", supplier.name)


def users_supplier_failing(snapshot: Snapshot) -> Outcomes:
    for reference in references(snapshot.cluster, snapshot.versions):
        if reference.gate != "users":
            continue
        try:
            supplier, owner = snapshot.supplier(reference.name), snapshot.owner(reference.name)
        except Forbidden:
            if _may_have_supplier(snapshot, reference):
                raise
            yield untried("suppliers could not be read")
            return
        if supplier and supplier.error:
            yield from _failure(snapshot, supplier, reference)
        elif supplier and supplier.delivered:
            yield passed(snapshot.users)
        elif owner:
            yield untried("it reports no delivery")


def other_supplier_failing(snapshot: Snapshot) -> Outcomes:
    others = [each for each in references(snapshot.cluster, snapshot.versions) if each.gate != "users"]
    if snapshot.asked.pmm_secret and snapshot.cluster.enabled("pmm"):
        others.append(Reference(snapshot.asked.pmm_secret, "pmm-secret"))
    for reference in others:
        try:
            supplier = supplier_of(snapshot, reference)
        except Forbidden:
            if _may_have_supplier(snapshot, reference):
                raise
            continue
        if supplier and supplier.error:
            yield from _failure(snapshot, supplier, reference)


def _may_have_supplier(snapshot: Snapshot, reference: Reference) -> bool:
    """A namespace's owner is often forbidden a kind that is not even installed. That alone is no finding."""
    secret, state = snapshot.secret(reference.name), snapshot.recorded("secret-wait")
    failed_before = state and any(finding.code == Code.SecretSyncFailed.name for finding in state.findings)
    return bool(failed_before or (marked_owner(secret) if secret else not reference.generated))


def reference_graded(reference: Reference, finding: Finding) -> Finding:
    """What the database can run without is at most a warning."""
    harmless = not reference.essential and finding.severity == Severity.ERROR
    return replace(finding, severity=Severity.WARNING) if harmless else finding


def _failure(snapshot: Snapshot, supplier: Supplier, reference: Reference) -> Outcomes:
    secret = snapshot.secret(reference.name)
    grade = blocked if secret is None or reference.missing_keys(set(secret.data)) else warning
    message = f"{supplier.ref} cannot deliver Secret {supplier.target}: {quote(snapshot, supplier.error, supplier)}"
    command = describe_command(snapshot, supplier)
    yield reference_graded(reference, grade(Code.SecretSyncFailed, supplier.ref, message, command=command))
    yield Result(Verdict.FAILED)
