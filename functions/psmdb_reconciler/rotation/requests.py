"""Notes that a rotation is wanted, and keeps the record true between rotations."""

from dataclasses import replace
from datetime import timedelta

from psmdb_reconciler.model.checks import CallAt, Outcomes
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, Finding, blocked, warning
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import EXECUTOR
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.objects import PREFIX, timestamp
from psmdb_reconciler.psmdb.secret import revision
from psmdb_reconciler.rotation import rules
from psmdb_reconciler.rotation.actions import ShowRotations, keep
from psmdb_reconciler.rotation.lease import store_path_refusal
from psmdb_reconciler.rotation.record import (
    PASSWORD_KEYS,
    PROOF_PATIENCE,
    Phase,
    Rotation,
    RotationValues,
    logins_in,
    may_advance_rotation,
    passwords_written_at,
    returned_passwords,
    rotations_of,
    stored_in,
    waits_for_store,
)
from psmdb_reconciler.rotation.turns import ReadPeers, with_way_out

_OVERDUE_AFTER = timedelta(days=1)
# The proof gives the system users, and then the custom users, their time.
_UNJUDGED_AFTER = 3 * PROOF_PATIENCE


def copy_record_to_cluster(snapshot: Snapshot) -> Outcomes:
    cluster, secret = snapshot.cluster, snapshot.secret(snapshot.cluster.rotation_secret)
    if not may_advance_rotation(snapshot) or secret is None or (stored := stored_in(secret.annotations)) is None:
        return
    record = rotations_of(snapshot)
    if stored.uid != cluster.uid:
        # What it inherits depends on its passwords.
        if snapshot.users:
            yield keep(snapshot, record, "", "the record was an earlier cluster's")
    elif record != stored_in(cluster.annotations):
        yield ShowRotations(cluster.ref, "status and the other clusters read it there", revision(secret), record)


def correct_future_times(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    if may_advance_rotation(snapshot) and (dated := record.dated_no_later_than(snapshot.now)) != record:
        yield keep(snapshot, dated, "", "the record had times that are yet to come")


def rotation_reverted(snapshot: Snapshot) -> Outcomes:
    record, returned = rotations_of(snapshot), returned_passwords(snapshot)
    if record.reverted_at and not RotationValues.of(snapshot).old:
        yield _revert_cannot_be_judged(snapshot)
        return
    if not returned:
        if record.reverted_at and snapshot.users and may_advance_rotation(snapshot):
            yield keep(snapshot, record.but(reverted_at=None), "", "the old passwords are gone again")
        return
    name, keys = next(iter(returned.items()))
    detail = f"Secret {name} has its old values again in {', '.join(keys)}"
    custom = (change.user for change in RotationValues.of(snapshot).custom_changes(snapshot.cluster, record))
    flags = [f"--custom-user={user.name}" for user in custom if user.key in returned.get(user.secret, ())]
    advice = "Take the passwords out of whatever applies that Secret. Then:"
    command = snapshot.our_command("rotate", *flags)
    if snapshot.asked.users_source or snapshot.asked.rotate_every:
        advice = "Take the passwords out of whatever applies that Secret. Then let the rotations go on:"
        command = snapshot.our_command("rotate", "--resume")
    if record.phase != Phase.WRITTEN:
        yield blocked(Code.RotationReverted, f"Secret/{name}", f"The rotation did not last: {detail}.", advice, command)
    if record.reverted_at or not may_advance_rotation(snapshot):
        return
    # One that the operator left halfway must fail, and halt the others.
    if record.phase == Phase.WRITTEN and _unsound_until(snapshot):
        return
    yield keep(snapshot, record.reverted(snapshot.now, detail), "RotationReverted", detail)


def _revert_cannot_be_judged(snapshot: Snapshot) -> Finding:
    name = snapshot.cluster.rotation_secret
    message = f"The rotation did not last, and Secret {name} has lost the old passwords, which may still be in use."
    advice = "Take the passwords out of whatever applies them. Then let the rotations go on:"
    command = snapshot.our_command("rotate", "--resume")
    return blocked(Code.RotationReverted, f"Secret/{name}", message, advice, command)


def _unsound_until(snapshot: Snapshot) -> str:
    return rules.unsettled_until(snapshot) or rules.unproven_until(snapshot)


def note_password_age(snapshot: Snapshot) -> Outcomes:
    """Passwords that someone else has changed are new too. The kept values tell."""
    record, kept, internal = rotations_of(snapshot), RotationValues.of(snapshot), snapshot.internal
    if (
        internal is None
        or record.open
        or record.halts
        or waits_for_store(snapshot)
        or not may_advance_rotation(snapshot)
    ):
        return
    if rules.unsettled_until(snapshot):
        return
    in_use = {key: internal.data.get(key, b"") for key in PASSWORD_KEYS}
    known = kept.new or kept.old
    old_in_use = any(kept.was_replaced(key, value) for key, value in in_use.items())
    all_changed = not old_in_use and all(known.get(key) not in (None, value) for key, value in in_use.items())
    if record.changed_before and old_in_use:
        back = record.but(changed_at=record.changed_before, changed_before=None)
        yield keep(snapshot, back, "", "the old passwords are in use, and are no younger")
        return
    # Until the logins are proven, a kept value may be the only copy of one that works.
    renewed = all_changed and not rules.unproven_until(snapshot)
    if renewed or not record.changed_at:
        written = passwords_written_at(snapshot)
        values = RotationValues(logins_in(internal.data), {}) if renewed or not kept.old else None
        message = f"the passwords count as written at {timestamp(written)}"
        yield keep(snapshot, record.but(changed_at=written, changed_before=None), "", message, values)


def request_rotation(snapshot: Snapshot) -> Outcomes:
    """A schedule that could never be kept is refused now, and not on the day that it is first due."""
    record, asked = rotations_of(snapshot), snapshot.asked
    by = record.wanted_by(asked, snapshot.now)
    if record.open or record.halts or not (by or asked.rotate_every):
        return
    if by is None and (due := record.aged_at(asked)):
        yield CallAt(due)
    named = asked.rotate_custom_users if by or snapshot.cluster.ready else _undeclared_users(snapshot)
    wanted = Rotation(id="", by=by or "age", requested_at=snapshot.now, custom_users=named)
    annotation = PREFIX + ("rotate-every" if wanted.by == "age" else "rotate-passwords")
    if refusals := _refusals(snapshot, wanted, annotation):
        yield from refusals
    elif by and may_advance_rotation(snapshot) and not (record.turn or waits_for_store(snapshot)):
        requested = record.with_request(by, snapshot.now, custom_users=named)
        # A revert that is yet to be noted stops rotate-every as well.
        if by == "annotation" or not returned_passwords(snapshot):
            yield keep(snapshot, requested, "RotationRequested", f"{annotation} asks for new passwords")


def _undeclared_users(snapshot: Snapshot) -> tuple[str, ...]:
    """The others cannot be judged yet: the operator makes a custom user's Secret only once the cluster is ready."""
    declared = {user.name for user in custom_users(snapshot.cluster)}
    return tuple(name for name in snapshot.asked.rotate_custom_users if name not in declared)


def _refusals(snapshot: Snapshot, wanted: Rotation, annotation: str) -> list[Finding]:
    """doctor does not know the installation's settings, so it passes on what the functions made of them."""
    if may_advance_rotation(snapshot):
        reason = rules.why_refused(snapshot, wanted)
    elif snapshot.recorded.get("secret-wait") is None:
        reason = rules.why_never(snapshot, wanted) or rules.sidecar_refusal(snapshot, wanted)
    elif not (reason := rules.why_never(snapshot, wanted)):
        return _recorded_refusals(snapshot, "rotation_not_requested")
    if not reason:
        return []
    message = f"The passwords are not rotated: {reason}."
    return [blocked(Code.RotationRefused, snapshot.cluster.ref, message, f"Mend that, or remove {annotation}.")]


def _recorded(snapshot: Snapshot, check: str) -> list[Finding]:
    state = snapshot.recorded.get("secret-wait")
    return state.findings_of(check) if state else []


def _recorded_refusals(snapshot: Snapshot, check: str) -> list[Finding]:
    refusals = (finding for finding in _recorded(snapshot, check) if finding.code == Code.RotationRefused)
    return [replace(finding, advice="Mend that, or remove the annotation that asks.") for finding in refusals]


def store_path_shared(snapshot: Snapshot) -> Outcomes:
    """For rotate-every. It takes a listing of all clusters, so it waits for a sweep."""
    if rotations_of(snapshot).open or rules.supplier_of_passwords(snapshot):
        return
    looks = may_advance_rotation(snapshot) and snapshot.probing == Probing.POLL
    peers = snapshot.answers.need(ReadPeers()) if looks else None
    if peers is None or isinstance(peers, Unreachable):
        yield from _recorded_refusals(snapshot, "store_path_shared")
    elif refusal := store_path_refusal(snapshot, peers):
        yield refusal


def rotation_failed(snapshot: Snapshot) -> Outcomes:
    if (rotation := rotations_of(snapshot).current) is None or not rotation.halts:
        return
    ref, resume = snapshot.cluster.ref, snapshot.our_command("rotate", "--resume")
    halted = "no other begins" if rotation.halts_others else "this cluster begins no other"
    message = f"The rotation failed, and {halted}: {rotation.detail}."
    if rotation.undone_at and RotationValues.of(snapshot).have_landed(snapshot):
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
    record, ref = rotations_of(snapshot), snapshot.cluster.ref
    if written := record.open and record.open.written_at:
        deadline = written + _UNJUDGED_AFTER
        message = f"Neither restore-guard nor the rotate command has judged the passwords of {timestamp(written)}."
        command = snapshot.our_command("rotate", "--alone" if record.open and record.open.generates else "--resume")
        fault = blocked(Code.RotationOverdue, ref, message, "Start restore-guard, or end the rotation:", command)
    elif due := record.due_at(snapshot.asked):
        deadline = due + _OVERDUE_AFTER
        message = f"New passwords have been due since {timestamp(due)}."
        if cause := _last_cause(snapshot):
            fault = blocked(Code.RotationOverdue, ref, f"{message} {cause.message}", _advice(cause), cause.command)
        else:
            fault = blocked(Code.RotationOverdue, ref, message, "The other findings say what it waits for.")
    else:
        return
    yield fault if snapshot.now >= deadline else CallAt(deadline)


def _last_cause(snapshot: Snapshot) -> Finding | None:
    checks = (EXECUTOR, "rotation_unfinished", "rotation_not_requested", "rotation_reverted")
    causes = (finding for check in checks for finding in _recorded(snapshot, check))
    return next(
        (with_way_out(snapshot, finding) for finding in causes if finding.code != Code.RotationInProgress), None
    )


def _advice(cause: Finding) -> str:
    return cause.advice if cause.command else "Mend that, or withdraw the request."
