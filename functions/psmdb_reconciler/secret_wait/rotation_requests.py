"""Notes that a rotation is wanted, and keeps the record true between rotations."""

from datetime import timedelta

from psmdb_reconciler.model import rotation_rules
from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.model.rotation import (
    PASSWORD_KEYS,
    Kept,
    drives,
    logins_in,
    passwords_written_at,
    record_in,
    rotations_of,
)
from psmdb_reconciler.model.rotation_actions import ShowRotations, keep
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import PREFIX, timestamp
from psmdb_reconciler.psmdb.secret import revision

_OVERDUE_AFTER = timedelta(days=1)


def rotation_not_shown(snapshot: Snapshot) -> Outcomes:
    cluster, secret = snapshot.cluster, snapshot.secret(snapshot.cluster.rotation_secret)
    record = secret and record_in(secret.annotations, cluster.uid)
    if record and record != record_in(cluster.annotations, cluster.uid) and drives(snapshot):
        yield ShowRotations(cluster.ref, "status and the other clusters read it there", revision(secret), record)


def password_age_unknown(snapshot: Snapshot) -> Outcomes:
    """Passwords that someone else has changed are new too. No hash may be kept, so the values themselves tell."""
    record, kept, internal = rotations_of(snapshot), Kept.of(snapshot), snapshot.internal
    if internal is None or record.open or record.halts or record.store_behind or not drives(snapshot):
        return
    known = {key: (kept.new or kept.old).get(key) for key in PASSWORD_KEYS}
    old_in_use = any(kept.old.get(key) == internal.data.get(key) for key in PASSWORD_KEYS)
    all_changed = not old_in_use and all(value and value != internal.data.get(key) for key, value in known.items())
    if record.changed_before and old_in_use and not rotation_rules.unsettled_until(snapshot):
        back = record.but(changed_at=record.changed_before, changed_before=None)
        yield keep(snapshot, back, "", "the old passwords are in use, and are no younger")
    elif (all_changed or not record.changed_at) and not (
        rotation_rules.unsettled_until(snapshot) or rotation_rules.unproven_until(snapshot)
    ):
        written = passwords_written_at(snapshot)
        values = Kept(logins_in(internal.data), {}) if all_changed or not kept.old else None
        message = f"the passwords count as written at {timestamp(written)}"
        yield keep(snapshot, record.but(changed_at=written, changed_before=None), "", message, values)


def rotation_not_requested(snapshot: Snapshot) -> Outcomes:
    record, asked = rotations_of(snapshot), snapshot.asked
    if record.open or record.halts:
        return
    if (by := record.wanted_by(asked, snapshot.now)) is None:
        yield from map(CallAt, filter(None, [record.aged_at(asked)]))
        return
    wanted = record.with_request(by, snapshot.now, custom_users=asked.rotate_custom_users)
    annotation = PREFIX + ("rotate-every" if by == "age" else "rotate-passwords")
    if wanted.current and (reason := rotation_rules.why_refused(snapshot, wanted.current)):
        message = f"The passwords are not rotated: {reason}."
        yield blocked(Code.RotationRefused, snapshot.cluster.ref, message, f"Mend that, or remove {annotation}.")
    elif drives(snapshot) and not record.turn and not record.store_behind:
        yield keep(snapshot, wanted, "RotationRequested", f"{annotation} asks for new passwords")


def rotation_failed(snapshot: Snapshot) -> Outcomes:
    if (rotation := rotations_of(snapshot).current) is None or not rotation.halts:
        return
    ref, resume = snapshot.cluster.ref, snapshot.our_command("rotate", "--resume")
    message = f"The rotation failed, and no other begins: {rotation.detail}."
    if rotation.proven_at:
        yield warning(Code.RotationFailed, ref, f"{message} It has since been proven.", "Let the others go on:", resume)
    else:
        advice = "Finish it with recover, or take it back with recover --undo-rotation. Then let the others go on:"
        yield blocked(Code.RotationFailed, ref, message, advice, resume)


def rotation_overdue(snapshot: Snapshot) -> Outcomes:
    if (due := rotations_of(snapshot).due_at(snapshot.asked)) is None:
        return
    if snapshot.now < due + _OVERDUE_AFTER:
        yield CallAt(due + _OVERDUE_AFTER)
    else:
        message = f"New passwords have been due since {timestamp(due)}."
        yield warning(Code.RotationOverdue, snapshot.cluster.ref, message, "The other findings say what it waits for.")
