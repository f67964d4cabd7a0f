"""rotate, with probes off and a stand-in for the operator."""

import json
import threading
from contextlib import contextmanager

import pytest

from psmdb_reconciler.clients import stores
from psmdb_reconciler.engine import driver
from psmdb_reconciler.psmdb.kinds import LEASE
from tests.support.rotation import APP, Fleet, InVault, passwords
from tests.support.services import metric
from tests.support.waiting import eventually

STAGING = {"labels": {"tier": "staging"}}


@pytest.fixture
def fleet(world, operator, monkeypatch):
    monkeypatch.setattr(driver, "POLL_SECONDS", 0.05)
    return Fleet(world, operator)


@contextmanager
def meanwhile(work):
    done = threading.Event()

    def repeat():
        while not done.wait(0.05):
            work()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def operator_at_work(fleet, order=None):
    def work():
        for name in fleet.in_mongodb:
            if fleet.operator_rotates(name) and order is not None:
                order.append(name)

    return meanwhile(work)


def test_it_shows_its_plan_and_asks(fleet, world):
    old = fleet.add()
    fleet.start_backup()
    for arguments, stdin, code in ((["--dry-run"], None, 0), ([], "n\n", 1)):
        result = world.cli("rotate", "mdb", *arguments, stdin=stdin)
        said = " ".join(result.output.split())
        assert result.exit_code == code
        assert "Secret mdb-users" in said
        assert "Backup/nightly has finished" in said
    assert fleet.users() == old
    assert fleet.phase() is None


def test_with_nothing_installed_it_takes_them_by_priority_and_status_shows_it(fleet, world):
    old = {name: fleet.add(name, {"rotation-priority": "1"} if name == "z" else {}, **STAGING) for name in "abz"}
    old["prod"], order = fleet.add("prod"), []
    with operator_at_work(fleet, order):
        result = world.cli("rotate", "-l", "tier=staging", "--yes", "--timeout=60s")
    assert result.exit_code == 0, result.output
    assert order == ["z", "a", "b"], result.output
    assert "and 3 unverified" in result.output, result.output
    assert [fleet.users(name) == old[name] for name in old] == [False, False, False, True]
    assert not any(password.decode() in result.output for password in passwords(fleet.users("a")) | passwords(old["a"]))
    assert list(world.kube.each(LEASE, world.name)) == []

    rows = {row["name"]: row for row in json.loads(world.cli("status", "-o", "json").output)["clusters"]}
    assert rows["a"]["rotation"]["phase"] == "unverified"
    assert "rotatedAt" not in rows["a"]
    assert "rotation" not in rows["prod"]
    assert "ROTATED" in world.cli("status").output


def test_a_second_run_goes_on_and_rotates_none_twice(fleet, world):
    for name in "abc":
        fleet.add(name, **STAGING)
    command = ("rotate", "-l", "tier=staging", "--yes")
    assert world.cli(*command, "--timeout=0s").exit_code == 1
    assert fleet.phases() == ["written", "requested", "requested"]
    fleet.operator_rotates("a")
    assert world.cli(*command, "--timeout=0s").exit_code == 1
    assert fleet.phases() == ["unverified", "written", "requested"]
    before = [fleet.users(name) for name in "ab"]
    with operator_at_work(fleet):
        assert world.cli(*command, "--timeout=60s").exit_code == 0
    assert [fleet.users(name) for name in "ab"] == before
    assert fleet.phases() == ["unverified"] * 3


def test_a_first_run_that_is_cut_off_after_its_first_write_goes_on(fleet, world, proxy):
    old = fleet.add()
    proxy.fail_after_writes(1)
    world.cli("rotate", "mdb", "--yes", "--timeout=1s", kubeconfig=proxy.kubeconfig)
    assert (fleet.phase(), fleet.record().current) == ("requested", None)
    with operator_at_work(fleet):
        assert world.cli("rotate", "mdb", "--yes", "--timeout=30s").exit_code == 0
    assert passwords(fleet.users()).isdisjoint(passwords(old))


def test_a_failure_stops_it_until_resume_and_the_rest_can_be_cancelled(fleet, world, monkeypatch):
    fleet.add("a")
    old = fleet.add("b")
    monkeypatch.setattr("psmdb_reconciler.rotation.proof.PROOF_PATIENCE", fleet.ahead)
    result = world.cli("rotate", "a", "b", "--yes", "--timeout=60s")
    assert result.exit_code == 1, result.output
    assert fleet.phases() == ["failed", "requested"], result.output
    again = world.cli("rotate", "a", "b", "--yes")
    assert again.exit_code == 2
    assert "--resume" in again.output
    assert world.cli("rotate", "a", "--resume").exit_code == world.cli("rotate", "b", "--cancel").exit_code == 0
    assert fleet.phases() == ["resumed", "dropped"]
    assert fleet.users("b") == old
    assert "not proven" in world.cli("status").output


def test_one_that_is_written_is_neither_cancelled_nor_resumed_and_the_rest_are_cancelled(fleet, world):
    for name in "ab":
        fleet.add(name)
    world.cli("rotate", "a", "b", "--yes", "--timeout=0s")
    world.cli("rotate", "a", "b", "--resume")
    assert world.cli("rotate", "a", "b", "--cancel").exit_code == 1
    assert fleet.phases() == ["written", "dropped"]


def test_one_that_has_reached_the_store_is_undone_and_not_cancelled(fleet, world, vault, monkeypatch):
    store, write = InVault(fleet, vault), stores.write
    old, before = store.add(), store.get()
    with monkeypatch.context() as patched:
        patched.setattr(stores, "write", lambda *arguments: (write(*arguments), fleet.start_backup()))
        world.cli("rotate", "mdb", "--yes", "--probes=store", "--timeout=0s", *store.flags)
    assert world.cli("rotate", "mdb", "--cancel").exit_code == 1
    assert fleet.users() == old
    assert store.get() != before
    world.cli("recover", "mdb", "--undo-rotation", "--yes", "--host=rs0=127.0.0.1:1", *store.flags)
    assert fleet.users() == old
    assert store.get() == before
    assert fleet.phase() == "undone"


def test_once_the_functions_have_finished_a_run_that_timed_out_the_next_one_is_new(fleet, world):
    fleet.add()
    fleet.reconcile()
    assert world.cli("rotate", "mdb", "--yes", "--timeout=0s").exit_code == 1
    fleet.reconcile()
    fleet.finish()
    assert world.cli("rotate", "mdb", "--yes", "--timeout=0s").exit_code == 1
    assert fleet.phase() == "requested"


def test_after_a_canary_is_resumed_its_followers_go_on(fleet, world, monkeypatch):
    fleet.add("a", {"rotation-priority": "1"})
    fleet.add("b")
    with monkeypatch.context() as patched:
        patched.setattr("psmdb_reconciler.rotation.proof.PROOF_PATIENCE", fleet.ahead)
        world.cli("rotate", "a", "b", "--yes")
    world.cli("rotate", "a", "--resume")
    with operator_at_work(fleet):
        result = world.cli("rotate", "a", "b", "--yes", "--timeout=60s")
    assert result.exit_code == 1
    assert "and 1 unverified" in result.output
    assert fleet.phases() == ["resumed", "unverified"]


def test_a_waiting_rotation_does_not_pass_for_one_with_a_custom_user(fleet, world):
    world.put_secret("app", {"password": b"the application's"})
    fleet.add(spec={"users": [APP]})
    fleet.reconcile()
    world.cli("rotate", "mdb", "--yes", "--timeout=0s")
    assert "leaves out app" in world.cli("rotate", "mdb", "--yes", "--custom-user=app").output
    world.annotate({"rotate-passwords": "first", "rotate-custom-users": "app"})
    fleet.reconcile()
    fleet.operator_rotates()
    fleet.reconcile()
    assert fleet.phase() == "requested"
    assert fleet.record().current.custom_users == ("app",)


@pytest.mark.parametrize("since", ["nothing", "a late proof", "a cancelled request"])
def test_after_an_undo_the_passwords_count_as_neither_rotated_nor_new(fleet, world, since):
    old = fleet.add(asks={"rotate-every": "90d"})
    fleet.reconcile()
    counted_from = fleet.record().changed_at
    fleet.later(days=91)
    fleet.later()
    if since == "a late proof":
        fleet.later(minutes=11)
    fleet.operator_rotates()
    fleet.reconcile()
    if since == "a cancelled request":
        world.cli("rotate", "mdb", "--yes", "--timeout=0s")
        world.cli("rotate", "mdb", "--cancel")
    assert world.cli("recover", "mdb", "--undo-rotation", "--yes").exit_code == 0
    fleet.operator_rotates()
    world.cli("rotate", "mdb", "--resume")
    assert fleet.users() == old
    assert fleet.phase() == "undone"
    assert fleet.record().proven_at is None
    fleet.reconcile()
    assert fleet.record().changed_at == counted_from
    assert fleet.phase() == "requested"


def test_where_the_functions_are_installed_it_waits_for_their_turn(fleet, world):
    old = fleet.add()
    fleet.add("other", {"rotate-passwords": "first"})
    fleet.start("mdb", "other")
    with meanwhile(fleet.reconcile):
        result = world.cli("rotate", "mdb", "--yes", "--timeout=2s")
    assert result.exit_code == 1
    assert fleet.users() == old
    fleet.finish("other")
    with meanwhile(fleet.reconcile), operator_at_work(fleet):
        assert world.cli("rotate", "mdb", "--yes", "--timeout=60s").exit_code == 0


def test_it_says_why_the_functions_refuse(fleet, world, vault):
    InVault(fleet, vault).add()
    fleet.settings["allowed_store_writes"] = ()
    fleet.reconcile()
    with meanwhile(fleet.reconcile):
        result = world.cli("rotate", "mdb", "--yes", "--timeout=60s")
    assert result.exit_code == 1
    assert "may not be written" in result.output


def test_alone_it_writes_the_store_that_its_flags_allow(fleet, world, vault):
    store = InVault(fleet, vault)
    store.add()
    assert world.cli("rotate", "mdb", "--yes", "--probes=store").exit_code == 2
    with operator_at_work(fleet):
        assert world.cli("rotate", "mdb", "--yes", "--probes=store", "--timeout=60s", *store.flags).exit_code == 0
    assert {key: value.encode() for key, value in store.get().items()} == fleet.users()


@pytest.mark.parametrize(
    "arguments",
    [[], ["mdb", "-l", "a=b"], ["mdb", "ghost"], ["-l", "a=b"], ["mdb", "shared"], ["mdb", "--custom-user=x"]],
)
def test_one_that_cannot_be_rotated_stops_all_before_any_write(fleet, world, arguments):
    fleet.add()
    fleet.add("shared")
    world.create_cluster({"secrets": {"users": "shared-users"}}, name="twin")
    assert world.cli("rotate", *arguments, "--yes").exit_code == 2
    assert fleet.phases() == [None, None]


def test_a_real_process_rotates_on_events_alone_and_serves_the_metrics(fleet, world, start):
    for name in "ab":
        fleet.add(name, {"rotate-every": "90d"})
    process = start("run", "-n", world.name, "--kubeconfig", world.plane.kubeconfig, "--sweep-seconds=0")
    eventually(lambda: all(world.status("secret-wait", name) for name in "ab"))
    with operator_at_work(fleet):
        result = world.cli("rotate", "a", "b", "--yes", "--timeout=60s")
    assert result.exit_code == 0, result.output
    eventually(lambda: metric(process, "rotation_phase", phase="unverified") == [1, 1])
    (due,) = metric(process, "rotation_due_timestamp_seconds", cr_name="a")
    assert round((due - fleet.record("a").current.written_at.timestamp()) / 86400) == 90
    assert metric(process, "rotation_proven_timestamp_seconds") == []
