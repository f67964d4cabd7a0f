"""Finds clusters, and changes their rotation records for a person or for Secrets Manager."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from psmdb_reconciler.model.errors import GiveUp, Reread
from psmdb_reconciler.model.snapshot import Caller, NamespaceView, Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.objects import CLUSTER, name_of
from psmdb_reconciler.rotation.actions import KeepRotations, keep
from psmdb_reconciler.rotation.record import RotationValues, may_be_in_store, returned_passwords, rotations_of
from psmdb_reconciler.rotation.steps import dropped

_TRIES = 5


class Target(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def select(live: LiveContext, namespaces: Sequence[str], names: Collection[str], selector: str) -> list[Target]:
    found = [
        Target(namespace, name_of(obj))
        for namespace in namespaces
        for obj in live.kube.each(CLUSTER, namespace, metadata_only=True, labelSelector=selector)
        if not names or name_of(obj) in names
    ]
    for name in names:
        if (count := sum(each.name == name for each in found)) != 1:
            fault = f"more than one namespace has a cluster {name}; choose one with -n"
            raise GiveUp(fault if count else f"there is no {CLUSTER.name} {name}")
    if not found:
        raise GiveUp("no cluster has those labels")
    return found


def look(live: LiveContext, target: Target, view: NamespaceView | None = None) -> Snapshot:
    return replace(live.to_repair(*target, view), caller=Caller.ROTATE)


def change_record(live: LiveContext, target: Target, change: Callable[[Snapshot], KeepRotations | None]) -> bool:
    """Returns whether there was anything to change."""
    for tries_left in reversed(range(_TRIES)):
        snapshot = look(live, target)
        if (action := change(snapshot)) is None:
            return False
        try:
            live.executor.apply(snapshot, action)
            break
        except Reread:
            if not tries_left:
                raise
    return True


def resumption(snapshot: Snapshot) -> KeepRotations | None:
    """Ends whatever hold this cluster has on rotations, its own or the others'."""
    record, now = rotations_of(snapshot), snapshot.now
    resumed = record
    if record.kept_were_completed and returned_passwords(snapshot):
        resumed = resumed.reverted(now, "old passwords were put back")
    resumed = resumed.but(reverted_at=None, reverts=None)
    if (rotation := record.current) and rotation.can_be_resumed(now):
        if rotation.halts or rotation.written_at:
            resumed = resumed.with_current(resumed_at=now)
        elif not (rotation.begun_at and RotationValues.of(snapshot).have_landed(snapshot)):
            resumed = resumed.with_current(yielded_at=now, begun_at=None)
    return keep(snapshot, resumed, "RotationResumed", "a person let the others go on") if resumed != record else None


def cancellation(snapshot: Snapshot) -> KeepRotations | None:
    record = rotations_of(snapshot)
    if (rotation := record.open) is None:
        return None
    if rotation.written_at or may_be_in_store(snapshot, rotation):
        raise GiveUp("its passwords may be written already; let it finish, or use recover --undo-rotation")
    if rotation.by not in ("command", "aws"):
        raise GiveUp("its annotation or its store would ask again")
    return dropped(snapshot, record, "a person cancelled it")
