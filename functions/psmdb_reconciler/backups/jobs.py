"""Backups and restores that do not end, and a restore that has failed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ..model.checks import CallAt, Outcomes
from ..model.durations import length_of
from ..model.findings import Code, Finding, blocked, warning
from ..model.proofs import Result, Verdict
from ..model.redaction import quote
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup, Restore, lease_name
from ..psmdb.objects import created_at, text, timestamp
from ..psmdb.storage import RESYNCING

_BACKUP_STARTS_WITHIN = timedelta(minutes=30)
# Before a physical restore the operator restarts every member.
_RESTORE_STARTS_WITHIN = timedelta(hours=1)
_ENDS_WITHIN = timedelta(hours=24)
_RESYNC_ENDS_WITHIN = timedelta(minutes=5)
HELD_BY_RESYNC = f"The operator begins no restore while the cluster has the annotation {RESYNCING}."
_UNKNOWN_TO_AGENTS = "get backup meta: not found"


def _since(snapshot: Snapshot, moment: datetime) -> str:
    """A function's message must not change as time passes, or its state would be written again and again."""
    age = "" if snapshot.caller.records else f", for {length_of(snapshot.now - moment)}"
    return f"since {timestamp(moment)}{age}"


def _last_job_ended_at(snapshot: Snapshot) -> Iterator[datetime]:
    yield from (backup.ended_at for backup in snapshot.backups if backup.ended)
    yield from (restore.ended_at for restore in snapshot.restores if restore.ended)


def _oldest_backup(backups: list[Backup]) -> Backup | None:
    return min(backups, key=lambda backup: (created_at(backup.obj), backup.name), default=None)


def backup_stuck(snapshot: Snapshot) -> Outcomes:
    """Only the one at the head of the queue is named, since the others wait for it."""
    unended = [backup for backup in snapshot.backups if not backup.ended and created_at(backup.obj)]
    if backup := _oldest_backup([backup for backup in unended if backup.occupies_agents]):
        since = backup.started_at
        patience = _BACKUP_STARTS_WITHIN if backup.state == "requested" else _ENDS_WITHIN
    elif (backup := _oldest_backup(unended)) and not (snapshot.running_restore or snapshot.cluster.paused):
        since = max((backup.started_at, *_last_job_ended_at(snapshot)))
        patience = _BACKUP_STARTS_WITHIN
    else:
        return
    if snapshot.now < since + patience:
        yield CallAt(since + patience)
        return
    state = _known_state(backup.state)
    message = f"Backup {backup.name} has been {state} {_since(snapshot, since)}. No other can start until it ends."
    yield warning(Code.BackupStuck, backup.ref, message, *_step_for_backup(snapshot, backup))
    yield Result(Verdict.FAILED)


def _known_state(state: str) -> str:
    """Anyone who may write a status chooses its text."""
    return state if state in ("waiting", "requested", "running", "canceling") else "pending"


def _step_for_backup(snapshot: Snapshot, backup: Backup) -> tuple[str, str]:
    cluster = snapshot.cluster
    if backup.terminating:
        advice = "A finalizer holds its deletion. If the operator's log shows that it cannot finish, remove them:"
        without_finalizers = ("--type=merge", "-p", '{"metadata":{"finalizers":null}}')
        return advice, snapshot.kubectl("patch psmdb-backup", backup.name, *without_finalizers)
    if backup.occupies_agents:
        advice = "Unless the agents' logs show that it is still at work, delete it, so that the next can start:"
        return advice, snapshot.kubectl("delete psmdb-backup", backup.name)
    if not cluster.ready:
        return "The operator starts a backup only on a cluster that is ready. Mend that first.", ""
    advice = "No backup runs, so one that is gone may have left the operator's Lease behind. Delete that:"
    return advice, snapshot.kubectl("delete lease", lease_name(cluster.name), "--ignore-not-found")


def restore_stuck(snapshot: Snapshot) -> Outcomes:
    for restore in snapshot.restores:
        since = created_at(restore.obj)
        # A stranded one has a check of its own, which does not wait.
        if since is None or restore.ended or restore.is_stranded:
            continue
        is_held = not restore.state and awaits_a_resync(snapshot)
        if is_held:
            patience = _RESYNC_ENDS_WITHIN
        elif restore.state == "running":
            patience = _ENDS_WITHIN
        else:
            patience = _RESTORE_STARTS_WITHIN
        if snapshot.now < since + patience:
            yield CallAt(since + patience)
            continue
        message = f"Restore {restore.name} has been {_known_state(restore.state)} {_since(snapshot, since)}."
        advice = "Unless the agents' logs show that it is still at work, delete it, and ask doctor --backup why:"
        command = snapshot.kubectl("delete psmdb-restore", restore.name)
        if is_held:
            message += f" {HELD_BY_RESYNC}"
            advice, command = step_past_a_resync(snapshot)
        yield blocked(Code.RestoreStuck, restore.ref, message, advice, command)
        return


def awaits_a_resync(snapshot: Snapshot) -> bool:
    """The operator never removes this annotation after a resync that failed, or that was too quick for it to see.

    While the agents have no storage, the annotation is all that keeps a Restore from writing to its source.
    """
    cluster = snapshot.cluster
    return bool(cluster.annotations.get(RESYNCING) and text(cluster.obj, "status", "backupConfigHash"))


def step_past_a_resync(snapshot: Snapshot) -> tuple[str, str]:
    advice = "Unless the agents' logs show a resync that has not ended, remove it:"
    return advice, snapshot.kubectl("annotate psmdb", snapshot.cluster.name, f"{RESYNCING}-")


def restore_failed(snapshot: Snapshot) -> Outcomes:
    if failure := last_failure(snapshot):
        yield from (failure, Result(Verdict.FAILED))


def last_failure(snapshot: Snapshot) -> Finding | None:
    """It stands until a later restore is made, or the Restore is deleted."""
    last = max(snapshot.restores, key=_order_of, default=None)
    if last is None or last.state not in ("error", "rejected") or _is_of_an_earlier_cluster(snapshot, last):
        return None
    return _failure(snapshot, last)


def _order_of(restore: Restore) -> tuple[bool, datetime, bool, str]:
    """A manifest has no time, and is yet to be applied."""
    made_at = created_at(restore.obj)
    return made_at is None and not restore.ended, made_at or restore.ended_at, not restore.ended, restore.name


def _is_of_an_earlier_cluster(snapshot: Snapshot, restore: Restore) -> bool:
    """Git may apply a Restore a moment before its cluster, which makes it fail."""
    made_at, cluster_made_at = created_at(restore.obj), snapshot.cluster.created_at
    return bool(made_at and cluster_made_at and made_at + _RESTORE_STARTS_WITHIN < cluster_made_at)


def _failure(snapshot: Snapshot, restore: Restore) -> Finding:
    error = quote(snapshot, restore.error) or "(it gives no error)"
    command = snapshot.kubectl("describe psmdb-restore", restore.name)
    advice = "Mend the cause, and restore again; or delete this Restore. This shows the whole error:"
    if restore.has_run:
        message = f"Restore {restore.name} failed after the agents had begun, so data may be missing: {error}"
        return blocked(Code.RestoreFailed, restore.ref, message, advice, command)
    if _UNKNOWN_TO_AGENTS in restore.error:
        advice, command = _second_try(snapshot, restore)
    message = f"Restore {restore.name} failed before it changed any data: {error}"
    return warning(Code.RestoreFailed, restore.ref, message, advice, command)


def _second_try(snapshot: Snapshot, restore: Restore) -> tuple[str, str]:
    """The operator has the agents list the storage, and reports this error too where it only missed their doing so."""
    advice = (
        "The agents had not listed its backup. They may have by now, so a second try can work. If that fails too,"
        " they cannot read the storage, or the backup is not in it. Delete this Restore, and create it again:"
    )
    return advice, snapshot.kubectl("delete psmdb-restore", restore.name)
