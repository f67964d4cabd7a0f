"""When a cluster may take new passwords, and whose they are to change. Checks, guards and the command all ask here."""

from contextlib import suppress
from datetime import timedelta

from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.guards import ownership
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.rotation import Rotation
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.stores import is_allowed
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.objects import PREFIX, created_at, name_of, timestamp
from psmdb_reconciler.psmdb.pmm import key_that_aborts_rotations
from psmdb_reconciler.psmdb.pods import is_rolling
from psmdb_reconciler.psmdb.users import changed_mongodb_keys, unusable_because
from psmdb_reconciler.suppliers.deployers import deployer_of

# One that has been waiting for longer may never start.
_BACKUP_STARTS_WITHIN = timedelta(minutes=10)
_MAX_CUSTOM_USERS = 50


def busy_until(snapshot: Snapshot) -> str:
    """A rotation kills the backup agent. Roles from before these reads were needed must still deliver."""
    with suppress(Forbidden):
        if snapshot.running_restore:
            return f"{snapshot.running_restore} has finished"
    with suppress(Forbidden):
        if backup := snapshot.running_backup or _starting_backup(snapshot):
            return f"{backup} has finished"
    return ""


def _starting_backup(snapshot: Snapshot) -> str:
    waiting = (each for each in snapshot.backups if each.state in ("", "waiting") and not each.terminating)
    since = snapshot.now - _BACKUP_STARTS_WITHIN
    return next((each.ref for each in waiting if (created_at(each.obj) or since) > since), "")


def unsafe_until(snapshot: Snapshot) -> str:
    """What must happen before the users Secret's passwords are replaced, or ""."""
    cluster, window = snapshot.cluster, snapshot.asked.rotation_window
    if not cluster.ready:
        return f"{cluster.name} is ready"
    if busy := busy_until(snapshot):
        return busy
    if rolling := next(filter(is_rolling, snapshot.stateful_sets), None):
        return f"StatefulSet {name_of(rolling)} has finished rolling"
    if window is None:
        # A slip in the annotation must not open the window.
        return f"{PREFIX}rotation-window is corrected" if cluster.annotation("rotation-window") else ""
    opens = window.opens_at(snapshot.now)
    return f"the window opens, at {timestamp(opens)}" if opens > snapshot.now else ""


def unsettled_until(snapshot: Snapshot) -> str:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    if not cluster.ready or users is None or internal is None:
        return f"{cluster.name} is ready"
    return f"{users.name} and {internal.name} agree" if changed_mongodb_keys(users.data, internal.data) else ""


def unproven_until(snapshot: Snapshot) -> str:
    """It asks MongoDB now: a recorded proof may be a quarter of an hour old."""
    internal = snapshot.internal
    if "login" not in snapshot.settings.probes or internal is None:
        return ""
    logins = {user: user.login(internal.data) for user in snapshot.system_users_in(internal)}
    for name in (each.name for each in snapshot.cluster.replica_sets):
        for user, login in logins.items():
            answer = snapshot.answers.need(TryLogin(name, login)) if login else False
            if isinstance(answer, Unreachable):
                return f"the logins on replica set {name} can be tried ({answer})"
            if not answer:
                return f"replica set {name} accepts the current login of {user.prefix}"
    return ""


def supplier_of_passwords(snapshot: Snapshot) -> str:
    """Who would put the old passwords back if we wrote new ones, or ""."""
    users = snapshot.users
    deployer = deployer_of(users) if users and not snapshot.asked.users_source else ""
    return snapshot.owner(snapshot.cluster.users_secret) or deployer


def why_refused(snapshot: Snapshot, rotation: Rotation) -> str:
    """Why waiting would not help this rotation, or ""."""
    cluster, users, supplier = snapshot.cluster, snapshot.users, supplier_of_passwords(snapshot)
    if rotation.by == "store":
        return "" if snapshot.asked.users_source and not supplier else "the users Secret no longer comes from a store"
    if cluster.spans_sites:
        return "the cluster spans sites, and the other sites' Secrets would keep the old passwords"
    if others := snapshot.others_using(cluster.users_secret, Use.USERS):
        return f"Secret {cluster.users_secret} also serves {others[0].name}, which would rotate at the same moment"
    if frozen := next((each for each in (users, snapshot.internal) if each and each.immutable), None):
        return f"Secret {frozen.name} is immutable"
    if users and (reasons := unusable_because(users.data, snapshot.versions, snapshot.system_users)):
        return f"in Secret {users.name}, {reasons[0]}"
    if users and cluster.enabled("pmm") and (empty := key_that_aborts_rotations(users.data)):
        return f"the operator aborts every rotation while {empty} is empty"
    if cluster.enabled("pmm") and rotation.by != "command" and not snapshot.settings.restart_sidecars:
        return "pmm-client would keep the old password; set --restart-sidecars, or use the rotate command"
    if supplier and rotation.by == "aws":
        return f"Secret {cluster.users_secret} is written by {supplier}, which cannot deliver a pending version"
    return ("" if supplier else _store_refusal(snapshot)) or _custom_refusal(snapshot, rotation.custom_users)


def _store_refusal(snapshot: Snapshot) -> str:
    cluster, settings, url = snapshot.cluster, snapshot.settings, snapshot.asked.users_source
    if not url:
        return f"{PREFIX}users-source is invalid" if cluster.annotation("users-source") else ""
    if "store" not in settings.probes or not is_allowed(url, settings.allowed_store_paths, cluster.namespace):
        return f"{url} may not be read; see --probes and --allow-store-path"
    if not is_allowed(url, settings.allowed_store_writes, cluster.namespace):
        return f"{url} may not be written; see --allow-store-write, or change the passwords there yourself"
    return ""


def _custom_refusal(snapshot: Snapshot, names: tuple[str, ...]) -> str:
    if len(names) > _MAX_CUSTOM_USERS:
        return f"at most {_MAX_CUSTOM_USERS} custom users can be rotated at once"
    cluster, declared = snapshot.cluster, custom_users(snapshot.cluster)
    reserved = {
        user.user_key: snapshot.users.data.get(user.user_key) for user in snapshot.system_users if snapshot.users
    }
    for name in names:
        user = next((each for each in declared if each.name == name), None)
        if user is None or name.encode(errors="replace") in reserved.values():
            return f"{name} is no user of spec.users whose password the operator sets"
        if (secret := snapshot.secret(user.secret)) is None or user.login(secret) is None or secret.immutable:
            return f"the password of {name} is not in Secret {user.secret}, or that Secret is immutable"
        if owned := next(ownership.refusals(snapshot, secret.name, Use.UNCLAIMED, [user.key]), None):
            return owned.message.partition(", so ")[0]
        if deployer := deployer_of(secret):
            return f"Secret {secret.name} is written by {deployer}"
        readers = ((each, other) for each in snapshot.view.clusters_naming(secret.name) for other in custom_users(each))
        for each, other in readers:
            if (other.secret, other.key) == (user.secret, user.key) and (each.name, other) != (cluster.name, user):
                return f"{other.name} of {each.name} has its password in the same key as {name}"
    return ""
