"""Which referenced Secrets are absent or incomplete, and who is about to supply each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.findings import Code, Finding, awaited, blocked, info
from psmdb_reconciler.model.patches import supplier_patch
from psmdb_reconciler.model.proofs import Result, Verdict, passed, untried
from psmdb_reconciler.model.sites import COPY_FROM_MAIN_SITE
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes
from psmdb_reconciler.model.volumes import encrypted_volumes
from psmdb_reconciler.psmdb.objects import OPERATOR
from psmdb_reconciler.psmdb.references import Reference, invalid_references, references
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.secret_wait.supply import describe_command, reference_graded, supplier_of
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.suppliers.supplier import Supplier


def users_secret_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: reference.gate == "users")


def tls_secret_missing(snapshot: Snapshot) -> Outcomes:
    # That a certificate is there proves little, so the proof is left to the tls function.
    return (each for each in _check(snapshot, lambda reference: reference.is_certificate) if isinstance(each, Finding))


def encryption_key_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: reference.gate == "keys")


def other_secret_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: not reference.gate and not reference.is_certificate)


def operator_not_woken(snapshot: Snapshot) -> Outcomes:
    """The operator watches only the CR. A new uid here changes the annotation, and so wakes it, once."""
    arrived = {}
    for reference in references(snapshot.cluster, snapshot.versions):
        secret = snapshot.secret(reference.name)
        if secret and not reference.missing_keys(set(secret.data)) and not _operator_made(secret):
            arrived[secret.name] = secret.uid
    yield Notes(arrived=arrived)


def _operator_made(secret: Secret) -> bool:
    return secret.made_by_operator and secret.data_managers == [OPERATOR]


def _check(snapshot: Snapshot, concerns: Callable[[Reference], bool]) -> Outcomes:
    cluster = snapshot.cluster
    for reference in filter(concerns, invalid_references(cluster, snapshot.versions)):
        # The name is not repeated: it may be a password in the wrong place.
        message = f"Kubernetes would not accept the Secret name in {reference.field}."
        advice = "Use lower-case letters, digits, - and . only, with a letter or digit at each end."
        yield reference_graded(reference, blocked(Code.NameInvalid, cluster.ref, message, advice))
        yield Result(Verdict.FAILED)
    for reference in filter(concerns, references(cluster, snapshot.versions)):
        secret = snapshot.secret(reference.name)
        if reference.read_by_pods and secret is None and snapshot.source.live and snapshot.stateful_sets:
            # The operator makes its Secrets before the pods, so one that is absent now is not coming.
            reference = replace(reference, generated=False)
        found = list(_present(snapshot, reference, secret) if secret else _absent(snapshot, reference))
        graded = replace(reference, essential=False) if secret and not reference.needs_keys else reference
        yield from (reference_graded(graded, finding) for finding in found)
        if reference.generated and not reference.gate and not found:
            continue
        if secret and not found:
            yield passed(secret)
        elif found or not snapshot.source.live:
            yield untried()


def _our_promise(snapshot: Snapshot, reference: Reference) -> str:
    asked = snapshot.asked
    if reference.gate == "users" and asked.users_source:
        return f"psmdb-reconciler fills it from {asked.users_source}"
    if reference.gate in asked.generate:
        return "psmdb-reconciler is asked to generate it"
    if reference.gate != "tls" or not asked.tls_issuer:
        return ""
    # An unmanaged site gets no CA of its own.
    cluster = snapshot.cluster
    has_ca = asked.tls_issuer != "builtin" or not cluster.unmanaged or snapshot.secret(cluster.our_ca_secret)
    return "psmdb-reconciler is asked to issue it" if has_ca else ""


def _absent(snapshot: Snapshot, reference: Reference) -> Iterator[Finding]:
    cluster, name = snapshot.cluster, reference.name
    ref = f"Secret/{name}"
    member = snapshot.secret(cluster.ssl_internal_secret) if reference.gate == "tls" else None
    if member and not cluster.controls(member.raw):
        return  # The operator copies a user's ssl-internal, and the gate lets it.
    supplier = supplier_of(snapshot, reference)
    promise = _our_promise(snapshot, reference)
    if supplier:
        promise = f"{supplier.ref} will supply it" if supplier.creates else f"{supplier.ref} only merges into it"
        yield from _undeclared_keys(reference, supplier)
    held = bool(reference.gate) and reference.generated and snapshot.gate_holds(reference.gate, name)
    if reference.generated and not (held or promise or reference.gate == "users" or reference.from_main_site):
        return

    if not snapshot.source.live:
        if promise and (supplier is None or supplier.creates):
            return
        message = f"Secret {name} ({reference.field}) is not in the input."
        if reference.generated and not held:
            message += " Unless it exists first, the operator generates it."
        grade = blocked if snapshot.source.complete else info
        advice = COPY_FROM_MAIN_SITE if reference.from_main_site else "Add it, or the object that supplies it."
        if reference.gate == "keys" and _has_encrypted_data(snapshot):
            advice = "Add the original: no other key opens the volumes."
        yield grade(Code.SecretMissing, ref, message, advice)
        return

    message = f"Secret {name} ({reference.field}) does not exist; {promise or 'no supplier for it was found'}."
    advice, command = ("", describe_command(snapshot, supplier)) if supplier else (f"Create Secret {name}.", "")
    if held:
        message += " The gate holds the operator until then."
    elif held is not None and reference.generated:
        message += " Nothing stops the operator from generating it first."
    if reference.gate == "users" and snapshot.data_evidence:
        if held:
            message += " Meanwhile the database is not reconciled, and a teardown would skip the ordered shutdown."
        if snapshot.internal and not supplier:
            advice = f"Put the original back. Secret {cluster.internal_secret} still holds the values in use."
    elif reference.gate == "keys" and _has_encrypted_data(snapshot):
        advice = "Restart nothing. Put the original back: no other key opens the volumes."
    elif reference.from_main_site and not promise:
        advice = COPY_FROM_MAIN_SITE
    elif held and not promise:
        key, value = ("tls-issuer", "builtin") if reference.gate == "tls" else ("generate", reference.gate)
        advice, command = f"{advice} Or have it made:", snapshot.annotate(key, value)
    yield awaited(Code.SecretMissing, ref, message, advice, command)


def _has_encrypted_data(snapshot: Snapshot) -> bool:
    """Where the volumes cannot be seen, they are taken to exist."""
    try:
        return bool(encrypted_volumes(snapshot))
    except Forbidden:
        return True


def _present(snapshot: Snapshot, reference: Reference, secret: Secret) -> Iterator[Finding]:
    if missing := reference.missing_keys(set(secret.data)):
        yield _keys_missing(reference, missing, supplier_of(snapshot, reference), f"Secret {secret.name} lacks")
    elif marked_owner(secret):
        # That suppliers cannot be read is another check's finding, and says nothing against this Secret.
        with suppress(Forbidden):
            yield from _undeclared_keys(reference, supplier_of(snapshot, reference))
    for key, fault in secret.malformed.items():
        yield blocked(
            Code.SecretValueInvalid, secret.ref, f"{key} {fault}.", "Correct it in the manifest or the values."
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
    advice = f"Have {supplier.ref} deliver these keys; it would remove any that were added by hand."
    grade = awaited if supplier.declared_keys is None or supplier.declared_keys.issuperset(keys) else blocked
    return grade(Code.SecretKeyMissing, ref, message, advice, patch=supplier_patch(supplier, keys))
