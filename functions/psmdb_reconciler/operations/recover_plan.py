"""Which logins must change on which replica set, and who may change them. Nothing is written here."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from psmdb_reconciler.engine.prober import Prober
from psmdb_reconciler.model.actions import SetLogin, WriteSecret
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.guards import ownership
from psmdb_reconciler.model.guards.recovery import TARGET_PREFIX, obstacles, targets_in
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.proofs import basis_of
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, SECRET, name_of, text
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.users import (
    ESCAPED_SUFFIX,
    USER_ADMIN,
    Login,
    changed_mongodb_keys,
    internal_data,
    is_mongodb_key,
    unusable_because,
)

BACKUP_OF = "psmdb-reconciler/recovery-of"


@dataclass(frozen=True)
class Recovery:
    snapshot: Snapshot
    users: Secret
    backup: WriteSecret
    changes: list[SetLogin]
    record: WriteSecret | None

    @property
    def basis(self) -> object:
        return self.snapshot.cluster.uid, basis_of(self.users, self.snapshot.internal), self.changes


def plan_recovery(snapshot: Snapshot, prober: Prober, from_secret: str | None, member_certificate: bool) -> Recovery:
    users = _target_secret(snapshot)
    if from_secret and USER_ADMIN.login(given.data if (given := snapshot.secret(from_secret)) else {}) is None:
        raise GiveUp(f"Secret {from_secret} is absent, or lacks {USER_ADMIN.user_key} or {USER_ADMIN.password_key}")
    # Named for the versions that it copies, so that a second run finds it and a later one cannot replace it.
    suffix = hashlib.sha256(basis_of(snapshot.internal, users).encode()).hexdigest()[:10]
    backup_name, changes = f"{snapshot.cluster.name}-recovery-{suffix}", []
    for name in (each.name for each in snapshot.cluster.replica_sets):
        try:
            logins = {user: login for user in snapshot.system_users if (login := user.login(users.data))}
            if wrong := {user: login for user, login in logins.items() if not prober.accepts(TryLogin(name, login))}:
                acting, authority = _authority(snapshot, prober, name, from_secret, member_certificate)
                changes += [
                    SetLogin(name, user, login, acting, authority, backup_name) for user, login in wrong.items()
                ]
        except Unreachable as error:
            hint = f"--host {name}=HOST:PORT names its address"
            raise GiveUp(f"replica set {name} cannot be reached: {error} ({hint})") from None
    # The login that makes the changes must go on working until they are all made.
    changes.sort(key=lambda c: (c.acting is not None and c.acting.username == c.target.username, c.user == USER_ADMIN))
    backup = _backup(snapshot, users, backup_name, changes)
    return Recovery(snapshot, users, backup, changes, _record(snapshot, users, backup_name))


def _target_secret(snapshot: Snapshot) -> Secret:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    for obstacle in obstacles(snapshot):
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


def _candidates(snapshot: Snapshot, from_secret: str | None) -> Iterator[tuple[str, Data]]:
    cluster = snapshot.cluster
    for name in (cluster.internal_secret, cluster.users_secret, from_secret):
        if name and (secret := snapshot.secret(name)):
            yield name, secret.data
    # An earlier run may have been cut off, and the users Secret changed since.
    for obj in snapshot.source.objects(SECRET):
        ours = text(obj, "metadata", "annotations", BACKUP_OF) == cluster.name
        if ours and (backup := snapshot.secret(name_of(obj))):
            yield backup.name, backup.data
            yield backup.name, targets_in(backup)


def _authority(
    snapshot: Snapshot, prober: Prober, replica_set: str, from_secret: str | None, member_certificate: bool
) -> tuple[Login | None, str]:
    for name, data in _candidates(snapshot, from_secret):
        if (login := USER_ADMIN.login(data)) and prober.accepts(TryLogin(replica_set, login)):
            return login, f"the userAdmin of Secret {name}"
    if not member_certificate:
        raise GiveUp(
            f"replica set {replica_set} accepts no userAdmin login that was found."
            " Name a Secret that has it with --from-secret, or use --with-member-certificate"
        )
    if not prober.accepts(TryLogin(replica_set, None)):
        raise GiveUp(
            f"replica set {replica_set} does not accept the member certificate;"
            " its members may use a keyfile. See docs/runbook.md"
        )
    return None, "a member, by certificate"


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
