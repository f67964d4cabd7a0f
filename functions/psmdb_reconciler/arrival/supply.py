"""Who is to supply each of a cluster's Secrets, and whether that supplier is delivering."""

from dataclasses import replace

from ..model.checks import Outcomes
from ..model.errors import Forbidden
from ..model.findings import Code, Finding, Severity, Status, blocked, warning
from ..model.proofs import Result, Verdict, passed, untried
from ..model.redaction import quote
from ..model.snapshot import Snapshot
from ..psmdb.kinds import CERTIFICATE, SECRET
from ..psmdb.objects import name_of, text
from ..psmdb.placeholders import may_become
from ..psmdb.references import Reference, references
from ..psmdb.secret import Secret
from ..suppliers import marked_owner, parse_supplier
from ..suppliers.supplier import Supplier


def whole_secret(snapshot: Snapshot, reference: Reference) -> Secret | None:
    """None where the Secret is absent, or lacks a key."""
    secret = snapshot.secret(reference.name)
    return secret if secret and not reference.missing_keys(set(secret.data)) else None


def supplier_of(snapshot: Snapshot, reference: Reference) -> Supplier | None:
    if supplier := snapshot.supplier(reference.name):
        return supplier
    # Live, only a TLS Secret is worth a listing of the Certificates.
    if not reference.is_certificate and snapshot.source.live:
        return None
    # A whole Secret that nobody has marked costs no look at the Certificates.
    if (secret := whole_secret(snapshot, reference)) and not marked_owner(secret):
        return None
    certificate = snapshot.certificate_for(reference.name)
    if certificate is None or snapshot.cluster.controls(certificate):
        return None
    return parse_supplier(CERTIFICATE, certificate)


def possible_supplier(snapshot: Snapshot, reference: Reference) -> str:
    """An object of the input whose Secret may get this name once it is decrypted or its variables are set; or ""."""
    if not snapshot.before_apply:
        return ""
    for supplier in snapshot.view.suppliers.perhaps_of(reference.name):
        if supplier.declared_keys is None or not reference.missing_keys(supplier.declared_keys):
            return supplier.ref
    names = {f"Secret/{name_of(obj)}": name_of(obj) for obj in snapshot.source.objects(SECRET)}
    if reference.is_certificate:
        for obj in snapshot.source.objects(CERTIFICATE):
            names[f"Certificate/{name_of(obj)}"] = text(obj, "spec", "secretName")
    return next((ref for ref, name in names.items() if may_become(name, reference.name)), "")


def describe_command(snapshot: Snapshot, supplier: Supplier) -> str:
    return snapshot.kubectl(f"describe {supplier.kind.name.lower()}", supplier.name)


def unread_kinds(snapshot: Snapshot) -> str:
    return ", ".join(sorted({kind.plural for kind in snapshot.view.suppliers.unread}))


def reference_graded(reference: Reference, finding: Finding) -> Finding:
    """What the database can run without is at most a warning."""
    if reference.essential or finding.severity != Severity.ERROR:
        return finding
    return replace(finding, severity=Severity.WARNING, status=Status.WAITING if reference.without else finding.status)


def users_supplier_failing(snapshot: Snapshot) -> Outcomes:
    named = references(snapshot.cluster, snapshot.versions)
    if (reference := next((reference for reference in named if reference.gate == "users"), None)) is None:
        return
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
    elif supplier is None and (unread := unread_kinds(snapshot)):
        _keep_known_failures(snapshot)
        yield untried(f"{unread} could not be read")
    elif owner:
        yield untried("it reports no delivery")


def other_supplier_failing(snapshot: Snapshot) -> Outcomes:
    others = [other for other in references(snapshot.cluster, snapshot.versions) if other.gate != "users"]
    if snapshot.asked.pmm_secret and snapshot.cluster.enabled("pmm"):
        others.append(Reference(snapshot.asked.pmm_secret, "pmm-secret"))
    for reference in others:
        try:
            supplier = supplier_of(snapshot, reference)
        except Forbidden:
            if _may_have_supplier(snapshot, reference):
                raise
            continue
        if supplier is None:
            _keep_known_failures(snapshot)
        elif supplier.error:
            yield from _failure(snapshot, supplier, reference)


def _failed_before(snapshot: Snapshot) -> list[str]:
    state = snapshot.recorded.get("secret-wait")
    return [finding.object for finding in state.findings if finding.code == Code.SecretSyncFailed.name] if state else []


def _keep_known_failures(snapshot: Snapshot) -> None:
    """An optional kind that cannot be read fails the check only where that would erase a failure of that kind."""
    if failed := _failed_before(snapshot):
        for kind, refusal in snapshot.view.suppliers.unread.items():
            if any(ref.startswith(f"{kind.name}/") for ref in failed):
                raise refusal.with_traceback(None)


def _may_have_supplier(snapshot: Snapshot, reference: Reference) -> bool:
    """A namespace's owner is often forbidden a kind that is not even installed. That alone is no finding."""
    secret = snapshot.secret(reference.name)
    looks_supplied = marked_owner(secret) if secret else not reference.generated
    return bool(_failed_before(snapshot) or looks_supplied)


def _failure(snapshot: Snapshot, supplier: Supplier, reference: Reference) -> Outcomes:
    grade = warning if whole_secret(snapshot, reference) else blocked
    message = f"{supplier.ref} cannot deliver Secret {supplier.target}: {quote(snapshot, supplier.error, supplier)}"
    command = describe_command(snapshot, supplier)
    advice = "Mend the cause. This shows the whole error:"
    yield reference_graded(reference, grade(Code.SecretSyncFailed, supplier.ref, message, advice, command))
    yield Result(Verdict.FAILED)
