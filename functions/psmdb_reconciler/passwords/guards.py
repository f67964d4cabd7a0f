"""When the users Secret may be written and a login be set, and how the internal Secret stays a true record."""

from collections.abc import Iterator
from contextlib import suppress

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import (
    CORE_KEYS,
    ESCAPED_SUFFIX,
    Login,
    blocked_rename,
    changed_mongodb_keys,
    internal_data,
    operator_can_rotate,
)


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


def against_writing_internal(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    for reason in _reasons(snapshot, write):
        message = f"Secret {write.name} was not written: {reason}."
        yield pending(Code.WriteDeferred, write.ref, message, command=snapshot.our_command("doctor", "--login"))


def _reasons(snapshot: Snapshot, write: WriteSecret) -> Iterator[str]:
    users, before = snapshot.users, write.base.data if write.base else {}
    after = {**before, **write.data}
    own = {key: value for key, value in after.items() if not key.endswith(ESCAPED_SUFFIX)}
    if any(internal_data(own, snapshot.versions).get(key) != value for key, value in write.data.items()):
        yield "an escaped copy would not match its value"
    # The operator never writes an unmanaged cluster's.
    if write.base and snapshot.cluster.ready and not snapshot.cluster.unmanaged:
        # A write between the operator's change in MongoDB and its own write here would make that one fail.
        rotating = users and changed_mongodb_keys(users.data, before)
        never_gets_there = users and blocked_rename(users.data, before)
        if not never_gets_there and (rotating or any(before.get(key) != value for key, value in own.items())):
            yield "the cluster is ready, so the operator may be writing it"
    changed = changed_mongodb_keys(write.data, before)
    # Where the volumes cannot be seen, a database is taken to exist.
    with suppress(Forbidden):
        if not changed or not snapshot.data_evidence:
            return
    if restore := snapshot.running_restore:
        yield f"{restore} has not finished"
    if write.base and not set(changed) <= {key for user in snapshot.system_users for key in user.keys}:
        yield "a login that is not a system user's cannot be proven"
    kept = snapshot.secret(write.kept_in) if write.kept_in else None
    for user in snapshot.system_users:
        old, new = user.login(before), user.login(after)
        if old == new:
            continue
        if not _everywhere(snapshot, new, accepted=True):
            yield f"the new login of {user.prefix} is not proven on every replica set"
        if old is None or (kept and user.login(kept.data) == old):
            continue
        if not _everywhere(snapshot, old, accepted=False):
            yield f"it may hold the only copy of a login of {user.prefix} that still works"
        if not all(_everywhere(snapshot, login, accepted=False) for login in crossed_logins(snapshot, old, after)):
            yield f"the password of {user.prefix} may be the only copy of another user's"


def crossed_logins(snapshot: Snapshot, replaced: Login, after: Data) -> list[Login]:
    """Where names were swapped, a password that is replaced may open a user whose own login will still fail."""
    logins = filter(None, (user.login(after) for user in snapshot.system_users))
    names = snapshot.cluster.replica_set_names
    failing = (login for login in logins if any(snapshot.answers.get(TryLogin(name, login)) is False for name in names))
    return [Login(login.username, replaced.password) for login in failing]


def _everywhere(snapshot: Snapshot, login: Login | None, *, accepted: bool) -> bool:
    answers = [snapshot.answers.get(TryLogin(each.name, login)) for each in snapshot.cluster.replica_sets]
    return login is not None and bool(answers) and all(answer is accepted for answer in answers)
