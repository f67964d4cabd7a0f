"""Which rotations one rotate command asks for, and which it only goes on with."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from ..model.errors import GiveUp
from ..model.snapshot import Caller, Snapshot
from ..model.stores import is_allowed
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER
from ..rotation import by_hand, pair_requests, pair_rules, rules
from ..rotation.record import Rotation, returned_passwords, rotations_of
from ..rotation.values import values_of
from .live import LiveContext, Session, Target
from .misspellings import no_such_cluster

_REMEMBERED_FOR = timedelta(days=1)


class Subject(NamedTuple):
    """What is rotated: a cluster's system users, or one of its applications."""

    target: Target
    application: str = ""

    def __str__(self) -> str:
        return f"{self.target} {self.application}".strip()


class Entry(NamedTuple):
    subject: Subject
    snapshot: Snapshot
    """As it was when the plan was made."""
    rotation: Rotation | None
    """None where it is yet to be requested."""
    by_functions: bool
    """Whether the installed functions make it, in the installation's turns."""

    @property
    def is_done(self) -> bool:
        return self.rotation is not None and not self.rotation.is_unfinished


def _unfinished_runs(snapshots: Iterable[Snapshot]) -> set[str | None]:
    """Once nothing of a run is left to do, the same command asks for new passwords again."""
    rotations = (rotation for snapshot in snapshots for rotation in rotations_of(snapshot).all)
    return {rotation.run for rotation in rotations if rotation.is_unfinished and rotation.by == "command"}


def _was_done_in(runs: set[str | None], snapshot: Snapshot, rotation: Rotation) -> bool:
    ended = rotation.completed_at or rotation.resumed_at
    lately = rotation.unreported and ended and snapshot.now - ended < _REMEMBERED_FOR
    if rotation.application:
        in_place = not pair_requests.returned_users(snapshot, rotation.application)
    else:
        in_place = values_of(snapshot).have_landed(snapshot) and not returned_passwords(snapshot)
    stands = in_place and not rotation.undone_at
    return rotation.run in runs and bool(lately and rotation.written_at and stands)


def plan(
    live: LiveContext,
    targets: Sequence[Target],
    custom_users: tuple[str, ...],
    applications: tuple[str, ...],
    *,
    alone: bool,
) -> list[Entry]:
    """Raises GiveUp unless all can be rotated. With `applications`, the system users are left as they are."""
    snapshots = look_at_all(live, targets)
    runs = _unfinished_runs(snapshots.values())
    entries = []
    for target, snapshot in snapshots.items():
        by_functions = not alone and rules.has_functions(snapshot)
        _check_not_halted(target, snapshot)
        for subject in [Subject(target, name) for name in applications or [""]]:
            rotation = _continued(subject, snapshot, custom_users, runs)
            if rotation is None:
                _check_may_request(subject, snapshot, custom_users, by_functions=by_functions)
            entries.append(Entry(subject, snapshot, rotation, by_functions=by_functions))
    if not applications:
        _check_no_store_is_shared(snapshots)
    return sorted(entries, key=lambda entry: (-entry.snapshot.asked.rotation_priority, entry.subject))


def look_at_all(live: LiveContext, targets: Collection[Target]) -> dict[Target, Snapshot]:
    views = {namespace: live.view(namespace) for namespace in {target.namespace for target in targets}}
    return {target: live.look(target, Caller.ROTATE, views[target.namespace]) for target in dict.fromkeys(targets)}


def _check_not_halted(target: Target, snapshot: Snapshot) -> None:
    for rotation in rotations_of(snapshot).all:
        if rotation.halts:
            subject, ending = Subject(target, rotation.application), f"{rotation.phase}: {rotation.detail}"
            raise GiveUp(f"the rotation of {subject} is {ending}. See doctor, then rotate --resume")


def _check_no_store_is_shared(snapshots: dict[Target, Snapshot]) -> None:
    views = {target.namespace: snapshot.view for target, snapshot in snapshots.items()}
    clusters = [cluster for view in views.values() for cluster in view.clusters.values()]
    for target, snapshot in snapshots.items():
        if any(_shares_store(snapshot, cluster) for cluster in clusters):
            raise GiveUp(f"{target} is not rotated: another cluster also reads {snapshot.asked.users_source}")


def _shares_store(snapshot: Snapshot, other: Cluster) -> bool:
    """Naming a path is not enough: the other's namespace must be allowed to read it."""
    url, allowed = snapshot.asked.users_source, snapshot.settings.allowed_store_paths
    if not url or other.uid == snapshot.cluster.uid or other.annotation("users-source") != url:
        return False
    return other.namespace == snapshot.cluster.namespace or is_allowed(url, allowed, other.namespace)


def _continued(
    subject: Subject, snapshot: Snapshot, custom_users: tuple[str, ...], runs: set[str | None]
) -> Rotation | None:
    """The rotation that this command goes on with, in place of a new one."""
    record = rotations_of(snapshot)
    rotation = record.of(subject.application)
    left_out = set(custom_users).difference(rotation.custom_users if rotation else ())
    if record.open and left_out:
        raise GiveUp(f"{subject} has a rotation under way that leaves out {min(left_out)}; let it end first")
    takes_from_store = rules.waits_for_store(snapshot) or (record.open and not record.open.generates)
    if takes_from_store and not subject.application:
        raise GiveUp(f"{subject} is taking new passwords from its store; run this again once that has ended")
    if rotation is None or left_out:
        return None
    if rotation.returning:
        raise GiveUp(f"{subject} is being switched back; run recover --undo-rotation again first")
    return rotation if rotation.is_unfinished or _was_done_in(runs, snapshot, rotation) else None


def _check_may_request(
    subject: Subject, snapshot: Snapshot, custom_users: tuple[str, ...], *, by_functions: bool
) -> None:
    # Only the installation knows its stores and its probes. It drops a request that it must refuse.
    if subject.application:
        reason = (pair_rules.why_never if by_functions else pair_rules.why_refused)(snapshot, subject.application)
    else:
        wanted = Rotation(id="", by="command", requested_at=snapshot.now, custom_users=custom_users)
        reason = (rules.why_never if by_functions else rules.why_refused)(snapshot, wanted)
    if reason:
        raise GiveUp(f"{subject} is not rotated: {reason}")
    # It raises where backups may not be listed, which a cluster that is not ready would show only later.
    rules.busy_until(snapshot)


def request(live: LiveContext, entries: Sequence[Entry], custom_users: tuple[str, ...]) -> None:
    joined = (entry.rotation.run for entry in entries if entry.rotation and entry.rotation.by == "command")
    run = next(joined, datetime.now(UTC).isoformat(timespec="milliseconds"))
    for (target, application), _, rotation, _ in entries:
        session = Session(live, target, Caller.ROTATE)
        if rotation is None and application:
            session.make(partial(pair_requests.by_command, name=application, run=run))
        elif rotation is None:
            session.make(partial(by_hand.request, custom_users=custom_users, run=run))


def select(
    live: LiveContext, namespaces: Sequence[str], names: Collection[str], selector: str, scope: str
) -> list[Target]:
    """`scope` names the namespaces in words."""
    listings = (live.kube.each(CLUSTER, each, metadata_only=True, labelSelector=selector) for each in namespaces)
    clusters = (Cluster(obj) for listing in listings for obj in listing)
    found = [Target(cluster.namespace, cluster.name) for cluster in clusters if not names or cluster.name in names]
    for name in names:
        if (count := sum(target.name == name for target in found)) != 1:
            fault = f"more than one namespace has a cluster {name}; choose one with -n"
            raise GiveUp(fault if count else no_such_cluster(live, name, namespaces, scope))
    if not found:
        raise GiveUp(f"no cluster has those labels in {scope}")
    return found
