"""Which keys a Secret lacks, or will lack once its supplier has delivered it."""

from collections.abc import Iterator
from contextlib import suppress

from psmdb_reconciler.arrival.supply import supplier_of
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.findings import Code, Finding, awaited, blocked, info
from psmdb_reconciler.model.patches import supplier_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.references import Reference
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.suppliers.supplier import Supplier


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
        return info(Code.SecretKeyMissing, ref, message, "Add them only if you want to choose them.")
    if supplier is None:
        advice = f"Have {owner} deliver these keys." if owner else f"Add these keys to Secret {reference.name}."
        if reference.gate == "users" and snapshot.asked.users_source and not owner:
            advice = f"Put these keys in {snapshot.asked.users_source}, from which it is filled."
        return awaited(Code.SecretKeyMissing, ref, f"{message} {reference.without}".strip(), advice)
    if supplier.ref not in subject:
        message += f" {supplier.ref} supplies it."
    advice = f"Have {supplier.ref} deliver these keys"
    advice += "." if keys_stay else "; it would remove any that were added by hand."
    grade = awaited if supplier.declared_keys is None or supplier.declared_keys.issuperset(keys) else blocked
    return grade(Code.SecretKeyMissing, ref, message, advice, patch=supplier_patch(supplier, keys))
