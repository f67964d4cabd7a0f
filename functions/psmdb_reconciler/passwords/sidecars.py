"""Sidecars that run with an old password. Each reads its own only when it starts."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from ..model.actions import Effect, Nudge
from ..model.backup_agents import AgentRecords, agents_request
from ..model.checks import CallAt, Outcomes, Probe
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, Severity, blocked, listed, warning
from ..model.probes import ReadVariables
from ..model.proofs import Result, Verdict, basis_of, untried
from ..model.settings import setting_name
from ..model.snapshot import Caller, Snapshot
from ..model.writes import EndContainer, Write
from ..psmdb.objects import items, mapping, name_of, text
from ..psmdb.pods import BACKUP_AGENT, KEYS_READ, LOGROTATE, START_TAKES, Container, running, variables_from
from ..psmdb.secret import UNDATED, data_of, revision
from ..psmdb.users import BACKUP, changed_mongodb_keys
from .history import History

BY_AGE_ID, BY_VALUES_ID = "sidecar_older_than_password", "sidecar_holds_old_password"
# Until a container that the operator has ended shows as restarted, and its agent has had time to report.
_SETTLING = timedelta(seconds=45)
_LOOK_AGAIN = timedelta(seconds=20)


class Sidecar(NamedTuple):
    container: Container
    variables: dict[str, str]
    """The internal Secret's key for each variable."""


class Suspects(NamedTuple):
    stale: list[Sidecar]
    in_doubt: list[Sidecar]


@dataclass(frozen=True, kw_only=True)
class RestartSidecars(Nudge):
    containers: tuple[Container, ...]
    restarts: str = "those containers alone; mongod and mongos go on"
    kind = "restart"
    pause = timedelta(seconds=60)

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, sorted(container.ref for container in self.containers)

    def describe(self) -> str:
        return f"restart {', '.join(sorted(container.ref for container in self.containers))}"

    def is_granted(self, snapshot: Snapshot) -> bool:
        return snapshot.settings.restart_sidecars and snapshot.mode == "auto"

    def not_before(self, snapshot: Snapshot) -> datetime | None:
        """Nothing would show whether a container that starts sooner has read the last write."""
        written_at = snapshot.internal and snapshot.internal.written_at
        return min(written_at, snapshot.now) + START_TAKES if written_at else None

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        if any(container.name == BACKUP_AGENT for container in self.containers):
            yield Effect.RESTARTS_BACKUP_AGENT

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        users, internal = snapshot.users, snapshot.internal
        if users and internal and changed_mongodb_keys(users.data, internal.data):
            yield self.deferred("a rotation has not finished")
        pods = {name_of(pod): pod for pod in snapshot.pods}
        for container in self.containers:
            current = running(pods.get(container.pod, {}), container.name)
            if current is None or (current.pod_uid, current.started_at) != (container.pod_uid, container.started_at):
                yield self.deferred(f"{container.ref} has restarted already")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return *map(EndContainer, self.containers), self.announced()


def sidecar_older_than_password(snapshot: Snapshot) -> Outcomes:
    stale, in_doubt = _sorted_by_age(snapshot)
    if (stale or in_doubt or any_starting(snapshot)) and (settles := _settles_at(snapshot)):
        yield settles
        if left_behind := _left_behind(snapshot, stale):
            yield from _reported(snapshot, left_behind)
        else:
            yield untried("the internal Secret has only just been written")
    elif stale or in_doubt:
        if stale:
            yield from _stale(snapshot, stale)
        asked = snapshot.tries_logins or may_restart(snapshot)
        if in_doubt and not asked and not _were_compared(snapshot, in_doubt):
            yield from _perhaps_stale(snapshot, in_doubt)
    elif any(sidecars_of(snapshot)) and snapshot.internal:
        dated = History(snapshot).perhaps_changed_at(BACKUP.keys)
        yield Result(Verdict.PASSED, "each started after its password was written") if dated else untried(UNDATED)


def sidecar_holds_old_password(snapshot: Snapshot) -> Outcomes:
    in_doubt = _sorted_by_age(snapshot).in_doubt
    yield Probe(_basis(snapshot, in_doubt), lambda: _ask(snapshot, in_doubt), "each holds the current password")


def may_restart(snapshot: Snapshot) -> bool:
    return snapshot.caller.repairs or snapshot.settings.restart_sidecars


def any_in_doubt(snapshot: Snapshot) -> bool:
    return bool(_sorted_by_age(snapshot).in_doubt) and not _settles_at(snapshot)


def any_starting(snapshot: Snapshot) -> bool:
    """Whether a sidecar is between two runs. The kubelet may have read its variables already."""
    statuses = (status for pod in snapshot.pods for status in items(pod, "status", "containerStatuses"))
    return any(text(status, "name") in KEYS_READ and not mapping(status, "state", "running") for status in statuses)


def with_old_passwords(snapshot: Snapshot, changed_keys: Collection[str]) -> Suspects:
    """Among the sidecars that read these keys."""
    names, by_age = reading(changed_keys), _sorted_by_age(snapshot)
    stale = [sidecar for sidecar in by_age.stale if sidecar.container.name in names]
    settled = _settle_doubts(snapshot, [sidecar for sidecar in by_age.in_doubt if sidecar.container.name in names])
    return Suspects(stale + settled.stale, settled.in_doubt)


def reading(keys: Collection[str]) -> set[str]:
    return {name for name, read in KEYS_READ.items() if not set(read).isdisjoint(keys)}


def sidecars_of(snapshot: Snapshot) -> Iterator[Sidecar]:
    for pod in snapshot.pods:
        for name in KEYS_READ:
            if container := running(pod, name):
                yield Sidecar(container, variables_from(pod, name, snapshot.cluster.internal_secret))


def names_of(sidecars: Sequence[Sidecar]) -> str:
    return listed(sorted(sidecar.container.ref for sidecar in sidecars))


def restart_of(
    snapshot: Snapshot, sidecars: Sequence[Sidecar], action: type[RestartSidecars] = RestartSidecars
) -> RestartSidecars:
    rests_on = ((snapshot.cluster.internal_secret, revision(snapshot.internal)),)
    containers = tuple(sidecar.container for sidecar in sidecars)
    return action(rests_on, containers=containers, reason="they run with an old password")


def are_all_logrotate(sidecars: list[Sidecar]) -> bool:
    return all(sidecar.container.name == LOGROTATE for sidecar in sidecars)


def _sorted_by_age(snapshot: Snapshot) -> Suspects:
    """A sidecar that started before a change that was seen is stale. One that a write may have passed is in doubt."""
    history, suspects = History(snapshot), Suspects([], [])
    surely_changed = {name: history.surely_changed_at(keys) for name, keys in KEYS_READ.items()}
    perhaps_changed = {name: history.perhaps_changed_at(keys) for name, keys in KEYS_READ.items()}
    for sidecar in sidecars_of(snapshot):
        container = sidecar.container
        if (changed := surely_changed[container.name]) and container.started_at < changed:
            suspects.stale.append(sidecar)
        elif (changed := perhaps_changed[container.name]) and container.read_since < changed:
            suspects.in_doubt.append(sidecar)
    return suspects


def _settles_at(snapshot: Snapshot) -> CallAt | None:
    written = snapshot.internal and snapshot.internal.written_at
    if written and timedelta(0) <= snapshot.now - written < _SETTLING and not snapshot.caller.repairs:
        return CallAt(written + _SETTLING)
    return None


def _left_behind(snapshot: Snapshot, stale: list[Sidecar]) -> list[Sidecar]:
    """The stale sidecars that are reported even just after a write, since no restart of them is to be expected."""
    recorded = snapshot.recorded_findings(BY_AGE_ID)
    if any(finding.severity == Severity.ERROR for finding in recorded):
        return stale
    return [sidecar for sidecar in stale if sidecar.container.name == LOGROTATE]


def _were_compared(snapshot: Snapshot, in_doubt: list[Sidecar]) -> bool:
    """Whether the installed function compared them. Its findings are passed on; a pass needs the same values."""
    proof = snapshot.recorded_proof(BY_VALUES_ID)
    # Nothing is passed on while the functions leave the cluster alone.
    if proof is None or snapshot.caller is not Caller.DOCTOR or snapshot.mode == "disabled":
        return False
    if proof.verdict == Verdict.PASSED:
        return proof.basis == _basis(snapshot, in_doubt)
    return bool(snapshot.recorded_findings(BY_VALUES_ID))


def _basis(snapshot: Snapshot, in_doubt: list[Sidecar]) -> str:
    newest = max(sidecar.container.started_at for sidecar in in_doubt)
    return f"{basis_of(snapshot.internal)} {len(in_doubt)} {newest.timestamp():.0f}"


def _ask(snapshot: Snapshot, sidecars: list[Sidecar]) -> Outcomes:
    stale, in_doubt = _settle_doubts(snapshot, sidecars)
    if stale:
        yield from _stale(snapshot, stale)
    if in_doubt:
        yield from _perhaps_stale(snapshot, in_doubt)


def _settle_doubts(snapshot: Snapshot, in_doubt: list[Sidecar]) -> Suspects:
    """A container's own variables show what it holds. Without the right to read those, an agent's heartbeat may."""
    compared = by_variables(snapshot, in_doubt)
    agents = [sidecar for sidecar in compared.in_doubt if sidecar.container.name == BACKUP_AGENT]
    may_log_in = snapshot.caller.repairs or snapshot.tries_logins
    request = agents_request(snapshot) if agents and may_log_in else None
    if request is None or isinstance(records := snapshot.answers.need(request), Unreachable):
        return compared
    silent, current = _by_heartbeat(snapshot, records, agents)
    left = [sidecar for sidecar in compared.in_doubt if sidecar not in silent + current]
    return Suspects(compared.stale + silent, left)


def by_variables(snapshot: Snapshot, sidecars: Iterable[Sidecar]) -> Suspects:
    may_exec = snapshot.caller is Caller.DOCTOR or may_restart(snapshot)
    suspects, held = Suspects([], []), data_of(snapshot.internal)
    for sidecar in sidecars:
        question = ReadVariables(sidecar.container, tuple(sidecar.variables))
        if not (may_exec and sidecar.variables) or isinstance(values := snapshot.answers.need(question), Unreachable):
            suspects.in_doubt.append(sidecar)
        elif list(values) != [held.get(key, b"") for key in sidecar.variables.values()]:
            suspects.stale.append(sidecar)
    return suspects


def _by_heartbeat(snapshot: Snapshot, records: AgentRecords, agents: list[Sidecar]) -> tuple[list[Sidecar], ...]:
    """The silent agents, and those whose report shows the current password. An older one keeps its connections."""
    heard_at = {agent.host.partition(".")[0]: agent.heard_at for agent in records.agents}
    known_by_pod = heard_at.keys() <= {sidecar.container.pod for sidecar in sidecars_of(snapshot)}
    heard = [agent for agent in agents if agent.container.pod in heard_at]
    silent = [agent for agent in agents if agent not in heard] if known_by_pod and records.storages else []
    if snapshot.cluster.spans_sites:
        # Another site's pods may have the same names.
        return silent, []
    # A report outlasts the run that made it.
    logged_in = [agent for agent in heard if heard_at[agent.container.pod] > agent.container.started_at]
    return silent, [agent for agent in logged_in if _started_after_mongodb_changed(snapshot, agent.container)]


def _started_after_mongodb_changed(snapshot: Snapshot, agent: Container) -> bool:
    """The operator changes MongoDB, ends the agents, and then writes. A person may keep any order."""
    internal, updated_at = snapshot.internal, History(snapshot).updated_by_operator_at(KEYS_READ[BACKUP_AGENT])
    if not (internal and updated_at and internal.write_of(BACKUP.password_key).by_operator):
        return False
    return agent.started_at >= updated_at and agent.pod not in snapshot.cluster.pods_that_the_operator_skips


def _reported(snapshot: Snapshot, sidecars: list[Sidecar]) -> Outcomes:
    message = (
        f"These read their password before it changed in {snapshot.cluster.internal_secret}: {names_of(sidecars)}."
    )
    advice = "Restart those containers alone:"
    ref, command = snapshot.cluster.ref, snapshot.our_command("fix")
    if are_all_logrotate(sidecars):
        yield untried("logrotate holds an old password")
        message += " So mongod.log is not rotated."
        yield warning(Code.SidecarCredentialStale, ref, message, advice, command)
    else:
        yield blocked(Code.SidecarCredentialStale, ref, message, advice, command)


def _stale(snapshot: Snapshot, sidecars: list[Sidecar]) -> Outcomes:
    yield from _reported(snapshot, sidecars)
    restart = restart_of(snapshot, sidecars)
    is_wanted = snapshot.caller.repairs or restart.is_granted(snapshot)
    if is_wanted or not are_all_logrotate(sidecars):
        # Pods are not watched.
        yield CallAt(snapshot.now + _LOOK_AGAIN)
    if is_wanted:
        yield restart


def _perhaps_stale(snapshot: Snapshot, sidecars: list[Sidecar]) -> Iterator[Finding | Result]:
    yield untried("some may have started before the internal Secret was last written")
    name, setting = snapshot.cluster.internal_secret, setting_name("--restart-sidecars")
    message = f"These may have read {name} before its last write, and may hold an old password: {names_of(sidecars)}."
    advice = f"The warning ends when they restart, or with {setting}. This compares their values, by pods/exec:"
    command = snapshot.our_command("doctor", "--login")
    yield warning(Code.SidecarCredentialStale, snapshot.cluster.ref, message, advice, command)
