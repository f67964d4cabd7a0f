"""When a cluster may take new passwords, and whose they are to change. Checks, guards and the command all ask here."""

from datetime import datetime, timedelta

from ..applications.pairs import application_of
from ..model import ownership
from ..model.findings import Finding
from ..model.settings import setting_name
from ..model.snapshot import Caller, Snapshot
from ..model.state import EXECUTOR
from ..model.stores import is_allowed
from ..psmdb.custom_users import CustomUser, custom_users
from ..psmdb.objects import PREFIX, created_at, name_of, timestamp
from ..psmdb.pmm import key_that_aborts_rotations
from ..psmdb.pods import is_rolling
from ..psmdb.references import Use
from ..psmdb.secret import data_of
from ..suppliers.deployers import deployer_of
from .phases import Phase
from .record import Rotation, rotations_of
from .values import PASSWORD_KEYS

# One that has been waiting for longer may never start.
_BACKUP_STARTS_WITHIN = timedelta(minutes=10)
INVALID_SOURCE = f"{PREFIX}users-source is invalid"
_MAX_CUSTOM_USERS = 50


def busy_until(snapshot: Snapshot) -> str:
    """A rotation kills the backup agent. Raises Forbidden where backups or restores may not be listed."""
    job = snapshot.running_restore or snapshot.running_backup or _starting_backup(snapshot)
    return f"{job} has finished" if job else ""


def _starting_backup(snapshot: Snapshot) -> str:
    waiting = (backup for backup in snapshot.backups if backup.state in ("", "waiting") and not backup.terminating)
    since = snapshot.now - _BACKUP_STARTS_WITHIN
    return next((backup.ref for backup in waiting if (created_at(backup.obj) or since) > since), "")


def unsafe_until(snapshot: Snapshot) -> str:
    """What must happen before the users Secret's passwords are replaced, or ""."""
    cluster, window = snapshot.cluster, snapshot.asked.rotation_window
    if cluster.paused:
        return f"{cluster.name} is no longer paused"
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


def behind_its_own_until(snapshot: Snapshot, rotation: Rotation) -> str:
    """A cluster makes one rotation at a time, of its system users or of an application."""
    for other in rotations_of(snapshot).all:
        # A person may take days to change the passwords at their supplier.
        has_begun = other.phase == Phase.BEGUN and bool(other.application or not supplier_of_passwords(snapshot))
        if other.id != rotation.id and (has_begun or other.halts or other.phase == Phase.WRITTEN):
            whose = f"application {other.application}" if other.application else "the system users"
            return f"the rotation of {whose} {'is resumed' if other.halts else 'has ended'}"
    return ""


def supplier_of_passwords(snapshot: Snapshot) -> str:
    """Who would put the old passwords back if we wrote new ones, or ""."""
    users = snapshot.users
    deployer = deployer_of(users) if users and not snapshot.asked.users_source else ""
    return snapshot.owner(snapshot.cluster.users_secret) or deployer


def why_refused(snapshot: Snapshot, rotation: Rotation) -> str:
    """Why waiting would not help this rotation, or ""."""
    return why_never(snapshot, rotation) or sidecar_refusal(snapshot, rotation) or _store_refusal(snapshot, rotation)


def why_never(snapshot: Snapshot, rotation: Rotation) -> str:
    """The reasons that hold whatever the installation's settings, which a command does not know."""
    cluster, supplier = snapshot.cluster, supplier_of_passwords(snapshot)
    if rotation.by == "store":
        return "" if snapshot.asked.users_source and not supplier else "the users Secret no longer comes from a store"
    if cluster.spans_sites:
        return "the cluster spans sites, and the other sites' Secrets would keep the old passwords"
    if reason := _secrets_refusal(snapshot):
        return reason
    if supplier and rotation.by == "aws":
        return f"Secret {cluster.users_secret} is written by {supplier}, which cannot deliver a pending version"
    if cluster.annotation("users-source") and not (supplier or snapshot.asked.users_source):
        return INVALID_SOURCE
    if len(rotation.custom_users) > _MAX_CUSTOM_USERS:
        return f"at most {_MAX_CUSTOM_USERS} custom users can be rotated at once"
    if rotation.custom_users and "applications" in snapshot.asked.faults:
        return f"{PREFIX}applications is invalid, so it is not known which custom users take turns"
    for name in rotation.custom_users:
        if application := application_of(snapshot, name):
            return f"{name} takes turns in application {application.name}; rotate that, with no failed request"
    return next(filter(None, (custom_refusal(snapshot, name) for name in rotation.custom_users)), "")


def _secrets_refusal(snapshot: Snapshot) -> str:
    cluster, users = snapshot.cluster, snapshot.users
    if others := snapshot.others_using(cluster.users_secret, Use.USERS):
        return f"Secret {cluster.users_secret} also serves {others[0].name}, which would rotate at the same moment"
    for secret in filter(None, (users, snapshot.internal)):
        if secret.immutable:
            return f"Secret {secret.name} is immutable"
    if users and (reasons := snapshot.unusable_because(users.data)):
        return f"in Secret {users.name}, {reasons[0]}"
    if users and cluster.enabled("pmm") and (empty := key_that_aborts_rotations(users.data)):
        return f"the operator aborts every rotation while {empty} is empty"
    return ""


def sidecar_refusal(snapshot: Snapshot, rotation: Rotation) -> str:
    """The command restarts sidecars itself. A store's passwords are already the ones that its other readers get."""
    cluster = snapshot.cluster
    if snapshot.settings.restart_sidecars or rotation.by in ("command", "store"):
        return ""
    cure = f"set {setting_name('--restart-sidecars')}, or use the rotate command"
    if cluster.enabled("pmm"):
        return f"pmm-client would keep the old password; {cure}"
    if cluster.enabled("backup") and (skipped := cluster.pods_that_the_operator_skips):
        return f"the backup agent of {skipped[0]} would keep the old password; {cure}"
    return ""


def _store_refusal(snapshot: Snapshot, rotation: Rotation) -> str:
    cluster, settings, url = snapshot.cluster, snapshot.settings, snapshot.asked.users_source
    if not url or rotation.by == "store" or supplier_of_passwords(snapshot):
        return ""
    if "store" not in settings.probes or not is_allowed(url, settings.allowed_store_paths, cluster.namespace):
        return f"{url} may not be read; see {setting_name('--probes')} and {setting_name('--allow-store-path')}"
    if not is_allowed(url, settings.allowed_store_writes, cluster.namespace):
        return f"{url} may not be written; see {setting_name('--allow-store-write')}, or change the passwords there"
    return ""


def custom_refusal(snapshot: Snapshot, name: str) -> str:
    user = next((user for user in custom_users(snapshot.cluster) if user.name == name), None)
    supplied = data_of(snapshot.users)
    reserved = {supplied.get(system_user.user_key) for system_user in snapshot.system_users}
    if user is None or name.encode(errors="replace") in reserved:
        return f"{name} is no user of spec.users whose password the operator sets"
    secret = snapshot.secret(user.secret)
    if secret is None or user.login(secret) is None or secret.immutable:
        return f"the password of {name} is not in Secret {user.secret}, or that Secret is immutable"
    if writer := snapshot.owner(secret.name) or deployer_of(secret):
        return f"Secret {secret.name} is written by {writer}"
    if any(ownership.refusals(snapshot, secret.name, Use.UNCLAIMED, [user.key])):
        return f"Secret {secret.name} is also one of a cluster's own Secrets"
    return _shared_key_refusal(snapshot, user)


def _shared_key_refusal(snapshot: Snapshot, user: CustomUser) -> str:
    for reader in snapshot.view.clusters_naming(user.secret):
        for other in custom_users(reader):
            is_itself = reader.name == snapshot.cluster.name and other == user
            if (other.secret, other.key) == (user.secret, user.key) and not is_itself:
                return f"{other.name} of {reader.name} has its password in the same key as {user.name}"
    return ""


def may_advance_rotation(snapshot: Snapshot) -> bool:
    """doctor and fix only report a rotation."""
    return snapshot.caller in (Caller.FUNCTION, Caller.ROTATE)


def has_functions(snapshot: Snapshot) -> bool:
    """Whether the function that makes rotations is installed, or once was."""
    return "secret-wait" in snapshot.recorded


def failed_writes(snapshot: Snapshot) -> list[Finding]:
    """As that function recorded them."""
    return snapshot.recorded["secret-wait"].findings_of(EXECUTOR) if has_functions(snapshot) else []


def waits_for_store(snapshot: Snapshot) -> bool:
    """Nothing can catch up once users-source is removed. The record remembers, in case that comes back."""
    return bool(snapshot.asked.users_source and rotations_of(snapshot).store_behind)


def may_be_in_store(snapshot: Snapshot, rotation: Rotation) -> bool:
    """Dropping such a rotation would leave the store with passwords that nothing has delivered."""
    return bool(rotation.generates and rotation.kept_at and snapshot.asked.users_source)


def passwords_written_at(snapshot: Snapshot) -> datetime:
    writes = (snapshot.internal.write_of(key).at for key in PASSWORD_KEYS if snapshot.internal)
    return min(filter(None, writes), default=snapshot.now)
