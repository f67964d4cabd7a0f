"""Takes the cluster's turn to rotate, and gives it back."""

from collections.abc import Iterator

from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, Finding, blocked, unknown
from psmdb_reconciler.model.rotation import Phase, Rotation, drives, rotations_of
from psmdb_reconciler.model.rotation_actions import WriteTurns, keep, write_turns
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.turns import (
    LEASE_NAME,
    Holder,
    ReadPeers,
    ReadTurns,
    behind_holders,
    behind_peers,
    gathered_at,
    needs_turn,
    next_in_line,
    queued,
)

# More than there are turns, since the first in line may by now be taking a backup.
_SPARE_WAKES = 2


def _unreadable(snapshot: Snapshot, error: Unreachable) -> Finding:
    message = f"Whose turn it is to rotate is not known: {error}."
    return unknown(Code.ReadFailed, f"Lease/{LEASE_NAME}", message, "See --rotation-namespace, and docs/security.md.")


def waits_for_turn(snapshot: Snapshot, rotation: Rotation) -> Iterator[Finding | CallAt]:
    """Yields nothing where the cluster has the turn, or may take it."""
    if not needs_turn(snapshot, rotation):
        return
    if snapshot.now < (gathered := gathered_at(rotation)):
        yield from (queued(snapshot, "a few seconds, in case a higher priority asks too"), CallAt(gathered))
    elif isinstance(turns := snapshot.answers.need(ReadTurns()), Unreachable):
        yield _unreadable(snapshot, turns)
    elif turns.is_held(snapshot, rotation):
        return
    elif behind := behind_holders(snapshot, turns):
        yield behind
    elif isinstance(peers := snapshot.answers.need(ReadPeers(turns.version, gathered)), Unreachable):
        yield _unreadable(snapshot, peers)
    elif behind := behind_peers(snapshot, rotation, peers):
        yield behind
    elif rotation.by != "store" and (url := snapshot.asked.users_source):
        for peer in [each for each in peers if each.source == url and each.uid != snapshot.cluster.uid][:1]:
            message = f"The passwords are not rotated: {peer.ref} also reads {url}, and would rotate out of turn."
            yield blocked(Code.RotationRefused, snapshot.cluster.ref, message, "Give each cluster a path of its own.")


def turn_to_take(snapshot: Snapshot, rotation: Rotation) -> WriteTurns | None:
    if not needs_turn(snapshot, rotation):
        return None
    turns, cluster = snapshot.answers.need(ReadTurns()), snapshot.cluster
    if isinstance(turns, Unreachable) or turns.is_held(snapshot, rotation):
        return None
    own = Holder(
        namespace=cluster.namespace, name=cluster.name, uid=cluster.uid, rotation=rotation.id, since=snapshot.now
    )
    return write_turns(snapshot, turns, own, "it is this cluster's turn")


def turn_not_returned(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    if not record.turn or record.open or snapshot.repair or not drives(snapshot):
        return
    if isinstance(turns := snapshot.answers.need(ReadTurns()), Unreachable):
        yield _unreadable(snapshot, turns)
    elif (own := turns.own(snapshot)) is None:
        yield keep(snapshot, record.but(turn=None), "", "the turn was given back")
    elif record.phase != Phase.FAILED:
        peers = snapshot.answers.need(ReadPeers(turns.version, snapshot.now))
        count = (snapshot.settings.max_rotations or 1) + _SPARE_WAKES
        wake = () if isinstance(peers, Unreachable) else next_in_line(peers, count)
        yield write_turns(snapshot, turns, None, "the rotation has ended", wake)
    elif not own.failed:
        yield write_turns(snapshot, turns, own.model_copy(update={"failed": True}), "the rotation has failed")
