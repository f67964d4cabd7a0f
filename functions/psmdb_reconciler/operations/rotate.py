"""A person's rotations, step by step. Their progress is in the records, so a second run goes on from there."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from ..applications import clients, history, publishing, stale
from ..catalog import only_checks
from ..engine.brake import Brake
from ..engine.decide import FAILURES
from ..engine.driver import Driver
from ..engine.prober import Prober
from ..model.actions import Action, Nudge
from ..model.checks import Decision, Decisions, total
from ..model.errors import Failure, GiveUp, Reread, Unreachable
from ..model.findings import Code, Finding
from ..model.snapshot import Caller, Snapshot
from ..rotation import aftermath, by_hand, keeping, pair_checks, proof, rules, steps
from ..rotation.phases import Phase
from ..rotation.record import Rotation, has_rotations, rotations_of
from ..rotation.turns import behind_in_run
from .live import LiveContext, Session, Target
from .rotation_plan import Entry, Subject, look_at_all

_FIRST_CHECKS = ("rotation_misdated", "rotation_not_shown")
_OF_SYSTEM_USERS = (*_FIRST_CHECKS, aftermath.REVERTED_ID, keeping.CHECK_ID, steps.CHECK_ID, proof.CHECK_ID)
_OF_APPLICATIONS = (
    *_FIRST_CHECKS,
    history.CHECK_ID,
    publishing.CHECK_ID,
    pair_checks.REVERTED_ID,
    pair_checks.CHECK_ID,
)
_GIVEN_UP = (Phase.FAILED, Phase.UNDONE, Phase.DROPPED)
SETTLED = (Phase.PROVEN, Phase.UNVERIFIED, Phase.RESUMED)
_SWITCHES_BACK_WITHIN_SECONDS = 120


class Run:
    """Follows the requested rotations, and makes the steps that no function makes."""

    def __init__(self, live: LiveContext, entries: Sequence[Entry], say: Callable[[Subject, str], None]) -> None:
        self._live, self._entries, self._say = live, entries, say
        self._said: dict[Subject, str] = {}
        self._brake = Brake()
        self.phases = {entry.subject: Phase.REQUESTED for entry in entries}

    @property
    def given_up(self) -> list[Subject]:
        return [subject for subject, phase in self.phases.items() if phase in _GIVEN_UP]

    @property
    def is_over(self) -> bool:
        """After one has failed, those that are written are still seen through."""
        if self.given_up:
            return Phase.WRITTEN not in self.phases.values()
        return all(phase in SETTLED for phase in self.phases.values())

    def advance(self) -> None:
        """One look at each cluster, and every step that can be made now."""
        left = [entry for entry in self._entries if self.phases[entry.subject] not in SETTLED]
        snapshots = look_at_all(self._live, [entry.subject.target for entry in left])
        self.phases |= {one.subject: _rotation(snapshots[one.subject.target], one.subject).phase for one in left}
        for subject, _, _, by_functions in left:
            session, snapshot = Session(self._live, subject.target, Caller.ROTATE), snapshots[subject.target]
            checks = _OF_APPLICATIONS if subject.application else _OF_SYSTEM_USERS
            if not has_rotations(snapshot):
                # A run was cut off before it could copy the record to the cluster, and no check looks without that.
                session.make(by_hand.show)
            if by_functions:
                self._follow(session, snapshot, subject, checks)
            elif self._may_go(snapshot, subject, snapshots.values()):
                functions = only_checks(*checks)
                driver = Driver(
                    session.probe, partial(Prober.decide_all, functions=functions), partial(self._step, subject)
                )
                snapshots[subject.target], _ = driver.settle()

    def _follow(self, session: Session, snapshot: Snapshot, subject: Subject, checks: Sequence[str]) -> None:
        if not subject.application:
            self._make_restarts(session, _rotation(snapshot, subject))
        last, others = snapshot.recorded_findings(checks[-1]), map(snapshot.recorded_findings, checks[:-1])
        self._tell(snapshot, subject, [*last, *rules.failed_writes(snapshot), *chain.from_iterable(others)])

    def _may_go(self, snapshot: Snapshot, subject: Subject, run: Iterable[Snapshot]) -> bool:
        rotation = _rotation(snapshot, subject)
        if rotation.is_unfinished and rotation.begun_at:
            return True
        behind = behind_in_run(snapshot, rotation, run) if rotation.is_open else None
        if rotation.is_open and not (behind or self.given_up):
            return True
        self._tell(snapshot, subject, [behind] if behind else [])
        return False

    def _make_restarts(self, session: Session, rotation: Rotation) -> None:
        """The functions may lack the right."""
        if rotation.phase == Phase.WRITTEN:
            snapshot, decision = session.deciding(proof.CHECK_ID).settle()
            self._restart(snapshot, decision.actions)
        elif rotation.completed_at:
            snapshot, restart = session.asking(proof.sidecars_left_behind).settle()
            self._restart(snapshot, [restart] if restart and not snapshot.refusal(restart) else [])

    def _step(self, subject: Subject, snapshot: Snapshot, decisions: Decisions) -> bool:
        actions = total(decisions).actions
        findings = [finding for decision in reversed(decisions.values()) for finding in decision.findings]
        self._restart(snapshot, actions)
        if action := next((action for action in actions if not isinstance(action, Nudge)), None):
            self._tell(snapshot, subject, [])
            self._apply(snapshot, action)
            return True
        if fault := next((finding for finding in findings if finding.code in FAILURES), None):
            raise GiveUp(f"{_target(snapshot)}: {fault.message}")
        self._tell(snapshot, subject, findings)
        return False

    def _apply(self, snapshot: Snapshot, action: Action) -> None:
        try:
            if stop := self._brake.refusal(snapshot, "secret-wait", action):
                raise GiveUp(stop.message)
            self._live.executor.apply(snapshot, action)
        except Reread:
            raise
        except (Failure, Unreachable) as error:
            raise GiveUp(f"{_target(snapshot)}: could not {action.describe()}: {error}. No password is lost") from None
        self._brake.count(snapshot, "secret-wait", action)

    def _restart(self, snapshot: Snapshot, actions: Iterable[Action]) -> None:
        for action in actions:
            if isinstance(action, Nudge) and not self._brake.refusal(snapshot, "restore-guard", action):
                self._brake.count(snapshot, "restore-guard", action)
                try:
                    self._live.executor.apply(snapshot, action)
                    self._say(Subject(_target(snapshot)), action.describe())
                except (Failure, Unreachable) as error:
                    self._say(Subject(_target(snapshot)), f"could not {action.describe()}: {error}")

    def _tell(self, snapshot: Snapshot, subject: Subject, findings: Sequence[Finding]) -> None:
        rotation = _rotation(snapshot, subject)
        self.phases[subject], line = rotation.phase, str(rotation.phase)
        if not rotation.is_unfinished and rotation.detail:
            line += f": {rotation.detail}"
        elif rotation.is_unfinished and (causes := _causes(subject, findings)):
            line += f". {' '.join(causes)}"
        if not self._said.get(subject, "").startswith(line):
            self._said[subject] = line
            self._say(subject, line)


def _causes(subject: Subject, findings: Sequence[Finding]) -> list[str]:
    """Every laggard, or else the first finding. One check serves all of a cluster's applications."""
    own = [finding for finding in findings if finding.object == f"Application/{subject.application}"]
    laggards = [finding for finding in findings if finding.code == Code.ConsumerLagging]
    if laggards and not own:
        return [" ".join(filter(None, (one.message, one.advice, one.command))) for one in laggards]
    return [finding.message for finding in (own or findings)[:1]]


def _target(snapshot: Snapshot) -> Target:
    return Target(snapshot.cluster.namespace, snapshot.cluster.name)


def _rotation(snapshot: Snapshot, subject: Subject) -> Rotation:
    if (rotation := rotations_of(snapshot).of(subject.application)) is None:
        raise GiveUp(f"the record of {snapshot.cluster.name}'s rotation is gone")
    return rotation


def note_holders(session: Session) -> None:
    """Before and after a change in place, so that it is known who is left behind even with nothing installed."""
    with suppress(Failure):
        session.make(lambda snapshot: next(history.note_changes(snapshot), None))


def left_behind(session: Session) -> list[Finding]:
    """The holders of a password that has been changed in place."""
    note_holders(session)
    snapshot, decision = session.deciding(stale.CHECK_ID, clients.CHECK_ID).settle()
    findings = snapshot.asked.graded(decision.findings)
    return [finding for finding in findings if finding.code == Code.ConsumerStale and not finding.ignored]


def switch_back(session: Session) -> list[Finding]:
    """Gives the applications whose rotation was undone their old user. Returns what is still waited for."""

    def write(snapshot: Snapshot, decision: Decision) -> bool:
        for action in decision.actions[:1]:
            session.live.executor.apply(snapshot, action)
        return bool(decision.actions)

    def is_done(snapshot: Snapshot, _: Decision) -> bool:
        return not any(rotation.returning for rotation in rotations_of(snapshot).applications)

    driver = replace(session.deciding(pair_checks.CHECK_ID), write=write)
    return [] if driver.until(is_done, _SWITCHES_BACK_WITHIN_SECONDS) else driver.settle()[1].findings
