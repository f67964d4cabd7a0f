"""Which logins must change on which replica set, for recover and for after-restore alike. Nothing is written here."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..model import ownership
from ..model.actions import WriteSecret
from ..model.errors import Forbidden, GiveUp, Unreachable
from ..model.probes import FindUser, Request, TryLogin
from ..model.proofs import basis_of
from ..model.snapshot import Snapshot
from ..passwords.entries import BACKUP_OF, TARGET_PREFIX, overwritten_in, under_prefix, without_escaped
from ..passwords.guards import obstacles_to_setting_logins
from ..psmdb.custom_users import CustomUser, custom_users, home_of_custom_users
from ..psmdb.kinds import SECRET
from ..psmdb.objects import MANAGED_BY, RECONCILER, items, name_of, text
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, differing
from ..psmdb.users import USER_ADMIN, USER_MANAGERS, Login, SystemUser, changed_mongodb_keys, internal_data, logins_in
from .actions import SetCustomPassword, SetLogin, SetPassword
from .fit import Subject
from .keeping import KEPT_FOR, all_kept, kept_for

_MAX_KEPT = 50


Ask = Callable[[Request[bool]], bool]
"""Raises Unreachable where there is no answer."""


class _Route(NamedTuple):
    login: Login | None
    """None stands for the member certificate."""
    authority: str


@dataclass(frozen=True)
class Recovery:
    """The order of its writes keeps every password that MongoDB accepts stored at every moment.

    Planning tries every login, so a second plan is the proof of the first one's changes.
    """

    snapshot: Snapshot
    users: Secret
    backup: WriteSecret | None
    """Makes the recovery Secret. None where no system user's login changes, or the values are saved already."""
    changes: list[SetPassword]
    record: WriteSecret | None

    @property
    def basis(self) -> object:
        return self.snapshot.cluster.uid, basis_of(self.users, self.snapshot.internal), self.changes

    @property
    def rejected(self) -> list[SetPassword]:
        """The changes whose login was tried, and does not work."""
        answer = self.snapshot.answers.get
        return [change for change in self.changes if answer(TryLogin(change.replica_set, change.target)) is False]


def plan_recovery(
    snapshot: Snapshot, ask: Ask, from_secret: str | None = None, member_certificate: bool = False
) -> Recovery:
    """Raises GiveUp with the reason, or Unreachable for a replica set that does not answer."""
    users = _target_secret(snapshot)
    if from_secret:
        _check_given(snapshot, from_secret)
    if _heirs(snapshot, users) and not snapshot.caller.repairs:
        raise GiveUp(f"Secret {users.name} gives one system user another's name, which takes a person's recover")
    system: list[SetLogin] = []
    custom: list[SetCustomPassword] = []
    home = home_of_custom_users(snapshot.cluster)
    for name in snapshot.cluster.replica_set_names:
        planner = _Planner(snapshot, ask, name, from_secret=from_secret, member_certificate=member_certificate)
        try:
            wrong = list(planner.system_changes(users))
            if home and home.name == name:
                custom += planner.custom_changes(users, restored=bool(wrong))
        except Unreachable as error:
            raise Unreachable(f"replica set {name} cannot be reached: {error}") from None
        system += wrong
    system.sort(key=_lateness)
    record = _record(snapshot, users)
    saving = _saving(snapshot, users, system) if system or record else None
    return Recovery(snapshot, users, saving, changes=[*custom, *system], record=record)


@dataclass
class _Planner:
    """Finds the changes for one replica set."""

    snapshot: Snapshot
    ask: Ask
    replica_set: str
    from_secret: str | None
    member_certificate: bool

    def system_changes(self, users: Secret) -> Iterator[SetLogin]:
        heirs, saved = _heirs(self.snapshot, users), _recovery_secret_name(self.snapshot, users)
        logins = {user: login for user in self.snapshot.system_users if (login := user.login(users.data))}
        wrong = {user: login for user, login in logins.items() if not self._accepts(login) or user in heirs}
        for user, login in wrong.items():
            yield SetLogin(self.replica_set, login, *self._route, user=user, kept_in=saved, grants_roles=user in heirs)

    def custom_changes(self, users: Secret, *, restored: bool) -> Iterator[SetCustomPassword]:
        for user, login in _custom_logins(self.snapshot, users):
            # A user who may log in only from certain addresses cannot be tried, and is set along with the others.
            is_wrong = restored if user.restricted else not self._accepts(login)
            # The operator makes a user that the backup lacked, with its roles.
            if is_wrong and self.ask(FindUser(self.replica_set, self._route.login, user.name, database=user.database)):
                yield SetCustomPassword(self.replica_set, login, *self._route, user=user)

    def _accepts(self, login: Login | None) -> bool:
        return self.ask(TryLogin(self.replica_set, login))

    @cached_property
    def _route(self) -> _Route:
        """Who makes the changes. Looked for only once there is one to make."""
        for user in USER_MANAGERS:
            for name, data in _candidates(self.snapshot, self.from_secret):
                if (login := user.login(data)) and self._accepts(login):
                    return _Route(login, f"the {user.default_name} login of Secret {name}")
        if not self.member_certificate:
            raise GiveUp(
                f"replica set {self.replica_set} accepts no userAdmin login that was found, nor one of backup or"
                " databaseAdmin. Name a Secret that has one with --from-secret, or use --with-member-certificate"
            )
        if not self._accepts(None):
            raise GiveUp(
                f"replica set {self.replica_set} does not accept the member certificate;"
                " its members may use a keyfile. See docs/runbook.md"
            )
        return _Route(None, "a member, by certificate")


def _candidates(snapshot: Snapshot, from_secret: str | None) -> Iterator[tuple[str, Data]]:
    for name in _secret_names(snapshot, from_secret):
        if secret := snapshot.secret(name):
            for data in (secret.data, under_prefix(TARGET_PREFIX, secret), *overwritten_in(secret)):
                yield name, data


def _secret_names(snapshot: Snapshot, from_secret: str | None) -> Iterator[str]:
    """The Secrets that may hold a working login. The likeliest come first, and are read only as far as needed."""
    cluster = snapshot.cluster
    yield from filter(None, (cluster.internal_secret, cluster.users_secret, from_secret))
    # Without the right to list backups, the other routes remain.
    with suppress(Forbidden):
        if restores := sorted(snapshot.restores, key=lambda restore: restore.ended_at):
            last = Subject.of_restore(snapshot, restores[-1])
            yield from kept_for(snapshot, last.backup, last.destination)
            if last.backup:
                yield f"internal-{last.backup.cluster}-users"
    # An earlier run may have been cut off, and the users Secret changed since.
    for obj in snapshot.source.objects(SECRET):
        if text(obj, "metadata", "annotations", BACKUP_OF) == cluster.name:
            yield name_of(obj)
    # A backup's copy with no owner was brought here by a person.
    yield from [
        name_of(obj)
        for obj in all_kept(snapshot)
        if text(obj, "metadata", "labels", KEPT_FOR) == cluster.name or not items(obj, "metadata", "ownerReferences")
    ][:_MAX_KEPT]


def _target_secret(snapshot: Snapshot) -> Secret:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    if obstacle := next(obstacles_to_setting_logins(snapshot), None):
        raise GiveUp(obstacle)
    if users is None:
        raise GiveUp(f"Secret {cluster.users_secret}, whose values are the goal, does not exist")
    if reasons := snapshot.unusable_because(users.data):
        raise GiveUp(f"in Secret {users.name}, {'; '.join(reasons)}")
    if not cluster.replica_sets:
        raise GiveUp(f"{cluster.name} has no replica set")
    # The last step must not be the one that finds this out.
    if internal and changed_mongodb_keys(users.data, internal.data):
        if internal.immutable:
            raise GiveUp(f"Secret {internal.name} is immutable; recreate it with the same values, without that")
        if finding := next(ownership.refusals(snapshot, internal.name, Use.INTERNAL, keys=()), None):
            raise GiveUp(f"{finding.message} {finding.advice}")
    return users


def _check_given(snapshot: Snapshot, name: str) -> None:
    secret = snapshot.secret(name)
    if secret is None or not any(user.login(secret.data) for user in USER_MANAGERS):
        raise GiveUp(f"Secret {name} is absent, or lacks {USER_ADMIN.user_key} or {USER_ADMIN.password_key}")


def _heirs(snapshot: Snapshot, users: Secret) -> list[SystemUser]:
    """The users whose new name is another's old one. Such a login may work, and still lack its roles."""
    recorded = data_of(snapshot.internal)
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


def _lateness(change: SetLogin) -> tuple[bool, bool]:
    """The login that makes the changes must go on working until they are all made."""
    acts_itself = change.acting is not None and change.acting.username == change.target.username
    return acts_itself, change.user == USER_ADMIN


def _recovery_secret_name(snapshot: Snapshot, users: Secret) -> str:
    """Named for the versions that it copies, so that a second run finds it and a later one cannot replace it."""
    suffix = hashlib.sha256(basis_of(snapshot.internal, users).encode()).hexdigest()[:10]
    return f"{snapshot.cluster.name}-recovery-{suffix}"


def _goal(snapshot: Snapshot, users: Secret) -> Data:
    return {key: users.data[key] for user in snapshot.system_users_in(users) for key in user.keys}


def _saving(snapshot: Snapshot, users: Secret, changes: list[SetLogin]) -> WriteSecret | None:
    name, internal = _recovery_secret_name(snapshot, users), snapshot.internal
    data = logins_in(data_of(internal))
    data |= {TARGET_PREFIX + key: value for key, value in _goal(snapshot, users).items()}
    if existing := snapshot.secret(name):
        if existing.data != data:
            raise GiveUp(f"Secret {name} exists with other values")
        return None
    # This write's Event says what is about to be done, in case a later step is cut off before its own.
    reason = "the values before and after a recovery"
    if changes:
        who = ", ".join(dict.fromkeys(change.user.prefix for change in changes))
        how = ", ".join(dict.fromkeys(change.authority for change in changes))
        reason += f" of {who}, as {how}"
    labels, annotations = {MANAGED_BY: RECONCILER}, {BACKUP_OF: snapshot.cluster.name}
    return WriteSecret(
        Use.UNCLAIMED, name, None, data, reason=reason, labels=labels, annotations=annotations, immutable=True
    )


def _record(snapshot: Snapshot, users: Secret) -> WriteSecret | None:
    internal = snapshot.internal
    if internal:
        changes = differing(internal_data(_goal(snapshot, users), snapshot.versions), internal.data)
    else:
        changes = internal_data(without_escaped(users.data), snapshot.versions)
    # Escaped copies alone are drift, which the operator or fix mends.
    if not logins_in(changes):
        return None
    name, kept_in = snapshot.cluster.internal_secret, _recovery_secret_name(snapshot, users)
    return WriteSecret(Use.INTERNAL, name, internal, changes, reason="every replica set accepts these", kept_in=kept_in)
