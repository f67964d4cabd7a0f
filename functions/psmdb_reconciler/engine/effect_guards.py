"""When members or backup agents may be restarted, and when a login may change."""

from collections.abc import Iterator

from psmdb_reconciler.keys.keyfile import KeyfileState, keyfile_state
from psmdb_reconciler.keys.standing import KeyState, standing_of
from psmdb_reconciler.model.actions import Repair, SetPassword
from psmdb_reconciler.model.findings import Code, Finding, pending
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.keys import KEYFILE_KEY, encrypted_replica_sets, key_bytes, keyfile_fault
from psmdb_reconciler.psmdb.references import references


def against_restarting_members(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if not snapshot.workloads_with_pods:
        return
    if restore := snapshot.running_restore:
        yield _deferred(snapshot, action, f"it would restart mongod, and {restore} has not finished")
    for risk in _risks_of_a_restart(snapshot):
        reason = f"it would restart mongod, which may not start again while {risk}"
        yield _deferred(snapshot, action, reason, "Mend that first; its own finding says how.")


def _risks_of_a_restart(snapshot: Snapshot) -> Iterator[str]:
    cluster = snapshot.cluster
    if encrypted_replica_sets(cluster):
        standing = standing_of(snapshot)
        if standing.state in (KeyState.LOST, KeyState.REPLACED, KeyState.UNPROVEN):
            yield f"Secret {cluster.encryption_key_secret} is not known to hold the volumes' key"
        if standing.volumes and key_bytes(standing.value) is None:
            yield f"Secret {cluster.encryption_key_secret} holds no valid key"
    if cluster.uses_keyfile:
        if keyfile_state(snapshot) in (KeyfileState.LOST, KeyfileState.REPLACED):
            yield f"Secret {cluster.keyfile_secret} does not hold the members' keyfile"
        keyfile = snapshot.secret(cluster.keyfile_secret)
        if keyfile and keyfile_fault(keyfile.data.get(KEYFILE_KEY, b"")):
            yield f"Secret {cluster.keyfile_secret} holds no valid keyfile"
    for reference in references(cluster, snapshot.versions):
        if reference.needed_to_start:
            secret = snapshot.secret(reference.name)
            if secret is None or reference.missing_keys(set(secret.data)):
                yield f"Secret {reference.name} is absent or incomplete"


def against_restarting_agents(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if job := snapshot.running_restore or snapshot.running_backup:
        yield _deferred(snapshot, action, f"it would restart the backup agents, and {job} has not finished")


def against_changing_a_login(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if restore := snapshot.running_restore:
        yield _deferred(snapshot, action, f"it would change a login, and {restore} has not finished")


def _deferred(snapshot: Snapshot, action: Repair | SetPassword, reason: str, advice: str = "Wait.") -> Finding:
    subject = action.ref if isinstance(action, Repair) else snapshot.cluster.ref
    return pending(Code.WriteDeferred, subject, f"Not yet done, since {reason}: {action.describe()}.", advice)
