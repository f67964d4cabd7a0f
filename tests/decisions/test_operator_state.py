from datetime import timedelta

import pytest

from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import timestamp
from tests.support.memory import NOW, cluster, internal, report_of, secret, snapshot_of
from tests.support.samples import PMM2, users

SECRETS = [secret("users", users()), internal(users())]
HELD = 'secrets "users" is forbidden: psmdb-reconciler is waiting for Secret users with all ten MONGODB_* keys'


def written(minutes_ago):
    return [{"subresource": "status", "time": timestamp(NOW - timedelta(minutes=minutes_ago))}]


def behind():
    kind, obj = cluster(state="ready", generation=2)
    return kind, obj | {"status": obj["status"] | {"observedGeneration": 1}}


CASES = {
    "ready": ([cluster(state="ready"), *SECRETS], "Unverified", "?", []),
    "ready, for an earlier spec": ([behind(), *SECRETS], "Waiting", "waiting", ["info OperatorNotReady"]),
    "no state": ([cluster(), *SECRETS], "Waiting", "waiting", ["info OperatorNotReady"]),
    "a state that we do not know": ([cluster(state="x\n"), *SECRETS], "Waiting", "waiting", ["info OperatorNotReady"]),
    "initializing": (
        [cluster(state="initializing", managedFields=written(29)), *SECRETS],
        "Waiting",
        "waiting",
        ["info OperatorNotReady"],
    ),
    "initializing for good": (
        [cluster(state="initializing", managedFields=written(31)), *SECRETS],
        "Waiting",
        "BROKEN",
        ["error OperatorNotReady"],
    ),
    "paused for good": (
        [cluster({"pause": True}, state="paused", managedFields=written(999)), *SECRETS],
        "Waiting",
        "waiting",
        ["info OperatorNotReady"],
    ),
    "an error": ([cluster(state="error", message="it broke"), *SECRETS], "Blocked", "BROKEN", ["error OperatorError"]),
    "an error with no message": ([cluster(state="error"), *SECRETS], "Blocked", "BROKEN", ["error OperatorError"]),
    "an error that a finding explains": ([cluster(state="error", message=HELD)], "Waiting", "BROKEN", []),
    "an error beside an unrelated finding": (
        [cluster(PMM2, state="error", message="it broke"), *SECRETS],
        "Blocked",
        "BROKEN",
        ["error OperatorError"],
    ),
    "an error that only a warning touches": (
        [
            cluster({"imagePullSecrets": [{"name": "pull"}]}, state="error", message='secrets "pull" not found'),
            *SECRETS,
        ],
        "Blocked",
        "BROKEN",
        ["error OperatorError"],
    ),
    "an error that names a similar Secret": (
        [cluster(state="error", message='secrets "users-2" not found; reconcile users')],
        "Blocked",
        "BROKEN",
        ["error OperatorError"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_operators_state_counts(case):
    objects, status, mark, findings = CASES[case]
    report = report_of(snapshot_of(*objects, caller=Caller.DOCTOR))
    own = [f"{finding.severity} {finding.code.name}" for function, finding in report.findings if function == "operator"]
    assert report.status == status
    assert report.chain[-1].mark == mark
    assert own == findings


@pytest.mark.parametrize("forbidden", [[], [SECRET]])
def test_only_the_known_part_of_its_message_is_shown(forbidden):
    cr = cluster(state="error", message="auth error: login as first-userAdmin failed")
    report = repr(report_of(snapshot_of(cr, *SECRETS, forbidden=forbidden, caller=Caller.DOCTOR)))
    assert "auth error: [withheld]" in report
    assert "first-userAdmin" not in report
