"""Which logins must change on which replica set, for recover and for after-restore alike. Nothing is written here."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from psmdb_reconciler.model import ownership
from psmdb_reconciler.model.actions import SetCustomPassword, SetLogin, WriteSecret
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.probes import FindUser, TryLogin
from psmdb_reconciler.model.proofs import basis_of
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords.guards import obstacles_to_setting_logins
from psmdb_reconciler.passwords.saved import BACKUP_OF, TARGET_PREFIX
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.custom_users import CustomUser, custom_users, home_of_custom_users
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.users import (
    ESCAPED_SUFFIX,
    USER_ADMIN,
    USER_MANAGERS,
    Login,
    SystemUser,
    changed_mongodb_keys,
    internal_data,
    is_mongodb_key,
    unusable_because,
)
from psmdb_reconciler.recovery.routes import Ask, route_into


@dataclass(frozen=True)
class Recovery:
    snapshot: Snapshot
    users: Secret
    backup: WriteSecret | None
    """None where no system user's login changes."""
    changes: list[SetCustomPassword | SetLogin]
    record: WriteSecret | None

    @property
    def basis(self) -> object:
        return self.snapshot.cluster.uid, basis_of(self.users, self.snapshot.internal), self.changes


def plan_recovery(
    snapshot: Snapshot, ask: Ask, from_secret: str | None = None, member_certificate: bool = False
) -> Recovery:
    """Raises GiveUp with the reason, or Unreachable for a replica set that does not answer."""
    users = _target_secret(snapshot)
    given = secret.data if from_secret and (secret := snapshot.secret(from_secret)) else {}
    if from_secret and not any(user.login(given) for user in USER_MANAGERS):
        raise GiveUp(f"Secret {from_secret} is absent, or lacks {USER_ADMIN.user_key} or {USER_ADMIN.password_key}")
    # Named for the versions that it copies, so that a second run finds it and a later one cannot replace it.
    suffix = hashlib.sha256(basis_of(snapshot.internal, users).encode()).hexdigest()[:10]
    backup_name, home = f"{snapshot.cluster.name}-recovery-{suffix}", home_of_custom_users(snapshot.cluster)
    logins = {user: login for user in snapshot.system_users if (login := user.login(users.data))}
    heirs = _heirs(snapshot, users)
    if heirs and not snapshot.caller.repairs:
        raise GiveUp(f"Secret {users.name} gives one system user another's name, which takes a person's recover")
    system: list[SetLogin] = []
    custom: list[SetCustomPassword] = []
    for name in (each.name for each in snapshot.cluster.replica_sets):
        route = cache(partial(route_into, snapshot, ask, name, from_secret, member_certificate))
        try:
            wrong = {user: login for user, login in logins.items() if user in heirs or not ask(TryLogin(name, login))}
            system += [
                SetLogin(name, user, login, *route(), backup_name, grants_roles=user in heirs)
                for user, login in wrong.items()
            ]
            for user, login in _custom_logins(snapshot, users) if home and name == home.name else ():
                # One that may log in only from certain addresses cannot be tried, and is set along with the others.
                reverted = bool(wrong) if user.restricted else not ask(TryLogin(name, login))
                # The operator makes a user that the backup lacked, with its roles.
                if reverted and ask(FindUser(name, route().login, user.name, user.database)):
                    custom.append(SetCustomPassword(name, user, login, *route()))
        except Unreachable as error:
            raise Unreachable(f"replica set {name} cannot be reached: {error}") from None
    # The login that makes the changes must go on working until they are all made.
    system.sort(key=lambda c: (c.acting is not None and c.acting.username == c.target.username, c.user == USER_ADMIN))
    record = _record(snapshot, users, backup_name)
    backup = _backup(snapshot, users, backup_name, system) if system or record else None
    return Recovery(snapshot, users, backup, [*custom, *system], record)


def _heirs(snapshot: Snapshot, users: Secret) -> list[SystemUser]:
    """The users whose new name is another's old one. Such a login may work, and still lack its roles."""
    recorded = snapshot.internal.data if snapshot.internal else {}
    holders = {recorded[user.user_key]: user for user in snapshot.system_users if user.user_key in recorded}
    return [user for user in snapshot.system_users if holders.get(users.data.get(user.user_key, b""), user) != user]


def _custom_logins(snapshot: Snapshot, users: Secret) -> Iterator[tuple[CustomUser, Login]]:
    # The operator skips a custom user who has a system user's name.
    secrets = filter(None, (users, snapshot.internal))
    reserved = {secret.data.get(user.user_key) for secret in secrets for user in snapshot.system_users}
    for user in custom_users(snapshot.cluster):
        secret = snapshot.secret(user.secret)
        if secret and (login := user.login(secret)) and login.username not in reserved and login.is_text:
            yield user, login


def _target_secret(snapshot: Snapshot) -> Secret:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    for obstacle in obstacles_to_setting_logins(snapshot):
        raise GiveUp(obstacle)
    if users is None:
        raise GiveUp(f"Secret {cluster.users_secret}, whose values are the goal, does not exist")
    if reasons := unusable_because(users.data, snapshot.versions, snapshot.system_users):
        raise GiveUp(f"in Secret {users.name}, {'; '.join(reasons)}")
    if not cluster.replica_sets:
        raise GiveUp(f"{cluster.name} has no replica set")
    # The last step must not be the one that finds this out.
    if internal and changed_mongodb_keys(users.data, internal.data):
        if internal.immutable:
            raise GiveUp(f"Secret {internal.name} is immutable; recreate it with the same values, without that")
        for finding in ownership.refusals(snapshot, internal.name, Use.INTERNAL, ()):
            raise GiveUp(f"{finding.message} {finding.advice}")
    return users


def _goal_keys(snapshot: Snapshot, users: Secret) -> list[str]:
    return [key for user in snapshot.system_users_in(users) for key in user.keys]


def _backup(snapshot: Snapshot, users: Secret, name: str, changes: list[SetLogin]) -> WriteSecret:
    internal = snapshot.internal
    data = {key: value for key, value in (internal.data if internal else {}).items() if is_mongodb_key(key)}
    # This write's Event says what is about to be done, in case a later step is cut off before its own.
    who, how = (
        ", ".join(dict.fromkeys(words)) for words in ([c.user.prefix for c in changes], [c.authority for c in changes])
    )
    return WriteSecret(
        Use.UNCLAIMED,
        name,
        None,
        data | {TARGET_PREFIX + key: users.data[key] for key in _goal_keys(snapshot, users)},
        "the values before and after a recovery" + (f" of {who}, as {how}" if changes else ""),
        labels={MANAGED_BY: RECONCILER},
        annotations={BACKUP_OF: snapshot.cluster.name},
        immutable=True,
    )


def _record(snapshot: Snapshot, users: Secret, backup_name: str) -> WriteSecret | None:
    internal = snapshot.internal
    keys = _goal_keys(snapshot, users) if internal else [key for key in users.data if not key.endswith(ESCAPED_SUFFIX)]
    wanted = internal_data({key: users.data[key] for key in keys}, snapshot.versions)
    changes = {key: value for key, value in wanted.items() if internal is None or internal.data.get(key) != value}
    # Escaped copies alone are drift, which the operator or fix mends.
    if not any(map(is_mongodb_key, changes)):
        return None
    name = snapshot.cluster.internal_secret
    return WriteSecret(Use.INTERNAL, name, internal, changes, "every replica set accepts these", kept_in=backup_name)
