"""Password rotations of a three-member cluster with backup agents, under an application that keeps writing."""

import time

import pytest
from pymongo.errors import ConnectionFailure

from psmdb_reconciler.psmdb.kinds import BACKUP
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.users import DATABASE_ADMIN, SYSTEM_USERS, Login
from tests.support.node import s3
from tests.support.node.user import UserNamespace, replica_set
from tests.support.node.writer import writing
from tests.support.samples import INTERNAL, OWN_USERS, users

MEMBERS = [f"mdb-rs0-{index}" for index in range(3)]
ROLES = [{"name": "readWrite", "db": "shop"}]
SPEC = OWN_USERS | {
    "replsets": [replica_set(size=3)],
    "tls": {"mode": "requireTLS", "allowInvalidCertificates": False},
    "backup": s3.BACKUPS,
    "users": [
        {"name": name, "db": "admin", "roles": ROLES, "passwordSecretRef": {"name": "apps", "key": name}}
        for name in ("shop", "report")
    ],
}


def login_of(name, apps):
    return DATABASE_ADMIN.entries(Login(name.encode(), apps[name]))


def accepted_once_reachable(db, logins, candidates):
    """A pod is not ready while its agent restarts, and the Service's name may then lead nowhere."""
    try:
        return db.accepted(logins, candidates)
    except ConnectionFailure:
        return ()


@pytest.fixture(scope="module")
def db(rig, storage):
    db = UserNamespace(rig, "db", gated=("users", "tls"))
    db.put_secret("users", users())
    db.put_secret("apps", {"shop": b"shop-password", "report": b"report-password"})
    db.put_secret("s3", storage.secret_data)
    with db.functions_running():
        db.create_cluster(SPEC, {"tls-issuer": "builtin"})
        db.wait(lambda: db.all_ready() and db.accepted(login_of("shop", db.data("apps")), [DATABASE_ADMIN]))
    return db


def assert_rotated(db, old, servers):
    new = db.data("users")
    assert db.accepted(new) == SYSTEM_USERS
    assert db.accepted(old) == ()
    for member in MEMBERS:
        held = db.exec(member, "backup-agent", "printenv", "PBM_AGENT_MONGODB_PASSWORD").stdout.strip()
        assert held.encode() == new["MONGODB_BACKUP_PASSWORD"]
    assert db.restarts("mongod") == servers


def test_one_asked_for_during_a_backup_waits_and_is_then_proven(db, storage):
    old, servers, shop = db.data("users"), db.restarts("mongod"), login_of("shop", db.data("apps"))

    def backup_state():
        return text(db.kube.get(BACKUP, db.name, "slow"), "status", "state")

    with db.functions_running(), writing(db, shop) as record:
        db.wait(lambda: record.acknowledged)
        db.kube.create(
            BACKUP, db.name, {"metadata": {"name": "slow"}, "spec": {"clusterName": "mdb", "storageName": "s3"}}
        )
        db.wait(lambda: backup_state() in ("requested", "running"))
        db.annotate({"rotate-passwords": "first"})
        with storage.stalled():
            db.wait(lambda: "Backup/slow has finished" in str(db.state("secret-wait")))
            # Longer than a request waits for higher priorities.
            time.sleep(20)
            assert db.data("users") == old
            assert db.rotation().phase == "requested"
            assert backup_state() != "ready"
        db.wait(lambda: not db.rotation().is_open, patience=900)
        assert db.rotation().phase == "proven", db.rotation()
        assert backup_state() == "ready", db.rotation()
        assert_rotated(db, old, servers)
        db.wait(db.all_ready)
        db.back_up("afterwards")
    print(f"{len(record.acknowledged)} writes were acknowledged; {db.rotation()}")
    assert record.errors == []
    with db.client(shop) as client:
        assert sorted(client.shop.ledger.distinct("_id")) == record.acknowledged


def test_the_command_with_nothing_installed_and_then_its_undo(db):
    assert db.command("forget", "mdb", "--yes").returncode == 0
    old, apps, servers = db.data("users"), db.data("apps"), db.restarts("mongod")
    result = db.command("rotate", "mdb", "--custom-user=report", "--yes", "--timeout=12m", "--probes=login")
    print(result.stdout)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "the old ones do not" in result.stdout
    assert_rotated(db, old, servers)
    tried = [login_of("report", db.data("apps")), login_of("report", apps), login_of("shop", apps)]
    assert [bool(db.accepted(login, [DATABASE_ADMIN])) for login in tried] == [True, False, True]

    agents = db.restarts("backup-agent")
    result = db.command("recover", "mdb", "--undo-rotation", "--yes")
    assert result.returncode == 0, result.stdout + result.stderr
    assert db.rotation().phase == "undone"
    # The operator writes the internal Secret last, after it has ended the agents.
    db.wait(lambda: old.items() <= db.data(INTERNAL).items())
    db.wait(lambda: all(count > agents[pod] for pod, count in db.restarts("backup-agent").items()))
    db.wait(lambda: accepted_once_reachable(db, old, SYSTEM_USERS) == SYSTEM_USERS)
    db.wait(lambda: accepted_once_reachable(db, tried[1], [DATABASE_ADMIN]))
    assert db.restarts("mongod") == servers
