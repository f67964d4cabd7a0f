"""When logins are tried, what is recorded, and what doctor makes of the record."""

import hashlib
from datetime import timedelta

import pytest

from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.proofs import next_recheck
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import RESTORE
from psmdb_reconciler.psmdb.objects import timestamp
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.memory import (
    NOW,
    VOLUME_LEFT,
    assert_names,
    cluster,
    codes,
    decision_of,
    internal,
    other,
    report_of,
    secret,
    snapshot_of,
    with_state,
)
from tests.support.samples import PMM2, users

LOGIN = {"probes": ("login",)}
SECRETS = [secret("users", users()), internal(users())]
WORKS, REJECTED, SILENT = (lambda _: True), (lambda _: False), (lambda _: Unreachable("no member answered"))


def after(cr, answer, *objects, seconds=0, **options):
    """The cluster after one pass, and the decision."""
    now = NOW + timedelta(seconds=seconds)
    snapshot = snapshot_of(*SECRETS, *objects, cr, **{"now": now, "settings": LOGIN, **options})
    decision = decision_of("internal-sync", snapshot, answer, without=("client_failing",))
    return with_state("internal-sync", snapshot, decision), decision


def changed(cr, state="ready", **spec):
    kind, obj = cr
    return kind, obj | {"spec": obj["spec"] | spec, "status": {"state": state}}


PROVEN, FAILED = (after(cluster(state="ready"), answer)[0] for answer in (WORKS, REJECTED))
RESTORED = other(RESTORE, {"clusterName": "mdb"}, {"state": "ready"}, creationTimestamp=timestamp(NOW))
TWO_SETS = [{"name": name, "size": 3, "volumeSpec": VOLUME} for name in ("rs0", "rs1")]
ASKS_AGAIN = {
    "never proven, though the operator says ready": (cluster(state="ready"), [], {}, True),
    "proven just now": (PROVEN, [], {"seconds": 1}, False),
    "proven, in a sweep": (PROVEN, [], {"seconds": 1, "probing": Probing.POLL}, False),
    "proven, and a person asks": (PROVEN, [], {"probing": Probing.ALWAYS}, True),
    "before the proof expires": (PROVEN, [], {"seconds": 811}, True),
    "a proof from the future": (PROVEN, [], {"seconds": -3600}, True),
    "a shorter interval": (PROVEN, [], {"seconds": 10, "settings": LOGIN | {"recheck_seconds": 10}}, True),
    "a longer one": (PROVEN, [], {"seconds": 901, "settings": LOGIN | {"recheck_seconds": 10**6}}, True),
    "the internal Secret changed": (PROVEN, [internal(users(), version="2")], {}, True),
    "a restore ended": (PROVEN, [RESTORED], {}, True),
    "a replica set was added": (changed(PROVEN, replsets=TWO_SETS), [], {}, True),
    "the cluster left ready": (changed(PROVEN, "error"), [VOLUME_LEFT], {}, True),
    "rejected, on an event": (FAILED, [], {"seconds": 1}, False),
    "rejected, in a sweep": (FAILED, [], {"seconds": 1, "probing": Probing.POLL}, True),
}


@pytest.mark.parametrize("case", ASKS_AGAIN)
def test_when_logins_are_tried(case):
    cr, objects, options, asks = ASKS_AGAIN[case]
    snapshot = snapshot_of(
        *SECRETS,
        *objects,
        cr,
        now=NOW + timedelta(seconds=options.get("seconds", 0)),
        settings=options.get("settings", LOGIN),
        probing=options.get("probing", Probing.WHEN_DUE),
    )
    assert bool(decision_of("internal-sync", snapshot).requests) == asks


def new_cluster(state="initializing", **replica_sets):
    kind, obj = cluster(creationTimestamp=timestamp(NOW))
    return kind, obj | {"status": {"state": state, "replsets": replica_sets}}


def only_new_values(request):
    return request.login.password in users("new").values()


FIRST_START = {
    "no member answers yet": (new_cluster(), SILENT, [], 0, "Waiting", "LoginUnverified"),
    "no user exists yet": (new_cluster(), REJECTED, [], 0, "Waiting", "LoginUnverified"),
    "the users were made": (new_cluster(rs0={"initialized": True}), REJECTED, [], 0, "Blocked", "LoginRejected"),
    "the operator fails": (new_cluster("error"), REJECTED, [], 0, "Blocked", "LoginRejected"),
    "rejected for ten minutes": (new_cluster(), REJECTED, [], 600, "Blocked", "LoginRejected"),
    "silent for ten minutes": (new_cluster(), SILENT, [], 600, "Unknown", "LoginUnverified"),
    "old data": (new_cluster(), only_new_values, [secret("users", users("new"))], 0, "Blocked", "LoginRejected"),
}


@pytest.mark.parametrize("case", FIRST_START)
def test_a_first_start_is_no_fault_until_the_users_should_be_there(case):
    cr, answer, objects, seconds, status, code = FIRST_START[case]
    findings = after(cr, answer, VOLUME_LEFT, *objects, seconds=seconds)[1].findings
    (finding,) = (finding for finding in findings if finding.link == "MongoDB")
    assert finding.code.name == code
    assert finding.status == status


def test_the_wait_for_a_first_start_ends_without_an_event_and_hides_no_known_rejection():
    waiting, _ = after(new_cluster(), REJECTED, VOLUME_LEFT, seconds=599)
    assert after(waiting, REJECTED, VOLUME_LEFT, seconds=600)[1].status == "Blocked"
    failed, _ = after(new_cluster("error"), REJECTED, VOLUME_LEFT)
    assert after(changed(failed, "initializing"), SILENT, VOLUME_LEFT, probing=Probing.POLL)[1].status == "Blocked"


@pytest.mark.parametrize("answer", [WORKS, REJECTED, SILENT])
def test_a_poll_that_learns_nothing_new_leaves_the_state_as_it_is(answer):
    first, _ = after(changed(FAILED, "error"), answer, VOLUME_LEFT)
    assert after(first, answer, VOLUME_LEFT, seconds=60, probing=Probing.POLL)[0] == first


def test_rechecks_are_spread_over_the_interval_and_come_before_the_proof_expires():
    waits = [(next_recheck(NOW, f"uid-{n}", 900) - NOW).total_seconds() for n in range(1000)]
    assert 80 < min(waits) <= max(waits) < 900
    later = [next_recheck(NOW + timedelta(seconds=wait + 1), f"uid-{n}", 900) for n, wait in enumerate(waits)]
    by_ninth = [sum(int(moment.timestamp() % 810 // 90) == ninth for moment in later) for ninth in range(9)]
    assert 80 < min(by_ninth) <= max(by_ninth) < 145


@pytest.mark.parametrize(
    ("cr", "answer", "objects", "forbidden"),
    [
        (FAILED, SILENT, [], []),
        (FAILED, REJECTED, [], [RESTORE]),
        (changed(FAILED, pause=True), WORKS, [], []),
        (FAILED, WORKS, [other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})], []),
    ],
    ids=["no answer", "restores are forbidden", "paused", "a restore runs"],
)
def test_only_a_login_that_works_ends_a_rejection(cr, answer, objects, forbidden):
    for seconds in (1000, 2000):
        cr, decision = after(cr, answer, *objects, seconds=seconds, forbidden=forbidden)
        assert decision.status == "Blocked"
        assert "LoginRejected" in codes(decision)
    assert codes(after(changed(cr, pause=False), WORKS, seconds=2001, probing=Probing.POLL)[1]) == []


def test_with_no_probes_the_status_rests_on_the_secrets_alone():
    _, decision = after(FAILED, None, settings={})
    assert decision.status == "Ready"
    assert decision.requests == []
    assert decision.call_at == []


def test_no_repair_while_a_replica_set_is_silent():
    cr, recorded = cluster({"replsets": TWO_SETS}, {"mode": "auto"}, "error"), internal(users("old"))

    def writes(rs1_answers):
        def answer(request):
            return (
                request.login.password.startswith(b"first")
                if rs1_answers or request.replica_set == "rs0"
                else SILENT(0)
            )

        return len(after(cr, answer, VOLUME_LEFT, recorded)[1].actions)

    assert writes(True) == 1
    assert writes(False) == 0


def test_the_new_password_is_not_sent_while_the_recorded_one_may_still_work_somewhere():
    sent = set()

    def answer(request):
        sent.add(request.login.password.startswith(b"first"))
        return False if request.replica_set == "rs0" else SILENT(0)

    after(cluster({"replsets": TWO_SETS}, {"mode": "auto"}, "error"), answer, VOLUME_LEFT, internal(users("old")))
    assert sent == {False}


# How many seconds later doctor runs, the link's mark, and the data that the report must carry.
DOCTOR = {
    "never tried": (cluster(state="ready"), [], 0, "?", "--login"),
    "proven lately": (PROVEN, [], 180, "ok", "3 minutes"),
    "the proof has expired": (PROVEN, [], 900, "?", "15 minutes"),
    "the internal Secret changed since": (PROVEN, [internal(users(), version="2")], 180, "?", "3 minutes"),
    "a restore ended since": (PROVEN, [RESTORED], 180, "?", "3 minutes"),
    "the function recorded a rejection": (FAILED, [], 7200, "BROKEN", "internal-sync", "2 hours"),
}


@pytest.mark.parametrize("case", DOCTOR)
def test_what_plain_doctor_says_of_mongodb(case):
    cr, objects, seconds, mark, *names = DOCTOR[case]
    snapshot = snapshot_of(*SECRETS, *objects, cr, now=NOW + timedelta(seconds=seconds), caller=Caller.DOCTOR)
    report = report_of(snapshot)
    link = next(link for link in report.chain if link.name == "MongoDB")
    assert link.mark == mark
    assert report.status == {"BROKEN": "Blocked", "?": "Unverified", "ok": "Ready"}[mark]
    assert_names(" ".join([link.detail, *(finding.message for _, finding in report.findings)]), names)


ROLES = [{"name": "read", "db": "shop"}]
APP = {"name": "app", "db": "shop", "roles": ROLES, "passwordSecretRef": {"name": "app"}}
SHARDING = {"enabled": True, "configsvrReplSet": {"size": 3}}
RESTRICTED = [{"role": "read", "db": "shop", "authenticationRestrictions": [{"clientSource": ["192.0.2.1"]}]}]
HEIR = {"role": "heir", "db": "shop", "roles": [{"role": "read", "db": "shop"}, {"role": "heir", "db": "shop"}]}
PASSWORDS = [secret("app", {"password": b"pw"}), secret("mdb-custom-user-secret", {"made": b"generated"})]


@pytest.mark.parametrize(
    ("spec", "tried"),
    [
        ({"users": [APP]}, [("rs0", b"app", b"pw", "shop")]),
        ({"users": [APP], "sharding": SHARDING}, [("cfg", b"app", b"pw", "shop")]),
        ({"users": [{"name": "made", "roles": ROLES}]}, [("rs0", b"made", b"generated", "admin")]),
        ({"users": [APP, APP | {"db": "second"}]}, [("rs0", b"app", b"pw", "shop")]),
        ({"users": [APP | {"db": "$external"}]}, []),
        ({"users": [APP | {"roles": []}]}, []),
        ({"users": [APP | {"name": "backup"}]}, []),
        ({"users": [APP], "roles": RESTRICTED}, []),
        ({"users": [APP | {"roles": [{"name": "heir"}]}], "roles": [HEIR, *RESTRICTED]}, []),
    ],
)
def test_which_custom_logins_are_tried_and_where(spec, tried):
    requests = decision_of(
        "internal-sync", snapshot_of(cluster(spec, state="ready"), *SECRETS, *PASSWORDS, settings=LOGIN)
    ).requests
    custom = [request for request in requests if not request.login.password.startswith(b"first")]
    assert [(r.replica_set, r.login.username, r.login.password, r.login.database) for r in custom] == tried


@pytest.mark.parametrize(
    ("applied", "seconds", "status"), [(b"pw", 0, "Blocked"), (b"earlier", 0, "Waiting"), (b"earlier", 300, "Blocked")]
)
def test_the_operator_gets_time_to_set_a_custom_password(applied, seconds, status):
    annotations = {"percona.com/mdb-app-hash": hashlib.sha256(applied).hexdigest()}
    password = secret("app", {"password": b"pw"}, annotations=annotations, managedFields=[{"time": timestamp(NOW)}])
    cr = cluster({"users": [APP]}, state="ready")
    _, decision = after(cr, lambda request: request.login.username != b"app", password, seconds=seconds)
    assert decision.status == status
    assert codes(decision) == ["LoginRejected"]


def test_doctor_says_when_the_function_has_stopped_proving_and_nothing_of_a_disabled_clusters_record():
    def report(cr):
        return report_of(snapshot_of(*SECRETS, cr, now=NOW + timedelta(days=2), caller=Caller.DOCTOR))

    expired = report(PROVEN)
    assert expired.status == "Unknown"
    assert [f.code.name for _, f in expired.findings] == ["ProofExpired"]
    kind, obj = FAILED
    annotations = obj["metadata"]["annotations"] | {"psmdb-reconciler/mode": "disabled"}
    assert report((kind, obj | {"metadata": obj["metadata"] | {"annotations": annotations}})).findings == []


@pytest.mark.parametrize(
    ("function", "objects", "code"),
    [
        ("internal-sync", [cluster(state="ready"), secret("users", users())], "LoginUnverified"),
        (
            "pmm-enable",
            [
                cluster({"pmm": PMM2["pmm"] | {"serverHost": "https://pmm/"}}),
                secret("users", with_key := users(PMM_SERVER_API_KEY=b"key")),
                internal(with_key),
            ],
            "PmmUnverified",
        ),
    ],
)
def test_a_probe_that_is_on_and_cannot_be_made_is_unknown(function, objects, code):
    decision = decision_of(function, snapshot_of(*objects, settings={"probes": ("login", "pmm")}))
    assert decision.status == "Unknown"
    assert codes(decision) == [code]
