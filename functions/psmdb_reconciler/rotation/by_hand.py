"""What a person does to a rotation: request, resume, cancel or undo it. Each raises GiveUp where it is refused."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..model.actions import Action, WriteSecret
from ..model.errors import GiveUp, Unreachable
from ..model.probes import ReadStore
from ..model.snapshot import Snapshot
from ..model.stores import is_allowed
from ..passwords.guards import obstacles_to_setting_logins
from ..psmdb.objects import Obj
from ..psmdb.references import Use
from ..psmdb.secret import Data
from . import phases, rules
from .actions import KeepRotations, ShowRotations, drop, keep, take, write_store
from .keeping import keep_logins
from .record import Rotation, Rotations, returned_passwords, rotations_of
from .values import RotationValues, values_of

_UNDO = "a person undoes the rotation"


def request(snapshot: Snapshot, custom_users: tuple[str, ...], run: str | None) -> KeepRotations | None:
    record = rotations_of(snapshot)
    if record.halts or (record.open and not record.open.generates):
        raise GiveUp(f"{snapshot.cluster.name} changed after the plan was made; run rotate again")
    if record.open:
        return None
    fields: Obj = {"by": "command", "custom_users": custom_users, "run": run, "unreported": True}
    return take(snapshot, record, phases.REQUEST, "a person ran rotate", **fields)


def show(snapshot: Snapshot) -> ShowRotations:
    return ShowRotations(snapshot.cluster, rotations_of(snapshot), reason="the functions and status read it there")


def note_reported(snapshot: Snapshot) -> KeepRotations | None:
    """From then on, the same command means a new rotation."""
    record = rotations_of(snapshot)
    if record.open or not (record.current and record.current.unreported):
        return None
    return keep(snapshot, record.with_current(unreported=None), "the command has ended")


def resume(snapshot: Snapshot) -> KeepRotations | None:
    """Ends whatever hold this cluster has on rotations, its own or the others'."""
    record, now = rotations_of(snapshot), snapshot.now
    resumed = record
    if record.kept_were_completed and returned_passwords(snapshot):
        resumed = resumed.reverted(now, "old passwords were put back")
    resumed = resumed.but(reverted_at=None, reverts=None)
    if (rotation := record.current) and rotation.can_be_resumed(now):
        if rotation.halts or rotation.written_at:
            resumed = resumed.after(phases.RESUME, now)
        elif not (rotation.begun_at and values_of(snapshot).have_landed(snapshot)):
            resumed = resumed.after(phases.LET_PASS, now, begun_at=None)
    if resumed == record:
        return None
    return replace(keep(snapshot, resumed, "a person let the others go on"), step=phases.RESUME)


def cancel(snapshot: Snapshot) -> KeepRotations | None:
    record = rotations_of(snapshot)
    if (rotation := record.open) is None:
        return None
    if rotation.written_at or rules.may_be_in_store(snapshot, rotation):
        raise GiveUp("its passwords may be written already; let it finish, or use recover --undo-rotation")
    if rotation.by not in ("command", "aws"):
        raise GiveUp("its annotation or its store would ask again")
    return drop(snapshot, record, "a person cancelled it")


def undo(snapshot: Snapshot) -> list[Action]:
    """Puts the values from before the last rotation back at their source. The operator or recover does the rest."""
    record, kept = rotations_of(snapshot), values_of(snapshot)
    old = {key: kept.old[key] for key in kept.changes if key in kept.old}
    rotation, users = record.current, snapshot.users
    if not (rotation and _may_have_written(snapshot, rotation) and users and old):
        raise GiveUp(f"Secret {snapshot.cluster.rotation_secret} keeps no rotation that was written")
    actions: list[Action] = []
    changes = _to_put_back(users.data, old, kept, f"Secret {users.name}")
    if changes:
        _check_may_write(snapshot)
        actions += (write for write in keep_logins(snapshot) if not snapshot.refusal(write))
    # Before the values, so that the functions neither go on with it nor deliver the store's values meanwhile.
    if changes or not rotation.undone_at:
        actions.append(_note_undone(snapshot, record))
    actions += _undo_in_store(snapshot, old, kept)
    actions += _undo_custom_users(snapshot, record, kept)
    if changes:
        actions.append(WriteSecret(Use.USERS, users.name, users, changes, reason=_UNDO, asked=True))
    if finding := next(filter(None, map(snapshot.refusal, actions)), None):
        raise GiveUp(finding.message.removesuffix("."))
    return actions


def _may_have_written(snapshot: Snapshot, rotation: Rotation) -> bool:
    if rotation.is_open and not (rotation.written_at or rules.may_be_in_store(snapshot, rotation)):
        raise GiveUp("another rotation is requested; withdraw that first")
    ended_after_writing = rotation.failed_at or rotation.written_at
    return bool(rotation.is_open or ended_after_writing or values_of(snapshot).have_landed(snapshot))


def _to_put_back(held: Data, old: Data, kept: RotationValues, where: str) -> Data:
    if any(held.get(key) not in (value, kept.new[key]) for key, value in old.items()):
        raise GiveUp(f"the passwords in {where} have changed again since that rotation")
    return {key: value for key, value in old.items() if held[key] != value}


def _check_may_write(snapshot: Snapshot) -> None:
    if obstacle := next(obstacles_to_setting_logins(snapshot), None):
        raise GiveUp(obstacle)
    if backup := snapshot.running_backup:
        raise GiveUp(f"an undo changes the passwords, and {backup} has not finished. Wait for it, or delete it")
    if supplier := rules.supplier_of_passwords(snapshot):
        users, kept = snapshot.cluster.users_secret, snapshot.cluster.rotation_secret
        raise GiveUp(f"Secret {users} is written by {supplier}. Put back at its source what Secret {kept} keeps")


def _note_undone(snapshot: Snapshot, record: Rotations) -> KeepRotations:
    record = record.but(proven_at=None, earlier_completed=None, reverted_at=None)
    # It counts as failed too, which halts the others until a person resumes it.
    fields: Obj = {"failed_at": snapshot.now, "resumed_at": None, "proven_at": None, "unverified_at": None}
    return take(snapshot, record, phases.UNDO, _UNDO, detail="a person undid it", **fields)


def _undo_in_store(snapshot: Snapshot, old: Data, kept: RotationValues) -> Iterator[Action]:
    if not (url := snapshot.asked.users_source):
        return
    if not is_allowed(url, snapshot.settings.allowed_store_paths, snapshot.cluster.namespace):
        raise GiveUp(f"{url} must get the old values too; see --allow-store-path and --allow-store-write")
    if isinstance(stored := snapshot.answers.need(ReadStore(url)), Unreachable):
        raise GiveUp(f"{url} could not be read: {stored}")
    held = {key: str(stored.value.get(key, "")).encode(errors="replace") for key in old}
    if changes := _to_put_back(held, old, kept, url):
        yield write_store(url, stored, changes, _UNDO)


def _undo_custom_users(snapshot: Snapshot, record: Rotations, kept: RotationValues) -> Iterator[Action]:
    by_secret: dict[str, dict[str, bytes]] = defaultdict(dict)
    for user, old, new in kept.custom_changes(snapshot.cluster, record.custom_users):
        if (secret := snapshot.secret(user.secret)) and secret.data.get(user.key) == new:
            by_secret[user.secret][user.key] = old
    for name, data in by_secret.items():
        yield WriteSecret(Use.UNCLAIMED, name, snapshot.secret(name), data, reason=_UNDO, asked=True)
