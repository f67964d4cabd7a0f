import json

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, SECRET
from psmdb_reconciler.sandbox.processes import free_port
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.simulation.product.buckets import RECIPIENT
from tests.support.kubelet import kubelet_stand_in
from tests.support.mongodb import all_work, attach, awkward_users
from tests.support.samples import INTERNAL, tls_data

LIVE, RANDOM, OTHER = map(awkward_users, ("live", "random", "other"))
AUTO = {"probes": ("login",), "default_mode": "auto"}


def connections(replica_set):
    with replica_set.as_member() as client:
        counts = client.admin.command("serverStatus")["security"]["authentication"]["mechanisms"]
    return counts["SCRAM-SHA-256"]["authenticate"]["received"]


def test_working_logins_are_shown_as_proven(database):
    result = database(LIVE, LIVE, LIVE, "ready").cli("doctor", "--login", "-o", "json")
    chain = {link["name"]: link["mark"] for link in json.loads(result.stdout)["clusters"][0]["chain"]}
    assert result.exit_code == 0
    assert chain["MongoDB"] == "ok"


def test_equal_secrets_do_not_hide_a_rejected_login(database):
    world = database(LIVE, OTHER, OTHER)
    assert "LoginRejected" not in world.doctor()
    assert " recover mdb " in world.doctor("--login")["LoginRejected"]["fix"]
    before = world.secrets()
    world.reconcile(**AUTO)
    assert world.status("internal-sync") == "Blocked"
    assert {name: world.data(name) for name in before} == before


def test_seal_does_not_vouch_for_passwords_that_the_functions_saw_rejected(database, tmp_path):
    world = database(LIVE, OTHER, OTHER, "ready")
    world.reconcile(probes=("login",))
    result = world.cli("seal", "mdb", "--to", RECIPIENT, "--output-file", tmp_path / "mdb.age")
    assert result.exit_code == 1
    assert "MongoDB rejects a system user's login" in " ".join(result.output.split())


def test_a_random_internal_copy_is_set_to_what_works(database, rs0):
    world = database(LIVE, LIVE, RANDOM)
    world.reconcile(probes=("login",))
    assert not all_work(rs0, world.data(INTERNAL))
    world.reconcile(**AUTO)
    assert all_work(rs0, world.data(INTERNAL))
    assert world.status("internal-sync") == "Ready"
    assert world.data("users") == LIVE


def test_fix_does_the_same_when_asked_to_log_in(database, rs0):
    world = database(LIVE, LIVE, RANDOM)
    assert world.cli("fix", "mdb", "--login", "--yes").exit_code == 0
    assert all_work(rs0, world.data(INTERNAL))


def test_half_a_rotation_is_recorded_user_by_user(database, rs0):
    halfway = LIVE | {"MONGODB_BACKUP_PASSWORD": OTHER["MONGODB_BACKUP_PASSWORD"]}
    world = database(halfway, OTHER, LIVE)
    world.reconcile(**AUTO)
    assert halfway.items() <= world.data(INTERNAL).items()
    assert world.data("users") == OTHER


def test_nothing_is_recorded_while_the_cluster_is_ready(database):
    world = database(LIVE, LIVE, RANDOM, "ready")
    assert world.cli("fix", "mdb", "--login", "--yes").exit_code == 1
    assert RANDOM.items() <= world.data(INTERNAL).items()


def test_a_restore_is_waited_for_and_then_checked(database):
    world = database(LIVE, OTHER, OTHER, "ready")
    world.add_restore("running")
    world.reconcile(**AUTO)
    assert world.status("internal-sync") == "Waiting"
    assert "has not finished" in world.cli("recover", "mdb", "--with-member-certificate", "--yes").stderr
    world.kube.patch(RESTORE, world.name, "restore", {"status": {"state": "ready"}}, "status")
    world.reconcile(**AUTO)
    assert "LoginRejected" in world.found()


def test_logins_are_tried_after_a_rotation_and_not_on_each_event(database, rs0):
    world = database(LIVE, LIVE, LIVE, "ready")
    world.reconcile(**AUTO)
    before = connections(rs0)
    world.reconcile(poll=True, **AUTO)
    assert connections(rs0) == before
    for name in ("users", INTERNAL):
        world.put_secret(name, OTHER)
    world.reconcile(**AUTO)
    assert "LoginRejected" in world.found()
    before = connections(rs0)
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"labels": {"touched": "yes"}}})
    world.reconcile(**AUTO)
    assert connections(rs0) == before


@pytest.mark.parametrize("obstacle", ["nothing listens", "another CA", "another replica set"])
def test_unreachable_is_unknown_and_never_rejected(database, obstacle):
    world = database(LIVE, LIVE, RANDOM)
    replica_set = world.cluster().spec["replsets"][0]
    if obstacle == "another CA":
        world.delete(SECRET, "mdb-ssl")
        world.put_secret("mdb-ssl", tls_data())
    elif obstacle == "nothing listens":
        replica_set["replsetOverrides"]["mdb-rs0-0"]["host"] = f"localhost:{free_port()}"
    else:
        replica_set["configuration"] = "replication: {replSetName: elsewhere}"
    world.patch_spec({"replsets": [replica_set]})
    before = world.secrets()
    world.reconcile(**AUTO)
    assert "LoginUnverified" in world.found()
    assert "LoginRejected" not in world.found()
    assert {name: world.data(name) for name in before} == before


@pytest.mark.parametrize("way", ["--host", "port-forward"])
def test_from_a_laptop(world, rs0, ssl, way):
    rs0.set_users(LIVE)
    attach(world, {"replsets": [{"name": "rs0", "size": 1, "volumeSpec": VOLUME}]}, ssl, OTHER, OTHER)
    with kubelet_stand_in(world, {"mdb-rs0-0": rs0.ports[0]}) as forwarded:
        flags = ["--host", f"rs0={rs0.hosts[0]}"] if way == "--host" else []
        assert "LoginRejected" in world.doctor("--login", *flags)
        assert world.cli("recover", "mdb", "--with-member-certificate", "--yes", *flags).exit_code == 0
    assert all_work(rs0, OTHER)
    assert set(forwarded) == (set() if flags else {("mdb-rs0-0", 27017)})
