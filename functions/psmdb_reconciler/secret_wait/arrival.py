"""Which referenced Secrets are absent or incomplete, and who is about to supply each."""

from collections.abc import Iterator
from dataclasses import replace

from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.findings import Code, Finding, Severity, awaited, blocked, info, warning
from psmdb_reconciler.model.patches import supplier_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import CERTIFICATE, OPERATOR
from psmdb_reconciler.psmdb.references import TLS_KEYS, Reference, references
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import marked_owner, parse_supplier
from psmdb_reconciler.suppliers.supplier import Supplier


def check_arrivals(snapshot: Snapshot) -> Decision:
    findings: list[Finding] = []
    arrived = {}
    for reference in references(snapshot.cluster, snapshot.versions):
        secret = snapshot.secret(reference.name)
        found = list(_present(snapshot, reference, secret) if secret else _absent(snapshot, reference))
        findings += found if reference.essential else map(_at_most_warning, found)
        if secret and not reference.missing_keys(set(secret.data)) and not _operator_made(secret):
            arrived[secret.name] = secret.uid
    # The operator watches only the CR. A new uid here changes the annotation, and so wakes it, once.
    return Decision(list(dict.fromkeys(findings)), memo={"arrived": arrived})


def _operator_made(secret: Secret) -> bool:
    return secret.made_by_operator and secret.data_managers == [OPERATOR]


def _at_most_warning(finding: Finding) -> Finding:
    return replace(finding, severity=Severity.WARNING) if finding.severity == Severity.ERROR else finding


def _supplier(snapshot: Snapshot, reference: Reference) -> Supplier | None:
    if supplier := snapshot.supplier(reference.name):
        return supplier
    certificate = snapshot.certificate_for(reference.name) if reference.key_sets == (TLS_KEYS,) else None
    if certificate is None or snapshot.cluster.controls(certificate):
        return None
    return parse_supplier(CERTIFICATE, certificate)


def _our_promise(snapshot: Snapshot, reference: Reference) -> str:
    asked = snapshot.asked
    if reference.gate == "users" and asked.users_source:
        return f"psmdb-reconciler fills it from {asked.users_source}"
    if reference.gate in asked.generate:
        return "psmdb-reconciler is asked to generate it"
    return "psmdb-reconciler is asked to issue it" if reference.gate == "tls" and asked.tls_issuer else ""


def _absent(snapshot: Snapshot, reference: Reference) -> Iterator[Finding]:
    cluster, name = snapshot.cluster, reference.name
    ref = f"Secret/{name}"
    member = snapshot.secret(cluster.ssl_internal_secret) if reference.gate == "tls" else None
    if member and not cluster.controls(member.raw):
        return  # The operator copies a user's ssl-internal, and the gate lets it.
    supplier = _supplier(snapshot, reference)
    promise = _our_promise(snapshot, reference)
    if supplier:
        promise = f"{supplier.ref} will supply it" if supplier.creates else f"{supplier.ref} only merges into it"
        yield from _supplier_error(snapshot, supplier, None, needed=True)
        yield from _undeclared_keys(reference, supplier)
    held = bool(reference.gate) and reference.generated and snapshot.gate_holds(reference.gate, name)
    if reference.generated and not (held or promise or reference.gate == "users"):
        return

    if not snapshot.source.live:
        if promise and (supplier is None or supplier.creates):
            return
        message = f"Secret {name} ({reference.field}) is not in the input."
        if reference.generated and not held:
            message += " Unless it exists first, the operator generates it."
        grade = blocked if snapshot.source.complete else info
        yield grade(Code.SecretMissing, ref, message, "Add it, or its ExternalSecret or SealedSecret.")
        return

    message = f"Secret {name} ({reference.field}) does not exist; {promise or 'no supplier for it was found'}."
    fix = (
        snapshot.kubectl("describe", supplier.kind.name.lower(), supplier.name)
        if supplier
        else f"Create Secret {name}."
    )
    if held:
        message += " The gate holds the operator until then."
    elif held is not None and reference.generated:
        message += " Nothing stops the operator from generating it first."
    if reference.gate == "users" and snapshot.data_evidence:
        if held:
            message += " Meanwhile the database is not reconciled, and a teardown would skip the ordered shutdown."
        if snapshot.internal and not supplier:
            fix = f"Put the original back. Secret {cluster.internal_secret} still holds the values in use."
    elif held and not promise:
        key, value = ("tls-issuer", "builtin") if reference.gate == "tls" else ("generate", reference.gate)
        fix += f" Or have it made:\n{snapshot.annotate(key, value)}"
    yield awaited(Code.SecretMissing, ref, message, fix)


def _present(snapshot: Snapshot, reference: Reference, secret: Secret) -> Iterator[Finding]:
    missing = reference.missing_keys(set(secret.data))
    # A healthy Secret that nobody has marked costs no look at the suppliers.
    worth_a_look = missing or marked_owner(secret) or (reference.gate == "users" and secret.made_by_operator)
    supplier = _supplier(snapshot, reference) if worth_a_look else None
    if supplier:
        yield from _supplier_error(snapshot, supplier, secret, needed=bool(missing))
    if missing:
        yield _keys_missing(reference, missing, supplier, f"Secret {secret.name} lacks")
    elif marked_owner(secret):
        yield from _undeclared_keys(reference, supplier)
    for key, fault in secret.malformed.items():
        yield blocked(
            Code.SecretValueInvalid,
            secret.ref,
            f"{key} {fault}.",
            "Correct it in the manifest or the values.",
        )
    if secret.uninspected:
        message = f"Secret {secret.name} has encrypted or placeholder values, which were not inspected."
        yield info(Code.SecretNotInspected, secret.ref, message, "Pipe the decrypted manifests to doctor -f -.")


def _undeclared_keys(reference: Reference, supplier: Supplier | None) -> Iterator[Finding]:
    if supplier and supplier.declared_keys is not None and (keys := reference.missing_keys(supplier.declared_keys)):
        yield _keys_missing(reference, keys, supplier, f"{supplier.ref} does not declare")


def _keys_missing(reference: Reference, keys: list[str], supplier: Supplier | None, subject: str) -> Finding:
    message = f"{subject} {', '.join(keys)}."
    ref = f"Secret/{reference.name}"
    if supplier is None:
        return awaited(Code.SecretKeyMissing, ref, message, f"Add these keys to Secret {reference.name}.")
    if supplier.ref not in subject:
        message += f" {supplier.ref} supplies it."
    fix = f"Have {supplier.ref} deliver these keys; it would remove any that were added by hand."
    will_come = supplier.declared_keys is None or supplier.declared_keys.issuperset(keys)
    return (awaited if will_come else blocked)(Code.SecretKeyMissing, ref, message, fix, supplier_patch(supplier, keys))


def _supplier_error(
    snapshot: Snapshot, supplier: Supplier, secret: Secret | None, *, needed: bool
) -> Iterator[Finding]:
    if not (error := supplier.error):
        return
    # Another controller's message may quote what it was handling.
    known = [value for held in (secret, snapshot.users, snapshot.internal) if held for value in held.data.values()]
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= 6:
            error = error.replace(value.decode(errors="replace"), "[redacted]")
    yield (blocked if needed else warning)(
        Code.SecretSyncFailed,
        supplier.ref,
        f"{supplier.ref} cannot deliver Secret {supplier.target}: {error[:400]}",
        snapshot.kubectl("describe", supplier.kind.name.lower(), supplier.name),
    )
