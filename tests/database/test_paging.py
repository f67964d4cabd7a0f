"""What counts as a lock-out, on a real mongod; and its page, from a real Prometheus that scrapes the real `run`."""

import re
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.lock_out import LockOut
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, RESTORE
from tests.support.chart import render
from tests.support.dashboard import Viewer
from tests.support.mongodb import all_work
from tests.support.paths import ROOT
from tests.support.prometheus import needs, prometheus
from tests.support.samples import S3_KEYS, TO_S3, users
from tests.support.waiting import eventually

OLD, NEW = users("old"), users("new")
REFUSED = "Error: handleReplsetInit: ping mongo: auth error: sasl conversation error: (AuthenticationFailed)"
LONG_AGO = "2020-01-01T00:00:00Z"
RUNBOOK = "https://git.example.test/db/alerts.md"


def lock_out(world, *functions, **settings):
    reconciler = world.reconciler(*functions, **{"probes": ("login",)} | settings)
    reconciler.reconcile(world.name, "mdb")
    return reconciler.results.named(world.name, "mdb").lock_out


def operator_is_refused(world, initialized=True):
    world.set_state("error", message=REFUSED)
    replica_sets = {"rs0": {"initialized": initialized, "ready": 1, "size": 1}}
    world.kube.patch(CLUSTER, world.name, "mdb", {"status": {"replsets": replica_sets}}, "status")


def restore_an_old_backup(world, state="running", **spec):
    world.put_secret("s3", S3_KEYS)
    world.patch_spec(TO_S3)
    status = {"state": "ready", "type": "logical", "completed": LONG_AGO, "start": LONG_AGO, "lastWriteAt": LONG_AGO}
    world.create(BACKUP, "nightly", {"clusterName": "mdb", "storageName": "main"}, status)
    spec = {"clusterName": "mdb", "backupName": "nightly", **spec}
    world.create(RESTORE, "restore", spec, {"state": state, "pbmName": LONG_AGO})


@pytest.mark.parametrize(
    ("mongodb", "supplied", "state", "expected"),
    [
        pytest.param(OLD, OLD, "ready", None, id="all agree"),
        pytest.param(OLD, NEW, "ready", None, id="a rotation is yet to begin"),
        pytest.param(NEW, NEW, "ready", LockOut(Code.LoginRejected, rotating=True), id="the moment of a rotation"),
        pytest.param(NEW, NEW, "error", LockOut(Code.LoginRejected), id="a rotation has failed halfway"),
        pytest.param(NEW, OLD, "ready", LockOut(Code.LoginRejected), id="a restore has replaced the users"),
    ],
)
def test_a_rejected_system_user_is_a_lock_out(database, mongodb, supplied, state, expected):
    assert lock_out(database(mongodb, supplied, OLD, state)) == expected


def test_a_rejected_custom_user_is_none(database):
    world = database(OLD, OLD, OLD, "ready")
    world.put_secret("app", {"password": b"unknown-to-mongodb"})
    user = {
        "name": "app",
        "db": "admin",
        "roles": [{"name": "read", "db": "shop"}],
        "passwordSecretRef": {"name": "app"},
    }
    world.patch_spec({"users": [user]})
    assert lock_out(world, later=timedelta(minutes=6)) is None
    assert world.status("internal-sync") == "Blocked"
    assert "custom user app" in world.found()["LoginRejected"]


def test_the_operators_refusal_has_the_logins_tried_again_without_a_sweep(database, rs0):
    world = database(OLD, OLD, OLD, "initializing")
    operator_is_refused(world)
    world.set_state("initializing")
    assert lock_out(world) is None
    rs0.set_users(NEW)
    operator_is_refused(world)
    assert lock_out(world) == LockOut(Code.LoginRejected)


def test_the_operators_word_counts_only_where_no_login_disproves_it(database):
    world, later = database(OLD, OLD, OLD), timedelta(minutes=2)
    world.set_state("error", message="Error: failed to update the StatefulSet")
    assert lock_out(world, probes=(), later=later) is None
    operator_is_refused(world, initialized=False)
    assert lock_out(world, probes=(), later=later) is None
    operator_is_refused(world)
    assert lock_out(world, probes=(), later=later) == LockOut(Code.OperatorError)
    assert lock_out(world, probes=()) == LockOut(Code.OperatorError, rotating=True)
    assert lock_out(world, later=later) is None
    assert lock_out(world, "tls", later=later) is None


def test_a_restore_of_other_passwords_is_a_lock_out_before_it_has_ended(database):
    world = database(OLD, OLD, OLD, "ready")
    assert lock_out(world) is None
    restore_an_old_backup(world)
    assert lock_out(world) == LockOut(Code.BackupPredatesPasswords)


def test_the_operators_refusal_in_a_restore_that_keeps_the_passwords_is_none(database):
    world = database(OLD, OLD, OLD)
    restore_an_old_backup(world, selective={"namespaces": ["shop.*"]})
    operator_is_refused(world)
    assert lock_out(world) is None


def test_a_restore_that_the_operator_cannot_follow_is_a_lock_out_unless_it_is_followed_for_you(database):
    world = database(OLD, OLD, OLD)
    restore_an_old_backup(world, "waiting")
    assert lock_out(world) == LockOut(Code.RestoreStuck)
    world.annotate({"after-restore": "recover"})
    assert lock_out(world) is None


@needs("prometheus")
def test_a_lock_out_pages_with_no_sweep_and_the_command_in_the_page_cures_it(database, rs0, start, tmp_path):
    """The operator's part is played by the test. The rules are the chart's, with their real delays."""
    world = database(OLD, OLD, OLD, "ready")
    where = ("--kubeconfig", world.plane.kubeconfig, "-n", world.name)
    run = start("run", *where, "--probes=login", "--sweep-seconds=0")
    manifests = render("home", metrics={"prometheusRule": True, "runbookUrl": RUNBOOK})
    (rule,) = (manifest for manifest in manifests if manifest["kind"] == "PrometheusRule")
    with prometheus(tmp_path, run.url, rule["spec"]["groups"]) as server:
        eventually(lambda: Viewer(server).number("Ready") == 1)

        rs0.set_users(NEW)
        world.put_secret("users", NEW)
        # By then the rules have been evaluated on it.
        eventually(lambda: server.query('psmdb_reconciler_locked_out{rotating="true"} offset 2s'))
        assert server.query('psmdb_reconciler:fault{fault="LockedOut"}') == []

        operator_is_refused(world)
        (page,) = eventually(lambda: server.firing("PsmdbLockedOut"))
        where = {"namespace": "home", "cr_namespace": world.name, "cr_name": "mdb"}
        assert page["labels"] == {"alertname": "PsmdbLockedOut", "severity": "critical", "fault": "LockedOut", **where}
        assert page["annotations"]["runbook_url"] == f"{RUNBOOK}#psmdblockedout"
        description = page["annotations"]["description"]
        assert description.replace(world.name, "db") in (ROOT / "docs" / "guides" / "monitoring.md").read_text()

        cure, _, explain = re.findall(r": (psmdb-reconciler .*)", description)
        assert "LoginRejected" in world.shell(explain, check=True).stdout
        assert world.shell(f"{cure} --yes").returncode == 0
        assert all_work(rs0, NEW)
        eventually(lambda: not server.query("psmdb_reconciler_locked_out"))
