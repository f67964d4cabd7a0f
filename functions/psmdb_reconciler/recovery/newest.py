"""Whether the newest backup still has the cluster's passwords: by its own users where the bucket is read."""

import hashlib

from ..backups.access import basis_of_reading, reading_of
from ..backups.last_backup import oldest_first
from ..model.checks import Outcomes, Probe
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, warning
from ..model.proofs import Verdict, basis_of, untried
from ..model.snapshot import Caller, Snapshot
from ..psmdb.backups import Backup
from ..psmdb.buckets import NoAccess
from ..psmdb.custom_users import MOST_CUSTOM_USERS, custom_users
from .fit import Misfit, Subject, passwords_misfit
from .shown import can_compare, leaves_custom_users_out, misfit_shown

CHECK_ID = "backups_predate_passwords"


def backups_predate_passwords(snapshot: Snapshot) -> Outcomes:
    if snapshot.backup_in_question or not (ready := oldest_first(snapshot, "ready")):
        return
    newest = ready[-1]
    if "bucket" in snapshot.settings.probes and snapshot.source.live:
        proves = f"{newest.name} has the cluster's passwords"
        yield Probe(_basis(snapshot, newest), lambda: _by_its_users(snapshot, newest), proves)
    elif _function_has_looked(snapshot, newest):
        for finding in snapshot.recorded_findings(CHECK_ID):
            yield _predates(snapshot, newest, finding.message)
    else:
        yield from _reported(snapshot, newest, passwords_misfit(snapshot, Subject.of_backup(newest)))


def _basis(snapshot: Snapshot, newest: Backup) -> str:
    names = sorted({user.secret for user in custom_users(snapshot.cluster)})
    revisions = f"{basis_of_reading(snapshot, [newest])} {basis_of(snapshot.internal, *map(snapshot.secret, names))}"
    return hashlib.sha256(revisions.encode()).hexdigest()[:16]


def _function_has_looked(snapshot: Snapshot, newest: Backup) -> bool:
    proof = snapshot.recorded_proof(CHECK_ID) if snapshot.caller is Caller.DOCTOR else None
    is_fresh = proof and proof.expires and snapshot.now < proof.expires and proof.basis == _basis(snapshot, newest)
    return bool(proof and is_fresh and (proof.verdict == Verdict.PASSED or snapshot.recorded_findings(CHECK_ID)))


def _by_its_users(snapshot: Snapshot, newest: Backup) -> Outcomes:
    subject = Subject.of_backup(newest)
    try:
        contents = snapshot.answers.require(reading_of(snapshot, newest))
    except (NoAccess, Unreachable):
        contents = None
    if contents and can_compare(snapshot, contents):
        yield from _reported(snapshot, newest, misfit_shown(snapshot, subject.title, contents))
        if leaves_custom_users_out(snapshot):
            yield untried(f"only {MOST_CUSTOM_USERS} custom users were tested; doctor --backup tests them all")
    else:
        yield from _reported(snapshot, newest, passwords_misfit(snapshot, subject))


def _reported(snapshot: Snapshot, newest: Backup, misfit: Misfit | None) -> Outcomes:
    if misfit and not misfit.has_evidence:
        yield untried("its passwords are not known")
    elif misfit:
        yield _predates(snapshot, newest, f"{misfit.message} No newer backup exists.")


def _predates(snapshot: Snapshot, newest: Backup, message: str) -> Finding:
    advice = "Take a new backup. Before you restore an older one, see what that takes:"
    command = snapshot.our_command("doctor", "--backup", newest.name)
    return warning(Code.BackupPredatesPasswords, newest.ref, message, advice, command)
