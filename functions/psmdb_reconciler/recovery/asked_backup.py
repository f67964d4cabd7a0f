"""doctor --backup: it passes only what the bucket and the kept generations have shown."""

from collections.abc import Iterator

from ..backups.access import reading_of
from ..backups.agent_version import agent_fault
from ..backups.damage import damaged
from ..backups.jobs import HELD_BY_RESYNC, awaits_a_resync, step_past_a_resync
from ..model.buckets import Contents, Effort
from ..model.checks import Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, Severity, blocked, unknown
from ..model.proofs import Result, Verdict, untried
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup
from ..psmdb.buckets import NoAccess
from ..psmdb.kinds import BACKUP
from ..psmdb.objects import timestamp
from .fit import Subject, passwords_misfit
from .restores import no_such_backup, obstacles_and_keys, passwords_findings
from .shape import running_release, unfit_shapes
from .shown import can_compare, misfit_shown


def backup_will_not_fit(snapshot: Snapshot) -> Outcomes:
    name, backups = snapshot.backup_in_question, map(Backup, snapshot.source.objects(BACKUP))
    if (backup := next((backup for backup in backups if backup.name == name), None)) is None:
        yield no_such_backup(snapshot, snapshot.cluster.ref, name)
        return
    subject = Subject.of_backup(backup, snapshot.time_in_question)
    contents = _read(snapshot, backup)
    findings = [*obstacles_and_keys(snapshot, subject), *_by_contents(snapshot, subject, backup, contents)]
    if fault := agent_fault(snapshot):
        findings.append(blocked(Code.BackupNotRestorable, backup.ref, fault, "Use the agent of that release first."))
    if awaits_a_resync(snapshot):
        findings.append(unknown(Code.BackupUnverified, backup.ref, HELD_BY_RESYNC, *step_past_a_resync(snapshot)))
    yield from findings
    if isinstance(contents, str) or any(map(_leaves_doubt, findings)):
        yield untried()
    else:
        yield Result(Verdict.PASSED, _what_was_shown(snapshot, backup, contents))


def _leaves_doubt(finding: Finding) -> bool:
    return finding.severity != Severity.INFO or finding.code == Code.SecretMissing


def _read(snapshot: Snapshot, backup: Backup) -> Contents | str:
    """Or why it was not read."""
    if not snapshot.source.live or "bucket" not in snapshot.settings.probes:
        return "no bucket is read for manifests"
    if backup.state != "ready":
        return "it is not ready"
    effort = Effort.ALL if snapshot.reads_all else Effort.ASKED
    try:
        contents = snapshot.answers.need(reading_of(snapshot, backup, effort, snapshot.time_in_question))
    except NoAccess as reason:
        return str(reason)
    return str(contents) if isinstance(contents, Unreachable) else contents


def _by_contents(snapshot: Snapshot, subject: Subject, backup: Backup, contents: Contents | str) -> Iterator[Finding]:
    if isinstance(contents, str):
        message = f"Backup {backup.name} was not checked in its bucket: {contents}."
        advice = "Run this against the live cluster, from a machine that reaches the storage or with --bucket-endpoint."
        yield unknown(Code.BackupUnverified, backup.ref, message, advice)
        yield from passwords_findings(snapshot, subject, passwords_misfit(snapshot, subject))
        return
    if contents.damage:
        yield damaged(snapshot, backup, contents)
    yield from _unfit_shape(snapshot, backup, contents)
    yield from _unchecked(snapshot, backup, contents)
    if can_compare(snapshot, contents) and not contents.replay_fault:
        yield from passwords_findings(snapshot, subject, misfit_shown(snapshot, subject.title, contents))
    elif contents.has_users and not (contents.damage or contents.replay_fault):
        yield from passwords_findings(snapshot, subject, passwords_misfit(snapshot, subject))


def _unfit_shape(snapshot: Snapshot, backup: Backup, contents: Contents) -> Iterator[Finding]:
    for clause, advice in unfit_shapes(snapshot.cluster, contents):
        yield blocked(Code.BackupNotRestorable, backup.ref, f"Backup {backup.name} {clause}.", advice)
    if contents.replay_fault:
        message = f"Backup {backup.name} does not lead to that time: {contents.replay_fault}."
        advice = "Choose another backup or another time."
        if contents.reaches:
            advice = f"From this backup the oplog reaches {timestamp(contents.reaches)}. {advice}"
        yield blocked(Code.BackupNotRestorable, backup.ref, message, advice)


def _unchecked(snapshot: Snapshot, backup: Backup, contents: Contents) -> Iterator[Finding]:
    if contents.unchecked and not contents.damage:
        message = f"Of backup {backup.name}, this was not checked: {'; '.join(contents.unchecked)}."
        advice = "Rehearse its restore." if snapshot.reads_all else "--read-all reads all that the bucket has of it."
        yield unknown(Code.BackupUnverified, backup.ref, message, advice)
    if contents.physical and contents.mongodb_version and not running_release(snapshot.cluster):
        major, minor = contents.mongodb_version[:2]
        message = (
            f"Only MongoDB {major}.{minor} restores backup {backup.name}, and the cluster's status names no release."
        )
        yield unknown(Code.BackupUnverified, backup.ref, message, "Ask again once the cluster is ready.")


def _what_was_shown(snapshot: Snapshot, backup: Backup, contents: Contents) -> str:
    objects = "passed their checksums" if snapshot.reads_all else "are there (--read-all verifies their checksums)"
    shown = [f"the {contents.objects} objects of {backup.name} {objects}"]
    if contents.replay:
        shown.append(f"the oplog reaches {timestamp(contents.replay.until)}")
    if can_compare(snapshot, contents):
        shown.append("the passwords were tested against its users")
    elif contents.has_users:
        shown.append("its users cannot be read, so the passwords and the key were compared with the Secrets' history")
    return "; ".join(shown)
