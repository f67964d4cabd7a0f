"""What manifests say of a PMM credential that is yet to arrive."""

from collections.abc import Iterator

from psmdb_reconciler.model import ownership
from psmdb_reconciler.model.findings import Code, Finding, blocked, info, warning
from psmdb_reconciler.model.patches import annotation_patch, supplier_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.pmm.credential import expected_key, mismatch
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import SECRET, name_of
from psmdb_reconciler.psmdb.pmm import PMM_KEYS
from psmdb_reconciler.suppliers.supplier import Supplier


def may_deliver(snapshot: Snapshot, supplier: Supplier) -> bool:
    keys = supplier.declared_keys
    return keys is None or any(key in PMM_KEYS or snapshot.unresolved(key) for key in keys)


def declared_mismatch(snapshot: Snapshot, supplier: Supplier) -> Iterator[Finding]:
    if finding := mismatch(snapshot, supplier.target, dict.fromkeys(supplier.declared_keys or (), b"declared")):
        yield finding


def declared_in_named(snapshot: Snapshot, supplier: Supplier) -> Iterator[Finding]:
    """For the supplier of the Secret that pmm-secret names."""
    key, users = expected_key(snapshot), snapshot.cluster.users_secret
    if not may_deliver(snapshot, supplier):
        message = f"{supplier.ref} declares no PMM_SERVER_* key for the Secret that psmdb-reconciler/pmm-secret names."
        advice, patch = f"Have it deliver {key}.", supplier_patch(supplier, [key])
        yield blocked(Code.PmmCredentialMissing, f"Secret/{supplier.target}", message, advice, patch=patch)
        return
    if key not in (supplier.declared_keys or (key,)):
        yield from declared_mismatch(snapshot, supplier)
    theirs = snapshot.supplier(users)
    if theirs and not may_deliver(snapshot, theirs):
        yield from ownership.refusals(snapshot, users, Use.USERS, [key])


def never_generated(snapshot: Snapshot) -> Iterator[Finding]:
    """For a users Secret that nothing in the input supplies."""
    cluster, key = snapshot.cluster, expected_key(snapshot)
    if snapshot.before_apply and snapshot.view.suppliers.perhaps_of(cluster.users_secret):
        return
    holders = [each.target for each in snapshot.view.suppliers.all() if key in (each.declared_keys or ())]
    secrets = (snapshot.secret(name_of(obj)) for obj in snapshot.source.objects(SECRET))
    holders += [secret.name for secret in secrets if secret and key in secret.data]
    holder = min((name for name in holders if not snapshot.view.claims_on(name)), default="")
    message = f"PMM is enabled, and if the operator generates Secret {cluster.users_secret} it has no PMM credential."
    if holder:
        message += f" {key} is in Secret {holder}, which the operator does not read."
    advice = f"Supply the Secret with {key}, or have the pmm-enable function copy that key:"
    patch = annotation_patch(cluster.ref, "pmm-secret", holder or "NAME")
    grade = blocked if snapshot.source.complete else warning if holder else info
    yield grade(Code.PmmCredentialMissing, f"Secret/{cluster.users_secret}", message, advice, patch=patch)
