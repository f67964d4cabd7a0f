"""Takes the cluster's turn to rotate, and gives it back."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from ..model.checks import CallAt, Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, blocked, unknown
from ..model.snapshot import Caller, Snapshot
from ..model.writes import IfPossible, Put, Wake, Write
from ..psmdb.kinds import LEASE
from ..psmdb.objects import MANAGED_BY, RECONCILER
from . import turns
from .actions import RotationWrite, keep
from .record import Rotation, rotations_of
from .turns import HOLDERS_KEY, LEASE_NAME, Holder, Holders, Peer, ReadPeers, ReadTurns, Turns
from .values import may_read

# More than there are turns, since the first in line may by now be taking a backup.
_SPARE_WAKES = 2
# Nobody wakes those who wait when a turn lapses, or a canary stops counting.
_LOOK_AGAIN = timedelta(minutes=5)


@dataclass(frozen=True)
class WriteTurns(RotationWrite):
    """Replaces the holders in the exact version of the Lease that was read."""

    turns: Turns
    holders: tuple[Holder, ...]
    wake: tuple[Peer, ...] = ()

    ref = f"Lease/{LEASE_NAME}"

    def describe(self) -> str:
        return f"update {self.ref}"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        holders = Holders(holders=self.holders).to_text()
        body = {"metadata": {"labels": {MANAGED_BY: RECONCILER}, "annotations": {HOLDERS_KEY: holders}}}
        yield Put(LEASE, LEASE_NAME, self.turns.lease, body, snapshot.settings.lease_namespace)
        for peer in self.wake:
            yield IfPossible(Wake(peer.namespace, peer.name, peer.uid))


def _write_turns(snapshot: Snapshot, lease: Turns, own: Holder | None, reason: str) -> WriteTurns:
    """It also drops the holders that no longer matter, and notes which have overstayed."""
    holders = (*lease.others_to_keep(snapshot), *filter(None, [own]))
    return WriteTurns(lease, holders, reason=reason, source_version=lease.version)


def _unreadable(snapshot: Snapshot, error: Unreachable) -> Finding:
    message = f"Whose turn it is to rotate is not known: {error}."
    advice = (
        f"Grant access to that Lease in namespace {snapshot.settings.lease_namespace}; see docs/reference/security.md."
    )
    return unknown(Code.ReadFailed, f"Lease/{LEASE_NAME}", message, advice)


def waits_for_turn(snapshot: Snapshot, rotation: Rotation) -> Iterator[Finding | CallAt | WriteTurns]:
    """Yields nothing where the cluster has the turn, or may take it."""
    if not turns.needs_turn(snapshot):
        return
    if snapshot.now < (gathered := turns.gathered_at(rotation)) and gathered > rotation.requested_at:
        yield from (turns.queued(snapshot, "a few seconds, in case a higher priority asks too"), CallAt(gathered))
    elif isinstance(lease := snapshot.answers.need(ReadTurns()), Unreachable):
        yield _unreadable(snapshot, lease)
    elif lease.is_held(snapshot, rotation):
        return
    elif behind := turns.behind_holders(snapshot, lease):
        yield behind
        yield from _until_a_turn_lapses(snapshot, lease)
    elif isinstance(peers := snapshot.answers.need(ReadPeers(lease.version, gathered)), Unreachable):
        yield _unreadable(snapshot, peers)
    elif rotation.by != "store" and (refusal := store_path_refusal(snapshot, peers)):
        yield refusal
    elif behind := turns.behind_peers(snapshot, rotation, lease, peers):
        yield from (behind, CallAt(snapshot.now + _LOOK_AGAIN))


def _until_a_turn_lapses(snapshot: Snapshot, lease: Turns) -> Iterator[CallAt | WriteTurns]:
    others, own = lease.others(snapshot), lease.own(snapshot)
    yield CallAt(snapshot.now + _LOOK_AGAIN)
    if any(seen.overstays_unnoted(snapshot.now) for seen in others):
        yield _write_turns(snapshot, lease, own.holder if own else None, "a holder has overstayed")


def store_path_refusal(snapshot: Snapshot, peers: tuple[Peer, ...]) -> Finding | None:
    # A namespace that may not read a path must not learn who does.
    url = snapshot.asked.users_source if may_read(snapshot) else ""
    sharer = next((peer for peer in peers if url and peer.source == url and peer.uid != snapshot.cluster.uid), None)
    if sharer is None:
        return None
    message = f"The passwords are not rotated: {sharer.ref} also reads {url}, and would get them unasked."
    return blocked(Code.RotationRefused, snapshot.cluster.ref, message, "Give each cluster a path of its own.")


def turn_to_take(snapshot: Snapshot, rotation: Rotation) -> WriteTurns | None:
    if not turns.needs_turn(snapshot):
        return None
    lease = snapshot.answers.need(ReadTurns())
    if isinstance(lease, Unreachable) or lease.is_held(snapshot, rotation):
        return None
    group = turns.group_of(snapshot) if snapshot.settings.rotation_group_label else None
    own = Holder.of(snapshot.cluster, rotation, snapshot.now).model_copy(update={"group": group})
    return _write_turns(snapshot, lease, own, "it is this cluster's turn")


def return_turn(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    is_in_use = record.open or any(rotation.is_open and rotation.begun_at for rotation in record.applications)
    if not record.turn or is_in_use or snapshot.caller is not Caller.FUNCTION:
        return
    if isinstance(lease := snapshot.answers.need(ReadTurns()), Unreachable):
        yield _unreadable(snapshot, lease)
    elif (own := lease.own(snapshot)) is None:
        yield keep(snapshot, record.but(turn=None), "the turn was given back")
    elif not record.halts_others:
        peers = snapshot.answers.need(ReadPeers(lease.version, snapshot.now))
        count = (snapshot.settings.max_rotations or 1) + _SPARE_WAKES
        wake = () if isinstance(peers, Unreachable) else turns.next_in_line(turns.in_group(snapshot, peers), count)
        yield replace(_write_turns(snapshot, lease, None, "the rotation has ended"), wake=wake)
    elif not own.holder.failed:
        yield _write_turns(snapshot, lease, own.holder.model_copy(update={"failed": True}), "the rotation has failed")
