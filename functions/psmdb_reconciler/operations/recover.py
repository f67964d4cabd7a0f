"""A person's recovery. It is the one that after-restore makes, with a plan to agree to."""

from collections.abc import Iterable
from dataclasses import dataclass

from psmdb_reconciler.engine.driver import Driver
from psmdb_reconciler.engine.prober import Prober
from psmdb_reconciler.model.actions import Action, WakeOperator
from psmdb_reconciler.model.errors import Failure, GiveUp, Unreachable
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import Session
from psmdb_reconciler.recovery.plan import Recovery, plan_recovery

_RUN_AGAIN = "No password is lost; run recover again"


@dataclass(frozen=True)
class Recovering:
    session: Session
    from_secret: str | None
    member_certificate: bool

    def plan(self) -> Recovery:
        def decide(prober: Prober) -> Recovery:
            return plan_recovery(prober.snapshot, prober.accepts, self.from_secret, self.member_certificate)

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
