"""A person's rotation of some clusters. Its progress is in their records, so a second run goes on from there."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from ..catalog import only_checks
from ..engine.brake import Brake
from ..engine.decide import FAILURES
from ..engine.driver import Driver
from ..model.actions import Action, Nudge
from ..model.checks import Decisions, total
from ..model.errors import Failure, GiveUp, Reread, Unreachable
from ..model.findings import Finding
from ..model.snapshot import Caller, Snapshot
from ..model.stores import is_allowed
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER
from ..rotation import aftermath, by_hand, keeping, proof, rules, steps
from ..rotation.phases import Phase
from ..rotation.record import Rotation, has_rotations, returned_passwords, rotations_of
from ..rotation.turns import behind_in_run
from ..rotation.values import values_of
from .live import LiveContext, Session, Target

_CHECKS = (
    "rotation_misdated",
    aftermath.REVERTED_ID,
    "rotation_not_shown",
    keeping.CHECK_ID,
    steps.CHECK_ID,
    proof.CHECK_ID,
)
_GIVEN_UP = (Phase.FAILED, Phase.UNDONE, Phase.DROPPED)
SETTLED = (Phase.PROVEN, Phase.UNVERIFIED, Phase.RESUMED)
_REMEMBERED_FOR = timedelta(days=1)


class Entry(NamedTuple):
    target: Target
    snapshot: Snapshot
    """As it was when the plan was made."""
    rotation: Rotation | None
    """None where it is yet to be requested."""
    by_functions: bool
    """Whether the installed functions make it, in the installation's turns."""


def _unfinished_runs(snapshots: Iterable[Snapshot]) -> set[str | None]:
    """Once nothing of a run is left to do, the same command asks for new passwords again."""
    still_open = (rotations_of(snapshot).open for snapshot in snapshots)
    return {rotation.run for rotation in still_open if rotation and rotation.by == "command"}


def _was_done_in(runs: set[str | None], snapshot: Snapshot, rotation: Rotation) -> bool:
    ended = rotation.completed_at or rotation.resumed_at
    lately = rotation.unreported and ended and snapshot.now - ended < _REMEMBERED_FOR
    in_place = values_of(snapshot).have_landed(snapshot) and not returned_passwords(snapshot)
    stands = in_place and not rotation.undone_at
    return rotation.run in runs and bool(lately and rotation.written_at and stands)


def plan(live: LiveContext, targets: Sequence[Target], custom_users: tuple[str, ...], *, alone: bool) -> list[Entry]:
    """Raises GiveUp unless every cluster can be rotated."""
    snapshots = _look_at_all(live, targets)
    runs = _unfinished_runs(snapshots.values())
    entries = []
    for target, snapshot in snapshots.items():
        by_functions = not alone and rules.has_functions(snapshot)
        rotation = _continued(target, snapshot, custom_users, runs)
        if rotation is None:
            _check_may_request(target, snapshot, custom_users, by_functions=by_functions)
        entries.append(Entry(target, snapshot, rotation, by_functions=by_functions))
    views = {target.namespace: snapshot.view for target, snapshot in snapshots.items()}
    clusters = [cluster for view in views.values() for cluster in view.clusters.values()]
    for target, snapshot in snapshots.items():
        if any(_shares_store(snapshot, cluster) for cluster in clusters):
            raise GiveUp(f"{target} is not rotated: another cluster also reads {snapshot.asked.users_source}")
    return sorted(entries, key=lambda entry: (-entry.snapshot.asked.rotation_priority, entry.target))


def _look_at_all(live: LiveContext, targets: Collection[Target]) -> dict[Target, Snapshot]:
    views = {namespace: live.view(namespace) for namespace in {target.namespace for target in targets}}
    return {target: live.look(target, Caller.ROTATE, views[target.namespace]) for target in targets}


def _shares_store(snapshot: Snapshot, other: Cluster) -> bool:
    """Naming a path is not enough: the other's namespace must be allowed to read it."""
    url, allowed = snapshot.asked.users_source, snapshot.settings.allowed_store_paths
    if not url or other.uid == snapshot.cluster.uid or other.annotation("users-source") != url:
        return False
    return other.namespace == snapshot.cluster.namespace or is_allowed(url, allowed, other.namespace)


def _continued(
    target: Target, snapshot: Snapshot, custom_users: tuple[str, ...], runs: set[str | None]
) -> Rotation | None:
    """The rotation that this command goes on with, in place of a new one."""
    record = rotations_of(snapshot)
    if (rotation := record.current) and rotation.halts:
        ending = f"{rotation.phase}: {rotation.detail}"
        raise GiveUp(f"the rotation of {target} is {ending}. See doctor, then rotate --resume")
    left_out = set(custom_users).difference(rotation.custom_users if rotation else ())
    if record.open and left_out:
        raise GiveUp(f"{target} has a rotation under way that leaves out {min(left_out)}; let it end first")
    if rules.waits_for_store(snapshot) or (record.open and not record.open.generates):
        raise GiveUp(f"{target} is taking new passwords from its store; run this again once that has ended")
    if rotation is None or left_out:
        return None
    return rotation if rotation.is_open or _was_done_in(runs, snapshot, rotation) else None


def _check_may_request(
    target: Target, snapshot: Snapshot, custom_users: tuple[str, ...], *, by_functions: bool
) -> None:
    # Only the installation knows which stores it may write. It drops a request that it must refuse.
    why_refused = rules.why_never if by_functions else rules.why_refused
    wanted = Rotation(id="", by="command", requested_at=snapshot.now, custom_users=custom_users)
    if reason := why_refused(snapshot, wanted):
        raise GiveUp(f"{target} is not rotated: {reason}")
    # It raises where backups may not be listed, which a cluster that is not ready would show only later.
    rules.busy_until(snapshot)


def request(live: LiveContext, entries: Sequence[Entry], custom_users: tuple[str, ...]) -> None:
    joined = (entry.rotation.run for entry in entries if entry.rotation and entry.rotation.by == "command")
    run = next(joined, datetime.now(UTC).isoformat(timespec="milliseconds"))
    for entry in entries:
        if entry.rotation is None:
            session = Session(live, entry.target, Caller.ROTATE)
            session.make(partial(by_hand.request, custom_users=custom_users, run=run))


class Run:
    """Follows the requested rotations, and makes the steps that no function makes."""

    def __init__(self, live: LiveContext, entries: Sequence[Entry], say: Callable[[Target, str], None]) -> None:
        self._live, self._entries, self._say = live, entries, say
        self._said: dict[Target, str] = {}
        self._brake = Brake()
        self.phases = {entry.target: Phase.REQUESTED for entry in entries}

    @property
    def given_up(self) -> list[Target]:
        return [target for target, phase in self.phases.items() if phase in _GIVEN_UP]

    @property
    def is_over(self) -> bool:
        """After one has failed, those that are written are still seen through."""
        if self.given_up:
            return Phase.WRITTEN not in self.phases.values()
        return all(phase in SETTLED for phase in self.phases.values())

    def advance(self) -> None:
        """One look at each cluster, and every step that can be made now."""
        left = [entry for entry in self._entries if self.phases[entry.target] not in SETTLED]
        snapshots = _look_at_all(self._live, [entry.target for entry in left])
        self.phases |= {target: _rotation(snapshot).phase for target, snapshot in snapshots.items()}
        for entry in left:
            session, snapshot = Session(self._live, entry.target, Caller.ROTATE), snapshots[entry.target]
            if not has_rotations(snapshot):
                # A run was cut off before it could copy the record to the cluster, and no check looks without that.
                session.make(by_hand.show)
            if entry.by_functions:
                self._make_restarts(session, _rotation(snapshot))
                of_steps = [finding for check in _CHECKS for finding in snapshot.recorded_findings(check)]
                self._tell(
                    snapshot, [*snapshot.recorded_findings(proof.CHECK_ID), *rules.failed_writes(snapshot), *of_steps]
                )
            elif self._may_go(snapshot, snapshots.values()):
                driver = Driver(session.probe, lambda prober: prober.decide_all(only_checks(*_CHECKS)), self._step)
                snapshots[entry.target], _ = driver.settle()

    def _may_go(self, snapshot: Snapshot, run: Iterable[Snapshot]) -> bool:
        rotation = _rotation(snapshot)
        if rotation.is_open and rotation.begun_at:
            return True
        behind = behind_in_run(snapshot, rotation, run) if rotation.is_open else None
        if rotation.is_open and not (behind or self.given_up):
            return True
        self._tell(snapshot, [behind] if behind else [])
        return False

    def _make_restarts(self, session: Session, rotation: Rotation) -> None:
        """The functions may lack the right."""
        if rotation.phase == Phase.WRITTEN:
            snapshot, decision = session.deciding(proof.CHECK_ID).settle()
            self._restart(snapshot, decision.actions)
        elif rotation.completed_at:
            snapshot, restart = session.asking(proof.sidecars_left_behind).settle()
            self._restart(snapshot, [restart] if restart and not snapshot.refusal(restart) else [])

    def _step(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        actions = total(decisions).actions
        findings = [finding for decision in reversed(decisions.values()) for finding in decision.findings]
        self._restart(snapshot, actions)
        if action := next((action for action in actions if not isinstance(action, Nudge)), None):
            self._tell(snapshot, [])
            self._apply(snapshot, action)
            return True
        if fault := next((finding for finding in findings if finding.code in FAILURES), None):
            raise GiveUp(f"{_target(snapshot)}: {fault.message}")
        self._tell(snapshot, findings)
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
                    self._say(_target(snapshot), action.describe())
                except (Failure, Unreachable) as error:
                    self._say(_target(snapshot), f"could not {action.describe()}: {error}")

    def _tell(self, snapshot: Snapshot, findings: Sequence[Finding]) -> None:
        target, rotation = _target(snapshot), _rotation(snapshot)
        self.phases[target], line = rotation.phase, str(rotation.phase)
        if not rotation.is_open and rotation.detail:
            line += f": {rotation.detail}"
        elif rotation.is_open and findings:
            line += f". {findings[0].message}"
        if not self._said.get(target, "").startswith(line):
            self._said[target] = line
            self._say(target, line)


def _target(snapshot: Snapshot) -> Target:
    return Target(snapshot.cluster.namespace, snapshot.cluster.name)


def _rotation(snapshot: Snapshot) -> Rotation:
    if (rotation := rotations_of(snapshot).current) is None:
        raise GiveUp(f"the record of {snapshot.cluster.name}'s rotation is gone")
    return rotation


def select(live: LiveContext, namespaces: Sequence[str], names: Collection[str], selector: str) -> list[Target]:
    listings = (live.kube.each(CLUSTER, scope, metadata_only=True, labelSelector=selector) for scope in namespaces)
    clusters = (Cluster(obj) for listing in listings for obj in listing)
    found = [Target(cluster.namespace, cluster.name) for cluster in clusters if not names or cluster.name in names]
    for name in names:
        if (count := sum(target.name == name for target in found)) != 1:
            fault = f"more than one namespace has a cluster {name}; choose one with -n"
            raise GiveUp(fault if count else f"there is no {CLUSTER.name} {name}")
    if not found:
        raise GiveUp("no cluster has those labels")
    return found
