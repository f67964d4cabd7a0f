"""When the users Secret must not be written. A change to its MONGODB_* keys starts a rotation."""

from collections.abc import Iterator
from contextlib import suppress

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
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
    for each in sharing:
        recorded = each.internal.data if each.internal else {}
        if any(key in recorded for key in changed_mongodb_keys(users.data if users else {}, recorded)):
            message = (
                f"Secret {name} is not written while its MONGODB_* keys differ from {each.cluster.internal_secret}."
            )
            yield pending(Code.WriteDeferred, write.ref, message, command=snapshot.our_command("doctor", "--login"))
    for each in sharing:
        if wait := _rotation_waits(each, write):
            yield pending(Code.WriteDeferred, write.ref, f"New passwords {write.reason} wait until {wait}.", "Wait.")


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


def _rotation_waits(snapshot: Snapshot, write: WriteSecret) -> str:
    replaces = write.base and any(is_mongodb_key(key) and key in write.base.data for key in write.keys)
    # A Secret or a key that was deleted comes back, but with other values than MongoDB has.
    recorded = snapshot.internal.data if snapshot.internal else {}
    returns_changed = any(key in recorded for key in changed_mongodb_keys(write.data, recorded))
    if not (replaces or returns_changed) or not snapshot.data_evidence:
        return ""
    # The operator cannot turn ready without the keys, so their return does not wait for that.
    if replaces and not snapshot.cluster.ready:
        return f"{snapshot.cluster.name} is ready"
    # A rotation kills the backup agent. Roles from before these two reads were needed must still deliver.
    with suppress(Forbidden):
        if snapshot.running_restore:
            return f"{snapshot.running_restore} has finished"
    with suppress(Forbidden):
        if snapshot.running_backup:
            return f"{snapshot.running_backup} has finished"
    return ""
