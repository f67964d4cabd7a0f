"""Gets a credential into the users Secret, from `pmm-secret` or from Helm's unused Secret."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import findings, ownership
from ..model.actions import WriteSecret
from ..model.findings import Code, Finding, Status, awaited, blocked, info, pending, warning
from ..model.snapshot import Snapshot
from ..psmdb.kinds import SECRET
from ..psmdb.objects import name_of
from ..psmdb.pmm import PMM_KEYS, pmm_entries
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, differing, revision
from ..psmdb.users import CORE_KEYS
from ..suppliers.supplier import Supplier
from .credential import chosen_keys, expected_key, malformed, mismatch, suitable_entries

Delivery = Iterator[Finding | WriteSecret]


def credential_not_delivered(snapshot: Snapshot) -> Delivery:
    cluster, users, named = snapshot.cluster, snapshot.users, snapshot.asked.pmm_secret
    if finding := mismatch(snapshot, "", {}):
        yield finding
    elif snapshot.unresolved(cluster.users_secret) or snapshot.unresolved(cluster.annotation("pmm-secret")):
        return
    elif named and named != cluster.users_secret:
        yield from _from_named(snapshot, named)
    elif not (users and chosen_keys(snapshot, users.data)):
        helm = _unused_helm_secret(snapshot)
        if helm and pmm_entries(helm.data):
            yield from _copy(snapshot, helm, asked=False)
        elif not (users and pmm_entries(users.data)):
            yield from _missing(snapshot)


def _unused_helm_secret(snapshot: Snapshot) -> Secret | None:
    name = snapshot.cluster.helm_secret
    return None if snapshot.view.using(name, Use.USERS) else snapshot.secret(name)


def other_credential_in_helm_secret(snapshot: Snapshot) -> Iterator[Finding]:
    """Either credential may be the newer one, so a person chooses. secret-wait reports a Secret with passwords."""
    users = snapshot.users
    if users is None or not chosen_keys(snapshot, users.data) or snapshot.cluster.annotation("pmm-secret"):
        return
    helm = _unused_helm_secret(snapshot)
    if helm is None or not helm.data.keys().isdisjoint(CORE_KEYS):
        return
    offered = suitable_entries(snapshot, helm.readable)
    if malformed(helm, offered):
        return
    used_after_a_copy = set(chosen_keys(snapshot, {**users.data, **offered})) - users.uninspected
    if not (unused := used_after_a_copy & differing(offered, users.data).keys()):
        return
    message = f"Secret {helm.name} holds a value of {', '.join(sorted(unused))} that is not in {users.name}."
    advice = "If it is outdated, remove it. To use it, name that Secret as below and run fix; no password changes:"
    yield warning(Code.UnusedUsersSecret, helm.ref, message, advice, snapshot.annotate("pmm-secret", helm.name))


def _from_named(snapshot: Snapshot, name: str) -> Delivery:
    origin = snapshot.secret(name)
    if origin and pmm_entries(origin.data):
        yield from _copy(snapshot, origin, asked=True)
    elif not (origin or snapshot.source.live) and (supplier := snapshot.supplier(name)):
        yield from _declared_in_named(snapshot, supplier)
    else:
        grade, state = awaited if snapshot.source.complete else info, "does not exist"
        if origin:
            grade, state = blocked, "has no PMM_SERVER_* key"
        message = f"Secret {name}, which psmdb-reconciler/pmm-secret names, {state}."
        yield grade(Code.PmmCredentialMissing, f"Secret/{name}", message, f"Put {expected_key(snapshot)} there.")


def _missing(snapshot: Snapshot) -> Delivery:
    name, key = snapshot.cluster.users_secret, expected_key(snapshot)
    ref, supplier = f"Secret/{name}", snapshot.supplier(name)
    if snapshot.users is None and snapshot.source.live:
        yield pending(Code.PmmCredentialPending, ref, f"Secret {name} does not exist yet.", "Wait.")
        return
    if snapshot.users is None or snapshot.before_apply:
        if snapshot.filled_from_vault or snapshot.asked.users_source:
            return
        if supplier and _may_deliver(snapshot, supplier):
            yield from _declared_mismatch(snapshot, supplier)
            return
        if snapshot.users is None and supplier is None:
            yield from _never_generated(snapshot)
            return
    if owner := snapshot.owner(name):
        advice = f"Have {owner} deliver {key}."
    elif store := snapshot.asked.users_source:
        advice = f"Put {key} in {store}."
    else:
        advice = f"Add {key} to it, or name a Secret that has it in the annotation psmdb-reconciler/pmm-secret."
    message = f"PMM is enabled, but Secret {name} has no PMM credential."
    yield blocked(Code.PmmCredentialMissing, ref, message, advice, patch=findings.supplier_patch(supplier, [key]))


def _copy(snapshot: Snapshot, origin: Secret, *, asked: bool) -> Delivery:
    cluster, users = snapshot.cluster, snapshot.users
    entries = suitable_entries(snapshot, origin.data)
    if fault := _origin_fault(snapshot, origin, entries):
        yield fault
        return
    changes = differing(entries, data_of(users))
    if not changes or (asked and not snapshot.source.live and not snapshot.owner(cluster.users_secret)):
        return
    message = f"Secret {origin.name} holds {', '.join(sorted(changes))}, but the operator reads {cluster.users_secret}."
    advice, command = "Copy the PMM keys alone; no password changes:", snapshot.our_command("fix")
    patch = "" if asked else findings.annotation_patch(cluster.ref, "pmm-secret", origin.name)
    finding = blocked(Code.PmmCredentialInOtherSecret, origin.ref, message, advice, command, patch)
    write = _write(snapshot, origin, changes, asked=asked)
    # The advice must not be a fix that would refuse.
    obstacle = snapshot.refusal(write)
    if obstacle and obstacle.status == Status.BLOCKED:
        patch = patch if obstacle.code == Code.SharedUsersSecret else ""
        yield from (replace(finding, advice=obstacle.advice, command=obstacle.command, patch=patch), obstacle)
    elif asked or snapshot.repairs_unasked:
        yield from (replace(finding, status=Status.WAITING), write)
    else:
        yield from filter(None, (finding, obstacle))


def _origin_fault(snapshot: Snapshot, origin: Secret, suitable: Data) -> Finding | None:
    if suitable:
        return malformed(origin, suitable)
    return mismatch(snapshot, origin.name, origin.data) or malformed(origin, pmm_entries(origin.data))


def _write(snapshot: Snapshot, origin: Secret, changes: Data, *, asked: bool) -> WriteSecret:
    name, users = snapshot.cluster.users_secret, snapshot.users
    held = data_of(users)
    added = ",".join(f'"{key}":null' for key in sorted(changes))
    undo = snapshot.kubectl("patch secret", name, "--type=merge", "-p", f'{{"data":{{{added}}}}}')
    if replaced := [key for key in sorted(changes) if key in held]:
        undo = f"put the old {', '.join(replaced)} in Secret {origin.name}; no copy is kept"
    restarts = "pmm-client" if chosen_keys(snapshot, held) else "every mongod and mongos pod, to gain the sidecar"
    reason, version = f"from Secret {origin.name}", revision(origin)
    return WriteSecret(
        Use.USERS,
        name,
        users,
        changes,
        reason=reason,
        restarts=restarts,
        undo=undo,
        asked=asked,
        source_version=version,
    )


def _may_deliver(snapshot: Snapshot, supplier: Supplier) -> bool:
    keys = supplier.declared_keys
    return keys is None or any(key in PMM_KEYS or snapshot.unresolved(key) for key in keys)


def _declared_mismatch(snapshot: Snapshot, supplier: Supplier) -> Iterator[Finding]:
    if finding := mismatch(snapshot, supplier.target, dict.fromkeys(supplier.declared_keys or (), b"declared")):
        yield finding


def _declared_in_named(snapshot: Snapshot, supplier: Supplier) -> Iterator[Finding]:
    """For the supplier of the Secret that pmm-secret names."""
    key, users = expected_key(snapshot), snapshot.cluster.users_secret
    if not _may_deliver(snapshot, supplier):
        message = f"{supplier.ref} declares no PMM_SERVER_* key for the Secret that psmdb-reconciler/pmm-secret names."
        advice, patch = f"Have it deliver {key}.", findings.supplier_patch(supplier, [key])
        yield blocked(Code.PmmCredentialMissing, f"Secret/{supplier.target}", message, advice, patch=patch)
        return
    if key not in (supplier.declared_keys or (key,)):
        yield from _declared_mismatch(snapshot, supplier)
    users_supplier = snapshot.supplier(users)
    if users_supplier and not _may_deliver(snapshot, users_supplier):
        yield from ownership.refusals(snapshot, users, Use.USERS, keys=[key])


def _never_generated(snapshot: Snapshot) -> Iterator[Finding]:
    """For a users Secret that nothing in the input supplies."""
    cluster, key = snapshot.cluster, expected_key(snapshot)
    if snapshot.before_apply and snapshot.view.suppliers.perhaps_of(cluster.users_secret):
        return
    message = f"PMM is enabled, and if the operator generates Secret {cluster.users_secret} it has no PMM credential."
    grade = blocked if snapshot.source.complete else info
    if holder := _unclaimed_holder(snapshot, key):
        message += f" {key} is in Secret {holder}, which the operator does not read."
        grade = blocked if snapshot.source.complete else warning
    advice = f"Supply the Secret with {key}, or have the pmm-enable function copy that key:"
    patch = findings.annotation_patch(cluster.ref, "pmm-secret", holder or "NAME")
    yield grade(Code.PmmCredentialMissing, f"Secret/{cluster.users_secret}", message, advice, patch=patch)


def _unclaimed_holder(snapshot: Snapshot, key: str) -> str:
    """A Secret that has or will get this key, and that no cluster uses; or ""."""
    holders = [supplier.target for supplier in snapshot.view.suppliers.all() if key in (supplier.declared_keys or ())]
    secrets = (snapshot.secret(name_of(obj)) for obj in snapshot.source.objects(SECRET))
    holders += [secret.name for secret in secrets if secret and key in secret.data]
    return min((name for name in holders if not snapshot.view.claims_on(name)), default="")
