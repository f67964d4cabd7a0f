"""Logins on a real replica set: what stays known when a read fails, and what is found as time passes."""

import json
import socket
import threading
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.prober import Postponed
from psmdb_reconciler.psmdb.kinds import RESTORE, SECRET
from tests.support.mongodb import attach, awkward_users
from tests.support.services import metric
from tests.support.waiting import eventually

LIVE, OTHER = awkward_users("live"), awkward_users("other")
LOGIN = {"probes": ("login",)}
APP = {"name": "app", "db": "shop", "roles": [{"name": "read", "db": "shop"}], "passwordSecretRef": {"name": "app"}}


def change_password(replica_set, user, database="admin"):
    with replica_set.as_member() as client:
        client[database].command("updateUser", user, pwd="changed behind the operator")


@pytest.fixture
def rejected(database):
    world = database(LIVE, OTHER, OTHER)
    world.reconcile(later=timedelta(minutes=-3), **LOGIN)
    world.set_state("ready")
    return world


def test_plain_doctor_reports_what_the_function_recorded_with_its_age(rejected):
    report = rejected.report()
    assert report.code == 1
    assert report.status == "Blocked"
    assert report.marks["MongoDB"] == "BROKEN"
    assert report.found["LoginRejected"]["message"].endswith("Recorded by internal-sync 3 minutes ago.")


def test_a_login_that_works_now_outweighs_the_record(rejected, rs0):
    rs0.set_users(OTHER)
    assert rejected.report("--login").code == 0
    assert rejected.report().code == 1


@pytest.fixture
def incomplete(database):
    """A healthy cluster whose users Secret has lost a password."""
    world = database(LIVE, LIVE, LIVE, "ready")
    world.kube.patch(SECRET, world.name, world.cluster().users_secret, {"data": {"MONGODB_BACKUP_PASSWORD": None}})
    reconciler = world.reconciler(**LOGIN)
    reconciler.reconcile(world.name, "mdb")
    assert world.status("secret-wait") == "Waiting"
    return world, reconciler


def test_the_operator_is_woken_before_the_logins_are_tried_and_the_cluster_is_not_ready_until_they_are(incomplete):
    world, reconciler = incomplete
    world.put_secret(world.cluster().users_secret, LIVE)
    with pytest.raises(Postponed):
        reconciler.reconcile(world.name, "mdb", may_probe=lambda: False)
    assert world.status("secret-wait") == "Ready"
    assert world.status("internal-sync") == "Waiting"
    assert json.loads(world.cli("status", "-o", "json").stdout)["clusters"][0]["status"] == "Waiting"
    unfinished = reconciler.results.named(world.name, "mdb")
    assert unfinished.status == "Waiting"
    assert len(unfinished.states) == 5
    reconciler.reconcile(world.name, "mdb")
    assert world.status("internal-sync") == "Ready"
    assert "NotReported" not in world.found()


def test_the_logins_are_tried_in_the_pass_that_wakes_the_operator(incomplete, rs0):
    world, reconciler = incomplete
    change_password(rs0, LIVE["MONGODB_BACKUP_USER"].decode())
    world.put_secret(world.cluster().users_secret, LIVE)
    reconciler.reconcile(world.name, "mdb")
    assert world.status("secret-wait") == "Ready"
    assert "LoginRejected" in world.found()


def test_no_function_turns_ready_alone_beside_a_state_that_is_known_to_be_too_good(incomplete):
    world, reconciler = incomplete
    world.put_secret(world.cluster().users_secret, {"MONGODB_BACKUP_PASSWORD": b"another"})
    with pytest.raises(Postponed):
        reconciler.reconcile(world.name, "mdb", may_probe=lambda: False)
    assert world.status("secret-wait") == "Waiting"


def test_logins_are_tried_though_restores_cannot_be_read(database, proxy):
    proxy.forbid(RESTORE.plural)
    report = database(LIVE, OTHER, OTHER, "ready").report("--login", kubeconfig=proxy.kubeconfig)
    assert report.marks["MongoDB"] == "BROKEN"
    assert {"LoginRejected", "ReadFailed"} <= report.found.keys()


def test_no_repair_is_made_while_restores_cannot_be_read(database, proxy):
    proxy.forbid(RESTORE.plural)
    world = database(LIVE, LIVE, OTHER)
    before = world.secrets()
    world.reconcile(kubeconfig=proxy.kubeconfig, default_mode="auto", **LOGIN)
    assert {name: world.data(name) for name in before} == before
    assert "LoginRejected" in world.found()


@pytest.mark.parametrize("forbidden", ["/secrets", RESTORE.plural])
def test_a_403_does_not_erase_a_rejection(rejected, proxy, forbidden):
    statuses = []
    for part in ("nothing", forbidden, "nothing"):
        proxy.forbid(part)
        rejected.reconcile(kubeconfig=proxy.kubeconfig, **LOGIN)
        statuses.append(rejected.status("internal-sync"))
    assert statuses == ["Blocked"] * 3


def test_a_password_changed_in_mongodb_is_found_at_the_next_recheck(database, rs0, proxy):
    world = database(LIVE, LIVE, LIVE, "ready")
    world.reconcile(**LOGIN)
    world.reconcile(poll=True, later=timedelta(seconds=900), kubeconfig=proxy.kubeconfig, **LOGIN)
    assert world.status("internal-sync") == "Ready"
    assert len(proxy.writes) <= 1
    change_password(rs0, "clusterMonitor")
    world.reconcile(poll=True, later=timedelta(seconds=1800), **LOGIN)
    assert "MONGODB_CLUSTER_MONITOR" in world.found()["LoginRejected"]


def test_so_is_a_custom_users(database, rs0):
    world = database(LIVE, LIVE, LIVE, "ready")
    with rs0.as_member() as client:
        client.shop.command("createUser", "app", pwd="app-password", roles=["read"])
    world.put_secret("app", {"password": b"app-password"})
    world.patch_spec({"users": [APP]})
    world.reconcile(**LOGIN)
    assert world.status("internal-sync") == "Ready"
    change_password(rs0, "app", "shop")
    world.reconcile(poll=True, later=timedelta(seconds=900), **LOGIN)
    assert world.status("internal-sync") == "Blocked"
    assert "custom user app" in world.found()["LoginRejected"]


@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_run_rechecks_on_its_own_timers_and_exports_when_the_link_was_proven(database, rs0, start, flags):
    world = database(LIVE, LIVE, LIVE, "ready")
    where = ("--kubeconfig", world.plane.kubeconfig, "-n", world.name)
    run = start("run", *where, "--probes=login", "--sweep-seconds=0", "--recheck-seconds=2", *flags)

    def proven():
        return metric(run, "link_proven_timestamp_seconds", link="MongoDB")

    first = eventually(proven)
    eventually(lambda: proven() > first)
    change_password(rs0, "backup")
    eventually(lambda: metric(run, "finding", code="LoginRejected"))
    last = proven()
    eventually(lambda: metric(run, "link_proven_timestamp_seconds", link="users Secret")[0] > last[0] + 4)
    assert proven() == last
    assert metric(run, "cluster_status", status="Blocked") == [1]


@pytest.mark.parametrize(("flags", "first_bytes"), [([], set()), (["--mongodb-insecure-tls"], {b"\x16"})])
def test_without_the_tls_secret_nothing_is_sent_in_the_clear(world, ssl, flags, first_bytes):
    attach(world, {"tls": {"mode": "requireTLS"}}, ssl, LIVE, LIVE, "ready").delete(SECRET, "mdb-ssl")
    received = set()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def listen():
            while True:
                try:
                    with server.accept()[0] as connection:
                        received.add(connection.recv(1))
                except OSError:
                    return

        threading.Thread(target=listen, daemon=True).start()
        found = world.doctor("--login", "--host", f"rs0=127.0.0.1:{server.getsockname()[1]}", *flags)
    # 0x16 begins a TLS handshake.
    assert received - {b""} == first_bytes
    assert "LoginUnverified" in found
