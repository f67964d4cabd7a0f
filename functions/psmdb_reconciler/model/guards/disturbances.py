"""When members or backup agents may be restarted, and when a login may change."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import Repair, SetPassword
from psmdb_reconciler.model.findings import Code, Finding, pending
from psmdb_reconciler.model.snapshot import Snapshot


def against_restarting_members(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if restore := snapshot.running_restore:
        yield _deferred(snapshot, action, f"it would restart mongod, and {restore} has not finished")


def against_restarting_agents(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if job := snapshot.running_restore or snapshot.running_backup:
        yield _deferred(snapshot, action, f"it would restart the backup agents, and {job} has not finished")


def against_changing_a_login(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if restore := snapshot.running_restore:
        yield _deferred(snapshot, action, f"it would change a login, and {restore} has not finished")


def _deferred(snapshot: Snapshot, action: Repair | SetPassword, reason: str) -> Finding:
    subject = action.ref if isinstance(action, Repair) else snapshot.cluster.ref
    return pending(Code.WriteDeferred, subject, f"Not yet done, since {reason}: {action.describe()}.", "Wait.")
