"""Whether the cluster has a recent backup that is of use."""

from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, warning
from psmdb_reconciler.model.proofs import Result, Verdict, untried
from psmdb_reconciler.model.redaction import quote
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.backups import Backup, is_physical
from psmdb_reconciler.psmdb.objects import created_at, items, text
from psmdb_reconciler.psmdb.storage import storages
from psmdb_reconciler.psmdb.versions import Feature


def oldest_first(snapshot: Snapshot, *states: str) -> list[Backup]:
    found = (each for each in snapshot.backups if each.state in states and not each.terminating)
    return sorted(found, key=lambda each: (each.taken_at, created_at(each.obj) or each.taken_at, each.name))


def backup_failed(snapshot: Snapshot) -> Outcomes:
    ended, declared = oldest_first(snapshot, "ready", "error"), {each.name for each in storages(snapshot.cluster)}
    # A success on one storage says nothing of another.
    last = {each.storage_name: each for each in ended if each.storage_name in declared or each is ended[-1]}
    for backup in last.values():
        if backup.state == "error":
            error = quote(snapshot, backup.error)
            message = f"The last backup, {backup.name}, failed: {error or '(it gives no error)'}"
            command = snapshot.kubectl("describe perconaservermongodbbackup", backup.name)
            yield warning(Code.BackupFailed, backup.ref, message, "Mend the cause, and take a new backup.", command)
            yield Result(Verdict.FAILED)
    if not ended:
        yield untried("no backup has ended yet" if snapshot.source.live else "no backup is in the input")
    elif ended[-1].state == "ready":
        yield Result(Verdict.PASSED, f"the last, {ended[-1].name}, succeeded")


def physical_backups_unusable(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    tasks = [task for task in items(cluster.spec, "backup", "tasks") if task.get("enabled") is True]
    if any(is_physical(text(task, "type")) for task in tasks) and (fault := physical_restore_fault(snapshot)):
        yield warning(
            Code.BackupNotRestorable, cluster.ref, fault, "Upgrade the operator, or take logical backups too."
        ).at("tls.mode")


def physical_restore_fault(snapshot: Snapshot) -> str:
    versions = snapshot.versions
    if text(snapshot.cluster.spec, "tls", "mode") != "requireTLS" or versions.has(Feature.PHYSICAL_RESTORE_WITH_TLS):
        return ""
    return f"With requireTLS, {versions.describe_binary()} cannot restore a physical backup; 1.21 can."
