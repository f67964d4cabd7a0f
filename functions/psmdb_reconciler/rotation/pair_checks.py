"""Gives each application's rotation its next step, and reports one that failed, is overdue or did not last."""

from dataclasses import replace
from datetime import datetime, timedelta

from ..applications.pairs import pair_named
from ..model.checks import CallAt, Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Caller, Snapshot
from ..psmdb.objects import timestamp
from . import pair_ending, pair_rules, pair_steps, phases, rules
from .actions import KeepRotations
from .pair_actions import keep_pair, take_pair
from .pair_requests import returned_users
from .pair_steps import lagging, ref_of, waits
from .phases import Phase
from .record import Rotation, has_rotations, rotations_of
from .turns import with_way_out

CHECK_ID, REVERTED_ID = "application_rotation_unfinished", "application_rotation_reverted"
_OVERDUE_AFTER, _LAGGARDS_GET = timedelta(days=1), timedelta(days=7)
_NEXT_STEP = {
    Phase.WRITTEN: pair_steps.switch,
    Phase.SWITCHED: pair_ending.retire,
    Phase.RETIRING: pair_ending.prove,
}


def any_rotated(snapshot: Snapshot) -> bool:
    return has_rotations(snapshot) and bool(rotations_of(snapshot).applications)


def last_published(snapshot: Snapshot, application: str) -> str | None:
    """The user that the application's Secret has, as far as the record tells."""
    rotation = rotations_of(snapshot).of(application) if has_rotations(snapshot) else None
    if rotation is None:
        return None
    was_taken_back = rotation.undone_at and rotation.failed_at and not rotation.returning
    return rotation.to_user if rotation.switched_at and not was_taken_back else rotation.from_user


def advance_rotations(snapshot: Snapshot) -> Outcomes:
    for rotation in rotations_of(snapshot).applications:
        is_being_undone = rotation.returning and snapshot.caller is Caller.UNDO_ROTATION
        if rotation.is_unfinished and (rules.may_advance_rotation(snapshot) or is_being_undone):
            yield from _next_step(snapshot, rotation)
        elif rotation.is_unfinished:
            yield from _as_seen_from_outside(snapshot, rotation)


def _next_step(snapshot: Snapshot, rotation: Rotation) -> Outcomes:
    if rotation.phase in phases.UNWRITTEN:
        yield from pair_steps.before_the_write(snapshot, rotation)
    elif not _is_declared(snapshot, rotation):
        yield _abandoned(snapshot, rotation)
    elif reason := pair_rules.why_refused(snapshot, rotation.application):
        yield from waits(snapshot, rotation, f"this is mended: {reason}")
    elif users := pair_rules.users_of(snapshot, rotation):
        step = pair_ending.switch_back if rotation.returning else _NEXT_STEP[rotation.phase]
        yield from step(snapshot, rotation, *users)


def _is_declared(snapshot: Snapshot, rotation: Rotation) -> bool:
    """A slip in the annotation must not end a rotation."""
    if "applications" in snapshot.asked.faults:
        return True
    users = {rotation.from_user, rotation.to_user}
    return any((one.name, set(one.users)) == (rotation.application, users) for one in snapshot.asked.applications)


def _abandoned(snapshot: Snapshot, rotation: Rotation) -> KeepRotations:
    record, detail = rotations_of(snapshot), "its users are no longer that application's, and it was left as it stood"
    if rotation.returning:
        return keep_pair(snapshot, record, rotation.but(returning=None), detail)
    return take_pair(snapshot, record, rotation, phases.ABANDON, detail, detail=detail)


def _as_seen_from_outside(snapshot: Snapshot, rotation: Rotation) -> Outcomes:
    """A state keeps no commands, so the laggards are found again, by their pods alone if need be."""
    users = pair_rules.users_of(snapshot, rotation)
    recorded = [_with_advice(snapshot, finding) for finding in snapshot.recorded_findings(CHECK_ID)]
    if users and rotation.phase == Phase.SWITCHED:
        laggards = pair_rules.laggards_of(snapshot, rotation, users[1], by_pods_alone=True)
        found = [] if isinstance(laggards, Unreachable) else laggards
        yield from lagging(snapshot, rotation, users[1], found)
        if snapshot.tries_logins or found:
            named = {laggard.ref for laggard in found}
            recorded = [one for one in recorded if one.code != Code.ConsumerLagging or one.object not in named]
        if found:
            yield from recorded
            return
    yield from recorded or waits(snapshot, rotation, "the functions or the rotate command take it up")


def _with_advice(snapshot: Snapshot, finding: Finding) -> Finding:
    advice = "Have it read the application's Secret again." if finding.code == Code.ConsumerLagging else "Wait."
    return with_way_out(snapshot, replace(finding, advice=advice))


def rotations_reverted(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    for rotation in record.applications:
        pair, returned = pair_named(snapshot, rotation.application), returned_users(snapshot, rotation.application)
        if rotation.phase in (*phases.OPEN, Phase.SWITCHED):
            # The rotation has yet to replace the password of the user that was published.
            returned = [name for name in returned if rotation.written_at and name == rotation.to_user]
        if pair is None or not returned:
            continue
        detail = f"{' and '.join(returned)} got a password back that a rotation had replaced"
        advice = "Take those passwords out of whatever applies their Secret. Then:"
        command = snapshot.our_command("rotate", f"--application={pair.name}")
        yield blocked(Code.RotationReverted, ref_of(rotation), f"The rotation did not last: {detail}.", advice, command)
        if rules.may_advance_rotation(snapshot) and rotation.phase in phases.REVERT.sources and not rotation.undone_at:
            yield take_pair(
                snapshot, record, rotation, phases.REVERT, detail, detail=detail, proven_at=None, unverified_at=None
            )


def rotations_failed(snapshot: Snapshot) -> Outcomes:
    for rotation in rotations_of(snapshot).applications:
        if rotation.halts:
            outcome = "was undone" if rotation.undone_at else f"failed: {rotation.detail}"
            message = f"No other rotation begins, since that of application {rotation.application} {outcome}."
            advice = "It replaced no password that its Secret had. Let the others go on:"
            yield blocked(
                Code.RotationFailed, ref_of(rotation), message, advice, snapshot.our_command("rotate", "--resume")
            )


def rotations_overdue(snapshot: Snapshot) -> Outcomes:
    for rotation in rotations_of(snapshot).applications:
        if not rotation.is_unfinished:
            continue
        since, patience = _waiting_since(snapshot, rotation)
        window = snapshot.asked.rotation_window
        deadline = (window.opens_at(since) if window else since) + patience
        message = (
            f"The rotation of application {rotation.application} has been {rotation.phase} since {timestamp(since)}."
        )
        advice = "The other findings say what it waits for. With nothing installed, run the rotate command again."
        yield (
            blocked(Code.RotationOverdue, ref_of(rotation), message, advice)
            if snapshot.now >= deadline
            else CallAt(deadline)
        )


def _waiting_since(snapshot: Snapshot, rotation: Rotation) -> tuple[datetime, timedelta]:
    if rotation.phase == Phase.SWITCHED and rotation.switched_at:
        return rotation.switched_at, snapshot.asked.application_grace + _LAGGARDS_GET
    return rotation.undone_at or rotation.retiring_at or rotation.written_at or rotation.requested_at, _OVERDUE_AFTER
