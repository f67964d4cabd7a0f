"""What doctor and wait say of a real replica set when they are given no flag."""

import json

import pytest

from psmdb_reconciler.psmdb.kinds import RESTORE
from psmdb_reconciler.sandbox.processes import free_port
from tests.support.mongodb import awkward_users
from tests.support.world import TRYING_LOGINS

LIVE, WRONG = awkward_users("live"), awkward_users("wrong")
AT_ONCE = ("wait", "mdb", "--timeout=0s")


@pytest.fixture
def locked_out(database):
    return database(LIVE, WRONG, WRONG, "ready")


@pytest.fixture
def sound(database):
    return database(LIVE, LIVE, LIVE, "ready")


def logins_tried(world, *flags):
    return json.loads(world.cli("doctor", "mdb", "-o", "json", *flags, env=TRYING_LOGINS).stdout)["loginsTried"]


def test_doctor_finds_that_every_login_is_wrong(locked_out):
    report = locked_out.report(env=TRYING_LOGINS)
    assert report.status == "Blocked"
    assert report.code == 1
    assert "LoginRejected" in report.found


def test_wait_finds_it_too(locked_out):
    result = locked_out.cli(*AT_ONCE, env=TRYING_LOGINS)
    assert result.exit_code == 1
    assert "is Blocked: LoginRejected" in result.stdout


def test_an_installation_without_the_login_probe_is_unverified(locked_out):
    locked_out.reconcile(probes=("store",))
    (row,) = json.loads(locked_out.cli("status", "-o", "json").stdout)["clusters"]
    assert row["status"] == "Unverified"


def test_with_no_login_both_pass_as_unverified(locked_out):
    report = locked_out.report("--no-login", env=TRYING_LOGINS)
    assert report.status == "Unverified"
    assert report.code == 0
    assert locked_out.cli(*AT_ONCE, "--no-login", env=TRYING_LOGINS).exit_code == 0


def test_logins_that_work_make_it_ready(sound):
    assert sound.report(env=TRYING_LOGINS).status == "Ready"
    assert sound.cli(*AT_ONCE, env=TRYING_LOGINS).exit_code == 0


def test_a_fresh_proof_saves_the_logins(sound):
    assert logins_tried(sound)
    sound.reconcile(probes=("login",))
    assert not logins_tried(sound)
    assert sound.report(env=TRYING_LOGINS).status == "Ready"


def test_a_recorded_rejection_is_tried_again(locked_out, rs0):
    locked_out.reconcile(probes=("login",))
    rs0.set_users(WRONG)
    assert locked_out.report(env=TRYING_LOGINS).status == "Ready"
    assert locked_out.cli(*AT_ONCE, env=TRYING_LOGINS).exit_code == 0


def test_a_rotation_under_way_is_no_lock_out(database):
    report = database(LIVE, LIVE, WRONG, "ready").report(env=TRYING_LOGINS)
    assert report.status == "Waiting"
    assert report.code == 0


def test_a_database_out_of_reach_is_no_fault_and_no_proof(sound):
    nowhere = f"--host=rs0=127.0.0.1:{free_port()}"
    report = sound.report(nowhere, env=TRYING_LOGINS)
    assert report.status == "Unverified"
    assert report.code == 0
    assert report.found["LoginUnverified"]["severity"] == "info"
    assert sound.cli(*AT_ONCE, nowhere, env=TRYING_LOGINS).exit_code == 1


def test_nor_does_it_end_a_recorded_rejection(locked_out):
    locked_out.reconcile(probes=("login",))
    assert locked_out.report(f"--host=rs0=127.0.0.1:{free_port()}", env=TRYING_LOGINS).status == "Blocked"


def test_a_check_that_may_not_read_leaves_the_cluster_unverified(sound, proxy):
    proxy.forbid(RESTORE.plural)
    report = sound.report(kubeconfig=proxy.kubeconfig, env=TRYING_LOGINS)
    assert report.status == "Unverified"
    assert report.code == 0


def test_so_does_a_function_that_may_not(sound, proxy):
    proxy.forbid("persistentvolumeclaims")
    sound.reconcile(probes=("login",), kubeconfig=proxy.kubeconfig)
    (row,) = json.loads(sound.cli("status", "-o", "json").stdout)["clusters"]
    assert row["status"] == "Unverified"
    assert row["cause"]["code"] == "ReadFailed"


def test_a_namespaces_owner_needs_no_further_right_for_ready(sound, proxy):
    beyond = ("admissionregistration", "deployments")

    def refuse(method, path):
        is_refused = any(part in path for part in beyond) or path.endswith(f"/namespaces/{sound.name}")
        return (403, {}) if is_refused else None

    proxy.intercept = refuse
    assert sound.report(kubeconfig=proxy.kubeconfig, env=TRYING_LOGINS).status == "Ready"
