"""How the two Secrets differ, and the repairs that need no login."""

from datetime import timedelta

from psmdb_reconciler.model.decision import Decision, WriteSecret, report
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.pmm import PMM2_KEYS, pmm_entries, selected_keys
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.users import TWIN, changed_mongodb_keys, internal_data, unusable_because

_ROTATION_PATIENCE = timedelta(minutes=5)


def check_drift(snapshot: Snapshot, internal: Secret) -> Decision:
    users = snapshot.users
    wished = users.readable if users else {}
    changed = changed_mongodb_keys(wished, internal.data)
    if users and changed and snapshot.source.live and not snapshot.data_evidence:
        return _stale(snapshot, users, internal, changed)
    rotation = report(_rotation(snapshot, users, internal, changed)) if users and changed else Decision()
    if changed and snapshot.cluster.ready:
        # The operator may be between MongoDB and its one write of this Secret. Ours would make that write fail.
        return rotation
    return rotation + _other_keys(snapshot, wished, internal)


def _differing(wanted: Data, internal: Secret) -> dict[str, bytes]:
    return {key: value for key, value in wanted.items() if internal.data.get(key) != value}


def _stale(snapshot: Snapshot, users: Secret, internal: Secret, changed: list[str]) -> Decision:
    message = f"No database exists yet, but {internal.name} differs from {users.name} in {', '.join(changed)}."
    fix, actions = snapshot.our_command("fix"), []
    if unusable_because(users.data, snapshot.versions):
        fix = f"Correct Secret {users.name} first."
    elif internal.immutable:
        fix = snapshot.kubectl("delete", "secret", internal.name)
    elif snapshot.repairs_unasked:
        data = _differing(internal_data(users.data, snapshot.versions), internal)
        undo = "none needed: no StatefulSet or volume uses the old values"
        actions = [WriteSecret(internal.name, internal, data, "no database exists yet", undo=undo, unless_ready=True)]
    return Decision([blocked(Code.StaleInternalSecret, internal.ref, message, fix)], [*actions])


def _rotation(snapshot: Snapshot, users: Secret, internal: Secret, changed: list[str]) -> Finding:
    message = f"{users.name} differs from {internal.name} in {', '.join(changed)}."
    if obstacle := _rotation_obstacle(snapshot, users, internal):
        fix = f"Never copy passwords into {internal.name}. See which ones work:\n"
        return blocked(
            Code.RotationStalled,
            users.ref,
            f"{message} {obstacle}",
            fix + snapshot.our_command("doctor", "--login"),
        )
    return pending(Code.RotationPending, users.ref, f"{message} The operator is about to rotate.", "Wait.")


def _rotation_obstacle(snapshot: Snapshot, users: Secret, internal: Secret) -> str:
    cluster = snapshot.cluster
    if cluster.unmanaged:
        return "The operator never rotates an unmanaged cluster."
    if not cluster.ready:
        return f"The operator rotates only when the cluster is ready, and its state is {cluster.state or 'not set'}."
    if internal.immutable:
        return f"The operator cannot record the change, because {internal.name} is immutable."
    if reasons := unusable_because(users.data, snapshot.versions):
        return f"The rotation cannot succeed: {reasons[0]}."
    pmm_keys = selected_keys(users.data, pmm3_supported=False) if cluster.enabled("pmm") else ()
    if empty := [key for key in PMM2_KEYS if key in pmm_keys and not users.data[key]]:
        return f"The operator aborts every rotation while {empty[0]} is empty."
    began = max(filter(None, (users.written_at, cluster.state_changed_at)), default=snapshot.now)
    if snapshot.now - began > _ROTATION_PATIENCE:
        return "The cluster is ready, yet the operator has not rotated in five minutes; read its log."
    return ""


def _other_keys(snapshot: Snapshot, wished: Data, internal: Secret) -> Decision:
    ready = snapshot.cluster.ready
    own = {key: value for key, value in internal.readable.items() if not key.endswith(TWIN)}
    # Once ready, the operator copies PMM keys itself, and restarts the sidecar as we cannot.
    late_pmm = {} if ready else _differing(pmm_entries(wished), internal)
    data = _differing(internal_data(own | late_pmm, snapshot.versions), internal)
    if not data:
        return Decision()
    message = f"{internal.name} has missing or outdated {', '.join(sorted(data))}."
    decision = report(warning(Code.InternalSecretDrift, internal.ref, message, snapshot.our_command("fix")))
    if snapshot.repairs_unasked and not internal.immutable:
        restarts = "pods roll if they gain the PMM sidecar; one that already runs needs a restart by you"
        decision.actions.append(
            WriteSecret(
                internal.name,
                internal,
                data,
                "these keys need no login",
                restarts if late_pmm else "none",
                "none needed: the operator writes the same once the cluster is ready",
                unless_ready=not ready,
            )
        )
    return decision
