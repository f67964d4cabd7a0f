"""A person's rotation of some clusters. Its progress is in their records, so a second run goes on from there."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from psmdb_reconciler.model.actions import Nudge, Repair
from psmdb_reconciler.model.checks import Check, Function
from psmdb_reconciler.model.errors import GiveUp, Reread, Retry, Unreachable
from psmdb_reconciler.model.findings import Code, Finding
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import EXECUTOR
from psmdb_reconciler.model.stores import is_allowed
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.rotation_records import Target, change_record, look
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.rotation import rules
from psmdb_reconciler.rotation.actions import KeepRotations, keep
from psmdb_reconciler.rotation.proof import prove_rotation, sidecars_left_behind
from psmdb_reconciler.rotation.record import (
    Phase,
    Rotation,
    RotationValues,
    returned_passwords,
    rotations_of,
    waits_for_store,
)
from psmdb_reconciler.rotation.requests import copy_record_to_cluster, correct_future_times, rotation_reverted
from psmdb_reconciler.rotation.steps import advance_rotation

_STEPS = Function(
    "secret-wait",
    (
        Check("rotation_not_shown", copy_record_to_cluster),
        Check("rotation_misdated", correct_future_times),
        Check("rotation_reverted", rotation_reverted),
        Check("rotation_unfinished", advance_rotation),
    ),
)
_PROOF = Function("restore-guard", (Check("rotation_unproven", prove_rotation),))
_LEFT_BEHIND = Function("restore-guard", (Check("sidecars_left_behind", sidecars_left_behind),))
SETTLED = (Phase.PROVEN, Phase.UNVERIFIED, Phase.RESUMED)
_REMEMBERED_FOR = timedelta(days=1)


class Entry(NamedTuple):
    target: Target
    priority: int
    source: str
    by_functions: bool
    """Whether the installed functions make it, in the installation's turns."""
    rotation: Rotation | None
    """None where it is yet to be requested."""
    waits_until: str
    supplier: str
    last_proven: datetime | None


def _reported(snapshot: Snapshot) -> KeepRotations | None:
    record = rotations_of(snapshot)
    done = record.current and record.current.unreported and not record.open
    return keep(snapshot, record.with_current(unreported=None), "", "the command has ended") if done else None


def _unfinished_runs(snapshots: Iterable[Snapshot]) -> set[str | None]:
    """Once nothing of a run is left to do, the same command asks for new passwords again."""
    still_open = (rotations_of(snapshot).open for snapshot in snapshots)
    return {rotation.run for rotation in still_open if rotation and rotation.by == "command"}


def _was_done_in(runs: set[str | None], snapshot: Snapshot, rotation: Rotation) -> bool:
    ended = rotation.completed_at or rotation.resumed_at
    lately = rotation.unreported and ended and snapshot.now - ended < _REMEMBERED_FOR
    stands = (
        not rotation.undone_at
        and RotationValues.of(snapshot).have_landed(snapshot)
        and not returned_passwords(snapshot)
    )
    return rotation.run in runs and bool(lately and rotation.written_at and stands)


@dataclass
class Rotator:
    live: LiveContext
    custom_users: tuple[str, ...]
    alone: bool
    say: Callable[[Target, str], None]
    _said: dict[Target, str] = field(default_factory=dict)

    def plan(self, targets: Sequence[Target]) -> list[Entry]:
        """Raises GiveUp unless every cluster can be rotated."""
        views = {namespace: self.live.view(namespace) for namespace in {each.namespace for each in targets}}
        snapshots = {each: look(self.live, each, views[each.namespace]) for each in targets}
        runs = _unfinished_runs(snapshots.values())
        entries = [self._entry(target, snapshot, runs) for target, snapshot in snapshots.items()]
        clusters = [cluster for view in views.values() for cluster in view.clusters.values()]
        for target, snapshot in snapshots.items():
            if any(self._shares_store(snapshot, cluster) for cluster in clusters):
                raise GiveUp(f"{target} is not rotated: another cluster also reads {snapshot.asked.users_source}")
        return sorted(entries, key=lambda each: (-each.priority, each.target))

    def _shares_store(self, snapshot: Snapshot, other: Cluster) -> bool:
        """Naming a path is not enough: the other's namespace must be allowed to read it."""
        url, allowed = snapshot.asked.users_source, self.live.settings.allowed_store_paths
        if not url or other.uid == snapshot.cluster.uid or other.annotation("users-source") != url:
            return False
        return other.namespace == snapshot.cluster.namespace or is_allowed(url, allowed, other.namespace)

    def _entry(self, target: Target, snapshot: Snapshot, runs: set[str | None]) -> Entry:
        record, by_functions = (
            rotations_of(snapshot),
            not self.alone and snapshot.recorded.get("secret-wait") is not None,
        )
        rotation = record.current
        if rotation and rotation.halts:
            raise GiveUp(
                f"the rotation of {target} is {rotation.phase}: {rotation.detail}. See doctor, then rotate --resume"
            )
        if record.open and (left_out := set(self.custom_users) - set(record.open.custom_users)):
            raise GiveUp(f"{target} has a rotation under way that leaves out {min(left_out)}; let it end first")
        if waits_for_store(snapshot) or (record.open and not record.open.generates):
            raise GiveUp(f"{target} is taking new passwords from its store; run this again once that has ended")
        covers = rotation is not None and set(self.custom_users) <= set(rotation.custom_users)
        if not (rotation and covers and (rotation.is_open or _was_done_in(runs, snapshot, rotation))):
            rotation = None
            # Only the installation knows which stores it may write. It drops a request that it must refuse.
            why_refused = rules.why_never if by_functions else rules.why_refused
            wanted = Rotation(id="", by="command", requested_at=snapshot.now, custom_users=self.custom_users)
            if reason := why_refused(snapshot, wanted):
                raise GiveUp(f"{target} is not rotated: {reason}")
            # It raises where backups may not be listed, which a cluster that is not ready would show only later.
            rules.busy_until(snapshot)
        return Entry(
            target,
            snapshot.asked.rotation_priority,
            snapshot.asked.users_source or f"Secret {snapshot.cluster.users_secret}",
            by_functions,
            rotation,
            "" if rotation and rotation.written_at else rules.unsafe_until(snapshot),
            rules.supplier_of_passwords(snapshot),
            record.proven_at,
        )

    def request(self, entries: Sequence[Entry]) -> None:
        joined = (entry.rotation.run for entry in entries if entry.rotation and entry.rotation.by == "command")
        run = next(joined, datetime.now(UTC).isoformat(timespec="milliseconds"))

        def requested(snapshot: Snapshot) -> KeepRotations | None:
            record = rotations_of(snapshot)
            if record.halts or (record.open and not record.open.generates):
                raise GiveUp(f"{snapshot.cluster.name} changed after the plan was made; run rotate again")
            wanted = record.with_request(
                "command", snapshot.now, custom_users=self.custom_users, run=run, unreported=True
            )
            return None if record.open else keep(snapshot, wanted, "RotationRequested", "a person ran rotate")

        for entry in entries:
            if entry.rotation is None:
                change_record(self.live, entry.target, requested)

    def end(self, entries: Sequence[Entry]) -> None:
        """From now on, the same command means a new rotation."""
        for entry in entries:
            change_record(self.live, entry.target, _reported)

    def advance(self, entries: Sequence[Entry]) -> dict[Target, Rotation]:
        """One look at each cluster, and every step that can be made now. Returns how each stands."""
        views = {namespace: self.live.view(namespace) for namespace in {each.target.namespace for each in entries}}
        snapshots = {each.target: look(self.live, each.target, views[each.target.namespace]) for each in entries}
        standing = {target: _rotation(each) for target, each in snapshots.items()}
        for entry in entries:
            target, rotation = entry.target, standing[entry.target]
            snapshot, findings = snapshots[target], []
            if entry.by_functions:
                findings = list(_recorded(snapshot))
                if rotation.phase == Phase.WRITTEN:
                    self._make_restarts(target, snapshot, _PROOF)
                elif rotation.completed_at:
                    self._make_restarts(target, snapshot, _LEFT_BEHIND)
            elif rotation.is_open and (rotation.begun_at or self._has_turn(entry, entries, standing)):
                while (found := self._step(target, snapshot)) is None:
                    snapshot = look(self.live, target)
                    standing[target] = rotation = _rotation(snapshot)
                    self._tell(target, rotation, [])
                findings = found
            self._tell(target, rotation, findings)
        return standing

    def _has_turn(self, entry: Entry, entries: Sequence[Entry], standing: dict[Target, Rotation]) -> bool:
        busy = sum(each.is_open and each.begun_at is not None for each in standing.values())
        canaries = (standing[other.target] for other in entries if other.priority > entry.priority)
        behind = any(canary.phase not in SETTLED for canary in canaries)
        halted = any(rotation.halts for rotation in standing.values())
        return not (behind or halted) and busy < (self.live.settings.max_rotations or 1)

    def _make_restarts(self, target: Target, snapshot: Snapshot, function: Function) -> None:
        with self.live.prober(snapshot) as prober:
            actions = prober.decide(function).actions
        for action in actions:
            if isinstance(action, Nudge):
                self._restart(target, snapshot, action)

    def _step(self, target: Target, snapshot: Snapshot) -> list[Finding] | None:
        """None where it wrote, or another did."""
        with self.live.prober(snapshot) as prober:
            decisions = [prober.decide(function) for function in (_STEPS, _PROOF)]
        for action in (action for decision in decisions for action in decision.actions):
            if isinstance(action, Nudge):
                self._restart(target, snapshot, action)
            else:
                self._apply(target, snapshot, action)
                return None
        findings = [finding for decision in reversed(decisions) for finding in decision.findings]
        if fault := next((each for each in findings if each.code in (Code.ReadFailed, Code.InternalError)), None):
            raise GiveUp(f"{target}: {fault.message}")
        return findings

    def _apply(self, target: Target, snapshot: Snapshot, action: Repair) -> None:
        try:
            self.live.executor.repair(snapshot, _STEPS.name, action)
        except Reread:
            return
        except (GiveUp, Retry, Unreachable) as error:
            raise GiveUp(f"{target}: could not {action.describe()}: {error}. No password is lost") from None

    def _restart(self, target: Target, snapshot: Snapshot, action: Nudge) -> None:
        if self.live.executor.brake.refusal(snapshot, _PROOF.name, action):
            return
        self.live.executor.brake.count(snapshot, _PROOF.name, action)
        try:
            self.live.executor.apply(snapshot, action)
            self.say(target, action.describe())
        except (GiveUp, Retry, Unreachable) as error:
            self.say(target, f"could not {action.describe()}: {error}")

    def _tell(self, target: Target, rotation: Rotation, findings: Sequence[Finding]) -> None:
        line = str(rotation.phase)
        if not rotation.is_open and rotation.detail:
            line += f": {rotation.detail}"
        elif rotation.is_open and findings:
            line += f". {findings[0].message}"
        if not self._said.get(target, "").startswith(line):
            self._said[target] = line
            self.say(target, line)


def _rotation(snapshot: Snapshot) -> Rotation:
    if (rotation := rotations_of(snapshot).current) is None:
        raise GiveUp(f"the record of {snapshot.cluster.name}'s rotation is gone")
    return rotation


def _recorded(snapshot: Snapshot) -> Iterator[Finding]:
    for function in (_PROOF, _STEPS):
        if state := snapshot.recorded.get(function.name):
            checks = (EXECUTOR, *(check.id for check in function.checks))
            yield from (finding for check in checks for finding in state.findings_of(check))
