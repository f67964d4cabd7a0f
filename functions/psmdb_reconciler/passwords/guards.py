"""When the users Secret must not be written. A change to its MONGODB_* keys starts a rotation."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.users import CORE_KEYS, operator_can_rotate


def against_writing_users(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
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


def obstacles_to_setting_logins(snapshot: Snapshot) -> Iterator[str]:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    if restore := snapshot.running_restore:
        yield f"{restore} has not finished"
    if cluster.paused or cluster.unmanaged:
        yield f"{cluster.name} is {'paused' if cluster.paused else 'unmanaged: recover it at its main site'}"
    if cluster.ready and users and internal and operator_can_rotate(users.data, internal.data):
        yield (
            "the cluster is ready and the two Secrets differ, so the operator may be rotating right now."
            " It will finish, or else leave the ready state; run recover again then"
        )
