"""When the users Secret must not be written. Every function that writes it asks here."""

from collections.abc import Collection

from psmdb_reconciler.model.annotations import Annotations
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
from psmdb_reconciler.model.patches import supplier_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.users import changed_mongodb_keys


def owned_elsewhere(snapshot: Snapshot, name: str, keys: Collection[str]) -> Finding | None:
    if not (owner := snapshot.owner(name)):
        return None
    return blocked(
        Code.SecretOwnedElsewhere,
        f"Secret/{name}",
        f"Secret {name} is written by {owner}, so it was left alone.",
        f"Have {owner} deliver {', '.join(keys)}.",
        supplier_patch(snapshot.supplier(name), keys),
    )


def users_write_obstacle(snapshot: Snapshot, keys: Collection[str], *, asked: bool) -> Finding | None:
    name, users = snapshot.cluster.users_secret, snapshot.users
    ref = f"Secret/{name}"
    if finding := owned_elsewhere(snapshot, name, keys):
        return finding
    if users and users.immutable:
        message = f"Secret {name} is immutable, so {', '.join(keys)} cannot be written."
        return blocked(Code.ImmutableUsersSecret, ref, message, "Recreate it with the same values, without immutable.")
    others = snapshot.others_using(name)
    if others and not asked:
        return blocked(
            Code.SharedUsersSecret,
            ref,
            f"Secret {name} also serves {others[0].name}, so it is written only when an annotation asks.",
            "Give each cluster its own users Secret, or name the source in an annotation.",
        )
    for other in others:
        ours, theirs = snapshot.asked, Annotations.of(other)
        sources = ((ours.pmm_secret, theirs.pmm_secret), (ours.users_source, theirs.users_source))
        if any(mine and yours and mine != yours for mine, yours in sources):
            message = f"Secret {name} also serves {other.name}, whose annotations name another source for it."
            return blocked(Code.SharedUsersSecret, ref, message, "Give each cluster its own users Secret.")
    for cluster in (snapshot.cluster, *others):
        internal = snapshot.secret(cluster.internal_secret)
        if users and internal and any(key in internal.data for key in changed_mongodb_keys(users.data, internal.data)):
            message = f"Secret {name} is not written while its MONGODB_* keys differ from {internal.name}."
            return pending(Code.WriteDeferred, ref, message, snapshot.our_command("doctor", "--login"))
    return None
