"""A restore that has replaced the users and has not ended, on a real mongod. The agents' record is written here."""

import time
from types import SimpleNamespace

import pytest

from psmdb_reconciler.clients.buckets.accounts import UserTable
from psmdb_reconciler.engine import executor
from psmdb_reconciler.psmdb.kinds import RESTORE
from psmdb_reconciler.psmdb.users import BACKUP, CLUSTER_MONITOR, DATABASE_ADMIN, Login
from tests.support.mongodb import all_work, awkward_users, working

OLD, NEW = awkward_users("old"), awkward_users("new")
NAME = "2026-03-01T00:00:00.000000000Z"


def agents_say(rs0, status):
    record = {"name": NAME, "status": status, "last_transition_ts": int(time.time())}
    with rs0.as_member() as client:
        client.admin.pbmRestores.replace_one({"name": NAME}, record, upsert=True)


def state_of(world):
    return world.kube.get(RESTORE, world.name, "restore")["status"]["state"]


def function(world):
    world.reconciler("restore-guard", probes=("login",)).reconcile(world.name, "mdb")


@pytest.fixture
def stranded(database, rs0):
    """The oplog has brought back earlier passwords, of which only databaseAdmin's is still the cluster's."""
    world = database(OLD | {key: NEW[key] for key in DATABASE_ADMIN.keys}, NEW, NEW)
    with rs0.as_member() as client:
        client.admin.command("grantRolesToUser", NEW[DATABASE_ADMIN.user_key].decode(), roles=["readAnyDatabase"])
    agents_say(rs0, "running")
    spec = {"clusterName": "mdb", "backupName": "nightly", "pitr": {"type": "latest"}}
    world.create(RESTORE, "restore", spec, {"state": "waiting", "pbmName": NAME})
    return world


def test_unasked_it_only_says_what_to_run(stranded, rs0):
    function(stranded)
    assert working(rs0, NEW) == [DATABASE_ADMIN]
    assert "recover" in str(stranded.report().found["RestoreStuck"])
    assert stranded.status("restore-guard") == "Blocked"


@pytest.mark.parametrize(("ending", "state"), [("done", "ready"), ("error", "error")])
def test_the_backup_login_is_mended_only_once_the_restore_is_marked_as_ended(stranded, rs0, monkeypatch, ending, state):
    stranded.annotate({"after-restore": "recover"})
    function(stranded)
    assert set(working(rs0, NEW)) == {CLUSTER_MONITOR, DATABASE_ADMIN}
    assert state_of(stranded) == "waiting"
    agents_say(rs0, ending)
    during_waits = []
    clock = SimpleNamespace(sleep=lambda _: during_waits.append((state_of(stranded), BACKUP in working(rs0, NEW))))
    monkeypatch.setattr(executor, "time", clock)
    function(stranded)
    assert during_waits == [(state, False)]
    assert all_work(rs0, NEW) is True


def test_recover_leaves_the_backup_login_alone_while_the_agents_work(stranded, rs0):
    assert stranded.cli("recover", "mdb", "--yes", "--wait", "2s").exit_code != 0
    assert set(working(rs0, NEW)) == {CLUSTER_MONITOR, DATABASE_ADMIN}
    agents_say(rs0, "done")
    assert stranded.cli("recover", "mdb", "--yes", "--wait", "5m").exit_code == 0
    assert state_of(stranded) == "ready"
    assert all_work(rs0, NEW) is True


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-1"])
def test_a_password_is_tested_against_what_mongod_itself_stores(database, rs0, mechanism):
    """SASLprep drops the soft hyphen, and writes the Roman numeral in letters."""
    database(NEW, NEW, NEW)
    password = "pä\u00adss\u2168"
    with rs0.as_member() as client:
        client.shop.command("createUser", mechanism, pwd=password, roles=[], mechanisms=[mechanism])
        (table := UserTable()).add(client.admin.system.users.find_one({"user": mechanism}))
    assert table.accounts.accepts(Login(mechanism.encode(), password.encode(), "shop")) is True
    assert table.accounts.accepts(Login(mechanism.encode(), f"{password}x".encode(), "shop")) is False
