"""A rotation's record and values stay true, and new passwords are written only in their turn."""

from collections.abc import Iterator

from ..model.actions import WriteSecret
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, pending
from ..model.snapshot import Caller, Snapshot
from ..passwords.soundness import unproven_until, unsettled_until, unsound_until
from ..psmdb.references import Use
from ..psmdb.secret import Data, data_of
from ..psmdb.users import changed_mongodb_keys, logins_in
from . import rules
from .keeping import unkept_until
from .phases import Phase
from .record import Rotations, delivery_needs_rotation, returned_passwords, rotations_of
from .turns import ReadTurns, needs_turn
from .values import RotationValues, values_of


def untrue_until(snapshot: Snapshot, after: Rotations) -> str:
    """The write is conditional on the record alone, and the users Secret may have changed since the decision."""
    before = rotations_of(snapshot)
    completes = after.current and after.current.completed_at and before.current and not before.current.completed_at
    if completes and not values_of(snapshot).have_landed(snapshot):
        return "the new passwords are in place"
    if after.reverted_at and not before.reverted_at and not returned_passwords(snapshot):
        return "an old password is back"
    return ""


def loses_track_until(snapshot: Snapshot, after: Rotations, values: RotationValues | None) -> str:
    kept = values_of(snapshot)
    replaces_values = values is not None and not kept.data.items() <= values.data.items()
    notes_the_write = after.current and after.current.written_at and not replaces_values
    # The writer may have been cut off before it could note that. Beginning again would rotate twice.
    if rotations_of(snapshot).phase == Phase.BEGUN and kept.have_landed(snapshot) and not notes_the_write:
        return "the write that was made has been recorded"
    if not replaces_values:
        return ""
    # Until then, a kept value may be the only copy of one that MongoDB accepts, or that a backup holds.
    if wait := unsound_until(snapshot):
        return wait
    return unkept_until(snapshot)


def out_of_turn_until(snapshot: Snapshot, data: Data) -> str:
    """For new passwords, wherever they are about to be written."""
    rotation, kept, internal = rotations_of(snapshot).open, values_of(snapshot), snapshot.internal
    if rotation is None or rotation.phase != Phase.BEGUN:
        return "a rotation has begun"
    old_kept = internal is not None and logins_in(internal.data) == logins_in(kept.old)
    if not (old_kept and logins_in(data).items() <= kept.new.items()):
        return f"Secret {snapshot.cluster.rotation_secret} keeps the old and the new values"
    if needs_turn(snapshot):
        turns = snapshot.answers.need(ReadTurns())
        if isinstance(turns, Unreachable) or not turns.is_held(snapshot, rotation):
            return "it is this cluster's turn"
    return unproven_until(snapshot)


def is_undo(snapshot: Snapshot, data: Data) -> bool:
    """A person puts back the values from before a rotation, and the ones that they replace stay kept."""
    if snapshot.caller is not Caller.UNDO_ROTATION or snapshot.users is None:
        return False
    kept, current = values_of(snapshot), snapshot.users.data
    are_the_old = data.items() <= kept.old.items()
    return are_the_old and all(current.get(key) in (kept.new.get(key), kept.old[key]) for key in data)


def against_new_passwords(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    """For every write to the users Secret. A change to its MONGODB_* keys starts the operator's rotation."""
    if is_undo(snapshot, write.data):
        # A cluster that is not ready has no rotation by the operator to fear.
        if snapshot.cluster.ready and (wait := unsettled_until(snapshot) or rules.busy_until(snapshot)):
            yield write.held_back(f"The old passwords wait until {wait}.")
        return
    sharing = snapshot.with_others_using(write.name, Use.USERS)
    for sharer in sharing:
        if write.base and _replaces_recorded(sharer, write.base.data):
            internal = sharer.cluster.internal_secret
            message = f"Secret {write.name} is not written while its MONGODB_* keys differ from {internal}."
            yield pending(Code.WriteDeferred, write.ref, message, command=snapshot.our_command("doctor", "--login"))
    for sharer in sharing:
        if wait := _new_passwords_wait_until(sharer, write, is_writer=sharer is snapshot):
            yield write.held_back(f"New passwords {write.reason} wait until {wait}.")


def _replaces_recorded(snapshot: Snapshot, data: Data) -> bool:
    recorded = data_of(snapshot.internal)
    return any(key in recorded for key in changed_mongodb_keys(data, recorded))


def _new_passwords_wait_until(snapshot: Snapshot, write: WriteSecret, *, is_writer: bool) -> str:
    replaces = write.base and logins_in(write.base.data).keys() & write.keys
    if not (replaces or _may_return_changed(snapshot, write)) or not snapshot.data_evidence:
        return ""
    if not replaces:
        # The operator cannot turn ready without the keys, so their return does not wait for that.
        return rules.busy_until(snapshot)
    if wait := rules.unsafe_until(snapshot):
        return wait
    return out_of_turn_until(snapshot, write.data) if is_writer and delivery_needs_rotation(snapshot) else ""


def _may_return_changed(snapshot: Snapshot, write: WriteSecret) -> bool:
    """Whether a Secret or a key that was deleted comes back with other values than MongoDB has."""
    if snapshot.internal:
        return _replaces_recorded(snapshot, write.data)
    # With no record left they may be others. Waiting is safe only where the operator cannot generate its own.
    return write.base is None and bool(snapshot.gate_holds("users", write.name))
