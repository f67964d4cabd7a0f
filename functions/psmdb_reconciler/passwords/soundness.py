"""Whether the two Secrets and MongoDB agree right now. Each answer says what is waited for, or is ""."""

from contextlib import suppress
from datetime import timedelta

from ..model.errors import GiveUp, Unreachable
from ..model.probes import TryLogin
from ..model.snapshot import Snapshot
from ..psmdb.custom_users import custom_users, home_of_custom_users
from ..psmdb.users import changed_mongodb_keys

# How long the operator gets to act on a changed Secret.
PATIENCE = timedelta(minutes=5)


def why_no_login(snapshot: Snapshot) -> str:
    if snapshot.cluster.paused:
        return "the cluster is paused"
    if not snapshot.cluster.replica_sets:
        return "the cluster has no replica set"
    # Trying a login harms no restore, so logins are tried where the restores cannot be read.
    with suppress(GiveUp):
        if snapshot.running_restore:
            return "a restore is running"
    return ""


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


def accepts_custom_logins(snapshot: Snapshot) -> bool:
    """A user that may log in only from certain addresses cannot be tried, and so is not known to be accepted."""
    home = home_of_custom_users(snapshot.cluster)
    for user in custom_users(snapshot.cluster):
        login = user.login(secret) if (secret := snapshot.secret(user.secret)) else None
        if home is None or login is None or user.restricted:
            return False
        if snapshot.answers.need(TryLogin(home.name, login)) is not True:
            return False
    return True


def unsound_until(snapshot: Snapshot) -> str:
    return unsettled_until(snapshot) or unproven_until(snapshot)
