"""Which referenced Secrets are absent or incomplete, and who is about to supply each."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..model.checks import Outcomes
from ..model.errors import Forbidden
from ..model.findings import Code, Finding, awaited, blocked, info, invalid_value, supplier_patch
from ..model.proofs import Result, Verdict, passed, untried
from ..model.sites import COPY_FROM_MAIN_SITE
from ..model.snapshot import Snapshot, encrypted_volumes
from ..model.state import Note
from ..psmdb.cluster import DEFAULT_USERS_SECRET
from ..psmdb.objects import OPERATOR
from ..psmdb.references import Reference, invalid_references, references
from ..psmdb.secret import Secret
from ..suppliers import marked_owner
from ..suppliers.mirrors import is_stub
from ..suppliers.supplier import Supplier
from .supply import describe_command, possible_supplier, reference_graded, supplier_of, unread_kinds, whole_secret

ARRIVED = Note("arrived", dict[str, str])
# Secrets past this many share one digest of their names and uids, so that the state stays small.
_MOST_NAMED = 8
_PIPE = "Pipe the decrypted or final manifests to doctor -f -."
_MOUNT = "See that another pod mounts it, before the cluster is applied."


class _Absence(NamedTuple):
    reference: Reference
    supplier: Supplier | None
    promise: str
    """Who is to bring the Secret, as a clause; or ""."""
    held: bool | None
    """Whether the gate keeps the operator from generating the Secret. None where we may not read the gate."""


def users_secret_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: reference.gate == "users")


def tls_secret_missing(snapshot: Snapshot) -> Outcomes:
    # That a certificate is there proves little, so the proof is left to the tls function.
    outcomes = _check(snapshot, lambda reference: reference.is_certificate)
    return (outcome for outcome in outcomes if isinstance(outcome, Finding))


def encryption_key_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: reference.gate == "keys")


def other_secret_missing(snapshot: Snapshot) -> Outcomes:
    return _check(snapshot, lambda reference: not reference.gate and not reference.is_certificate)


def note_arrivals(snapshot: Snapshot) -> Outcomes:
    """The operator watches only the CR. A new uid here changes the annotation, and so wakes it, once."""
    arrived = {}
    for reference in references(snapshot.cluster, snapshot.versions):
        if (secret := whole_secret(snapshot, reference)) and secret.data_managers != [OPERATOR]:
            arrived[secret.name] = secret.uid
    named, others = dict(sorted(arrived.items())[:_MOST_NAMED]), sorted(arrived.items())[_MOST_NAMED:]
    if others:
        named["*"] = hashlib.sha256(ascii(others).encode()).hexdigest()[:16]
    yield ARRIVED.set_to(named)


def _check(snapshot: Snapshot, concerns: Callable[[Reference], bool]) -> Outcomes:
    for reference in filter(concerns, invalid_references(snapshot.cluster, snapshot.versions)):
        yield from _name_invalid(snapshot, reference)
    for reference in filter(concerns, references(snapshot.cluster, snapshot.versions)):
        yield from _look_for(snapshot, reference)


def _name_invalid(snapshot: Snapshot, reference: Reference) -> Outcomes:
    cluster = snapshot.cluster
    if not snapshot.unresolved(reference.name):
        # The name is not repeated: it may be a password in the wrong place.
        message = f"Kubernetes would not accept the Secret name in {reference.field}."
        advice = "Use lower-case letters, digits, - and . only, with a letter or digit at each end."
        yield reference_graded(reference, blocked(Code.NameInvalid, cluster.ref, message, advice).at(reference.field))
        yield Result(Verdict.FAILED)
        return
    # A default name has a variable only because the cluster's own name does.
    if reference.gate == "users" or not (reference.generated and reference.name.startswith(cluster.name)):
        message = f"The Secret name in {reference.field} holds a variable, so that Secret was not looked for."
        yield info(Code.SecretNotInspected, cluster.ref, message, _PIPE).at(reference.field)
    if reference.gate or not reference.generated:
        yield untried()


def _look_for(snapshot: Snapshot, reference: Reference) -> Outcomes:
    if secret := snapshot.secret(reference.name):
        findings = list(_present(snapshot, reference, secret))
        if not reference.needs_keys:
            reference = replace(reference, essential=False)
    else:
        if reference.read_by_pods and snapshot.source.live and snapshot.stateful_sets:
            # The operator makes its Secrets before the pods, so one that is absent now is not coming.
            reference = replace(reference, generated=False)
        findings = list(_absent(snapshot, reference))
    if findings:
        yield from (reference_graded(reference, finding) for finding in findings)
        yield untried()
    elif reference.gate or not reference.generated:
        if secret:
            yield passed(secret)
        elif not snapshot.source.live:
            yield untried()


def _absent(snapshot: Snapshot, reference: Reference) -> Iterator[Finding]:
    member = snapshot.ssl_internal if reference.gate == "tls" else None
    if member and not snapshot.cluster.controls(member.raw):
        return  # The operator copies a user's ssl-internal, and the gate lets it.
    supplier = supplier_of(snapshot, reference)
    promise = _our_promise(snapshot, reference)
    if supplier:
        promise = f"{supplier.ref} will supply it" if supplier.creates else f"{supplier.ref} only merges into it"
        yield from _undeclared_keys(snapshot, reference, supplier)
    held = bool(reference.gate) and reference.generated and snapshot.gate_holds(reference.gate, reference.name)
    if reference.generated and not (held or promise or reference.gate == "users" or reference.from_main_site):
        return
    absence = _Absence(reference, supplier, promise, held=held)
    if snapshot.source.live:
        yield _not_in_namespace(snapshot, absence)
    else:
        yield from _not_in_input(snapshot, absence)


def _our_promise(snapshot: Snapshot, reference: Reference) -> str:
    asked = snapshot.asked
    if reference.gate == "users" and asked.users_source:
        return f"psmdb-reconciler fills it from {asked.users_source}"
    if reference.gate in asked.generate:
        return "psmdb-reconciler is asked to generate it"
    if reference.gate != "tls" or not asked.tls_issuer:
        return ""
    # An unmanaged site gets no CA of its own.
    has_ca = asked.tls_issuer != "builtin" or not snapshot.cluster.unmanaged or snapshot.our_ca
    return "psmdb-reconciler is asked to issue it" if has_ca else ""


def _not_in_namespace(snapshot: Snapshot, absence: _Absence) -> Finding:
    reference, _, promise, held = absence
    prospect = promise or _no_supplier(snapshot, reference)
    message = f"Secret {reference.name} ({reference.field}) does not exist; {prospect}. {reference.without}".strip()
    if held:
        message += " The gate holds the operator until then."
        if reference.gate == "users" and snapshot.data_evidence:
            message += " Meanwhile the database is not reconciled, and a teardown would skip the ordered shutdown."
    elif held is False and reference.generated and not _from_vault(snapshot, reference):
        message += " Nothing stops the operator from generating it first."
    advice, command = _remedy(snapshot, absence)
    return awaited(Code.SecretMissing, f"Secret/{reference.name}", message, advice, command)


def _no_supplier(snapshot: Snapshot, reference: Reference) -> str:
    if _from_vault(snapshot, reference):
        return "the operator makes it from spec.vault"
    unread = unread_kinds(snapshot)
    return "no supplier for it was found" + (f", but {unread} could not be read" if unread else "")


def _remedy(snapshot: Snapshot, absence: _Absence) -> tuple[str, str]:
    """The advice and the command. Beside data, or at a second site, only the original values will do."""
    reference, supplier, promise, held = absence
    advice, command = _next_step(snapshot, absence)
    if reference.gate == "users" and snapshot.data_evidence:
        if snapshot.internal and not (supplier or snapshot.asked.users_source or snapshot.filled_from_vault):
            advice = f"Put the original back. Secret {snapshot.cluster.internal_secret} still holds the values in use."
    elif _opens_volumes(snapshot, reference):
        advice = "Restart nothing. Put the original back: no other key opens the volumes."
    elif reference.from_main_site and not promise:
        advice = COPY_FROM_MAIN_SITE
    elif held and not promise and not _from_vault(snapshot, reference):
        key, value = ("tls-issuer", "builtin") if reference.gate == "tls" else ("generate", reference.gate)
        advice, command = f"{advice} Or have it made:", snapshot.annotate(key, value)
    return advice, command


def _next_step(snapshot: Snapshot, absence: _Absence) -> tuple[str, str]:
    """Whoever creates a Secret by hand takes it from the one who was to."""
    reference, supplier, promise, _ = absence
    if supplier:
        advice = f"{supplier.precondition} {_MOUNT}" if supplier.precondition else ""
        if not supplier.creates:
            advice = f"Have {supplier.ref} create the Secret, or create it yourself."
        return advice, describe_command(snapshot, supplier)
    if reference.gate == "users" and (store := snapshot.asked.users_source):
        return f"See that {store} exists and holds the ten keys, and that the secret-wait function may read it.", ""
    if promise:
        advice = "The installed functions make it, unless another finding says why not. Without them:"
        return advice, snapshot.our_command("fix")
    if _from_vault(snapshot, reference):
        return "Read the operator's log for why it has not: it must reach Vault, and the gate must let it through.", ""
    return f"Create Secret {reference.name}.", ""


def _not_in_input(snapshot: Snapshot, absence: _Absence) -> Iterator[Finding]:
    reference, supplier, promise, held = absence
    ref = f"Secret/{reference.name}"
    is_coming = supplier.creates if supplier else bool(promise)
    if supplier and is_stub(supplier):
        message = f"Secret {reference.name} is a stub that {supplier.ref} fills, so its values were not inspected."
        yield info(Code.SecretNotInspected, ref, message, "Run doctor on the live cluster after the apply.")
    elif supplier and supplier.precondition:
        yield info(Code.SecretMissing, ref, f"{promise}. {supplier.precondition}", _MOUNT)
    elif not (is_coming or _from_vault(snapshot, reference)):
        yield _not_supplied(snapshot, reference, held=bool(held))


def _not_supplied(snapshot: Snapshot, reference: Reference, *, held: bool) -> Finding:
    name, ref = reference.name, f"Secret/{reference.name}"
    message = f"Secret {name} ({reference.field}) is not in the input."
    if candidate := possible_supplier(snapshot, reference):
        message += f" {candidate} may supply it, under a name that is encrypted or holds a variable."
        return info(Code.SecretNotInspected, ref, message, _PIPE)
    grade = blocked if snapshot.source.complete else info
    if reference.generated and not held:
        message += " Unless it exists first, the operator generates it."
        # Under the operator's default name or the chart's, that is what was meant.
        if name in (DEFAULT_USERS_SECRET, snapshot.cluster.helm_secret) and not snapshot.data_evidence:
            grade = info
    advice = COPY_FROM_MAIN_SITE if reference.from_main_site else "Add it, or the object that supplies it."
    if _opens_volumes(snapshot, reference):
        advice = "Add the original: no other key opens the volumes."
    return grade(Code.SecretMissing, ref, f"{message} {reference.without}".strip(), advice).at(reference.field)


def _from_vault(snapshot: Snapshot, reference: Reference) -> bool:
    return reference.gate == "users" and reference.generated and snapshot.filled_from_vault


def _opens_volumes(snapshot: Snapshot, reference: Reference) -> bool:
    """Where the volumes cannot be seen, they are taken to exist."""
    try:
        return reference.gate == "keys" and bool(encrypted_volumes(snapshot))
    except Forbidden:
        return True


def _present(snapshot: Snapshot, reference: Reference, secret: Secret) -> Iterator[Finding]:
    yield from _lacking_keys(snapshot, reference, secret)
    for key, fault in secret.malformed.items():
        yield invalid_value(secret.ref, key, fault, "Correct it in the manifest or the values.")
    if secret.uninspected:
        message = f"Secret {secret.name} has encrypted or placeholder values, which were not inspected."
        yield info(Code.SecretNotInspected, secret.ref, message, _PIPE)


def _lacking_keys(snapshot: Snapshot, reference: Reference, secret: Secret) -> Iterator[Finding]:
    if not (keys := _missing(snapshot, reference, set(secret.data))):
        # That suppliers cannot be read is another check's finding, and says nothing against this Secret.
        with suppress(Forbidden):
            if marked_owner(secret) and (supplier := supplier_of(snapshot, reference)):
                yield from _undeclared_keys(snapshot, reference, supplier)
        return
    supplier, owner = supplier_of(snapshot, reference), marked_owner(secret)
    if snapshot.before_apply and supplier:
        yield from _undeclared_keys(snapshot, reference, supplier)
        return
    if snapshot.before_apply and reference.gate == "users" and _our_promise(snapshot, reference):
        return
    message = f"Secret {secret.name} lacks {', '.join(keys)}."
    keys_stay = supplier.keeps_other_keys(secret) if supplier else not owner
    if keys_stay and _operator_fills(snapshot, reference, keys):
        yield _left_to_operator(snapshot, secret, message).at_keys(*keys)
    elif supplier:
        yield _not_delivered(supplier, keys, f"{message} {supplier.ref} supplies it.", keys_stay=keys_stay)
    else:
        message = f"{message} {reference.without}".strip()
        advice = _where_keys_go(snapshot, reference, owner)
        yield awaited(Code.SecretKeyMissing, secret.ref, message, advice).at_keys(*keys)


def _left_to_operator(snapshot: Snapshot, secret: Secret, message: str) -> Finding:
    vault = "Vault's values, or else " if snapshot.filled_from_vault else ""
    message += f" The operator adds them, with {vault}default names and random passwords."
    return info(Code.SecretKeyMissing, secret.ref, message, "Add them only if you want to choose them.")


def _where_keys_go(snapshot: Snapshot, reference: Reference, owner: str) -> str:
    if owner:
        return f"Have {owner} deliver these keys."
    if reference.gate == "users" and snapshot.asked.users_source:
        return f"Put these keys in {snapshot.asked.users_source}, from which it is filled."
    return f"Add these keys to Secret {reference.name}."


def _undeclared_keys(snapshot: Snapshot, reference: Reference, supplier: Supplier) -> Iterator[Finding]:
    if (declared := supplier.declared_keys) is None or any(map(snapshot.unresolved, declared)):
        return
    secret = snapshot.secret(reference.name)
    keys_stay = supplier.keeps_other_keys(secret)
    staying = set(secret.data) if secret and keys_stay else set()
    keys = _missing(snapshot, reference, staying | declared)
    # A supplier that only adds its keys is meant to leave the rest to the operator.
    if keys and not (keys_stay and _operator_fills(snapshot, reference, keys)):
        yield _not_delivered(supplier, keys, f"{supplier.ref} does not declare {', '.join(keys)}.", keys_stay=keys_stay)


def _not_delivered(supplier: Supplier, keys: list[str], message: str, *, keys_stay: bool) -> Finding:
    advice = f"Have {supplier.ref} deliver these keys"
    advice += "." if keys_stay else "; it would remove any that were added by hand."
    grade = awaited if supplier.declared_keys is None or supplier.declared_keys.issuperset(keys) else blocked
    patch = supplier_patch(supplier, keys)
    return grade(Code.SecretKeyMissing, f"Secret/{supplier.target}", message, advice, patch=patch).at_keys(*keys)


def _missing(snapshot: Snapshot, reference: Reference, present: set[str]) -> list[str]:
    return [key for key in reference.missing_keys(present) if not snapshot.unresolved(key)]


def _operator_fills(snapshot: Snapshot, reference: Reference, keys: list[str]) -> bool:
    """Whether the operator adds these keys, and that does no harm. It leaves a Secret with no key at all as it is."""
    if reference.gate != "users" or snapshot.cluster.unmanaged:
        return False
    if snapshot.users and (snapshot.users.immutable or not snapshot.users.data):
        return False
    if snapshot.gate_holds("users", reference.name) is not False:
        return False
    # A key that the internal Secret has was removed, and a new value would be rotated to.
    return not (snapshot.internal and snapshot.internal.data.keys() & set(keys))
