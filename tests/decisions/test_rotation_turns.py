"""Tables for whom a rotation waits for. Each row gives the code of the finding, or None where it may go.

Any strings after the code are names, times or commands that the finding must carry.
"""

from datetime import timedelta

import pytest

from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.snapshot import Caller, Snapshot
from psmdb_reconciler.psmdb.kinds import NAMESPACE
from psmdb_reconciler.rotation import phases
from psmdb_reconciler.rotation.record import Rotation, Rotations, rotations_of
from psmdb_reconciler.rotation.turns import Holder, Peer, Seen, Turns, behind_holders, behind_in_run, behind_peers
from tests.support.memory import NOW, ago, assert_names, assert_refused, cluster, other, snapshot_of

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


def assert_waits(finding, code, *names):
    assert_refused(finding, code)
    if finding:
        assert_names(f"{finding.message} {finding.command}", names)


QUEUED, HALTED = Code.RotationQueued, Code.RotationsHalted
RESUME_PEER = "rotate peer --resume -n other"
WRITTEN, FAILED = rotation(written_at=NOW), rotation(written_at=NOW, failed_at=NOW)
HOLDERS = {
    "one that rotates": (holder(1, WRITTEN), {}, QUEUED, "other/peer", ago(1)),
    "one that rotates, with a turn to spare": (holder(1, WRITTEN), {"max_rotations": 2}, None),
    "one in error, with a turn to spare": (holder(1, WRITTEN, operator_state="error"), {"max_rotations": 2}, QUEUED),
    "one that failed": (holder(9999, FAILED), {}, HALTED),
    "one that failed, and is disabled": (holder(9999, FAILED, unseen=True), {}, HALTED, "kubectl delete lease"),
    "one that failed before it wrote": (holder(11, rotation(failed_at=NOW)), {}, None),
    "one in our group": (holder(1, FAILED, group="a"), GROUPED, HALTED),
    "one in another group": (holder(1, FAILED, group="b"), GROUPED, None),
    "one whose group is not known": (holder(1, FAILED), GROUPED, HALTED),
    "one that has begun": (holder(14, rotation(begun_at=NOW)), {}, QUEUED, RESUME_PEER),
    "one that has begun, and never writes": (holder(15, rotation(begun_at=NOW)), {}, None),
    "one that a person set aside": (holder(1, rotation(yielded_at=NOW)), {}, None),
    "one that nothing has judged": (holder(999, WRITTEN, overstayed_at=before(14)), {}, QUEUED),
    "one that nothing has judged, after its grace": (holder(999, WRITTEN, overstayed_at=before(15)), {}, None),
    "a turn that is dated ahead": (holder(-999, WRITTEN), {}, None),
}


@pytest.mark.parametrize("case", HOLDERS)
def test_behind_a_holder(case):
    seen, settings, *expected = HOLDERS[case]
    assert_waits(behind_holders(ours(settings), Turns({}, (seen,))), *expected)


LET_PASS = holder(3, rotation(), name="mdb")
PEERS = {
    "an equal": (peer(priority=0), rotation(), (), None),
    "one that failed": (peer(priority=0, halts=True), rotation(), (), HALTED, RESUME_PEER),
    "one that failed in another group": (peer(halts=True, group="b"), rotation(), (), None),
    "a canary, until the twelve hours end in a minute": (peer(), rotation(719), (), QUEUED, ago(-1)),
    "a canary that has a request": (peer(can_be_resumed=True), rotation(), (), QUEUED, RESUME_PEER),
    "a canary, after twelve hours": (peer(), rotation(720), (), None),
    "a stuck canary": (peer(stuck=True), rotation(), (), None),
    "a canary that let its turn pass": (peer(), rotation(), (holder(3, rotation()),), None),
    "our own canary, however long": (peer("db", stuck=True), rotation(9999), (), QUEUED, "db/peer"),
    "our own canary, which a person set aside": (peer("db", yielded=True), rotation(), (), None),
    "a canary's store": (peer(pending=False, source="vault://a/b"), rotation(by="store"), (), QUEUED),
    "one that waits, after we let a turn pass": (peer(priority=0, queued=True), rotation(), (LET_PASS,), QUEUED),
    "one that does not wait, after we let a turn pass": (peer(priority=0), rotation(), (LET_PASS,), None),
    "our follower, after we let a turn pass": (peer("db", priority=-1, queued=True), rotation(), (LET_PASS,), None),
}


@pytest.mark.parametrize("case", PEERS)
def test_behind_a_peer(case):
    it, own, seen, *expected = PEERS[case]
    assert_waits(behind_peers(ours(GROUPED), own, Turns({}, seen), (it,)), *expected)


def in_run(name, *steps, priority=0, state="ready"):
    """A cluster whose rotation the command asked for, and which has taken these steps since."""
    record = Rotations(uid=f"uid-{name}").after(phases.REQUEST, NOW, by="command")
    for step in steps:
        record = record.after(step, NOW)
    return cluster(asks={"rotation": record.to_text(), "rotation-priority": str(priority)}, state=state, name=name)


BEGIN, WRITE, PROVE, FAIL = phases.BEGIN, phases.WRITE, phases.PROVE, phases.FAIL
# The other clusters of the command, and how many may rotate at once.
RUNS = {
    "no other cluster": ([], 1, None),
    "an equal that is due": ([in_run("equal")], 1, None),
    "a follower that is due": ([in_run("follower", priority=-1)], 1, None),
    "a canary that is due": ([in_run("canary", priority=1)], 2, QUEUED, "db/canary"),
    "a canary that has begun": ([in_run("canary", BEGIN, priority=1)], 2, QUEUED, "db/canary"),
    "a canary that awaits its proof": ([in_run("canary", BEGIN, WRITE, priority=1)], 2, QUEUED, "db/canary"),
    "a proven canary": ([in_run("canary", BEGIN, WRITE, PROVE, priority=1)], 1, None),
    "an equal that has begun, at the limit": ([in_run("equal", BEGIN)], 1, QUEUED, "db/equal"),
    "an equal that has begun, below the limit": ([in_run("equal", BEGIN)], 2, None),
    "two equals that have begun, at the limit": ([in_run("one", BEGIN), in_run("two", BEGIN, WRITE)], 2, QUEUED),
    "an equal in error, below the limit": ([in_run("equal", BEGIN, WRITE, state="error")], 2, QUEUED, "db/equal"),
    "an equal that failed": ([in_run("equal", BEGIN, WRITE, FAIL)], 2, HALTED, "rotate equal --resume -n db"),
    "an equal that failed before it wrote": ([in_run("equal", BEGIN, FAIL)], 1, None),
}


@pytest.mark.parametrize("case", RUNS)
def test_behind_another_cluster_of_the_same_command(case):
    others, limit, *expected = RUNS[case]
    own = snapshot_of(in_run("mdb"), *others, settings={"max_rotations": limit}, caller=Caller.ROTATE)
    run = [Snapshot(own.view, member, caller=Caller.ROTATE) for member in own.view.clusters.values()]
    assert_waits(behind_in_run(own, rotations_of(own).open, run), *expected)
