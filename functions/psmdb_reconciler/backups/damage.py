"""The bucket probe: whether the newest backup on each storage is really there."""

from datetime import timedelta

from ..model.buckets import Contents
from ..model.checks import CallAt, Outcomes, Probe
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, blocked, info, listed
from ..model.proofs import Result, Verdict, untried
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup
from ..psmdb.buckets import NoAccess
from .access import basis_of_reading, newest_left_out, newest_on_each_storage, reading_of, was_on_another_server
from .schedule import new_backup_command
from .sharing import other_writers

CHECK_ID = "backup_damaged"
# Some agents call a backup done a moment before they write its description.
_SETTLES_WITHIN = timedelta(seconds=20)
_DAMAGE_NAMED = 4


def has_backups(snapshot: Snapshot) -> bool:
    return snapshot.cluster.enabled("backup") and any(backup.state == "ready" for backup in snapshot.backups)


def backup_damaged(snapshot: Snapshot) -> Outcomes:
    if not (backups := newest_on_each_storage(snapshot)):
        return
    is_settling = snapshot.now < backups[0].ended_at + _SETTLES_WITHIN
    # A proof of every storage must not stand once there is one more than can be read.
    basis = basis_of_reading(snapshot, [*backups, *newest_left_out(snapshot)[:1]])
    proves = f"every object of {listed([backup.name for backup in backups])} is there, at its size"
    # What was seen of a backup that was still settling is not repeated.
    earlier = snapshot.recorded_proof(CHECK_ID)
    was_early = earlier and earlier.verdict != Verdict.PASSED and earlier.at < backups[0].ended_at + _SETTLES_WITHIN
    yield Probe(basis, lambda: _read(snapshot, backups), proves, always=bool(was_early) and not is_settling)


def _read(snapshot: Snapshot, backups: list[Backup]) -> Outcomes:
    for backup in backups:
        try:
            request = reading_of(snapshot, backup)
        except NoAccess as reason:
            yield untried(f"{backup.name} was not checked: {reason}")
            yield from _known_damage(snapshot, backup)
            continue
        if isinstance(contents := snapshot.answers.need(request), Unreachable):
            yield from _unreached(snapshot, backup, contents)
        else:
            yield from _judged(snapshot, backup, contents)
            yield from other_writers(snapshot, backup, request.bucket)
    if left_out := newest_left_out(snapshot):
        names = listed([backup.name for backup in left_out])
        yield untried(f"{names} was not checked: one pass reads only {len(backups)} storages")
        for backup in left_out:
            yield from _known_damage(snapshot, backup)


def _known_damage(snapshot: Snapshot, backup: Backup) -> list[Finding]:
    recorded = snapshot.recorded_findings(CHECK_ID)
    return [finding for finding in recorded if (finding.code, finding.object) == (Code.BackupDamaged, backup.ref)]


def _unreached(snapshot: Snapshot, backup: Backup, reason: Unreachable) -> Outcomes:
    """A network that lets only the agents reach the storage is no fault of the cluster's."""
    message = f"Backup {backup.name} was not checked in its bucket: {reason}."
    advice = "From a machine that reaches the storage, or with its address in --bucket-endpoint:"
    yield info(
        Code.BackupUnverified, backup.ref, message, advice, snapshot.our_command("doctor", "--backup", backup.name)
    )
    yield Result(Verdict.UNREACHED, f"{backup.name} was not checked: {reason}")


def _judged(snapshot: Snapshot, backup: Backup, contents: Contents) -> Outcomes:
    settled_at = backup.ended_at + _SETTLES_WITHIN
    if contents.damage and not contents.objects and snapshot.now < settled_at:
        yield from (untried(f"{backup.name} has only just ended"), CallAt(settled_at))
    elif contents.damage:
        yield damaged(snapshot, backup, contents)
    elif contents.unchecked:
        yield untried(f"of {backup.name}, this was not checked: {'; '.join(contents.unchecked)}")


def damaged(snapshot: Snapshot, backup: Backup, contents: Contents) -> Finding:
    most = len(contents.damage) if snapshot.backup_in_question == backup.name else _DAMAGE_NAMED
    message = f"Backup {backup.name} is damaged: {listed(contents.damage, most)}."
    advice = "Do not restore it. Put its objects back from the bucket's earlier versions, or take a new backup:"
    if not contents.objects and was_on_another_server(snapshot, backup):
        message = f"Backup {backup.name} was taken at another endpointUrl, and is not at its storage's present one."
        advice = "Copy it there, or restore it with a backupSource from its status. Or take a new backup:"
    return blocked(Code.BackupDamaged, backup.ref, message, advice, new_backup_command(snapshot, backup.storage_name))
