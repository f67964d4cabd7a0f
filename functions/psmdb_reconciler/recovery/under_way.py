"""A logical restore that has replaced the users, and has not ended.

Its oplog and its indexes may take far longer than the liveness probe waits. And where the oplog changes the backup
user's password, the operator can no longer see the restore end: the Restore goes back to `waiting`, from which the
operator would begin it a second time, over newer writes, as soon as that login was mended.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from ..model.actions import Action
from ..model.backup_agents import ReadRestore, RestoreRecord
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, awaited, blocked
from ..model.probes import FindUser, TryLogin
from ..model.snapshot import Snapshot
from ..model.writes import Announce, PatchStatus, SetUser, Write
from ..psmdb.backups import Restore
from ..psmdb.custom_users import home_of_custom_users
from ..psmdb.kinds import RESTORE
from ..psmdb.objects import Obj, timestamp
from ..psmdb.secret import data_of
from ..psmdb.users import BACKUP, CLUSTER_MONITOR, DATABASE_ADMIN, Login
from .fit import Subject
from .ways_in import Ask, Given, Route, find_route

# userAdmin may not read the agents' records.
_READERS = (BACKUP, DATABASE_ADMIN)
_STATES = {"done": "ready", "error": "error", "canceled": "error"}


def begun_restore(snapshot: Snapshot) -> Restore | None:
    """A physical restore stops mongod, and the liveness probe with it."""
    begun = (restore for restore in snapshot.restores if restore.name_for_agents and not restore.ended)
    logical = (restore for restore in begun if not Subject.of_restore(snapshot, restore).physical)
    return next(logical, None) if not (snapshot.cluster.paused or snapshot.cluster.unmanaged) else None


def _is_asked_for(snapshot: Snapshot) -> bool:
    return snapshot.caller.repairs or snapshot.asked.after_restore


@dataclass(frozen=True)
class KeepProbeLogin(Action):
    """Gives clusterMonitor the internal Secret's password again: the only change of a login beside a restore.

    Nothing in the restore depends on that user. It is never made here, since the agent may be about to insert it.
    """

    replica_set: str
    login: Login
    route: Route
    logged_as = ""

    @property
    def ref(self) -> str:
        return f"replica set {self.replica_set}"

    def describe(self) -> str:
        return f"on {self.replica_set}, set the login of the liveness probe, as {self.route.authority}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if not _is_asked_for(snapshot):
            yield self.deferred("nobody asked for it")
        if begun_restore(snapshot) is None:
            yield self.deferred("no logical restore is under way")
        if CLUSTER_MONITOR.login(data_of(snapshot.internal)) != self.login:
            yield self.deferred("the internal Secret has another login")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return SetUser(self.replica_set, self.route.login, self.login), Announce("LoginReset", self.describe())


@dataclass(frozen=True)
class EndRestore(Action):
    """Writes to the Restore's status what the operator would, could it read the agents' record."""

    restore: Restore
    asked: ReadRestore

    @property
    def ref(self) -> str:
        return self.restore.ref

    def describe(self) -> str:
        return f"mark {self.ref} as ended, which the agents say it has"

    def _record(self, snapshot: Snapshot) -> RestoreRecord:
        record = snapshot.answers.get(self.asked)
        is_its_own = self.asked.name == self.restore.name_for_agents
        return record if isinstance(record, RestoreRecord) and is_its_own else RestoreRecord("")

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if not _is_asked_for(snapshot):
            yield self.deferred("nobody asked for it")
        if self._record(snapshot).status not in _STATES:
            yield self.deferred("the agents have not finished")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        record, restore = self._record(snapshot), self.restore
        state = _STATES[record.status]
        tested = {"/metadata/uid": restore.uid, "/status/state": "waiting", "/status/pbmName": restore.name_for_agents}
        ended_at: datetime = record.changed_at or snapshot.now
        added = {"/status/state": state, "/status/completed": timestamp(ended_at)}
        if state == "error":
            # The agents' own words may quote a value.
            added["/status/error"] = "the backup agents report a failure; their logs have the error"
        patch: list[Obj] = [{"op": "test", "path": path, "value": value} for path, value in tested.items()]
        patch += [{"op": "add", "path": path, "value": value} for path, value in added.items()]
        yield PatchStatus(RESTORE, restore.name, patch)
        yield Announce(
            "RestoreEnded", f"{restore.ref} is {state}: the agents had finished, and the operator could not see it"
        )


def next_step(snapshot: Snapshot, ask: Ask, given: Given) -> Action | None:
    """None while there is nothing to do but wait. Raises GiveUp where no login is found, and Unreachable."""
    if (restore := begun_restore(snapshot)) is None:
        return None
    return _probe_login(snapshot, ask, given, restore) or _ending(snapshot, ask, given, restore)


def _probe_login(snapshot: Snapshot, ask: Ask, given: Given, restore: Restore) -> KeepProbeLogin | None:
    login = CLUSTER_MONITOR.login(data_of(snapshot.internal))
    if login is None or not (login.is_text and restore.replaces_users):
        return None
    for name in snapshot.cluster.replica_set_names:
        if ask(TryLogin(name, login)):
            continue
        route = find_route(snapshot, ask, name, given)
        if ask(FindUser(name, route.login, login.username.decode(), "admin")):
            # The oplog may change that password again, once for each rotation that it spans.
            return KeepProbeLogin(name, login, route, source_version=f"{restore.uid} {snapshot.now:%F %H:%M}")
    return None


def _ending(snapshot: Snapshot, ask: Ask, given: Given, restore: Restore) -> EndRestore | None:
    if not restore.is_stranded or (home := home_of_custom_users(snapshot.cluster)) is None:
        return None
    route = find_route(snapshot, ask, home.name, given, _READERS)
    request = ReadRestore(home.name, route.login, restore.name_for_agents)
    has_ended = ask(request).status in _STATES
    return EndRestore(restore, request, source_version=restore.uid) if has_ended else None


def restore_stranded(snapshot: Snapshot) -> Outcomes:
    for restore in snapshot.restores:
        if not restore.is_stranded:
            continue
        message = f"The operator began Restore {restore.name}, and can no longer log in to follow it."
        advice = "Run this at once. Do not set the backup user's password by hand: the operator would restore again."
        grade = awaited if snapshot.asked.after_restore else blocked
        yield grade(Code.RestoreStuck, restore.ref, message, advice, snapshot.our_command("recover", "--wait", "24h"))
