"""When the users Secret must not be written. A change to its MONGODB_* keys starts a rotation."""

from collections.abc import Iterator

from psmdb_reconciler.model import rotation_rules
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
from psmdb_reconciler.model.guards.rotation import is_undo, out_of_turn_until
from psmdb_reconciler.model.rotation import goes_by_steps
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.users import CORE_KEYS, changed_mongodb_keys, is_mongodb_key


def refusals(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    users, name = write.base, write.name
    sharing = snapshot.with_others_using(name, Use.USERS)
    if users and users.immutable:
        message = f"Secret {name} is immutable, so {', '.join(write.keys)} cannot be written."
        advice = "Recreate it with the same values, without immutable."
        yield blocked(Code.ImmutableUsersSecret, write.ref, message, advice)
    for other in sharing[1:]:
        yield from _shared(snapshot, other, write)
    if users is None and not set(CORE_KEYS) <= set(write.keys):
        # The operator would fill such a placeholder with random passwords.
        yield pending(Code.WriteDeferred, write.ref, f"Secret {name} is not written until it exists.", "Wait.")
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
    return rotation_rules.unsettled_until(snapshot) or rotation_rules.busy_until(snapshot)


def _shared(snapshot: Snapshot, other: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    also = f"Secret {write.name} also serves {other.cluster.name}"
    if not write.asked:
        advice = "Give each cluster its own users Secret, or name the source in an annotation."
        yield blocked(
            Code.SharedUsersSecret, write.ref, f"{also}, so it is written only when an annotation asks.", advice
        )
    ours, theirs = snapshot.asked, other.asked
    sources = ((ours.pmm_secret, theirs.pmm_secret), (ours.users_source, theirs.users_source))
    if any(mine and yours and mine != yours for mine, yours in sources):
        message = f"{also}, whose annotations name another source for it."
        yield blocked(Code.SharedUsersSecret, write.ref, message, "Give each cluster its own users Secret.")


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
        return rotation_rules.busy_until(snapshot)
    if wait := rotation_rules.unsafe_until(snapshot):
        return wait
    return out_of_turn_until(snapshot, write.data) if own and goes_by_steps(snapshot) else ""
