"""Says before a restore whether its storage, its key and its passwords fit the cluster, as far as Kubernetes tells."""

from collections.abc import Iterator

from ..backups.last_backup import physical_restore_fault
from ..backups.storage import agents_keep_a_copy, copies_are_current, value_faults
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, Severity, annotation_patch, blocked, info, warning
from ..model.proofs import Result, Verdict, untried
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup
from ..psmdb.kinds import BACKUP
from ..psmdb.objects import is_name
from ..psmdb.references import storage_references
from ..psmdb.storage import Storage, storages
from ..psmdb.versions import Feature
from .after_restore import will_recover
from .fit import Misfit, Subject, customer_key_misfit, key_misfit, passwords_misfit

_MAX_RESTORES = 5


def restore_will_not_fit(snapshot: Snapshot) -> Outcomes:
    waiting = [restore for restore in snapshot.restores if not (restore.ended or restore.is_stranded)]
    for restore in waiting[:_MAX_RESTORES]:
        subject = Subject.of_restore(snapshot, restore)
        if subject.backup is None and not restore.source and snapshot.source.complete:
            yield no_such_backup(snapshot, restore.ref, restore.backup_name)
        else:
            yield from _judge(snapshot, subject)
    if len(waiting) > _MAX_RESTORES:
        yield untried(f"only {_MAX_RESTORES} of {len(waiting)} Restores were judged")


def no_such_backup(snapshot: Snapshot, ref: str, name: str) -> Finding:
    namespace = snapshot.cluster.namespace
    message = f"Namespace {namespace} has no backup {name if is_name(name) else 'of that name'}."
    command = snapshot.command("kubectl", "get", BACKUP.plural, "-n", namespace)
    return blocked(Code.BackupNotRestorable, ref, message, "Name one of these:", command)


def _judge(snapshot: Snapshot, subject: Subject) -> Outcomes:
    findings = list(obstacles_and_keys(snapshot, subject))
    if subject.restore and subject.restore.replaces_users:
        findings += passwords_findings(snapshot, subject, passwords_misfit(snapshot, subject))
    yield from findings
    if any(finding.severity != Severity.INFO or finding.code == Code.SecretMissing for finding in findings):
        yield untried()
    else:
        title = subject.backup.name if subject.backup else "the backup"
        fitting = "the storage's Secret and the key" if findings else "the storage's Secret, the key and the passwords"
        yield Result(Verdict.PASSED, f"{fitting} fit {title}")


def obstacles_and_keys(snapshot: Snapshot, subject: Subject) -> Iterator[Finding]:
    for part in (_obstacles, _storage, _keys):
        yield from part(snapshot, subject)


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
    has_begun = subject.restore and subject.restore.name_for_agents
    running = snapshot.running_backup
    is_another = running and not (backup and backup.occupies_agents)
    if is_another and not (has_begun or snapshot.versions.has(Feature.RESTORE_AWAITS_BACKUP)):
        message = f"{running} is running. Before operator 1.23, a restore beside it can leave both hanging."
        yield _not_restorable(subject, message, "Wait until that backup has ended.")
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
        holder = misfit.found_in or "the source's key Secret"
        advice = misfit.advice or (
            f"Restore into a new cluster whose key is the one in {holder}; see docs/guides/lost-cluster.md."
            " Do not change the key of a cluster that has data."
        )
        yield misfit.grade(Code.BackupNeedsAnotherKey, subject.ref, misfit.message, advice)
    if misfit := customer_key_misfit(snapshot, subject):
        yield misfit.grade(Code.BackupNeedsAnotherKey, subject.ref, misfit.message, misfit.advice)


def passwords_findings(snapshot: Snapshot, subject: Subject, misfit: Misfit | None) -> Iterator[Finding]:
    if misfit is None:
        return
    if misfit.may_begin_again:
        message = "The oplog passes through an earlier password of the backup user, so the operator may begin again."
        yield warning(Code.BackupPredatesPasswords, subject.ref, message, "Start from a later backup, if there is one.")
    message = misfit.message
    if misfit.strands:
        message += " The operator may then lose its login, and leave the Restore waiting."
    if misfit.has_way_in and will_recover(snapshot):
        message += " after-restore will set the cluster's passwords again."
        yield info(Code.BackupPredatesPasswords, subject.ref, message, "Nothing.")
        return
    advice = "Run recover as soon as you have created the Restore. It follows the restore to its end."
    if misfit.locks_out:
        advice += " Without it the liveness probe ends mongod."
    patch = ""
    if misfit.has_way_in:
        advice += " Or, with the functions installed, first add the annotation in this patch to the cluster's manifest."
        patch = annotation_patch(snapshot.cluster.ref, "after-restore", "recover")
    else:
        advice += " Name a Secret with the passwords of that time by --from-secret, or add --with-member-certificate."
    command = snapshot.our_command("recover", "--wait", "24h")
    yield misfit.grade(Code.BackupPredatesPasswords, subject.ref, message, advice, command, patch)
