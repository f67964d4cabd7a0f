"""Which logins must change on which replica set, for recover and for after-restore alike. Nothing is written here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..model import ownership
from ..model.actions import WriteSecret
from ..model.errors import GiveUp, Unreachable
from ..model.probes import FindUser, TryLogin
from ..model.proofs import basis_of
from ..model.snapshot import Snapshot
from ..passwords.entries import without_escaped
from ..passwords.guards import displaced_from_copies, obstacles_to_setting_logins
from ..passwords.saving import logins_wanted, recovery_secret, recovery_secret_name
from ..psmdb.custom_users import CustomUser, custom_users, home_of_custom_users
from ..psmdb.references import Use
from ..psmdb.secret import Secret, data_of, differing
from ..psmdb.users import USER_ADMIN, USER_MANAGERS, Login, SystemUser, changed_mongodb_keys, internal_data, logins_in
from .actions import SetCustomPassword, SetLogin, SetPassword
from .ways_in import Ask, Given, Route, find_route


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


def plan_recovery(snapshot: Snapshot, ask: Ask, given: Given) -> Recovery:
    """Raises GiveUp with the reason, or Unreachable for a replica set that does not answer."""
    users = _target_secret(snapshot)
    if given.secret:
        _check_given(snapshot, given.secret)
    if _heirs(snapshot, users) and not snapshot.caller.repairs:
        raise GiveUp(f"Secret {users.name} gives one system user another's name, which takes a person's recover")
    system: list[SetLogin] = []
    custom: list[SetCustomPassword] = []
    home = home_of_custom_users(snapshot.cluster)
    for name in snapshot.cluster.replica_set_names:
        planner = _Planner(snapshot, ask, name, given)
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
    given: Given

    def system_changes(self, users: Secret) -> Iterator[SetLogin]:
        heirs, saved = _heirs(self.snapshot, users), recovery_secret_name(self.snapshot, users)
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
        return bool(self.ask(TryLogin(self.replica_set, login)))

    @cached_property
    def _route(self) -> Route:
        """Who makes the changes. Looked for only once there is one to make."""
        return find_route(self.snapshot, self.ask, self.replica_set, self.given)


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


def _saving(snapshot: Snapshot, users: Secret, changes: list[SetLogin]) -> WriteSecret | None:
    # This write's Event says what is about to be done, in case a later step is cut off before its own.
    reason = "the values before and after a recovery"
    if changes:
        who = ", ".join(dict.fromkeys(change.user.prefix for change in changes))
        how = ", ".join(dict.fromkeys(change.authority for change in changes))
        reason += f" of {who}, as {how}"
    saving = recovery_secret(snapshot, users, reason)
    if (existing := snapshot.secret(saving.name)) is None:
        return saving
    if existing.data != saving.data:
        raise GiveUp(f"Secret {saving.name} exists with other values")
    return None


def _record(snapshot: Snapshot, users: Secret) -> WriteSecret | None:
    internal = snapshot.internal
    if internal:
        changes = differing(internal_data(logins_wanted(snapshot, users), snapshot.versions), internal.data)
    else:
        changes = internal_data(without_escaped(users.data), snapshot.versions)
    # Other faults of the escaped copies alone are drift, which the operator or fix mends.
    if not (logins_in(changes) or displaced_from_copies(snapshot, data_of(internal), changes)):
        return None
    name, kept_in = snapshot.cluster.internal_secret, recovery_secret_name(snapshot, users)
    return WriteSecret(Use.INTERNAL, name, internal, changes, reason="every replica set accepts these", kept_in=kept_in)
