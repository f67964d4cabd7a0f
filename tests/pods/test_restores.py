"""Rotations, restores and storage keys, with a hidden member. Each test finds the cluster ready and leaves it so."""

import pytest

from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.psmdb.users import SYSTEM_USERS
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.node import s3
from tests.support.node.story import EVERYONE, SHOP, SPEC, logins_of, reasons, rotate, start, succeeds, works
from tests.support.node.user import SMALL, UserNamespace, replica_set
from tests.support.samples import INTERNAL, OWN_USERS, PMM2, users

WITH_HIDDEN = {"replsets": [replica_set(size=2) | {"hidden": {"enabled": True, "size": 1, "volumeSpec": VOLUME}}]}


@pytest.fixture(scope="module")
def _started(rig, storage):
    db = UserNamespace(rig, "db")
    start(db, storage, "first", SPEC | WITH_HIDDEN)
    return db


@pytest.fixture
def db(_started):
    works(_started)
    return _started


def kept_passwords(db):
    kept = Generations.in_data(data) if (data := db.data("mdb-reconciler-generations")) else Generations()
    return [generation.values for generation in kept.of_part(Part.PASSWORDS)]


def test_fix_restarts_exactly_the_agent_that_the_operator_skips(db):
    rotate(db, "second")
    assert "mdb-rs0-hidden-0/backup-agent" in db.wait(lambda: db.doctor("--login").get("SidecarCredentialStale"))
    servers, agents = db.restarts("mongod"), db.restarts("backup-agent")
    succeeds(db, "fix", "mdb", "--yes")
    assert db.restarts("backup-agent") == agents | {"mdb-rs0-hidden-0": agents["mdb-rs0-hidden-0"] + 1}
    assert db.restarts("mongod") == servers
    assert "SidecarCredentialStale" not in db.doctor("--login")


def test_after_restore_recovers_an_older_backup_though_the_function_is_killed(db):
    db.annotate({"after-restore": "recover", "mode": "auto"})
    old = db.data("users")
    with db.functions_running("--restart-sidecars") as functions:
        db.back_up("older")
        assert db.wait(lambda: kept_passwords(db)) == [old]
        rotate(db, "third")
        hidden = db.restarts("backup-agent")["mdb-rs0-hidden-0"]
        db.wait(lambda: "BackupPredatesPasswords" in db.codes())
        db.wait(lambda: db.restarts("backup-agent")["mdb-rs0-hidden-0"] > hidden)
        db.wait(db.all_ready)
        servers = db.restarts("mongod")
        db.restore("unasked", backupName="older")
        db.wait(lambda: "LoginReset" in reasons(db))
        functions.stop()
        functions.start()
        works(db)
        db.wait(lambda: db.all_ready() and "uid" in db.state("restore-guard").get("recoveredAfter", {}))
        db.back_up("newer")
        db.wait(lambda: "BackupPredatesPasswords" not in db.codes())
    assert db.restarts("mongod") == servers
    assert kept_passwords(db) == [old, db.data("users")]
    db.annotate({"after-restore": None, "mode": None})
    succeeds(db, "forget", "mdb")


def test_plain_recover_does_the_same_by_hand_with_nothing_kept(db):
    # An earlier recovery's Secret would be a way in.
    for name in [name_of(obj) for obj in db.kube.each(SECRET, db.name)]:
        if name.startswith(("mdb-recovery-", "mdb-reconciler-generations")):
            db.kube.delete(SECRET, db.name, name)
    db.back_up("unkept")
    assert "BackupPredatesPasswords" not in db.doctor("--backup", "unkept")
    rotate(db, "fourth")
    succeeds(db, "fix", "mdb", "--yes")
    assert db.command("doctor", "mdb", "--backup", "unkept").returncode == 1
    servers = db.restarts("mongod")
    db.restore("by-hand", backupName="unkept")
    assert db.accepted(logins_of(db), EVERYONE) == (SYSTEM_USERS[3],)
    said = succeeds(db, "recover", "mdb", "--yes")
    assert "as the backup login" in said
    assert "No sidecar needs a restart" in said
    works(db)
    db.back_up("after-recover")
    assert db.restarts("mongod") == servers


def test_a_backup_is_restored_into_a_second_cluster_with_other_passwords(db, storage, new_namespace):
    with db.client(db.data("users")) as client:
        client.shop.moved.insert_one({"_id": "from the first"})
    taken = db.back_up("moved")
    start(second := new_namespace(), storage, "other", SPEC)
    servers = second.restarts("mongod")
    second.restore("move", backupSource={key: taken[key] for key in ("type", "destination", "s3")})
    assert "as the backup login" in succeeds(second, "recover", "mdb", "--yes")
    works(second)
    with second.client(logins_of(second), SHOP) as client:
        assert client.shop.moved.distinct("_id") == ["from the first"]
    second.back_up("after-move")
    assert second.restarts("mongod") == servers


@pytest.mark.parametrize("by", ["fix", "auto"])
def test_a_changed_storage_key_is_named_and_cured_for_new_and_old_backups(db, storage, by):
    db.back_up(f"before-{by}")
    storage.accept_only({name: f"{value}-{by}" for name, value in s3.KEYS.items()})
    db.put_secret("s3", storage.secret_data)
    # 1.22 gives the agents the new key itself, and leaves the old one with each backup.
    words = "Older backups" if db.rig.release.version.startswith("1.22.") else "The backup agents hold another key"
    db.wait(lambda: words in db.doctor("--login").get("StorageCredentialStale", ""))
    if by == "fix":
        assert "every backup now have the Secret's key" in succeeds(db, "fix", "mdb", "--yes")
    else:
        db.annotate({"mode": "auto"})
        with db.functions_running("--refresh-storage-credentials"):
            db.wait(lambda: "StorageCredentialStale" in db.codes())
            db.wait(db.all_ready)
    assert "StorageCredentialStale" not in db.doctor("--login")
    db.back_up(f"after-{by}")
    db.restore(f"old-{by}", backupName=f"before-{by}")


def test_recover_restarts_the_pmm_client_that_the_operator_leaves_with_an_old_password(new_namespace):
    db = new_namespace()
    db.put_secret("users", users() | {"PMM_SERVER_API_KEY": b"key"})
    pmm = {"pmm": PMM2["pmm"] | {"serverHost": "127.0.0.1:1"}}
    db.create_cluster(SMALL | OWN_USERS | pmm | {"replsets": [replica_set()]})
    db.wait(lambda: db.cluster().ready)
    db.put_secret("users", changed := {"MONGODB_CLUSTER_MONITOR_PASSWORD": b"changed"})
    db.wait(lambda: changed.items() <= db.data(INTERNAL).items())
    assert "mdb-rs0-0/pmm-client" in db.wait(lambda: db.doctor().get("SidecarCredentialStale"))
    assert "They have restarted" in succeeds(db, "recover", "mdb", "--yes")
    assert db.exec("mdb-rs0-0", "pmm-client", "printenv", "DB_PASSWORD").stdout == "changed\n"
    assert "SidecarCredentialStale" not in db.doctor()
