"""Whose turn it is to rotate. A Lease names the holders; their own records say how each is doing."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from psmdb_reconciler.model.findings import Code, Finding, info, warning
from psmdb_reconciler.model.probes import Request
from psmdb_reconciler.model.proofs import Record, Time
from psmdb_reconciler.model.rotation import Phase, Rotation
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj, text

LEASE_NAME = "psmdb-reconciler-rotations"
# A holder that has not begun loses its turn after the first. It may begin only within the second.
_UNUSED_FOR = timedelta(minutes=2)
_BEGIN_WITHIN = timedelta(minutes=1)
_UNSEEN_FOR = timedelta(hours=1)
# One apply reaches its clusters one by one, and the canary may be the last.
_GATHERING = timedelta(seconds=15)
# A change in a store shows only at a sweep, and the slowest comes every five minutes.
_STORE_GATHERING = timedelta(minutes=6)


class Holder(Record):
    namespace: str
    name: str
    uid: str
    rotation: str
    since: Time
    failed: Literal[True] | None = None
    """So that a failure still halts the others when its namespace can no longer be read."""


class Holders(Record):
    v: Literal[1] = 1
    holders: tuple[Holder, ...] = ()


class Seen(NamedTuple):
    holder: Holder
    rotation: Rotation | None = None
    """None where the cluster is gone, or has gone on to another rotation."""
    operator_state: str = ""
    unseen: bool = False
    """Its namespace cannot be read, or nothing drives it any more."""

    @property
    def ref(self) -> str:
        return f"{self.holder.namespace}/{self.holder.name}"

    @property
    def halts(self) -> bool:
        return self.rotation.halts if self.rotation else bool(self.unseen and self.holder.failed)

    def counts(self, now: datetime) -> bool:
        held_for = now - self.holder.since
        if self.halts or self.unseen:
            return self.halts or held_for < _UNSEEN_FOR
        if self.rotation is None or not self.rotation.is_open:
            return False
        return self.rotation.phase != Phase.REQUESTED or held_for < _UNUSED_FOR


@dataclass(frozen=True)
class Turns:
    lease: Obj | None
    seen: tuple[Seen, ...]

    @property
    def version(self) -> str:
        return text(self.lease, "metadata", "resourceVersion")

    def own(self, snapshot: Snapshot) -> Holder | None:
        return next((each.holder for each in self.seen if each.holder.uid == snapshot.cluster.uid), None)

    def others(self, snapshot: Snapshot) -> list[Seen]:
        return [each for each in self.seen if each.holder.uid != snapshot.cluster.uid and each.counts(snapshot.now)]

    def is_held(self, snapshot: Snapshot, rotation: Rotation) -> bool:
        own = self.own(snapshot)
        if own is None or own.rotation != rotation.id:
            return False
        return rotation.begun_at is not None or snapshot.now - own.since < _BEGIN_WITHIN


class Peer(NamedTuple):
    """Another cluster of the installation, by its metadata."""

    namespace: str
    name: str
    uid: str
    priority: int
    source: str
    pending: bool
    halts: bool
    queued: bool
    requested_at: datetime | None

    @property
    def ref(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class ReadTurns(Request[Turns]):
    pass


@dataclass(frozen=True)
class ReadPeers(Request[tuple[Peer, ...]]):
    """A recent listing will do, if it is no older than this version of the Lease and this time."""

    lease_version: str
    not_before: datetime


def needs_turn(snapshot: Snapshot, rotation: Rotation) -> bool:
    """With nothing installed, the rotate command keeps the order itself."""
    return not snapshot.repair and (rotation.by != "store" or snapshot.settings.max_rotations is not None)


def gathered_at(rotation: Rotation) -> datetime:
    """The command asks in the order of priority, and Secrets Manager for one cluster."""
    return rotation.requested_at + (timedelta(0) if rotation.by in ("command", "aws") else _GATHERING)


def queued(snapshot: Snapshot, reason: str) -> Finding:
    return info(Code.RotationQueued, snapshot.cluster.ref, f"The rotation waits for {reason}.", "Wait.")


def _halted(snapshot: Snapshot, namespace: str, name: str) -> Finding:
    message = f"No rotation begins, because that of {namespace}/{name} failed."
    command = snapshot.command("psmdb-reconciler", "rotate", name, "--resume", "-n", namespace)
    return warning(Code.RotationsHalted, snapshot.cluster.ref, message, "Once you know why:", command)


def behind_holders(snapshot: Snapshot, turns: Turns) -> Finding | None:
    others = turns.others(snapshot)
    if failed := next((each.holder for each in others if each.halts), None):
        return _halted(snapshot, failed.namespace, failed.name)
    if len(others) >= (snapshot.settings.max_rotations or 1):
        return queued(snapshot, "its turn")
    if troubled := next((each for each in others if each.operator_state == "error"), None):
        return queued(snapshot, f"{troubled.ref}, which is rotating and in error")
    return None


def behind_peers(snapshot: Snapshot, rotation: Rotation, peers: tuple[Peer, ...]) -> Finding | None:
    others = [each for each in peers if each.uid != snapshot.cluster.uid]
    if failed := next((each for each in others if each.halts), None):
        return _halted(snapshot, failed.namespace, failed.name)
    canaries = [each for each in others if each.priority > snapshot.asked.rotation_priority]
    if first := next((each for each in canaries if each.pending), None):
        return queued(snapshot, f"{first.ref}, which has a higher priority")
    if rotation.by == "store" and snapshot.now < rotation.requested_at + _STORE_GATHERING:
        lately = rotation.requested_at - _STORE_GATHERING
        if first := next((each for each in canaries if each.source and (each.requested_at or lately) <= lately), None):
            return queued(snapshot, f"up to six minutes, in case the store has a change for {first.ref} too")
    return None


def next_in_line(peers: tuple[Peer, ...], count: int) -> tuple[Peer, ...]:
    waiting = (each for each in peers if each.queued and each.pending)
    return tuple(sorted(waiting, key=lambda each: (-each.priority, str(each.requested_at)))[:count])
