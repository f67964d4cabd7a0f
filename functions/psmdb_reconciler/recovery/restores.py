"""Says before a restore whether its storage, its key and its passwords fit the cluster."""

from collections.abc import Iterator

from ..backups.last_backup import oldest_first, physical_restore_fault
from ..backups.storage import agents_keep_a_copy, copies_are_current, value_faults
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, Severity, annotation_patch, blocked, info, warning
from ..model.proofs import Result, Verdict, untried
from ..model.snapshot import Snapshot
from ..passwords.entries import login_keys
from ..passwords.history import History
from ..psmdb.backups import Backup, Restore
from ..psmdb.kinds import BACKUP
from ..psmdb.objects import is_name
from ..psmdb.references import storage_references
from ..psmdb.storage import Storage, storages
from .after_restore import will_recover
from .fit import Misfit, Subject, customer_key_misfit, key_misfit, passwords_misfit

_MAX_RESTORES = 5


def backup_will_not_fit(snapshot: Snapshot) -> Outcomes:
    name, backups = snapshot.backup_in_question, map(Backup, snapshot.source.objects(BACKUP))
    if backup := next((backup for backup in backups if backup.name == name), None):
        yield from _judge(snapshot, Subject.of_backup(backup))
    else:
        yield _no_such_backup(snapshot, snapshot.cluster.ref, name)


def restore_will_not_fit(snapshot: Snapshot) -> Outcomes:
    waiting = [restore for restore in snapshot.restores if not restore.ended]
    for restore in waiting[:_MAX_RESTORES]:
        subject = Subject.of_restore(snapshot, restore)
        if subject.backup is None and not restore.source and snapshot.source.complete:
            yield _no_such_backup(snapshot, restore.ref, restore.backup_name)
        else:
            yield from _judge(snapshot, subject)


def backups_predate_passwords(snapshot: Snapshot) -> Outcomes:
    if not (ready := oldest_first(snapshot, "ready")):
        return
    newest = ready[-1]
    misfit = passwords_misfit(snapshot, Subject.of_backup(newest))
    if misfit and not misfit.has_evidence:
        yield untried("its passwords are not known")
    elif misfit and not snapshot.backup_in_question:
        message = f"{misfit.message} No newer backup exists."
        advice = "Take a new backup. Before you restore an older one, see what that takes:"
        command = snapshot.our_command("doctor", "--backup", newest.name)
        yield warning(Code.BackupPredatesPasswords, newest.ref, message, advice, command)


def _no_such_backup(snapshot: Snapshot, ref: str, name: str) -> Finding:
    namespace = snapshot.cluster.namespace
    message = f"Namespace {namespace} has no backup {name if is_name(name) else 'of that name'}."
    command = snapshot.command("kubectl", "get", BACKUP.plural, "-n", namespace)
    return blocked(Code.BackupNotRestorable, ref, message, "Name one of these:", command)


def _judge(snapshot: Snapshot, subject: Subject) -> Outcomes:
    findings = [finding for part in (_obstacles, _storage, _keys, _passwords) for finding in part(snapshot, subject)]
    yield from findings
    if any(finding.severity != Severity.INFO or finding.code == Code.SecretMissing for finding in findings):
        yield untried()
    else:
        title = subject.backup.name if subject.backup else "the backup"
        fitting = "the storage's Secret and the key" if findings else "the storage's Secret, the key and the passwords"
        yield Result(Verdict.PASSED, f"{fitting} fit {title}")


def _not_restorable(subject: Subject, message: str, advice: str) -> Finding:
    return blocked(Code.BackupNotRestorable, subject.ref, message, advice)


def _obstacles(snapshot: Snapshot, subject: Subject) -> Iterator[Finding]:
    cluster, backup = snapshot.cluster, subject.backup
    if cluster.spec and not cluster.enabled("backup"):
        message = f"{cluster.name} has no backup agents, which do the restore."
        yield _not_restorable(subject, message, "Set spec.backup.enabled.")
    if cluster.unmanaged:
        yield _not_restorable(subject, f"{cluster.name} is unmanaged.", "Restore at the main site.")
    if backup and backup.state != "ready" and (backup.state or snapshot.source.live):
        yield _not_restorable(subject, f"Backup {backup.name} is not ready.", "Restore one that is.")
    if subject.physical and (fault := physical_restore_fault(snapshot)):
        yield _not_restorable(subject, fault, "Upgrade the operator first.")
    if subject.physical and subject.restore and subject.restore.selective:
        yield _not_restorable(subject, "Only a logical backup can be restored selectively.", "Remove spec.selective.")


def _storage(snapshot: Snapshot, subject: Subject) -> Iterator[Finding]:
    cluster, backup = snapshot.cluster, subject.backup
    name, storage = _storage_of(snapshot, subject)
    if storage is None:
        if name and cluster.spec:
            message = f"{cluster.name} has no storage {name}."
            yield _not_restorable(subject, message, "Add it, or restore with a backupSource.")
        return
    if backup and backup.storage.provider and backup.storage.place != storage.place:
        message = f"Backup {backup.name} lies in another bucket or prefix than {storage.field} names."
        yield _not_restorable(subject, message, "Restore it with a backupSource, copied from the Backup's status.")
    yield from _storage_secrets(snapshot, storage)
    if backup and backup.cluster == cluster.name and agents_keep_a_copy(snapshot):
        yield from _storage_key(snapshot, backup, storage, ref=subject.ref)


def _storage_of(snapshot: Snapshot, subject: Subject) -> tuple[str, Storage | None]:
    """The name by which the restore finds its storage, and that storage. A backupSource may spell one out."""
    name = subject.backup.storage_name if subject.backup else ""
    if subject.restore and subject.restore.source:
        name = subject.restore.storage_name
        if not name:
            return "", Storage.inline("backupSource", subject.restore.source)
    return name, next((storage for storage in storages(snapshot.cluster) if storage.name == name), None)


def _storage_secrets(snapshot: Snapshot, storage: Storage) -> Iterator[Finding]:
    source = snapshot.source
    for reference in storage_references(snapshot.cluster, storage, snapshot.versions):
        secret, ref = snapshot.secret(reference.name), f"Secret/{reference.name}"
        if not is_name(reference.name):
            continue
        if secret is None and (source.live or not snapshot.supplier(reference.name)):
            where = "does not exist" if source.live else "is not in the input"
            message = f"The restore needs Secret {reference.name} ({reference.field}), which {where}."
            grade = blocked if source.complete else info
            yield grade(Code.SecretMissing, ref, message, "Add it before the restore.").at(reference.field)
        elif secret and (missing := reference.missing_keys(set(secret.data))):
            message = f"The restore needs {', '.join(missing)} in Secret {secret.name}."
            grade = blocked if reference.needs_keys else warning
            yield grade(Code.SecretKeyMissing, ref, message, "Add these keys.")
    yield from value_faults(snapshot, storage)


def _storage_key(snapshot: Snapshot, backup: Backup, storage: Storage, *, ref: str) -> Iterator[Finding]:
    """A restore uses the copy of the key that the backup was taken with."""
    if not snapshot.source.live or (secret := snapshot.secret(storage.secret)) is None:
        return
    current = copies_are_current(snapshot, storage, secret)
    if current is False:
        message = f"The restore may be run with another storage key than Secret {secret.name} holds."
        yield blocked(Code.StorageCredentialStale, ref, message, "Before the restore:", snapshot.our_command("fix"))
    elif current is None and any(secret.write_of(key).is_after(backup.taken_at) for key in secret.data):
        message = f"Secret {secret.name} was written after backup {backup.name}, which keeps its own copy of the key."
        advice = "Before the restore, compare the two, and renew the copy if they differ:"
        yield warning(Code.StorageCredentialStale, ref, message, advice, snapshot.our_command("fix"))


def _keys(snapshot: Snapshot, subject: Subject) -> Iterator[Finding]:
    if subject.physical and (misfit := key_misfit(snapshot, subject)):
        holder = f"Secret {misfit.found_in}" if misfit.found_in else "the source's key Secret"
        advice = misfit.advice or (
            f"Restore into a new cluster whose key is a copy of {holder}, as in docs/restore.md."
            " Do not change the key of a cluster that has data."
        )
        yield misfit.grade(Code.BackupNeedsAnotherKey, subject.ref, misfit.message, advice)
    if misfit := customer_key_misfit(snapshot, subject):
        yield misfit.grade(Code.BackupNeedsAnotherKey, subject.ref, misfit.message, misfit.advice)


def _passwords(snapshot: Snapshot, subject: Subject) -> Iterator[Finding]:
    restore = subject.restore
    if restore and not restore.replaces_users:
        return
    if (misfit := passwords_misfit(snapshot, subject)) is None:
        return
    if restore and restore.to_a_point_in_time and _replay_may_mend(snapshot, restore, subject.backup):
        message = f"{misfit.message} Changes up to the target time are replayed."
        misfit = Misfit(message, has_evidence=False, found_in=misfit.found_in)
    has_route = bool(misfit.found_in) or not subject.physical
    if has_route and will_recover(snapshot):
        message = f"{misfit.message} after-restore will set the cluster's again."
        yield info(Code.BackupPredatesPasswords, subject.ref, message, "Nothing.")
        return
    advice = "Run recover as soon as the restore has ended; the liveness probe leaves about 90 seconds."
    patch = ""
    if has_route:
        advice += " Or, with the functions installed, first add the annotation in this patch to the cluster's manifest."
        patch = annotation_patch(snapshot.cluster.ref, "after-restore", "recover")
    else:
        advice += " Name a Secret with the backup's passwords by --from-secret, or add --with-member-certificate."
    command = snapshot.our_command("recover")
    yield misfit.grade(Code.BackupPredatesPasswords, subject.ref, misfit.message, advice, command, patch)


def _replay_may_mend(snapshot: Snapshot, restore: Restore, backup: Backup | None) -> bool:
    if backup and backup.cluster != snapshot.cluster.name:
        return False
    keys = login_keys(snapshot)
    changed, target = History(snapshot).perhaps_changed_at(keys), restore.target_time
    return not (changed and target and target < changed)
