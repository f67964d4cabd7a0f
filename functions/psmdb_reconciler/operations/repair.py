"""Every write that the functions would make, planned ahead for a person, and then made one at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ..backups import storage
from ..backups.storage import ReloadStorage, ResyncBackups, awaits_the_agents, is_resyncing
from ..catalog import load_functions, only_checks
from ..engine.decide import decide
from ..engine.driver import Driver, poll
from ..engine.prober import Prober
from ..model.actions import Action
from ..model.checks import Decision, Decisions, total
from ..model.errors import Failure, GiveUp, Unreachable
from ..model.findings import Finding, distinct
from ..model.probes import Unanswered
from ..model.proofs import Verdict
from ..model.snapshot import Snapshot
from ..passwords.sidecars import RestartSidecars
from ..pmm.mint import MintPmmToken, minting_host, token_write
from ..psmdb.references import watched_secrets
from ..psmdb.secret import revision
from ..reads.planned import PlannedSource
from .causes import causes_among
from .diagnose import with_working_command
from .live import Session
from .recover import await_restart

_MAX_STEPS = 20
_AGENTS_TRY_SECONDS = 120
_STORAGE_CURE_SECONDS = 420
# A resync empties the list of backups for a moment, in which none is stale.
_LOOKS_THAT_MUST_PASS = 2
_STALE = "the cluster changed after the plan was made, so {} applied; run fix again"


class Minting(NamedTuple):
    server: str | None
    admin: str
    ask_password: Callable[[], str]


@dataclass(frozen=True)
class Plan:
    actions: list[Action]
    remaining: list[Finding]
    """What would still be found afterwards."""
    basis: object
    """Equal for two looks only if they rest on the same objects."""
    causes: dict[Finding, Finding]
    """Maps each remaining finding that only follows from another to that one."""


def plan(session: Session, minting: Minting | None = None) -> Plan:
    """Decides again on top of each write, as if it had been made."""
    real = session.look()
    source, basis = PlannedSource(real.source), _basis(real)
    planned = replace(real, view=replace(real.view, source=source))
    actions: list[Action] = []
    unshown: list[object] = []

    def assume(action: Action) -> None:
        actions.append(action)
        if not sum(map(source.assume, action.writes(planned))):
            unshown.append(action.identity)

    def assume_next(snapshot: Snapshot, decisions: Decisions) -> bool:
        action = next((action for action in total(decisions).actions if action.identity not in unshown), None)
        if action is None or len(actions) >= _MAX_STEPS:
            return False
        assume(action)
        return True

    if minting:
        assume(token_write(planned, minting_host(planned, minting.server)))
    decide_all = partial(Prober.decide_all, functions=load_functions())
    # Each copy of the snapshot shares the answers of the first.
    driver = Driver(lambda: session.live.prober(replace(planned)), decide_all, assume_next)
    snapshot, decisions = driver.settle()
    findings = snapshot.asked.graded(total(decisions).findings)
    remaining = [with_working_command(snapshot, finding) for finding in distinct(findings)]
    return Plan(actions, remaining, basis, causes_among(snapshot, remaining))


def _basis(snapshot: Snapshot) -> object:
    read = {name: revision(snapshot.secret(name)) for name in watched_secrets(snapshot.cluster)}
    return snapshot.request, snapshot.cluster.ready, read


def plan_when_due(session: Session, minting: Minting | None, say: Callable[[str], None]) -> Plan:
    """Operator 1.22 gives the agents a new storage key itself, and the rest of the cure waits until they try it."""
    plans: list[Plan] = []

    def is_due() -> bool:
        plans.append(plan(session, minting))
        is_early = any(map(awaits_the_agents, plans[-1].remaining))
        if is_early and len(plans) == 1:
            say("Waiting up to two minutes for the backup agents to try the new storage key.")
        return not is_early

    poll(is_due, _AGENTS_TRY_SECONDS, ReloadStorage.pause.total_seconds())
    return plans[-1]


def apply(session: Session, shown: Plan, minting: Minting | None) -> None:
    if session.ask(_basis) != shown.basis:
        raise GiveUp(_STALE.format("nothing was"))
    for done, planned in enumerate(shown.actions):
        progress = f"{done} of {len(shown.actions)} steps were"
        try:
            was_made = _mint(session, minting) if minting and not done else _make_agreed(session, planned)
        except (Failure, Unreachable) as error:
            raise GiveUp(f"{error}; {progress} applied") from None
        if not was_made:
            raise GiveUp(_STALE.format(progress))


def _make_agreed(session: Session, planned: Action) -> bool:
    """Each write rests on reads and probes of its own. The plan only says which one was agreed to."""
    (function,) = only_checks(planned.asked_by)

    def still_wanted(snapshot: Snapshot) -> Action | None:
        decision = decide(function, snapshot)
        if decision.requests:
            raise Unanswered(*decision.requests)
        return next((action for action in decision.actions if action.identity == planned.identity), None)

    return session.make(still_wanted)


def _mint(session: Session, minting: Minting) -> bool:
    password = minting.ask_password()

    def minted(snapshot: Snapshot) -> MintPmmToken:
        host = minting_host(snapshot, minting.server)
        return MintPmmToken(token_write(snapshot, host), host, minting.admin, password)

    try:
        return session.make(minted)
    except Unreachable as error:
        raise GiveUp(f"PMM minted no token: {error}") from None


def follow(session: Session, applied: Plan, say: Callable[[str], None]) -> None:
    """Waits for the steps whose effect is another program's to bring about."""
    for action in applied.actions:
        if isinstance(action, RestartSidecars):
            say("Waiting for the containers to start again.")
            if late := await_restart(session, action):
                raise GiveUp(f"{', '.join(late)} did not start again in time; look at the pods")
    if any(isinstance(action, ReloadStorage | ResyncBackups) for action in applied.actions):
        say("Waiting for the operator and the agents. This takes about two minutes.")
        _follow_storage_cure(session, say)


def _follow_storage_cure(session: Session, say: Callable[[str], None]) -> None:
    """Until MongoDB shows that the agents and their backups have the key. A step may have to be made again."""
    pause, said, passes = ReloadStorage.pause.total_seconds(), "", 0

    def nudge(snapshot: Snapshot, decision: Decision) -> bool:
        for action in decision.actions:
            session.live.executor.apply(snapshot, action)
            say(f"Done: {action.describe()}.")
        return False

    def has_held(snapshot: Snapshot, decision: Decision) -> bool:
        nonlocal said, passes
        is_proven = {proof.verdict for proof in decision.proofs} == {Verdict.PASSED}
        passes = passes + 1 if is_proven and not is_resyncing(snapshot.cluster) else 0
        if decision.findings and decision.findings[-1].message != said:
            said = decision.findings[-1].message
            say(f"Waiting. {said}")
        return passes >= _LOOKS_THAT_MUST_PASS

    time.sleep(pause)
    driver = replace(session.deciding(storage.CHECK_ID), write=nudge)
    if not driver.until(has_held, _STORAGE_CURE_SECONDS, pause):
        raise GiveUp(f"the new storage key was not seen to hold; run fix again. {said}".strip())
    say("The agents and every backup now have the Secret's key.")
