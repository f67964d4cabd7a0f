"""Reports a rotation that failed, is overdue, or did not last."""

from dataclasses import replace
from datetime import datetime, timedelta

from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, Finding, blocked, warning
from ..model.snapshot import Snapshot
from ..passwords.soundness import unsound_until
from ..psmdb.objects import timestamp
from . import phases, requests, rules, steps
from .actions import keep
from .phases import Phase
from .record import PROOF_PATIENCE, Rotation, Rotations, returned_passwords, rotations_of
from .turns import with_way_out
from .values import values_of

REVERTED_ID = "rotation_reverted"
_OVERDUE_AFTER = timedelta(days=1)
# The proof gives the system users, and then the custom users, their time.
_UNJUDGED_AFTER = 3 * PROOF_PATIENCE


def rotation_reverted(snapshot: Snapshot) -> Outcomes:
    record, returned = rotations_of(snapshot), returned_passwords(snapshot)
    if record.reverted_at and not values_of(snapshot).old:
        yield _revert_cannot_be_judged(snapshot)
    elif returned:
        yield from _returned(snapshot, record, returned)
    elif record.reverted_at and snapshot.users and rules.may_advance_rotation(snapshot):
        yield keep(snapshot, record.but(reverted_at=None), "the old passwords are gone again")


def _returned(snapshot: Snapshot, record: Rotations, returned: dict[str, list[str]]) -> Outcomes:
    name, keys = next(iter(returned.items()))
    detail = f"Secret {name} has its old values again in {', '.join(keys)}"
    if record.phase != Phase.WRITTEN:
        message = f"The rotation did not last: {detail}."
        yield blocked(Code.RotationReverted, f"Secret/{name}", message, *_way_on(snapshot, record, returned))
    if record.reverted_at or not rules.may_advance_rotation(snapshot):
        return
    # One that the operator left halfway must fail, and halt the others.
    if record.phase == Phase.WRITTEN and unsound_until(snapshot):
        return
    yield replace(keep(snapshot, record.reverted(snapshot.now, detail), detail), step=phases.REVERT)


def _way_on(snapshot: Snapshot, record: Rotations, returned: dict[str, list[str]]) -> tuple[str, str]:
    """The advice and the command."""
    advice = "Take the passwords out of whatever applies that Secret. Then"
    if snapshot.asked.users_source or snapshot.asked.rotate_every:
        return f"{advice} let the rotations go on:", snapshot.our_command("rotate", "--resume")
    changes = values_of(snapshot).custom_changes(snapshot.cluster, record.custom_users)
    flags = [f"--custom-user={user.name}" for user, *_ in changes if user.key in returned.get(user.secret, ())]
    if record.phase in phases.UNWRITTEN and not flags:
        return f"{advice} wait for the rotation that is already requested.", ""
    return f"{advice}:", snapshot.our_command("rotate", *flags)


def _revert_cannot_be_judged(snapshot: Snapshot) -> Finding:
    name = snapshot.cluster.rotation_secret
    message = f"The rotation did not last, and Secret {name} has lost the old passwords, which may still be in use."
    advice = "Take the passwords out of whatever applies them. Then let the rotations go on:"
    command = snapshot.our_command("rotate", "--resume")
    return blocked(Code.RotationReverted, f"Secret/{name}", message, advice, command)


def rotation_failed(snapshot: Snapshot) -> Outcomes:
    if (rotation := rotations_of(snapshot).current) is None or not rotation.halts:
        return
    ref, resume = snapshot.cluster.ref, snapshot.our_command("rotate", "--resume")
    halted = "no other begins" if rotation.halts_others else "this cluster begins no other"
    message = f"The rotation failed, and {halted}: {rotation.detail}."
    if rotation.undone_at and values_of(snapshot).have_landed(snapshot):
        message = "The undo of the rotation has not put the old passwords back yet, and no other rotation begins."
        if snapshot.asked.users_source:
            advice = "Run recover --undo-rotation again, with the flags that let it write the store."
            yield blocked(Code.RotationFailed, ref, message, advice)
        else:
            undo = snapshot.our_command("recover", "--undo-rotation")
            yield blocked(Code.RotationFailed, ref, message, "Finish it:", undo)
    elif rotation.undone_at:
        message = "The rotation was undone, and no other begins."
        yield blocked(Code.RotationFailed, ref, message, "Let the others go on:", resume)
    elif rotation.completed_at:
        since = "It has since been proven." if rotation.proven_at else "The operator has since finished it."
        yield warning(Code.RotationFailed, ref, f"{message} {since}", "Let the others go on:", resume)
    elif rotation.written_at:
        advice = "Finish it with recover, or take it back with recover --undo-rotation. Then let the others go on:"
        yield blocked(Code.RotationFailed, ref, message, advice, resume)
    else:
        yield blocked(Code.RotationFailed, ref, message, "MongoDB has its old passwords. Mend that, then:", resume)


def rotation_overdue(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    if (rotation := record.open) and rotation.written_at:
        deadline, fault = rotation.written_at + _UNJUDGED_AFTER, _unjudged(snapshot, rotation, rotation.written_at)
    elif due := record.due_at(snapshot.asked):
        deadline, fault = due + _OVERDUE_AFTER, _not_begun(snapshot, due)
    else:
        return
    yield fault if snapshot.now >= deadline else CallAt(deadline)


def _unjudged(snapshot: Snapshot, rotation: Rotation, written_at: datetime) -> Finding:
    message = f"Neither restore-guard nor the rotate command has judged the passwords of {timestamp(written_at)}."
    command = snapshot.our_command("rotate", "--alone" if rotation.generates else "--resume")
    advice = "Start restore-guard, or end the rotation:"
    return blocked(Code.RotationOverdue, snapshot.cluster.ref, message, advice, command)


def _not_begun(snapshot: Snapshot, due: datetime) -> Finding:
    ref, message = snapshot.cluster.ref, f"New passwords have been due since {timestamp(due)}."
    if (cause := _last_cause(snapshot)) is None:
        return blocked(Code.RotationOverdue, ref, message, "The other findings say what it waits for.")
    advice = cause.advice if cause.command else "Mend that, or withdraw the request."
    return blocked(Code.RotationOverdue, ref, f"{message} {cause.message}", advice, cause.command)


def _last_cause(snapshot: Snapshot) -> Finding | None:
    recorded = rules.failed_writes(snapshot)
    for check in (steps.CHECK_ID, requests.CHECK_ID, REVERTED_ID):
        recorded += snapshot.recorded_findings(check)
    causes = (with_way_out(snapshot, finding) for finding in recorded if finding.code != Code.RotationInProgress)
    return next(causes, None)
