"""When the backup agents may be given a storage key, and when a sidecar may be restarted."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import Nudge, ReloadStorage, RestartSidecars
from psmdb_reconciler.model.findings import Code, Finding, pending
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.psmdb.pods import running
from psmdb_reconciler.psmdb.secret import revision
from psmdb_reconciler.psmdb.storage import RESYNC, RESYNCING
from psmdb_reconciler.psmdb.users import changed_mongodb_keys
from psmdb_reconciler.rotation.record import Phase, has_rotations, rotations_of


def refusals(snapshot: Snapshot, action: Nudge) -> Iterator[Finding]:
    for reason in _reasons(snapshot, action):
        yield pending(Code.WriteDeferred, action.ref, f"Not yet done, since {reason}: {action.describe()}.", "Wait.")


def _reasons(snapshot: Snapshot, action: Nudge) -> Iterator[str]:
    cluster, settings = snapshot.cluster, snapshot.settings
    restarts = isinstance(action, RestartSidecars)
    granted = settings.restart_sidecars if restarts else settings.refresh_storage_credentials
    after_rotation = (
        restarts and has_rotations(snapshot) and rotations_of(snapshot).phase in (Phase.WRITTEN, Phase.FAILED)
    )
    if not (snapshot.caller.repairs or (granted and (snapshot.mode == "auto" or after_rotation))):
        yield "nobody asked for it"
    if any(revision(snapshot.secret(name)) != seen for name, seen in action.rests_on):
        yield "a Secret has changed"
    if isinstance(action, RestartSidecars):
        yield from _against_a_restart(snapshot, action)
        return
    if busy := snapshot.running_restore or snapshot.running_backup:
        yield f"{busy} has not finished"
    if cluster.paused or cluster.unmanaged:
        yield f"{cluster.name} is {'paused' if cluster.paused else 'unmanaged'}"
    if not isinstance(action, ReloadStorage):
        if not cluster.ready:
            yield "the cluster is not ready"
        if cluster.annotations.get(RESYNC) or cluster.annotations.get(RESYNCING):
            yield "a resync is under way"


def _against_a_restart(snapshot: Snapshot, action: RestartSidecars) -> Iterator[str]:
    users, internal = snapshot.users, snapshot.internal
    if users and internal and changed_mongodb_keys(users.data, internal.data):
        yield "a rotation has not finished"
    pods = {name_of(pod): pod for pod in snapshot.pods}
    for container in action.containers:
        now = running(pods.get(container.pod, {}), container.name)
        if now is None or (now.pod_uid, now.started_at) != (container.pod_uid, container.started_at):
            yield f"{container.ref} has restarted already"
