"""Whether the cluster has a recent backup that is of use."""

from ..model.checks import Outcomes
from ..model.findings import Code, Finding, warning
from ..model.proofs import Result, Verdict, untried
from ..model.redaction import quote
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup, is_physical, lease_name
from ..psmdb.objects import created_at, items, text
from ..psmdb.storage import storages
from ..psmdb.versions import Feature


def oldest_first(snapshot: Snapshot, *states: str) -> list[Backup]:
    found = (backup for backup in snapshot.backups if backup.state in states and not backup.terminating)
    return sorted(found, key=lambda backup: (backup.taken_at, created_at(backup.obj) or backup.taken_at, backup.name))


def backup_failed(snapshot: Snapshot) -> Outcomes:
    ended = oldest_first(snapshot, "ready", "error")
    declared = {storage.name for storage in storages(snapshot.cluster)}
    # A success on one storage says nothing of another.
    last = {backup.storage_name: backup for backup in ended if backup.storage_name in declared or backup is ended[-1]}
    for backup in last.values():
        if backup.state == "error":
            yield _failure(snapshot, backup)
            yield Result(Verdict.FAILED)
    if not ended:
        yield untried("no backup has ended yet" if snapshot.source.live else "no backup is in the input")
    elif ended[-1].state == "ready":
        yield Result(Verdict.PASSED, f"the last, {ended[-1].name}, succeeded")


def _failure(snapshot: Snapshot, backup: Backup) -> Finding:
    error, lease = quote(snapshot, backup.error), lease_name(snapshot.cluster.name)
    message = f"The last backup, {backup.name}, failed: {error or '(it gives no error)'}"
    if lease in backup.error:
        advice = f"An earlier backup left Lease {lease} behind. Once no backup runs, delete it, and take a new backup:"
        return warning(Code.BackupFailed, backup.ref, message, advice, snapshot.kubectl("delete lease", lease))
    command = snapshot.kubectl("describe perconaservermongodbbackup", backup.name)
    return warning(Code.BackupFailed, backup.ref, message, "Mend the cause, and take a new backup.", command)


def physical_backups_unusable(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    tasks = [task for task in items(cluster.spec, "backup", "tasks") if task.get("enabled") is True]
    if any(is_physical(text(task, "type")) for task in tasks) and (fault := physical_restore_fault(snapshot)):
        advice = "Upgrade the operator, or take logical backups too."
        yield warning(Code.BackupNotRestorable, cluster.ref, fault, advice).at("tls.mode")


def physical_restore_fault(snapshot: Snapshot) -> str:
    versions = snapshot.versions
    if text(snapshot.cluster.spec, "tls", "mode") != "requireTLS" or versions.has(Feature.PHYSICAL_RESTORE_WITH_TLS):
        return ""
    return f"With requireTLS, {versions.describe_binary()} cannot restore a physical backup; 1.21 can."
