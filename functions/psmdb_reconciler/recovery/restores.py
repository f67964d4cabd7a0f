"""Says before a restore whether its storage, its key and its passwords fit the cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

from psmdb_reconciler.backups.last_backup import oldest_first, physical_restore_fault
from psmdb_reconciler.backups.storage import agents_keep_a_copy, copies_are_current, value_faults
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, Severity, blocked, info, warning
from psmdb_reconciler.model.proofs import Result, Verdict, untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.suggestions import annotation_patch
from psmdb_reconciler.passwords.history import perhaps_changed_at
from psmdb_reconciler.psmdb.backups import Backup, Restore, is_physical
from psmdb_reconciler.psmdb.kinds import BACKUP
from psmdb_reconciler.psmdb.objects import is_name, text
from psmdb_reconciler.psmdb.references import storage_references
from psmdb_reconciler.psmdb.storage import Storage, storages
from psmdb_reconciler.recovery.after_restore import will_recover
from psmdb_reconciler.recovery.fit import Misfit, customer_key_misfit, key_misfit, login_keys, passwords_misfit

_MAX_RESTORES = 5


@dataclass(frozen=True)
class _Subject:
    ref: str
    backup: Backup | None
    """None where no Backup in this namespace describes it."""
    physical: bool
    restore: Restore | None = None

    @property
    def destination(self) -> str:
        return text(self.restore.source, "destination") if self.restore else ""


def _backup_named(snapshot: Snapshot, name: str) -> Backup | None:
    return next((each for each in map(Backup, snapshot.source.objects(BACKUP)) if each.name == name), None)


def backup_will_not_fit(snapshot: Snapshot) -> Outcomes:
    if backup := _backup_named(snapshot, snapshot.backup_in_question):
        yield from _judge(snapshot, _Subject(backup.ref, backup, backup.physical))
    else:
        yield _no_such_backup(snapshot, snapshot.cluster.ref, snapshot.backup_in_question)


def restore_will_not_fit(snapshot: Snapshot) -> Outcomes:
    for restore in [each for each in snapshot.restores if not each.ended][:_MAX_RESTORES]:
        backup = next(filter(restore.restores, map(Backup, snapshot.source.objects(BACKUP))), None)
        if backup is None and not restore.source and snapshot.source.complete:
            yield _no_such_backup(snapshot, restore.ref, restore.backup_name)
        else:
            physical = backup.physical if backup else is_physical(text(restore.source, "type"))
            yield from _judge(snapshot, _Subject(restore.ref, backup, physical, restore))


def _no_such_backup(snapshot: Snapshot, ref: str, name: str) -> Finding:
    namespace = snapshot.cluster.namespace
    message = f"Namespace {namespace} has no backup {name if is_name(name) else 'of that name'}."
    command = snapshot.command("kubectl", "get", BACKUP.plural, "-n", namespace)
    return blocked(Code.BackupNotRestorable, ref, message, "Name one of these:", command)


def _judge(snapshot: Snapshot, subject: _Subject) -> Outcomes:
    findings = [*_obstacles(snapshot, subject), *_keys(snapshot, subject), *_passwords(snapshot, subject)]
    yield from findings
    if any(finding.severity != Severity.INFO or finding.code == Code.SecretMissing for finding in findings):
        yield untried()
    else:
        title = subject.backup.name if subject.backup else "the backup"
        if findings:
            yield Result(Verdict.PASSED, f"the storage's Secret and the key fit {title}")
        else:
            yield Result(Verdict.PASSED, f"the storage's Secret, the key and the passwords fit {title}")


def _obstacles(snapshot: Snapshot, subject: _Subject) -> Iterator[Finding]:
    cluster, backup, restore = snapshot.cluster, subject.backup, subject.restore

    def refused(message: str, advice: str) -> Finding:
        return blocked(Code.BackupNotRestorable, subject.ref, message, advice)

    if cluster.spec and not cluster.enabled("backup"):
        yield refused(f"{cluster.name} has no backup agents, which do the restore.", "Set spec.backup.enabled.")
    if cluster.unmanaged:
        yield refused(f"{cluster.name} is unmanaged.", "Restore at the main site.")
    if backup and backup.state != "ready" and (backup.state or snapshot.source.live):
        yield refused(f"Backup {backup.name} is not ready.", "Restore one that is.")
    if subject.physical and (fault := physical_restore_fault(snapshot)):
        yield refused(fault, "Upgrade the operator first.")
    if subject.physical and restore and restore.selective:
        yield refused("Only a logical backup can be restored selectively.", "Remove spec.selective.")
    inline = restore if restore and restore.source else None
    name = inline.storage_name if inline else backup.storage_name if backup else ""
    storage = next((each for each in storages(cluster) if each.name == name), None)
    if inline and not name:
        storage = Storage.inline("backupSource", inline.source)
    if storage is None and name and cluster.spec:
        yield refused(f"{cluster.name} has no storage {name}.", "Add it, or restore with a backupSource.")
    elif storage and backup and backup.storage.provider and backup.storage.place != storage.place:
        message = f"Backup {backup.name} lies in another bucket or prefix than {storage.field} names."
        yield refused(message, "Restore it with a backupSource, copied from the Backup's status.")
    if storage:
        yield from _storage_secrets(snapshot, storage)
    if storage and backup and backup.cluster == cluster.name and agents_keep_a_copy(snapshot):
        yield from _storage_key(snapshot, subject.ref, backup, storage)


def _storage_key(snapshot: Snapshot, ref: str, backup: Backup, storage: Storage) -> Iterator[Finding]:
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


def _storage_secrets(snapshot: Snapshot, storage: Storage) -> Iterator[Finding]:
    source = snapshot.source
    for reference in storage_references(snapshot.cluster, storage, snapshot.versions):
        secret, ref = snapshot.secret(reference.name), f"Secret/{reference.name}"
        if not is_name(reference.name):
            continue
        if secret is None and (source.live or not snapshot.supplier(reference.name)):
            where = "does not exist" if source.live else "is not in the input"
            message = f"The restore needs Secret {reference.name} ({reference.field}), which {where}."
            yield (blocked if source.complete else info)(
                Code.SecretMissing, ref, message, "Add it before the restore."
            ).at(reference.field)
        elif secret and (missing := reference.missing_keys(set(secret.data))):
            message = f"The restore needs {', '.join(missing)} in Secret {secret.name}."
            yield (blocked if reference.needs_keys else warning)(Code.SecretKeyMissing, ref, message, "Add these keys.")
    yield from value_faults(snapshot, storage)


def _keys(snapshot: Snapshot, subject: _Subject) -> Iterator[Finding]:
    if subject.physical and (misfit := key_misfit(snapshot, subject.backup, subject.destination)):
        holder = f"Secret {misfit.found_in}" if misfit.found_in else "the source's key Secret"
        advice = misfit.advice or (
            f"Restore into a new cluster whose key is a copy of {holder}, as in docs/restore.md."
            " Do not change the key of a cluster that has data."
        )
        grade = blocked if misfit.has_evidence else warning
        yield grade(Code.BackupNeedsAnotherKey, subject.ref, misfit.message, advice)
    if misfit := customer_key_misfit(snapshot, subject.backup, subject.destination):
        grade = blocked if misfit.has_evidence else warning
        yield grade(Code.BackupNeedsAnotherKey, subject.ref, misfit.message, misfit.advice)


def _replay_may_mend(snapshot: Snapshot, restore: Restore, backup: Backup | None) -> bool:
    if backup and backup.cluster != snapshot.cluster.name:
        return False
    changed, target = perhaps_changed_at(snapshot, login_keys(snapshot)), restore.target_time
    return not (changed and target and target < changed)


def _passwords(snapshot: Snapshot, subject: _Subject) -> Iterator[Finding]:
    restore = subject.restore
    if restore and not restore.replaces_users:
        return
    if (misfit := passwords_misfit(snapshot, subject.backup, subject.physical, subject.destination)) is None:
        return
    if restore and restore.to_a_point_in_time and _replay_may_mend(snapshot, restore, subject.backup):
        misfit = Misfit(f"{misfit.message} Changes up to the target time are replayed.", False, misfit.found_in)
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
    grade = blocked if misfit.has_evidence else warning
    yield grade(
        Code.BackupPredatesPasswords, subject.ref, misfit.message, advice, snapshot.our_command("recover"), patch
    )


def backups_predate_passwords(snapshot: Snapshot) -> Outcomes:
    for newest in oldest_first(snapshot, "ready")[-1:]:
        misfit = passwords_misfit(snapshot, newest, newest.physical)
        if misfit and not misfit.has_evidence:
            yield untried("its passwords are not known")
        elif misfit and not snapshot.backup_in_question:
            advice = "Take a new backup. Before you restore an older one, see what that takes:"
            command = snapshot.our_command("doctor", "--backup", newest.name)
            message = f"{misfit.message} No newer backup exists."
            yield warning(Code.BackupPredatesPasswords, newest.ref, message, advice, command)
