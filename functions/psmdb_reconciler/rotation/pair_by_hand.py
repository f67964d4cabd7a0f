"""What a person does to the applications' rotations: resume, cancel or undo them."""

from datetime import UTC, datetime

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


def last_written(snapshot: Snapshot) -> str:
    """Whose rotation an undo takes back unless it is told: one that has failed, or else the one that wrote last.

    It is an application's name, or "" for the system users.
    """

    def weight(rotation: Rotation) -> tuple[bool, datetime]:
        written = rotation.last_written_at or rotation.earlier_written_at
        return rotation.halts, written or rotation.kept_at or datetime.min.replace(tzinfo=UTC)

    record = rotations_of(snapshot)
    candidates = (one for one in record.all if one is record.current or one.written_at or one.earlier_written_at)
    last = max(candidates, key=weight, default=None)
    return last.application if last else ""


def _check_can_return(snapshot: Snapshot, rotation: Rotation) -> None:
    name, values = rotation.application, pair_values_of(snapshot, rotation.application)
    if reason := pair_rules.why_never(snapshot, name):
        raise GiveUp(f"application {name} cannot be switched back: {reason}")
    if (users := pair_rules.users_of(snapshot, rotation)) is None:
        raise GiveUp(f"application {name} has other users than in its last rotation")
    if rotation.retiring_at and not values.old:
        raise GiveUp(f"Secret {snapshot.cluster.rotation_secret} no longer keeps the old password of {users[1].name}")
    if rotation.retiring_at and password_of(snapshot, users[1]) not in (values.final, values.old):
        raise GiveUp(f"the password of {users[1].name} has changed again since that rotation")


def undo(snapshot: Snapshot, application: str) -> KeepRotations | None:
    """It only notes the undo. pair_ending.switch_back makes it, in the command or in the functions."""
    record = rotations_of(snapshot)
    if (rotation := record.of(application)) is None or not rotation.written_at:
        later = "; a later request has taken the place of the last" if rotation and rotation.earlier_written_at else ""
        raise GiveUp(f"the record has no rotation of application {application} that was written{later}")
    if rotation.undone_at and rotation.failed_at:
        return None
    _check_can_return(snapshot, rotation)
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
