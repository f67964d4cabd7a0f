"""A rotation's record and values stay true, and new passwords are written only in their turn."""

from collections.abc import Iterator

from psmdb_reconciler.model import ownership
from psmdb_reconciler.model.actions import RotationWrite, WriteSecret
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
from psmdb_reconciler.model.settings import setting_name
from psmdb_reconciler.model.snapshot import Caller, Snapshot
from psmdb_reconciler.model.stores import is_allowed
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import Obj, text
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import changed_mongodb_keys, is_mongodb_key
from psmdb_reconciler.rotation import rules
from psmdb_reconciler.rotation.actions import KeepRotations, PromotePending, ShowRotations, StoreWrite, WriteStore
from psmdb_reconciler.rotation.record import (
    PASSWORD_KEYS,
    Phase,
    Rotations,
    RotationValues,
    delivery_needs_rotation,
    logins_in,
    returned_passwords,
    rotations_of,
    stored_in,
)
from psmdb_reconciler.rotation.turns import ReadTurns, needs_turn


def refusals(snapshot: Snapshot, action: RotationWrite) -> Iterator[Finding]:
    if isinstance(action, KeepRotations):
        yield from _not_ours(snapshot, action)
    if isinstance(action, StoreWrite) and not _may_write(snapshot, action.ref):
        message = f"{action.ref} may not be written for this cluster."
        advice = f"See {setting_name('--allow-store-write')}."
        yield blocked(Code.StoreNotAllowed, snapshot.cluster.ref, message, advice)
    if wait := _waits_until(snapshot, action):
        yield pending(Code.WriteDeferred, action.ref, f"Not done until {wait}: {action.describe()}.", "Wait.")


def _may_write(snapshot: Snapshot, url: str) -> bool:
    allowed = is_allowed(url, snapshot.settings.allowed_store_writes, snapshot.cluster.namespace)
    return allowed and url == snapshot.asked.users_source


def _waits_until(snapshot: Snapshot, action: RotationWrite) -> str:
    if isinstance(action, KeepRotations):
        return _loses_track_until(snapshot, action) or _untrue_until(snapshot, action.record)
    if isinstance(action, ShowRotations) and action.record != rotations_of(snapshot):
        return "the record has been read again"
    if isinstance(action, WriteStore) and not is_undo(snapshot, action.data):
        return rules.unsafe_until(snapshot) or out_of_turn_until(snapshot, action.data)
    if isinstance(action, PromotePending) and not runs_with(snapshot, action.pending):
        return "the cluster runs with them"
    return ""


def runs_with(snapshot: Snapshot, stored: Obj) -> bool:
    held = snapshot.users.data if snapshot.users else {}
    same = all(text(stored, key).encode(errors="replace") == held.get(key) for key in PASSWORD_KEYS)
    return same and not rules.unsettled_until(snapshot)


def _untrue_until(snapshot: Snapshot, after: Rotations) -> str:
    """The write is conditional on the record alone, and the users Secret may have changed since the decision."""
    before = rotations_of(snapshot)
    completes = after.current and after.current.completed_at and before.current and not before.current.completed_at
    if completes and not RotationValues.of(snapshot).have_landed(snapshot):
        return "the new passwords are in place"
    if after.reverted_at and not before.reverted_at and not returned_passwords(snapshot):
        return "an old password is back"
    return ""


def _not_ours(snapshot: Snapshot, action: KeepRotations) -> Iterator[Finding]:
    name = snapshot.cluster.rotation_secret
    yield from ownership.refusals(snapshot, name, Use.UNCLAIMED, ["nothing"])
    if action.base and stored_in(action.base.annotations) is None:
        message = f"Secret {name} holds no record of a rotation that can be read, so it was left alone."
        yield blocked(Code.SecretOwnedElsewhere, action.ref, message, "Save what it holds, and delete it.")


def _loses_track_until(snapshot: Snapshot, action: KeepRotations) -> str:
    kept, before, after = RotationValues.of(snapshot), rotations_of(snapshot), action.record.current
    replaces = action.values is not None and not kept.data.items() <= action.values.data.items()
    # The writer may have been cut off before it could note that. Beginning again would rotate twice.
    if before.phase == Phase.BEGUN and kept.have_landed(snapshot) and (replaces or not (after and after.written_at)):
        return "the write that was made has been recorded"
    # Until then, a kept value may be the only copy of one that MongoDB accepts.
    return (rules.unsettled_until(snapshot) or rules.unproven_until(snapshot)) if replaces else ""


def out_of_turn_until(snapshot: Snapshot, data: Data) -> str:
    """For new passwords, wherever they are about to be written."""
    rotation, kept, internal = rotations_of(snapshot).open, RotationValues.of(snapshot), snapshot.internal
    if rotation is None or rotation.phase != Phase.BEGUN:
        return "a rotation has begun"
    old_kept = internal is not None and logins_in(internal.data) == logins_in(kept.old)
    if not (old_kept and logins_in(data).items() <= kept.new.items()):
        return f"Secret {snapshot.cluster.rotation_secret} keeps the old and the new values"
    if needs_turn(snapshot):
        turns = snapshot.answers.need(ReadTurns())
        if isinstance(turns, Unreachable) or not turns.is_held(snapshot, rotation):
            return "it is this cluster's turn"
    return rules.unproven_until(snapshot)


def is_undo(snapshot: Snapshot, data: Data) -> bool:
    """A person puts back the values from before a rotation, and the ones that they replace stay kept."""
    if snapshot.caller is not Caller.UNDO_ROTATION or snapshot.users is None:
        return False
    kept, current = RotationValues.of(snapshot), snapshot.users.data
    return data.items() <= kept.old.items() and all(
        current.get(key) in (kept.new.get(key), kept.old[key]) for key in data
    )


def against_new_passwords(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    users, name = write.base, write.name
    sharing = snapshot.with_others_using(name, Use.USERS)
    if is_undo(snapshot, write.data):
        # A cluster that is not ready has no rotation by the operator to fear.
        if snapshot.cluster.ready and (wait := _undo_waits(snapshot)):
            yield pending(Code.WriteDeferred, write.ref, f"The old passwords wait until {wait}.", "Wait.")
        return
    for sharer in sharing:
        recorded = sharer.internal.data if sharer.internal else {}
        if any(key in recorded for key in changed_mongodb_keys(users.data if users else {}, recorded)):
            message = (
                f"Secret {name} is not written while its MONGODB_* keys differ from {sharer.cluster.internal_secret}."
            )
            yield pending(Code.WriteDeferred, write.ref, message, command=snapshot.our_command("doctor", "--login"))
    for sharer in sharing:
        if wait := _rotation_waits(sharer, write, own=sharer is snapshot):
            yield pending(Code.WriteDeferred, write.ref, f"New passwords {write.reason} wait until {wait}.", "Wait.")


def _undo_waits(snapshot: Snapshot) -> str:
    return rules.unsettled_until(snapshot) or rules.busy_until(snapshot)


def _rotation_waits(snapshot: Snapshot, write: WriteSecret, *, own: bool) -> str:
    replaces = write.base and any(is_mongodb_key(key) and key in write.base.data for key in write.keys)
    # A Secret or a key that was deleted comes back, but with other values than MongoDB has.
    recorded = snapshot.internal.data if snapshot.internal else {}
    returns_changed = any(key in recorded for key in changed_mongodb_keys(write.data, recorded))
    # With no record left they may be others. Waiting is safe only where the operator cannot generate its own.
    may_be_changed = snapshot.internal is None and write.base is None and snapshot.gate_holds("users", write.name)
    if not (replaces or returns_changed or may_be_changed) or not snapshot.data_evidence:
        return ""
    # The operator cannot turn ready without the keys, so their return does not wait for that.
    if not replaces:
        return rules.busy_until(snapshot)
    if wait := rules.unsafe_until(snapshot):
        return wait
    return out_of_turn_until(snapshot, write.data) if own and delivery_needs_rotation(snapshot) else ""
