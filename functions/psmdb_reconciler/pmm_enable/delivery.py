"""Gets a credential into the users Secret, from `pmm-secret` or from Helm's unused Secret."""

from dataclasses import replace

from psmdb_reconciler.model.decision import Decision, WriteSecret, report
from psmdb_reconciler.model.findings import Code, Status, awaited, blocked, info, pending
from psmdb_reconciler.model.guards import users_write_obstacle
from psmdb_reconciler.model.patches import annotation_patch, supplier_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.pmm_enable.credential import (
    chosen_keys,
    expected_key,
    malformed,
    mismatch,
    suitable_entries,
)
from psmdb_reconciler.psmdb.pmm import PMM_KEYS, pmm_entries
from psmdb_reconciler.psmdb.secret import Secret


def deliver(snapshot: Snapshot) -> Decision:
    """No finding means that there is nothing to deliver."""
    cluster, users, named = snapshot.cluster, snapshot.users, snapshot.asked.pmm_secret
    if finding := mismatch(snapshot, "", {}):
        return report(finding)
    if named and named != cluster.users_secret:
        source = snapshot.secret(named)
        if source and pmm_entries(source.data):
            return _copy(snapshot, source, asked=True)
        if source is None and not snapshot.source.live and snapshot.supplier(named):
            return Decision()
        state = "has no PMM_SERVER_* key" if source else "does not exist"
        message = f"Secret {named}, which psmdb-reconciler/pmm-secret names, {state}."
        grade = blocked if source else awaited if snapshot.source.complete else info
        return report(
            grade(Code.PmmCredentialMissing, f"Secret/{named}", message, f"Put {expected_key(snapshot)} there.")
        )
    if users and pmm_entries(users.data) and chosen_keys(snapshot, users.data):
        return Decision()
    helm = None if cluster.helm_secret in snapshot.view.by_users_secret else snapshot.secret(cluster.helm_secret)
    if helm and pmm_entries(helm.data):
        return _copy(snapshot, helm, asked=False)
    return Decision() if users and pmm_entries(users.data) else _missing(snapshot)


def _missing(snapshot: Snapshot) -> Decision:
    name, key = snapshot.cluster.users_secret, expected_key(snapshot)
    ref, supplier = f"Secret/{name}", snapshot.supplier(name)
    if snapshot.users is None:
        declared = supplier.declared_keys if supplier else None
        if snapshot.source.live:
            return report(pending(Code.PmmCredentialPending, ref, f"Secret {name} does not exist yet.", "Wait."))
        if declared is None or declared & set(PMM_KEYS):
            return Decision()
    if owner := snapshot.owner(name):
        fix = f"Have {owner} deliver {key}."
    else:
        fix = f"Add {key} to it, or name a Secret that has it:\n{snapshot.annotate('pmm-secret', 'NAME')}"
    message = f"PMM is enabled, but Secret {name} has no PMM credential."
    return report(blocked(Code.PmmCredentialMissing, ref, message, fix, supplier_patch(supplier, [key])))


def _copy(snapshot: Snapshot, source: Secret, *, asked: bool) -> Decision:
    cluster, users = snapshot.cluster, snapshot.users
    entries = suitable_entries(snapshot, source.data)
    fault = malformed(source, entries) if entries else mismatch(snapshot, source.name, source.data)
    if fault := fault or (None if entries else malformed(source, pmm_entries(source.data))):
        return report(fault)
    changes = {key: value for key, value in entries.items() if users is None or users.data.get(key) != value}
    if not changes or (asked and not snapshot.source.live and not snapshot.owner(cluster.users_secret)):
        return Decision()
    keys = sorted(changes)
    finding = blocked(
        Code.PmmCredentialInOtherSecret,
        source.ref,
        f"Secret {source.name} holds {', '.join(keys)}, but the operator reads {cluster.users_secret}.",
        f"Copy the PMM keys alone; no password changes:\n{snapshot.our_command('fix')}",
        "" if asked else annotation_patch(cluster.ref, "pmm-secret", source.name),
    )
    wanted = asked or snapshot.repairs_unasked
    obstacle = users_write_obstacle(snapshot, keys, asked=asked)
    if obstacle and obstacle.status == Status.BLOCKED:
        own_patch = finding.patch if obstacle.code == Code.SharedUsersSecret else ""
        return report(replace(finding, fix=obstacle.fix, patch=own_patch), obstacle)
    if wanted:
        finding = replace(finding, status=Status.WAITING)
    # A users Secret with PMM keys alone would be a placeholder, which the operator fills with random passwords.
    if obstacle or users is None or not wanted:
        return report(finding, *filter(None, [obstacle]))
    added = ",".join(f'"{key}":null' for key in keys)
    undo = snapshot.kubectl("patch", "secret", users.name, "--type=merge", "-p", f'{{"data":{{{added}}}}}')
    if replaced := [key for key in keys if key in users.data]:
        undo = f"put the old {', '.join(replaced)} in Secret {source.name}; no copy is kept"
    restarts = "pmm-client" if chosen_keys(snapshot, users.data) else "every mongod and mongos pod, to gain the sidecar"
    return Decision([finding], [WriteSecret(users.name, users, changes, f"from Secret {source.name}", restarts, undo)])
