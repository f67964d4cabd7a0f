"""Sets passwords in MongoDB, each only to a value that a Secret holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from ..model.actions import Action, Effect
from ..model.findings import Code, Finding, pending
from ..model.snapshot import Snapshot
from ..model.writes import Announce, SetUser, Write
from ..passwords.entries import TARGET_PREFIX, under_prefix
from ..passwords.guards import obstacles_to_setting_logins
from ..psmdb.custom_users import CustomUser
from ..psmdb.objects import RECONCILER
from ..psmdb.users import BACKUP, Login, SystemUser

_OPERATORS_PASS = timedelta(seconds=10)


@dataclass(frozen=True)
class SetPassword(Action):
    replica_set: str
    target: Login
    acting: Login | None
    """None stands for the member certificate."""
    authority: str
    logged_as = ""

    @property
    def ref(self) -> str:
        return f"replica set {self.replica_set}"

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        return (Effect.CHANGES_LOGIN,)

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        for reason in obstacles_to_setting_logins(snapshot):
            yield _not_set(snapshot, reason)
        if not (snapshot.caller.repairs or snapshot.asked.after_restore):
            yield _not_set(snapshot, "nobody asked for it")


@dataclass(frozen=True, kw_only=True)
class SetLogin(SetPassword):
    """For a system user."""

    user: SystemUser
    kept_in: str
    """The recovery Secret that holds the new login."""
    grants_roles: bool = False
    """For a name that another system user had, with that user's roles."""

    def describe(self) -> str:
        what = "login and the roles" if self.grants_roles else "login"
        return f"On {self.replica_set}, set the {what} of {self.user.prefix}, as {self.authority}"

    def not_before(self, snapshot: Snapshot) -> datetime | None:
        """A pass of the operator that still sees a Restore as waiting would begin it again with this login."""
        ended_by_us = (restore.status_written_by(RECONCILER) for restore in snapshot.restores if self.user is BACKUP)
        latest = max(filter(None, ended_by_us), default=None)
        return min(latest, snapshot.now + _OPERATORS_PASS) + _OPERATORS_PASS if latest else None

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        kept = snapshot.secret(self.kept_in)
        if kept is None or self.user.login(under_prefix(TARGET_PREFIX, kept)) != self.target:
            yield _not_set(snapshot, f"Secret {self.kept_in} does not hold the new login of {self.user.prefix}")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        roles = self.user.builtin_roles
        yield SetUser(self.replica_set, self.acting, self.target, roles=roles, grants_roles=self.grants_roles)
        yield Announce("LoginReset", self.describe())


@dataclass(frozen=True, kw_only=True)
class SetCustomPassword(SetPassword):
    """For a user of spec.users."""

    user: CustomUser

    def describe(self) -> str:
        user = f"custom user {self.user.name} of {self.user.database}"
        return f"On {self.replica_set}, set the password of {user}, as {self.authority}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        secret = snapshot.secret(self.user.secret)
        if secret is None or self.user.login(secret) != self.target:
            yield _not_set(snapshot, f"Secret {self.user.secret} does not hold the new password of {self.user.name}")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return SetUser(self.replica_set, self.acting, self.target), Announce("LoginReset", self.describe())


@dataclass(frozen=True)
class SetLogins(Action):
    """A recovery's changes after a restore, in order. There is no time for a pass between each two."""

    restore: str
    changes: tuple[SetPassword, ...]

    @property
    def ref(self) -> str:
        return self.restore

    def describe(self) -> str:
        return f"set the logins that {self.restore} replaced"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from filter(None, map(snapshot.refusal, self.changes))

    def writes(self, snapshot: Snapshot) -> Iterable[Write | Action]:
        return *self.changes, Announce("RecoveredAfterRestore", f"{self.describe()}: after-restore asks for it")


def _not_set(snapshot: Snapshot, reason: str) -> Finding:
    return pending(Code.WriteDeferred, snapshot.cluster.ref, f"No login was set: {reason}.", "Wait.")
