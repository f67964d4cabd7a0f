"""The two writes beside a logical restore that has not ended. Each row has the code that refuses it (None: allowed)."""

import pytest

from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.backup_agents import ReadRestore, RestoreRecord
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE
from psmdb_reconciler.psmdb.users import CLUSTER_MONITOR, DATABASE_ADMIN, USER_ADMIN
from psmdb_reconciler.recovery.under_way import EndRestore, KeepProbeLogin
from psmdb_reconciler.recovery.ways_in import Route
from tests.support.memory import assert_refused, cluster, internal, other, secret, snapshot_of
from tests.support.samples import TO_S3, users

ASKS = {"after-restore": "recover"}
UNASKED = cluster(TO_S3)
NAME_FOR_AGENTS = "2026-11-02T01:00:00.5Z"


def backup(kind):
    return other(BACKUP, {"clusterName": "mdb"}, {"state": "ready", "type": kind}, "b")


def restore(state, name_for_agents=NAME_FOR_AGENTS):
    return other(RESTORE, {"clusterName": "mdb", "backupName": "b"}, {"state": state, "pbmName": name_for_agents})


RESTORING = [cluster(TO_S3, ASKS), secret("users", users()), internal(users()), backup("logical"), restore("running")]
PROBE_LOGINS = {
    "the annotation asks": ([], Caller.FUNCTION, None),
    "a person asks": ([UNASKED], Caller.REPAIR, None),
    "nobody asks": ([UNASKED], Caller.FUNCTION, Code.WriteDeferred),
    "the operator has lost sight of the restore": ([restore("waiting")], Caller.FUNCTION, None),
    "the agents have not begun": ([restore("waiting", "")], Caller.REPAIR, Code.WriteDeferred),
    "the restore has ended": ([restore("ready")], Caller.REPAIR, Code.WriteDeferred),
    "it is physical": ([backup("physical")], Caller.REPAIR, Code.WriteDeferred),
    "the cluster is paused": ([cluster(TO_S3 | {"pause": True}, ASKS)], Caller.REPAIR, Code.WriteDeferred),
    "it is unmanaged": ([cluster(TO_S3 | {"unmanaged": True}, ASKS)], Caller.REPAIR, Code.WriteDeferred),
    "the internal Secret has changed": ([internal(users("next"))], Caller.REPAIR, Code.WriteDeferred),
    "only the users Secret has": ([secret("users", users("next"))], Caller.REPAIR, None),
}


@pytest.mark.parametrize("case", PROBE_LOGINS)
def test_setting_the_login_of_the_liveness_probe(case):
    objects, caller, code = PROBE_LOGINS[case]
    action = KeepProbeLogin("rs0", CLUSTER_MONITOR.login(users()), Route(USER_ADMIN.login(users("old")), "userAdmin"))
    assert_refused(refusal(snapshot_of(*RESTORING, *objects, caller=caller), action), code)


def test_no_other_login_is_set_in_its_name():
    action = KeepProbeLogin("rs0", USER_ADMIN.login(users()), Route(None, "a member"))
    assert_refused(refusal(snapshot_of(*RESTORING, caller=Caller.REPAIR), action), Code.WriteDeferred)


def ending(answer, *objects, name=NAME_FOR_AGENTS, caller=Caller.FUNCTION):
    request = ReadRestore("rs0", DATABASE_ADMIN.login(users("old")), name)
    snapshot = snapshot_of(*RESTORING, restore("waiting"), *objects, caller=caller, answers={request: answer})
    return refusal(snapshot, EndRestore(snapshot.restores[0], request))


RECORDS = {
    "done": (RestoreRecord("done"), None),
    "failed": (RestoreRecord("error"), None),
    "canceled": (RestoreRecord("canceled"), None),
    "running": (RestoreRecord("running"), Code.WriteDeferred),
    "replaying the oplog": (RestoreRecord("dumpDone"), Code.WriteDeferred),
    "unknown to the agents": (RestoreRecord(""), Code.WriteDeferred),
    "not read": (None, Code.WriteDeferred),
    "unreachable": (Unreachable("timed out"), Code.WriteDeferred),
}


@pytest.mark.parametrize("case", RECORDS)
def test_a_restore_is_ended_only_where_the_agents_say_that_it_has(case):
    answer, code = RECORDS[case]
    assert_refused(ending(answer), code)


def test_another_restores_record_ends_nothing():
    assert_refused(ending(RestoreRecord("done"), name="2026-10-01T01:00:00.5Z"), Code.WriteDeferred, "Restore/it")


@pytest.mark.parametrize(("caller", "code"), [(Caller.REPAIR, None), (Caller.FUNCTION, Code.WriteDeferred)])
def test_without_the_annotation_only_a_person_ends_a_restore(caller, code):
    assert_refused(ending(RestoreRecord("done"), UNASKED, caller=caller), code)
