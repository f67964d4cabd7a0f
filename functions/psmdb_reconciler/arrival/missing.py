"""Which referenced Secrets are absent or incomplete, and who is about to supply each."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from psmdb_reconciler.arrival.supply import describe_command, possible_supplier, reference_graded, supplier_of
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.findings import Code, Finding, awaited, blocked, info
from psmdb_reconciler.model.proofs import Result, Verdict, passed, untried
from psmdb_reconciler.model.sites import COPY_FROM_MAIN_SITE
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Note
from psmdb_reconciler.model.suggestions import supplier_patch
from psmdb_reconciler.model.volumes import encrypted_volumes
from psmdb_reconciler.psmdb.cluster import DEFAULT_USERS_SECRET
from psmdb_reconciler.psmdb.objects import OPERATOR
from psmdb_reconciler.psmdb.references import Reference, invalid_references, references
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.suppliers.mirrors import is_stub
from psmdb_reconciler.suppliers.supplier import Supplier

ARRIVED = Note("arrived", dict[str, str])
# The others share one digest of their names and uids, so that the state stays small.
_MOST_NAMED = 8
_PIPE = "Pipe the decrypted or final manifests to doctor -f -."
_MOUNT = "See that another pod mounts it, before the cluster is applied."


def users_secret_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: reference.gate == "users")


def tls_secret_missing(snapshot: Snapshot) -> Outcomes:
    # That a certificate is there proves little, so the proof is left to the tls function.
    return (each for each in _check(snapshot, lambda reference: reference.is_certificate) if isinstance(each, Finding))


def encryption_key_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: reference.gate == "keys")


def other_secret_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: not reference.gate and not reference.is_certificate)


def note_arrivals(snapshot: Snapshot) -> Outcomes:
    """The operator watches only the CR. A new uid here changes the annotation, and so wakes it, once."""
    arrived = {}
    for reference in references(snapshot.cluster, snapshot.versions):
        secret = snapshot.secret(reference.name)
        if secret and not reference.missing_keys(set(secret.data)) and not _operator_made(secret):
            arrived[secret.name] = secret.uid
    named, others = dict(sorted(arrived.items())[:_MOST_NAMED]), sorted(arrived.items())[_MOST_NAMED:]
    if others:
        named["*"] = hashlib.sha256(ascii(others).encode()).hexdigest()[:16]
    yield ARRIVED.set_to(named)


def _operator_made(secret: Secret) -> bool:
    return secret.made_by_operator and secret.data_managers == [OPERATOR]


def _check(snapshot: Snapshot, concerns: Callable[[Reference], bool]) -> Outcomes:
    cluster = snapshot.cluster
    for reference in filter(concerns, invalid_references(cluster, snapshot.versions)):
        if snapshot.unresolved(reference.name):
            # A default name has a variable only because the cluster's own name does.
            if reference.gate == "users" or not (reference.generated and reference.name.startswith(cluster.name)):
                message = f"The Secret name in {reference.field} holds a variable, so that Secret was not looked for."
                yield info(Code.SecretNotInspected, cluster.ref, message, _PIPE).at(reference.field)
            yield from [untried()] if reference.gate or not reference.generated else []
            continue
        # The name is not repeated: it may be a password in the wrong place.
        message = f"Kubernetes would not accept the Secret name in {reference.field}."
        advice = "Use lower-case letters, digits, - and . only, with a letter or digit at each end."
        yield reference_graded(reference, blocked(Code.NameInvalid, cluster.ref, message, advice).at(reference.field))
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
    has_ca = asked.tls_issuer != "builtin" or not cluster.unmanaged or snapshot.our_ca
    return "psmdb-reconciler is asked to issue it" if has_ca else ""


def _absent(snapshot: Snapshot, reference: Reference) -> Iterator[Finding]:
    cluster, name = snapshot.cluster, reference.name
    ref = f"Secret/{name}"
    member = snapshot.ssl_internal if reference.gate == "tls" else None
    if member and not cluster.controls(member.raw):
        return  # The operator copies a user's ssl-internal, and the gate lets it.
    supplier = supplier_of(snapshot, reference)
    promise = _our_promise(snapshot, reference)
    if supplier:
        promise = f"{supplier.ref} will supply it" if supplier.creates else f"{supplier.ref} only merges into it"
        yield from undeclared_keys(snapshot, reference, supplier, None)
    held = bool(reference.gate) and reference.generated and snapshot.gate_holds(reference.gate, name)
    if reference.generated and not (held or promise or reference.gate == "users" or reference.from_main_site):
        return

    if not snapshot.source.live:
        if supplier and is_stub(supplier):
            message = f"Secret {name} is a stub that {supplier.ref} fills, so its values were not inspected."
            yield info(Code.SecretNotInspected, ref, message, "Run doctor on the live cluster after the apply.")
        elif supplier and supplier.precondition:
            yield info(Code.SecretMissing, ref, f"{promise}. {supplier.precondition}", _MOUNT)
        elif not (promise and (supplier is None or supplier.creates)):
            yield from _not_in_input(snapshot, reference, held=bool(held))
        return

    message = f"Secret {name} ({reference.field}) does not exist; {promise or _no_supplier(snapshot, reference)}."
    message = f"{message} {reference.without}".strip()
    advice, command = _next_step(snapshot, reference, supplier, promised=bool(promise))
    if held:
        message += " The gate holds the operator until then."
    elif held is not None and reference.generated and not _from_vault(snapshot, reference):
        message += " Nothing stops the operator from generating it first."
    if reference.gate == "users" and snapshot.data_evidence:
        if held:
            message += " Meanwhile the database is not reconciled, and a teardown would skip the ordered shutdown."
        if snapshot.internal and not (supplier or snapshot.asked.users_source or snapshot.filled_from_vault):
            advice = f"Put the original back. Secret {cluster.internal_secret} still holds the values in use."
    elif reference.gate == "keys" and _has_encrypted_data(snapshot):
        advice = "Restart nothing. Put the original back: no other key opens the volumes."
    elif reference.from_main_site and not promise:
        advice = COPY_FROM_MAIN_SITE
    elif held and not promise and not _from_vault(snapshot, reference):
        key, value = ("tls-issuer", "builtin") if reference.gate == "tls" else ("generate", reference.gate)
        advice, command = f"{advice} Or have it made:", snapshot.annotate(key, value)
    yield awaited(Code.SecretMissing, ref, message, advice, command)


def _from_vault(snapshot: Snapshot, reference: Reference) -> bool:
    return reference.gate == "users" and reference.generated and snapshot.filled_from_vault


def _no_supplier(snapshot: Snapshot, reference: Reference) -> str:
    if _from_vault(snapshot, reference):
        return "the operator makes it from spec.vault"
    unread = ", ".join(sorted({kind.plural for kind in snapshot.view.suppliers.unread}))
    return "no supplier for it was found" + (f", but {unread} could not be read" if unread else "")


def _next_step(
    snapshot: Snapshot, reference: Reference, supplier: Supplier | None, *, promised: bool
) -> tuple[str, str]:
    """The advice and the command. Whoever creates a Secret by hand takes it from the one who was to."""
    if supplier:
        advice = f"{supplier.precondition} {_MOUNT}" if supplier.precondition else ""
        if not supplier.creates:
            advice = f"Have {supplier.ref} create the Secret, or create it yourself."
        return advice, describe_command(snapshot, supplier)
    if reference.gate == "users" and (store := snapshot.asked.users_source):
        return f"See that {store} exists and holds the ten keys, and that the secret-wait function may read it.", ""
    if promised:
        return (
            "The installed functions make it, unless another finding says why not. Without them:",
            snapshot.our_command("fix"),
        )
    if _from_vault(snapshot, reference):
        return "Read the operator's log for why it has not: it must reach Vault, and the gate must let it through.", ""
    return f"Create Secret {reference.name}.", ""


def _not_in_input(snapshot: Snapshot, reference: Reference, *, held: bool) -> Iterator[Finding]:
    name, ref = reference.name, f"Secret/{reference.name}"
    if _from_vault(snapshot, reference):
        return
    message = f"Secret {name} ({reference.field}) is not in the input."
    if candidate := possible_supplier(snapshot, reference):
        message += f" {candidate} may supply it, under a name that is encrypted or holds a variable."
        yield info(Code.SecretNotInspected, ref, message, _PIPE)
        return
    grade = blocked if snapshot.source.complete else info
    if reference.generated and not held:
        message += " Unless it exists first, the operator generates it."
        # Under the operator's default name or the chart's, that is what was meant.
        if name in (DEFAULT_USERS_SECRET, snapshot.cluster.helm_secret) and not snapshot.data_evidence:
            grade = info
    advice = COPY_FROM_MAIN_SITE if reference.from_main_site else "Add it, or the object that supplies it."
    if reference.gate == "keys" and _has_encrypted_data(snapshot):
        advice = "Add the original: no other key opens the volumes."
    yield grade(Code.SecretMissing, ref, f"{message} {reference.without}".strip(), advice).at(reference.field)


def _has_encrypted_data(snapshot: Snapshot) -> bool:
    """Where the volumes cannot be seen, they are taken to exist."""
    try:
        return bool(encrypted_volumes(snapshot))
    except Forbidden:
        return True


def _present(snapshot: Snapshot, reference: Reference, secret: Secret) -> Iterator[Finding]:
    yield from lacking_keys(snapshot, reference, secret)
    for key, fault in secret.malformed.items():
        yield blocked(
            Code.SecretValueInvalid, secret.ref, f"{key} {fault}.", "Correct it in the manifest or the values."
        ).at_keys(key)
    if secret.uninspected:
        message = f"Secret {secret.name} has encrypted or placeholder values, which were not inspected."
        yield info(Code.SecretNotInspected, secret.ref, message, _PIPE)


def lacking_keys(snapshot: Snapshot, reference: Reference, secret: Secret) -> Iterator[Finding]:
    if not (missing := _missing(snapshot, reference, set(secret.data))):
        # That suppliers cannot be read is another check's finding, and says nothing against this Secret.
        with suppress(Forbidden):
            if marked_owner(secret) and (supplier := supplier_of(snapshot, reference)):
                yield from undeclared_keys(snapshot, reference, supplier, secret)
        return
    supplier, asked = supplier_of(snapshot, reference), snapshot.asked
    we_fill = reference.gate == "users" and (asked.users_source or "users" in asked.generate)
    if snapshot.before_apply and supplier:
        yield from undeclared_keys(snapshot, reference, supplier, secret)
    elif not (snapshot.before_apply and we_fill):
        yield _finding(snapshot, reference, missing, supplier, secret, f"Secret {secret.name} lacks")


def undeclared_keys(
    snapshot: Snapshot, reference: Reference, supplier: Supplier, secret: Secret | None
) -> Iterator[Finding]:
    if (declared := supplier.declared_keys) is None or any(map(snapshot.unresolved, declared)):
        return
    kept = set(secret.data) if secret and supplier.keeps_other_keys(secret) else set()
    keys = _missing(snapshot, reference, kept | declared)
    # One that only adds its keys is meant to leave the rest to the operator.
    if keys and not (supplier.keeps_other_keys(secret) and _operator_fills(snapshot, reference, keys, secret)):
        yield _finding(snapshot, reference, keys, supplier, secret, f"{supplier.ref} does not declare")


def _missing(snapshot: Snapshot, reference: Reference, present: set[str]) -> list[str]:
    return [key for key in reference.missing_keys(present) if not snapshot.unresolved(key)]


def _operator_fills(snapshot: Snapshot, reference: Reference, keys: list[str], secret: Secret | None) -> bool:
    """And that does no harm. It leaves a Secret with no key at all as it is."""
    if reference.gate != "users" or snapshot.cluster.unmanaged or (secret and (secret.immutable or not secret.data)):
        return False
    if snapshot.gate_holds("users", reference.name) is not False:
        return False
    # A key that the internal Secret has was removed, and a new value would be rotated to.
    return not (snapshot.internal and snapshot.internal.data.keys() & set(keys))


def _finding(
    snapshot: Snapshot,
    reference: Reference,
    keys: list[str],
    supplier: Supplier | None,
    secret: Secret | None,
    subject: str,
) -> Finding:
    message, ref = f"{subject} {', '.join(keys)}.", f"Secret/{reference.name}"
    owner = marked_owner(secret) if secret else ""
    keys_stay = supplier.keeps_other_keys(secret) if supplier else not owner
    if keys_stay and _operator_fills(snapshot, reference, keys, secret):
        source = "Vault's values, or else " if snapshot.filled_from_vault else ""
        message += f" The operator adds them, with {source}default names and random passwords."
        return info(Code.SecretKeyMissing, ref, message, "Add them only if you want to choose them.").at_keys(*keys)
    if supplier is None:
        advice = f"Have {owner} deliver these keys." if owner else f"Add these keys to Secret {reference.name}."
        if reference.gate == "users" and snapshot.asked.users_source and not owner:
            advice = f"Put these keys in {snapshot.asked.users_source}, from which it is filled."
        return awaited(Code.SecretKeyMissing, ref, f"{message} {reference.without}".strip(), advice).at_keys(*keys)
    if supplier.ref not in subject:
        message += f" {supplier.ref} supplies it."
    advice = f"Have {supplier.ref} deliver these keys"
    advice += "." if keys_stay else "; it would remove any that were added by hand."
    grade = awaited if supplier.declared_keys is None or supplier.declared_keys.issuperset(keys) else blocked
    return grade(Code.SecretKeyMissing, ref, message, advice, patch=supplier_patch(supplier, keys)).at_keys(*keys)
