"""Tables for whom a rotation waits for. Each row gives the words of the finding, or "" where it may go."""

from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import NAMESPACE
from psmdb_reconciler.rotation.record import Rotation
from psmdb_reconciler.rotation.turns import Holder, Peer, Seen, Turns, behind_holders, behind_peers
from tests.support.memory import NOW, cluster, other, snapshot_of

GROUPED = {"rotation_group_label": "team"}


def before(minutes):
    return NOW - timedelta(minutes=minutes)


def rotation(minutes=0, by="annotation", **times):
    return Rotation(id="it", by=by, requested_at=before(minutes), **times)


def holder(minutes, its_rotation, name="peer", overstayed_at=None, **seen):
    entry = Holder(namespace="other", name=name, uid=f"uid-{name}", rotation="it", since=before(minutes))
    return Seen(entry.model_copy(update={"overstayed_at": overstayed_at}), its_rotation, **seen)


def peer(namespace="other", priority=1, **fields):
    usual = {"source": "", "pending": True, "halts": False, "queued": False, "requested_at": None}
    return Peer(namespace, "peer", "uid-peer", priority, **usual | fields)


def ours(settings):
    return snapshot_of(cluster(), other(NAMESPACE, {}, name="db", labels={"team": "a"}), settings=settings)


def assert_says(finding, words):
    assert words in f"{finding.code.name} {finding.message} {finding.command}" if words else finding is None, finding


WRITTEN, FAILED = rotation(written_at=NOW), rotation(written_at=NOW, failed_at=NOW)
HOLDERS = {
    "one that rotates": ("other/peer has had", holder(1, WRITTEN), {}),
    "with a turn to spare": ("", holder(1, WRITTEN), {"max_rotations": 2}),
    "and in error": ("in error", holder(1, WRITTEN, operator_state="error"), {"max_rotations": 2}),
    "one that failed": ("RotationsHalted", holder(9999, FAILED), {}),
    "and is disabled": ("kubectl delete lease", holder(9999, FAILED, unseen=True), {}),
    "one that failed before it wrote": ("", holder(11, rotation(failed_at=NOW)), {}),
    "one in our group": ("RotationsHalted", holder(1, FAILED, group="a"), GROUPED),
    "one in another group": ("", holder(1, FAILED, group="b"), GROUPED),
    "one whose group is not known": ("RotationsHalted", holder(1, FAILED), GROUPED),
    "one that has begun": ("rotate peer --resume -n other", holder(14, rotation(begun_at=NOW)), {}),
    "and never writes": ("", holder(15, rotation(begun_at=NOW)), {}),
    "one that a person set aside": ("", holder(1, rotation(yielded_at=NOW)), {}),
    "one that nothing has judged": ("its turn", holder(999, WRITTEN, overstayed_at=before(14)), {}),
    "and has had its grace": ("", holder(999, WRITTEN, overstayed_at=before(15)), {}),
    "a turn that is dated ahead": ("", holder(-999, WRITTEN), {}),
}


@pytest.mark.parametrize("case", HOLDERS)
def test_behind_a_holder(case):
    words, seen, settings = HOLDERS[case]
    assert_says(behind_holders(ours(settings), Turns({}, (seen,))), words)


LET_PASS = holder(3, rotation(), name="mdb")
PEERS = {
    "an equal": ("", peer(priority=0), rotation(), ()),
    "one that failed": ("rotate peer --resume -n other", peer(priority=0, halts=True), rotation(), ()),
    "one that failed in another group": ("", peer(halts=True, group="b"), rotation(), ()),
    "a canary": ("at the latest", peer(), rotation(719), ()),
    "that has a request": ("rotate peer --resume -n other", peer(can_be_resumed=True), rotation(), ()),
    "for twelve hours": ("", peer(), rotation(720), ()),
    "a stuck canary": ("", peer(stuck=True), rotation(), ()),
    "a canary that let its turn pass": ("", peer(), rotation(), (holder(3, rotation()),)),
    "our own canary, however long": ("db/peer", peer("db", stuck=True), rotation(9999), ()),
    "unless a person set it aside": ("", peer("db", yielded=True), rotation(), ()),
    "a canary's store": ("six minutes", peer(pending=False, source="vault://a/b"), rotation(by="store"), ()),
    "after we let a turn pass": ("let its own turn pass", peer(priority=0, queued=True), rotation(), (LET_PASS,)),
    "where nobody waits": ("", peer(priority=0), rotation(), (LET_PASS,)),
    "or only our followers": ("", peer("db", priority=-1, queued=True), rotation(), (LET_PASS,)),
}


@pytest.mark.parametrize("case", PEERS)
def test_behind_a_peer(case):
    words, it, own, seen = PEERS[case]
    assert_says(behind_peers(ours(GROUPED), own, Turns({}, seen), (it,)), words)
