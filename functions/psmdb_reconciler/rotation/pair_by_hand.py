"""What a person does to the applications' rotations: resume, cancel or undo them. by_hand.py calls these."""

from ..applications.pairs import pair_named, password_of
from ..model.errors import GiveUp
from ..model.snapshot import Snapshot
from . import pair_rules, phases
from .actions import KeepRotations
from .pair_actions import keep_pair, take_pair
from .pair_requests import returned_users
from .pair_values import pair_values_of
from .record import Rotation, rotations_of

_UNDO = "a person undoes the rotation"


def resume(snapshot: Snapshot, application: str) -> KeepRotations | None:
    record, reason = rotations_of(snapshot), "a person let the others go on"
    if (rotation := record.of(application)) is None:
        return None
    values = None
    if (pair := pair_named(snapshot, application)) and returned_users(snapshot, application):
        values = pair_values_of(snapshot, application).accepting(*(password_of(snapshot, user) for user in pair.users))
    if not rotation.can_be_resumed(snapshot.now):
        return keep_pair(snapshot, record, rotation, reason, values) if values else None
    if rotation.halts or rotation.written_at:
        return take_pair(snapshot, record, rotation, phases.RESUME, reason, values)
    return take_pair(snapshot, record, rotation, phases.LET_PASS, reason, values, begun_at=None)


def cancel(snapshot: Snapshot, application: str) -> KeepRotations | None:
    record, reason = rotations_of(snapshot), "a person cancelled it"
    if (rotation := record.of(application)) is None or not rotation.is_unfinished:
        return None
    if rotation.phase not in phases.UNWRITTEN:
        raise GiveUp(f"application {application} has a new password; let it finish, or use recover --undo-rotation")
    if rotation.by != "command":
        raise GiveUp(f"the annotation that asks for application {application} would ask again")
    return take_pair(snapshot, record, rotation, phases.DROP, reason, detail=reason)


def note_reported(snapshot: Snapshot, application: str) -> KeepRotations | None:
    record = rotations_of(snapshot)
    if (rotation := record.of(application)) is None or rotation.is_unfinished or not rotation.unreported:
        return None
    return keep_pair(snapshot, record, rotation.but(unreported=None), "the command has ended")


def last_written(snapshot: Snapshot) -> tuple[bool, list[Rotation]]:
    """What an undo takes back: whether the system users' rotation, and which applications'.

    It is the rotation that wrote last, with those that the same annotation or command asked for.
    """
    record = rotations_of(snapshot)
    written = [rotation for rotation in record.all if rotation.written_at or rotation is record.current]
    last = max(
        written, key=lambda rotation: rotation.written_at or rotation.begun_at or rotation.requested_at, default=None
    )
    if last is None:
        return True, []
    request = {last.id, last.run} - {None}
    together = [one for one in written if one is last or (one.written_at and request & {one.id, one.run})]
    return record.current in together, [rotation for rotation in together if rotation.application]


def undo(snapshot: Snapshot, application: str) -> KeepRotations | None:
    """It only notes the undo. pair_ending.switch_back makes it, in the command or in the functions."""
    record = rotations_of(snapshot)
    if (rotation := record.of(application)) is None or (rotation.undone_at and rotation.failed_at):
        return None
    if reason := pair_rules.why_never(snapshot, application):
        raise GiveUp(f"application {application} cannot be switched back: {reason}")
    values = pair_values_of(snapshot, application)
    # It counts as failed too, which halts the others until a person resumes it.
    return take_pair(
        snapshot,
        record,
        rotation,
        phases.UNDO,
        _UNDO,
        values.accepting(values.old),
        detail="a person undid it",
        returning=True,
        failed_at=snapshot.now,
        resumed_at=None,
        proven_at=None,
        unverified_at=None,
    )
