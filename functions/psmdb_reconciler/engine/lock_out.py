"""Which findings mean that the system users cannot log in, so that the liveness probe is about to end mongod."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from ..model.errors import GiveUp
from ..model.findings import Code, Finding, Severity, Status
from ..model.operator_state import operator_cannot_log_in
from ..model.proofs import Proof, logins_proven
from ..model.snapshot import Snapshot
from ..passwords import logins

# By check as well as by code, since a custom user's login and a restore that is only slow have the same codes.
_CAUSES = {
    (logins.CHECK_ID, Code.LoginRejected),
    ("restore_stranded", Code.RestoreStuck),
    ("restore_will_not_fit", Code.BackupPredatesPasswords),
}
_OPERATOR_CATCHES_UP_WITHIN = timedelta(minutes=1)


class LockOut(NamedTuple):
    code: Code
    rotating: bool = False
    """In every rotation, MongoDB has the new passwords a moment before the internal Secret does."""


def lock_out(snapshot: Snapshot, findings: Sequence[Finding]) -> LockOut | None:
    """`findings` are those that this process has just decided, as graded."""
    for finding in findings:
        if finding.status == Status.BLOCKED and (finding.check, finding.code) in _CAUSES:
            rotating = finding.code == Code.LoginRejected and any(one.code == Code.RotationPending for one in findings)
            return LockOut(finding.code, rotating)
    return None


def lock_out_of_operator(snapshot: Snapshot, findings: Sequence[Finding], proofs: Sequence[Proof]) -> LockOut | None:
    """The operator's own word, which is the only evidence where no login is tried."""
    cluster = snapshot.cluster
    if not operator_cannot_log_in(cluster) or logins_proven(proofs, snapshot.now):
        return None
    if not all(map(cluster.has_initialized, cluster.replica_set_names)):
        return None
    # While a restore replaces the users, no login works for a moment, even if the passwords are the same.
    if _is_restoring(snapshot) and not any(map(_doubts_the_restored_passwords, findings)):
        return None
    return LockOut(Code.OperatorError, rotating=_has_just_rotated(snapshot))


def _has_just_rotated(snapshot: Snapshot) -> bool:
    """The operator may make one more pass with the internal Secret that it had read before."""
    with suppress(GiveUp):
        written_at = snapshot.internal.written_at if snapshot.internal else None
        return written_at is not None and snapshot.now - written_at < _OPERATOR_CATCHES_UP_WITHIN
    return False


def _is_restoring(snapshot: Snapshot) -> bool:
    with suppress(GiveUp):
        return bool(snapshot.running_restore)
    return False


def _doubts_the_restored_passwords(finding: Finding) -> bool:
    is_a_cause = (finding.check, finding.code) in _CAUSES
    return is_a_cause and finding.code == Code.BackupPredatesPasswords and finding.severity != Severity.INFO
