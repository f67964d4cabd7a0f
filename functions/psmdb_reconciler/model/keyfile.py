"""Whether the running members hold the keyfile that a restarted one would get."""

from datetime import datetime
from enum import Enum, auto

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.keys import KEYFILE_KEY
from psmdb_reconciler.psmdb.objects import Obj, created_at
from psmdb_reconciler.psmdb.pods import has_read, running, running_mongod, spec_of


class KeyfileState(Enum):
    IN_USE = auto()
    """Also where no member runs: members that all start together agree on any keyfile."""
    REWRITTEN = auto()
    """Someone wrote it after the members had started, perhaps with the same value."""
    REPLACED = auto()
    LOST = auto()


def keyfile_state(snapshot: Snapshot) -> KeyfileState:
    name, workloads = snapshot.cluster.keyfile_secret, snapshot.running_workloads
    if not workloads:
        return KeyfileState.IN_USE
    if (secret := snapshot.secret(name)) is None:
        return KeyfileState.LOST if snapshot.is_absent(name) else KeyfileState.IN_USE
    if KEYFILE_KEY not in secret.data:
        return KeyfileState.LOST
    written = secret.write_of(KEYFILE_KEY)
    if written.not_before is None or not any(written.is_after(created_at(workload)) for workload in workloads):
        return KeyfileState.IN_USE
    if snapshot.pods and not any(_may_hold_an_older_keyfile(pod, written.not_before) for pod in snapshot.pods):
        return KeyfileState.IN_USE
    return KeyfileState.REPLACED if written.by_operator else KeyfileState.REWRITTEN


def _may_hold_an_older_keyfile(pod: Obj, written_at: datetime) -> bool:
    server = running_mongod(pod) or running(pod, "mongos")
    if server is None or "--clusterAuthMode=x509" in (spec_of(pod, server.name).get("args") or ()):
        return False
    return not has_read(pod, server, written_at)
