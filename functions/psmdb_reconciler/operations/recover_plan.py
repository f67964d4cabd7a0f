"""Which logins must change on which replica set, and who may change them. Nothing is written here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.cluster import ReplicaSet
from psmdb_reconciler.psmdb.objects import SECRET, name_of, text
from psmdb_reconciler.psmdb.secret import Data, Secret, revision
from psmdb_reconciler.psmdb.users import (
    SYSTEM_USERS,
    USER_ADMIN,
    Login,
    SystemUser,
    changed_mongodb_keys,
    unusable_because,
)

if TYPE_CHECKING:
    from psmdb_reconciler.clients.mongodb import Primary

BACKUP_OF = "psmdb-reconciler/recovery-of"
TARGET_PREFIX = "TARGET_"


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Change:
    replica_set: str
    user: SystemUser
    target: Login
    acting: Login | None
    """None stands for the member certificate."""
    authority: str


@dataclass(frozen=True)
class Recovery:
    snapshot: Snapshot
    users: Secret
    primaries: "dict[str, Primary]" = field(repr=False)
    changes: list[Change]

    @property
    def basis(self) -> object:
        return self.snapshot.cluster.uid, revision(self.users), revision(self.snapshot.internal), self.changes


def plan_recovery(snapshot: Snapshot, probes: Probes, from_secret: str | None, member_certificate: bool) -> Recovery:
    users = _target_secret(snapshot)
    if from_secret and USER_ADMIN.login(given.data if (given := snapshot.secret(from_secret)) else {}) is None:
        raise Refused(f"Secret {from_secret} is absent, or lacks {USER_ADMIN.user_key} or {USER_ADMIN.password_key}")
    primaries, changes = {}, []
    for replica_set in snapshot.cluster.replica_sets:
        try:
            primaries[replica_set.name] = probes.primary(snapshot, replica_set)
            wrong = {
                user: login
                for user in SYSTEM_USERS
                if (login := user.login(users.data)) and not probes.accepts(snapshot, replica_set, login)
            }
            if wrong:
                acting, authority = _authority(snapshot, probes, replica_set, from_secret, member_certificate)
                changes += [Change(replica_set.name, user, login, acting, authority) for user, login in wrong.items()]
        except Unreachable as error:
            hint = f"--host {replica_set.name}=HOST:PORT names its address"
            raise Refused(f"replica set {replica_set.name} cannot be reached: {error} ({hint})") from None
    # The login that makes the changes must go on working until they are all made.
    changes.sort(key=lambda c: (c.acting is not None and c.acting.username == c.target.username, c.user == USER_ADMIN))
    return Recovery(snapshot, users, primaries, changes)


def _target_secret(snapshot: Snapshot) -> Secret:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    if restore := snapshot.running_restore:
        raise Refused(f"{restore} has not finished")
    if cluster.paused or cluster.unmanaged:
        raise Refused(f"{cluster.name} is {'paused' if cluster.paused else 'unmanaged: recover it at its main site'}")
    if users is None:
        raise Refused(f"Secret {cluster.users_secret}, whose values are the goal, does not exist")
    if reasons := unusable_because(users.data, snapshot.versions):
        raise Refused(f"in Secret {users.name}, {'; '.join(reasons)}")
    if internal and changed_mongodb_keys(users.data, internal.data):
        if cluster.ready:
            raise Refused(
                "the cluster is ready and the two Secrets differ, so the operator may be rotating right now."
                " It will finish, or else leave the ready state; run recover again then"
            )
        if internal.immutable:
            raise Refused(f"Secret {internal.name} is immutable; recreate it with the same values, without that")
    return users


def _candidates(snapshot: Snapshot, from_secret: str | None) -> Iterator[tuple[str, Data]]:
    cluster = snapshot.cluster
    for name in (cluster.internal_secret, cluster.users_secret, from_secret):
        if name and (secret := snapshot.secret(name)):
            yield name, secret.data
    # An earlier run may have been cut off, and the users Secret changed since.
    for obj in snapshot.source.objects(SECRET):
        if text(obj, "metadata", "annotations", BACKUP_OF) == cluster.name and (
            backup := snapshot.secret(name_of(obj))
        ):
            yield backup.name, backup.data
            yield (
                backup.name,
                {k.removeprefix(TARGET_PREFIX): v for k, v in backup.data.items() if k.startswith(TARGET_PREFIX)},
            )


def _authority(
    snapshot: Snapshot,
    probes: Probes,
    replica_set: ReplicaSet,
    from_secret: str | None,
    member_certificate: bool,
) -> tuple[Login | None, str]:
    for name, data in _candidates(snapshot, from_secret):
        if (login := USER_ADMIN.login(data)) and probes.accepts(snapshot, replica_set, login):
            return login, f"the userAdmin of Secret {name}"
    if not member_certificate:
        raise Refused(
            f"replica set {replica_set.name} accepts no userAdmin login that was found."
            " Name a Secret that has it with --from-secret, or use --with-member-certificate"
        )
    if not probes.primary(snapshot, replica_set).accepts(None):
        raise Refused(
            f"replica set {replica_set.name} does not accept the member certificate;"
            " its members may use a keyfile. See docs/runbook.md"
        )
    return None, "a member, by certificate"
