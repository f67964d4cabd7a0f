"""Whether the two Secrets and MongoDB agree right now. Each answer says what is waited for, or is ""."""

from ..model.errors import Unreachable
from ..model.probes import TryLogin
from ..model.snapshot import Snapshot
from ..psmdb.users import changed_mongodb_keys


def unsettled_until(snapshot: Snapshot) -> str:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    if not cluster.ready or users is None or internal is None:
        return f"{cluster.name} is ready"
    return f"{users.name} and {internal.name} agree" if changed_mongodb_keys(users.data, internal.data) else ""


def unproven_until(snapshot: Snapshot) -> str:
    """It asks MongoDB now: a recorded proof may be a quarter of an hour old."""
    internal = snapshot.internal
    if not snapshot.tries_logins or internal is None:
        return ""
    logins = {user: user.login(internal.data) for user in snapshot.system_users_in(internal)}
    for name in snapshot.cluster.replica_set_names:
        for user, login in logins.items():
            answer = snapshot.answers.need(TryLogin(name, login)) if login else False
            if isinstance(answer, Unreachable):
                return f"the logins on replica set {name} can be tried ({answer})"
            if not answer:
                return f"replica set {name} accepts the current login of {user.prefix}"
    return ""


def unsound_until(snapshot: Snapshot) -> str:
    return unsettled_until(snapshot) or unproven_until(snapshot)
