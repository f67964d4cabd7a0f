"""When the users Secret may be written and a login be set, and how the internal Secret stays a true record."""

from collections.abc import Iterator
from contextlib import suppress

from ..model.actions import WriteSecret
from ..model.errors import Forbidden
from ..model.findings import Code, Finding, blocked, pending
from ..model.probes import TryLogin
from ..model.snapshot import Snapshot
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, differing
from ..psmdb.users import (
    CORE_KEYS,
    ESCAPED_SUFFIX,
    Login,
    SystemUser,
    blocked_rename,
    changed_mongodb_keys,
    internal_data,
    operator_can_rotate,
)
from .entries import login_keys, without_escaped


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
        yield write.held_back(f"Secret {name} is not written until it exists.")


def _shared(snapshot: Snapshot, other: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    also = f"Secret {write.name} also serves {other.cluster.name}"
    if not write.asked:
        message = f"{also}, so it is written only when an annotation asks."
        advice = "Give each cluster its own users Secret, or name the source in an annotation."
        yield blocked(Code.SharedUsersSecret, write.ref, message, advice)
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
    for reason in _obstacles_to_writing_internal(snapshot, write):
        message = f"Secret {write.name} was not written: {reason}."
        yield pending(Code.WriteDeferred, write.ref, message, command=snapshot.our_command("doctor", "--login"))


def _obstacles_to_writing_internal(snapshot: Snapshot, write: WriteSecret) -> Iterator[str]:
    cluster, users = snapshot.cluster, snapshot.users
    before = data_of(write.base)
    after = without_escaped({**before, **write.data})
    if differing(write.data, internal_data(after, snapshot.versions)):
        yield "an escaped copy would not match its value"
    # The operator never writes an unmanaged cluster's.
    if write.base and cluster.ready and not cluster.unmanaged and _races_operator(users, before, after):
        yield "the cluster is ready, so the operator may be writing it"
    changed, displaced = changed_mongodb_keys(write.data, before), displaced_from_copies(snapshot, before, write.data)
    if not (changed or displaced) or not may_have_database(snapshot):
        return
    for user in displaced:
        if not everywhere(snapshot, user.login(after), accepted=True):
            yield f"the escaped copy of {user.password_key} may be the last one of the password that MongoDB accepts"
    if not changed:
        return
    if restore := snapshot.running_restore:
        yield f"{restore} has not finished"
    if write.base and not set(changed) <= set(login_keys(snapshot)):
        yield "a login that is not a system user's cannot be proven"
    saved = snapshot.secret(write.kept_in) if write.kept_in else None
    yield from _unproven_logins(snapshot, before, after, saved=saved)


def may_have_database(snapshot: Snapshot) -> bool:
    """Where the volumes cannot be seen, a database is taken to exist."""
    with suppress(Forbidden):
        return bool(snapshot.data_evidence)
    return True


def displaced_from_copies(snapshot: Snapshot, before: Data, written: Data) -> list[SystemUser]:
    """The users whose escaped copy holds another password than their own key, and is among what is written."""
    users = (user for user in snapshot.system_users if user.password_key + ESCAPED_SUFFIX in written)
    return [user for user in users if user.login_left_in_copies(before)]


def _races_operator(users: Secret | None, before: Data, after: Data) -> bool:
    """A write between the operator's change in MongoDB and its own write of this Secret would make that one fail."""
    if users and blocked_rename(users.data, before):
        return False  # The operator never gets as far as its write.
    rotating = users and changed_mongodb_keys(users.data, before)
    return bool(rotating or differing(after, before))


def _unproven_logins(snapshot: Snapshot, before: Data, after: Data, *, saved: Secret | None) -> Iterator[str]:
    for user in snapshot.system_users:
        old, new = user.login(before), user.login(after)
        if old == new:
            continue
        if not everywhere(snapshot, new, accepted=True):
            yield f"the new login of {user.prefix} is not proven on every replica set"
        if old is None or (saved and user.login(saved.data) == old):
            continue
        if not everywhere(snapshot, old, accepted=False):
            yield f"it may hold the only copy of a login of {user.prefix} that still works"
        if not all(everywhere(snapshot, login, accepted=False) for login in crossed_logins(snapshot, old, after)):
            yield f"the password of {user.prefix} may be the only copy of another user's"


def crossed_logins(snapshot: Snapshot, replaced: Login, after: Data) -> list[Login]:
    """Where names were swapped, a password that is replaced may open a user whose own login will still fail."""
    logins = filter(None, (user.login(after) for user in snapshot.system_users))
    return [Login(login.username, replaced.password) for login in logins if rejecting(snapshot, login)]


def rejecting(snapshot: Snapshot, login: Login | None) -> list[str]:
    """The replica sets that rejected this login. One that a Secret lacks fails on all of them."""
    names = snapshot.cluster.replica_set_names
    return [name for name in names if login is None or snapshot.answers.get(TryLogin(name, login)) is False]


def everywhere(snapshot: Snapshot, login: Login | None, *, accepted: bool) -> bool:
    answers = [snapshot.answers.get(TryLogin(name, login)) for name in snapshot.cluster.replica_set_names]
    return login is not None and bool(answers) and all(answer is accepted for answer in answers)
