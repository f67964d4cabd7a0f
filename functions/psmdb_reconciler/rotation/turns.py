"""Whose turn it is to rotate. A Lease names the holders; their own records say how each is doing.

A tenant can write its own record, so every turn also ends by the time that the Lease has for it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from ..model.annotations import Annotations
from ..model.findings import Code, Finding, info, warning
from ..model.probes import Request
from ..model.proofs import CLOCK_SKEW, Record, Time
from ..model.settings import Settings
from ..model.snapshot import Snapshot
from ..model.state import read_state
from ..model.stores import is_allowed
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, LEASE, NAMESPACE
from ..psmdb.objects import PREFIX, Obj, is_name, text, timestamp
from .phases import Phase
from .record import Rotation, Rotations, may_have_rotations, rotations_of

LEASE_NAME = "psmdb-reconciler-rotations"
# A holder may use its turn only within the first of each pair, well before the others take it for lapsed.
_BEGIN_WITHIN, _UNUSED_FOR = timedelta(minutes=1), timedelta(minutes=2)
_WRITE_WITHIN, _UNWRITTEN_FOR = timedelta(minutes=13), timedelta(minutes=15)
_UNJUDGED_FOR = timedelta(minutes=30)
# After a downtime every turn looks overstayed, and its holder must first have the chance to be judged.
_GRACE = timedelta(minutes=15)
_UNSEEN_FOR = timedelta(hours=1)
# A holder whose writes keep failing would otherwise take the next turn, too.
_STAND_BACK_FOR = timedelta(minutes=10)
_FOREIGN_CANARY_FOR = timedelta(hours=12)
# One apply reaches its clusters one by one, and the canary may be the last.
_GATHERING = timedelta(seconds=15)
# A change in a store shows only at a sweep, and the slowest comes every five minutes.
_STORE_GATHERING = timedelta(minutes=6)
HOLDERS_KEY = PREFIX + "holders"
_QUEUED = (Code.RotationQueued.name, Code.RotationsHalted.name)


def group_of(snapshot: Snapshot) -> str:
    """Namespaces without the label are one group."""
    if not (label := snapshot.settings.rotation_group_label):
        return ""
    return text(snapshot.source.get(NAMESPACE, snapshot.cluster.namespace), "metadata", "labels", label)


class Holder(Record):
    namespace: str
    name: str
    uid: str
    rotation: str
    since: Time
    failed: Literal[True] | None = None
    """So that a failure still halts the others when its namespace can no longer be read."""
    group: str | None = None
    """For then, too."""
    overstayed_at: Time | None = None
    """When a cluster that waits first saw that nothing had judged this rotation in time."""

    @classmethod
    def of(cls, cluster: Cluster, rotation: Rotation, since: datetime) -> "Holder":
        return cls(namespace=cluster.namespace, name=cluster.name, uid=cluster.uid, rotation=rotation.id, since=since)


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
    group: str | None = None
    """None where it is not known, which counts as every group."""

    @property
    def ref(self) -> str:
        return f"{self.holder.namespace}/{self.holder.name}"

    @property
    def halts(self) -> bool:
        return self.rotation.halts_others if self.rotation else bool(self.unseen and self.holder.failed)

    def ends_at(self, now: datetime) -> datetime | None:
        """The latest end of this turn. None where it has ended by the holder's own record."""
        rotation, since = self.rotation, self.holder.since
        if since > now + CLOCK_SKEW or (rotation and not rotation.is_open):
            return None
        if self.unseen:
            return since + _UNSEEN_FOR
        if rotation is None or (rotation.yielded_at and rotation.yielded_at >= since):
            return None
        if rotation.written_at is None:
            return since + (_UNUSED_FOR if rotation.phase == Phase.REQUESTED else _UNWRITTEN_FOR)
        if rotation.written_at > now + CLOCK_SKEW:
            return since + _UNJUDGED_FOR
        return (self.holder.overstayed_at or max(now, since + _UNJUDGED_FOR)) + _GRACE

    def counts(self, now: datetime) -> bool:
        end = self.ends_at(now)
        return self.halts or (end is not None and now < end)

    def overstays_unnoted(self, now: datetime) -> bool:
        written = self.rotation is not None and self.rotation.phase == Phase.WRITTEN and not self.unseen
        late = now >= self.holder.since + _UNJUDGED_FOR
        return written and late and self.counts(now) and self.holder.overstayed_at is None

    def stands_back_until(self, now: datetime) -> datetime | None:
        """For a holder that wrote no passwords in its turn."""
        end = self.ends_at(now)
        if end is None or self.rotation is None or self.rotation.written_at or now >= end + _STAND_BACK_FOR:
            return None
        return end + _STAND_BACK_FOR


@dataclass(frozen=True)
class Turns:
    lease: Obj | None
    seen: tuple[Seen, ...]

    @property
    def version(self) -> str:
        return text(self.lease, "metadata", "resourceVersion")

    def own(self, snapshot: Snapshot) -> Seen | None:
        return next((seen for seen in self.seen if seen.holder.uid == snapshot.cluster.uid), None)

    def others(self, snapshot: Snapshot) -> list[Seen]:
        """Those that hold a turn in this cluster's group."""
        holding = (seen for seen in self.seen if seen.holder.uid != snapshot.cluster.uid and seen.counts(snapshot.now))
        return [seen for seen in holding if seen.group in (None, group_of(snapshot))]

    def lapsed(self, now: datetime) -> set[str]:
        """The uids of those that have lately let a turn pass."""
        return {seen.holder.uid for seen in self.seen if seen.stands_back_until(now) and not seen.counts(now)}

    def others_to_keep(self, snapshot: Snapshot) -> list[Holder]:
        now, kept = snapshot.now, []
        for seen in self.seen:
            if seen.holder.uid != snapshot.cluster.uid and (seen.counts(now) or seen.stands_back_until(now)):
                noted = {"overstayed_at": now} if seen.overstays_unnoted(now) else {}
                kept.append(seen.holder.model_copy(update=noted))
        return kept

    def is_held(self, snapshot: Snapshot, rotation: Rotation) -> bool:
        own = self.own(snapshot)
        if own is None or own.holder.rotation != rotation.id:
            return False
        if rotation.yielded_at and rotation.yielded_at >= own.holder.since:
            return False
        return -CLOCK_SKEW < snapshot.now - own.holder.since < (_WRITE_WITHIN if rotation.begun_at else _BEGIN_WITHIN)


class Peer(NamedTuple):
    """Another cluster of the installation, by its metadata."""

    namespace: str
    name: str
    uid: str
    priority: int = 0
    source: str = ""
    """Empty unless its namespace may read that path."""
    pending: bool = False
    halts: bool = False
    queued: bool = False
    requested_at: datetime | None = None
    stuck: bool = False
    """It is paused or refused, or its window is invalid, so only a person can make it begin."""
    yielded: bool = False
    can_be_resumed: bool = False
    disabled: bool = False
    group: str | None = None
    """None where it is not known, which counts as every group."""

    @property
    def ref(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def obstacle(self) -> str:
        return f"{CLUSTER.name}/{self.ref}" if self.can_be_resumed else ""


def peer_of(cluster: Cluster, record: Rotations, settings: Settings, now: datetime) -> Peer | None:
    """None for a cluster that competes for no turn."""
    if cluster.terminating or not may_have_rotations(cluster):
        return None
    asked = Annotations(cluster)
    peer = Peer(cluster.namespace, cluster.name, cluster.uid, halts=record.halts_others)
    if (asked.mode or settings.default_mode) == "disabled":
        # Whoever looks into a failure may well disable that cluster, and does not mean the others to go on.
        return peer._replace(disabled=True) if peer.halts else None
    is_due = _is_due(record, asked, now)
    codes = _recorded_codes(cluster) if is_due else set()
    window_is_invalid = asked.rotation_window is None and bool(cluster.annotation("rotation-window"))
    if is_allowed(asked.users_source, settings.allowed_store_paths, cluster.namespace):
        peer = peer._replace(source=asked.users_source)
    if rotation := next((rotation for rotation in record.all if rotation.is_open), None):
        has_yielded = bool(rotation.yielded_at and not rotation.written_at)
        peer = peer._replace(yielded=has_yielded, can_be_resumed=rotation.can_be_resumed(now))
    return peer._replace(
        priority=asked.rotation_priority,
        pending=is_due,
        queued=not codes.isdisjoint(_QUEUED),
        requested_at=record.current.requested_at if record.current else None,
        stuck=Code.RotationRefused.name in codes or window_is_invalid or record.halts,
    )


def _is_due(record: Rotations, asked: Annotations, now: datetime) -> bool:
    """Its own pass may not have come yet, so the annotations count as much as the record."""
    is_open = any(rotation.is_open for rotation in record.all)
    return bool(is_open or record.wanted_by(asked, now) or (asked.rotate_every and not record.changed_at))


def _recorded_codes(cluster: Cluster) -> set[str]:
    state = read_state(cluster, "secret-wait")
    return {finding.code for finding in state.findings} if state else set()


@dataclass(frozen=True)
class ReadTurns(Request[Turns]):
    pass


@dataclass(frozen=True)
class ReadPeers(Request[tuple[Peer, ...]]):
    """A recent listing will do, if it is no older than this version of the Lease and this time."""

    lease_version: str | None = None
    not_before: datetime | None = None


def needs_turn(snapshot: Snapshot) -> bool:
    """The rotate command takes no Lease; see `behind_in_run`."""
    return not snapshot.caller.repairs


def gathered_at(rotation: Rotation) -> datetime:
    """Only annotations arrive together with the priorities that order them."""
    return rotation.requested_at + (_GATHERING if rotation.by in ("annotation", "age") else timedelta(0))


def queued(snapshot: Snapshot, reason: str, obstacle: str = "") -> Finding:
    finding = info(Code.RotationQueued, obstacle or snapshot.cluster.ref, f"The rotation waits for {reason}.", "Wait.")
    return with_way_out(snapshot, finding)


def _halted(snapshot: Snapshot, failed: str, obstacle: str) -> Finding:
    message = f"No rotation begins, because that of {failed} failed or was undone."
    return with_way_out(snapshot, warning(Code.RotationsHalted, obstacle, message))


def _halted_by(snapshot: Snapshot, peer: Peer) -> Finding:
    if not peer.disabled:
        return _halted(snapshot, peer.ref, f"{CLUSTER.name}/{peer.ref}")
    finding = _halted(snapshot, peer.ref, snapshot.cluster.ref)
    return replace(finding, message=f"{finding.message} Take it out of mode disabled, and run rotate --resume on it.")


def with_way_out(snapshot: Snapshot, finding: Finding) -> Finding:
    """A state keeps no commands. So where one ends a wait, the finding's object is its target: KIND/NAMESPACE/NAME."""
    advice = "Once you know why:" if finding.code == Code.RotationsHalted else "Wait, or go ahead of it:"
    match finding.object.split("/"):
        case [CLUSTER.name, namespace, name] if is_name(namespace) and is_name(name):
            command = snapshot.command("psmdb-reconciler", "rotate", name, "--resume", "-n", namespace)
        case [LEASE.name, namespace, _] if is_name(namespace):
            command = snapshot.command("kubectl", "delete", "lease", LEASE_NAME, "-n", namespace)
        case _:
            return finding
    return replace(finding, advice=advice, command=command)


def _obstacle(snapshot: Snapshot, seen: Seen) -> str:
    """Our own command writes nothing to a cluster that is unseen."""
    if seen.unseen:
        return f"{LEASE.name}/{snapshot.settings.lease_namespace}/{LEASE_NAME}"
    if seen.rotation and seen.rotation.can_be_resumed(snapshot.now):
        return f"{CLUSTER.name}/{seen.ref}"
    return ""


def behind_holders(snapshot: Snapshot, turns: Turns) -> Finding | None:
    others = turns.others(snapshot)
    if failed := next((seen for seen in others if seen.halts), None):
        return _halted(snapshot, failed.ref, _obstacle(snapshot, failed))
    if len(others) >= (snapshot.settings.max_rotations or 1):
        longest = min(others, key=lambda seen: seen.holder.since)
        reason = f"its turn, which {longest.ref} has had since {timestamp(longest.holder.since)}"
        return queued(snapshot, reason, _obstacle(snapshot, longest))
    if troubled := next((seen for seen in others if seen.operator_state == "error"), None):
        return queued(snapshot, f"{troubled.ref}, which is rotating and in error", _obstacle(snapshot, troubled))
    return None


def in_group(snapshot: Snapshot, peers: tuple[Peer, ...]) -> list[Peer]:
    group = group_of(snapshot)
    return [peer for peer in peers if peer.uid != snapshot.cluster.uid and peer.group in (None, group)]


def behind_peers(snapshot: Snapshot, rotation: Rotation, turns: Turns, peers: tuple[Peer, ...]) -> Finding | None:
    others, lapsed = in_group(snapshot, peers), turns.lapsed(snapshot.now)
    if failed := next((peer for peer in others if peer.halts), None):
        return _halted_by(snapshot, failed)
    canaries = [peer for peer in others if peer.priority > snapshot.asked.rotation_priority and not peer.yielded]
    return (
        _behind_due_canaries(snapshot, rotation, [peer for peer in canaries if peer.pending], lapsed)
        or _behind_stores_of_canaries(snapshot, rotation, canaries)
        or _standing_back(snapshot, rotation, turns, [peer for peer in others if peer.uid not in lapsed])
    )


def behind_in_run(snapshot: Snapshot, rotation: Rotation, run: Iterable[Snapshot]) -> Finding | None:
    """The same rules for the clusters of one rotate command, where each that has begun holds a turn."""
    holders, peers = list[Seen](), []
    for other in run:
        cluster, record = other.cluster, rotations_of(other)
        peers.append(peer_of(cluster, record, snapshot.settings, snapshot.now))
        begun = ((one, one.begun_at) for one in record.all if one.is_open and one.begun_at)
        holders += (Seen(Holder.of(cluster, one, since), one, cluster.state) for one, since in begun)
    turns = Turns(None, tuple(holders))
    return behind_holders(snapshot, turns) or behind_peers(snapshot, rotation, turns, tuple(filter(None, peers)))


def _behind_due_canaries(snapshot: Snapshot, rotation: Rotation, due: list[Peer], lapsed: set[str]) -> Finding | None:
    if first := next((peer for peer in due if peer.namespace == snapshot.cluster.namespace), None):
        return queued(snapshot, f"{first.ref}, which has a higher priority", first.obstacle)
    able = [peer for peer in due if not peer.stuck and peer.uid not in lapsed]
    window = snapshot.asked.rotation_window
    limit = (window.opens_at(rotation.requested_at) if window else rotation.requested_at) + _FOREIGN_CANARY_FOR
    if able and snapshot.now < limit:
        reason = f"{able[0].ref}, which has a higher priority, until {timestamp(limit)} at the latest"
        return queued(snapshot, reason, able[0].obstacle)
    return None


def _behind_stores_of_canaries(snapshot: Snapshot, rotation: Rotation, canaries: list[Peer]) -> Finding | None:
    if rotation.by != "store" or snapshot.now >= rotation.requested_at + _STORE_GATHERING:
        return None
    lately = rotation.requested_at - _STORE_GATHERING
    for peer in canaries:
        if peer.source and not peer.stuck and (peer.requested_at or lately) <= lately:
            return queued(snapshot, f"up to six minutes, in case the store has a change for {peer.ref} too")
    return None


def _standing_back(snapshot: Snapshot, rotation: Rotation, turns: Turns, others: list[Peer]) -> Finding | None:
    own = turns.own(snapshot)
    until = own.stands_back_until(snapshot.now) if own and own.holder.rotation == rotation.id else None
    cluster, priority = snapshot.cluster, snapshot.asked.rotation_priority
    # Its followers in its own namespace would not take the turn.
    could_go = (peer for peer in others if peer.namespace != cluster.namespace or peer.priority >= priority)
    waiting = next((peer for peer in could_go if peer.queued and peer.pending), None)
    if until and waiting:
        reason = f"{waiting.ref}, until {timestamp(until)} at the latest, since it let its own turn pass"
        return queued(snapshot, reason)
    return None


def next_in_line(peers: list[Peer], count: int) -> tuple[Peer, ...]:
    waiting = (peer for peer in peers if peer.queued and peer.pending)
    return tuple(sorted(waiting, key=lambda peer: (-peer.priority, str(peer.requested_at)))[:count])
