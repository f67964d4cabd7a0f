"""A person's recovery. It is the one that after-restore makes, with a plan to agree to."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

from ..backups import jobs
from ..engine.driver import Driver, poll
from ..engine.prober import Prober
from ..model.actions import Action, WakeOperator
from ..model.errors import Failure, GiveUp, Unreachable
from ..model.findings import Finding
from ..model.snapshot import Snapshot
from ..passwords.sidecars import RestartSidecars, by_variables, reading, restart_of, sidecars_of
from ..psmdb.objects import dig
from ..psmdb.pods import BACKUP_AGENT, LOGROTATE, PMM_CLIENT, has_logrotate
from ..recovery import under_way
from ..recovery.fit import Subject
from ..recovery.plan import Recovery, plan_recovery
from ..recovery.ways_in import Given
from .live import Session

_RUN_AGAIN = "No password is lost; run recover again"
_PATIENCE_SECONDS = 90
_FOLLOW_EVERY_SECONDS = 4
_MEMBERS_START_WITHIN_SECONDS = 30 * 60


@dataclass(frozen=True)
class Recovering:
    session: Session
    given: Given

    def follow_restore(self, seconds: float, say: Callable[..., None]) -> bool:
        """Returns whether no restore runs any longer. Raises GiveUp where a stranded one has no way in."""

        def decide(prober: Prober) -> Action | None:
            for stuck in jobs.restore_stuck(prober.snapshot):
                if isinstance(stuck, Finding) and stuck.object not in named_as_stuck:
                    named_as_stuck.add(stuck.object)
                    say(f"{stuck.message} {stuck.advice}", stuck.command)
            try:
                return under_way.next_step(prober.snapshot, prober.require, self.given)
            except (GiveUp, Unreachable) as error:
                # While the agent replaces the users, no login works for a moment.
                if isinstance(error, GiveUp) and any(restore.is_stranded for restore in prober.snapshot.restores):
                    raise
                tell(f"Waiting: {error}.")
                return None

        def write(snapshot: Snapshot, step: Action | None) -> bool:
            try:
                if step:
                    self.session.live.executor.apply(snapshot, step)
                    say(f"Done: {step.describe()}.")
            except Unreachable as error:
                tell(f"Waiting: {error}.")
                return False
            return step is not None

        tell, named_as_stuck = lru_cache(1)(say), set[str]()
        driver = Driver(self.session.probe, decide, write)
        return driver.until(lambda snapshot, _: not snapshot.running_restore, seconds, _FOLLOW_EVERY_SECONDS)

    def await_members(self, seconds: float, say: Callable[[str], None]) -> None:
        """The operator calls a physical restore ready as it deletes the StatefulSets, which then start again."""

        def have_answered() -> bool:
            try:
                self.plan()
            except Unreachable as error:
                tell(f"Waiting for the members to start after the physical restore: {error}.")
                return False
            except GiveUp:
                # The plan that follows reports it.
                return True
            return True

        tell, snapshot = lru_cache(1)(say), self.session.look()
        last = snapshot.last_restore
        if last and last.has_run and Subject.of_restore(snapshot, last).physical:
            poll(have_answered, min(seconds, _MEMBERS_START_WITHIN_SECONDS), _FOLLOW_EVERY_SECONDS)

    def plan(self) -> Recovery:
        def decide(prober: Prober) -> Recovery:
            return plan_recovery(prober.snapshot, prober.require, self.given)

        return Driver(self.session.probe, decide).settle()[1]

    def carry_out(self, recovery: Recovery) -> None:
        apply_all(self.session, recovery.snapshot, [*filter(None, [recovery.backup]), *recovery.changes])
        if recovery.changes:
            recovery = self._proven()
            apply_all(self.session, recovery.snapshot, filter(None, [recovery.backup]))
        wake = WakeOperator(recovery.snapshot.cluster)
        apply_all(self.session, recovery.snapshot, filter(None, [recovery.record, wake]))

    def _proven(self) -> Recovery:
        try:
            after = self.plan()
        except (Failure, Unreachable) as error:
            raise GiveUp(f"the logins were not proven: {error}. {_RUN_AGAIN}") from None
        if after.rejected:
            raise GiveUp(f"a login is still rejected after this step: {after.rejected[0].describe()}. {_RUN_AGAIN}")
        return after


def apply_all(session: Session, snapshot: Snapshot, actions: Iterable[Action]) -> None:
    """For steps that were agreed to as a whole. The executor checks each against live reads."""
    for action in actions:
        try:
            session.live.executor.apply(snapshot, action)
        except (Failure, Unreachable) as error:
            raise GiveUp(f"a step failed ({action.describe()}): {error}. {_RUN_AGAIN}") from None


def needed_restart(snapshot: Snapshot, changed_keys: Collection[str]) -> RestartSidecars | None:
    """Each container is asked. One that does not answer is stale if its keys have just changed."""
    stale, unanswered = by_variables(snapshot, sidecars_of(snapshot))
    stale += [sidecar for sidecar in unanswered if sidecar.container.name in reading(changed_keys)]
    return restart_of(snapshot, stale) if stale else None


def expected_sidecars(snapshot: Snapshot, changed_keys: Collection[str]) -> list[tuple[str, str]]:
    """By the spec, where the pods cannot be seen."""
    cluster = snapshot.cluster
    pods = [pod for replica_set in cluster.replica_sets for pod in cluster.pods(replica_set, arbiter=False)]
    containers = [(pod, BACKUP_AGENT) for pod in pods if cluster.enabled("backup")]
    if has_logrotate(cluster, snapshot.versions):
        containers += [(pod, LOGROTATE) for pod in pods]
    if cluster.enabled("pmm"):
        routers = dig(cluster.spec, "sharding", "mongos", "size") if cluster.enabled("sharding") else 0
        pods += [f"{cluster.name}-mongos-{index}" for index in range(routers or 0)]
        containers += [(pod, PMM_CLIENT) for pod in pods]
    return [(pod, name) for pod, name in containers if name in reading(changed_keys)]


def await_restart(session: Session, restart: RestartSidecars) -> list[str]:
    """Returns those that have not started again in time."""

    def late(snapshot: Snapshot) -> list[str]:
        started = {sidecar.container.ref: sidecar.container.started_at for sidecar in sidecars_of(snapshot)}
        return [ended.ref for ended in restart.containers if started.get(ended.ref) in (None, ended.started_at)]

    return [] if session.asking(late).until(lambda _, refs: not refs, _PATIENCE_SECONDS) else session.ask(late)
