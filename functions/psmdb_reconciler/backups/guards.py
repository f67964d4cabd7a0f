"""What must not happen during a backup or a restore."""

from collections.abc import Iterator

from ..model.actions import Action
from ..model.findings import Finding
from ..model.snapshot import Snapshot


def against_restarting_members(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    if snapshot.workloads_with_pods and (restore := snapshot.running_restore):
        yield action.deferred(f"it would restart mongod, and {restore} has not finished")


def against_restarting_agents(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    if job := snapshot.running_restore or snapshot.running_backup:
        yield action.deferred(f"it would restart the backup agents, and {job} has not finished")


def against_changing_a_login(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    if restore := snapshot.running_restore:
        yield action.deferred(f"it would change a login, and {restore} has not finished")
