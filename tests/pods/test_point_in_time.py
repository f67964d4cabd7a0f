"""Restores in place to a time between two rotations, and what the bucket shows of the real agent's backups."""

import pytest

from psmdb_reconciler.psmdb.backups import lease_name
from psmdb_reconciler.psmdb.kinds import BACKUP, LEASE, RESTORE
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.users import BACKUP as BACKUP_USER
from tests.support.node.story import (
    SPEC,
    WITH_OPLOG,
    await_oplog,
    reasons,
    rotate,
    start,
    succeeds,
    works,
    write,
    writes,
)
from tests.support.node.user import UserNamespace


@pytest.fixture(scope="module")
def db(rig, storage):
    db = UserNamespace(rig, "db")
    start(db, storage, "first", SPEC | WITH_OPLOG)
    return db


def asked(db, *arguments):
    result = db.command("doctor", "mdb", "--login", "--backup", *arguments)
    print(result.stdout, result.stderr)
    return result.returncode, " ".join(result.stdout.split())


def restores_made(db):
    with db.client(db.data("users"), BACKUP_USER) as client:
        return client.admin.pbmRestores.count_documents({})


@pytest.mark.parametrize("by", ["after-restore", "recover"])
def test_a_time_between_two_rotations_comes_back_with_no_mongod_restarted(db, storage, by):
    db.annotate({"after-restore": "recover" if by == "after-restore" else None})
    with db.functions_running():
        db.back_up(backup := f"before-{by}")
        rotate(db, f"second-{by}")
        between = write(db, f"{by}: wanted")
        rotate(db, f"third-{by}")
        await_oplog(db, storage, write(db, f"{by}: unwanted"))
        db.wait(db.all_ready)
        code, said = asked(db, backup, "--time", between.isoformat())
        assert code == (0 if by == "after-restore" else 1)
        assert "MONGODB_BACKUP, MONGODB_USER_ADMIN, custom user shop" in said
        assert "leave the Restore waiting" in said
        servers, made = db.restarts("mongod"), restores_made(db)
        spec = {"clusterName": "mdb", "backupName": backup, "pitr": {"type": "date", "date": f"{between:%F %T}"}}
        db.kube.create(RESTORE, db.name, {"metadata": {"name": by}, "spec": spec})
        if by == "recover":
            assert "as ended" in succeeds(db, "recover", "mdb", "--yes", "--wait", "10m")
        db.wait(lambda: text(db.kube.get(RESTORE, db.name, by), "status", "state") == "ready")
        works(db)
        db.wait(db.all_ready)
        write(db, f"{by}: afterwards")
        db.back_up(f"after-{by}")
    assert [name for name in writes(db) if name.startswith(by)] == [f"{by}: afterwards", f"{by}: wanted"]
    assert restores_made(db) == made + 1
    assert db.restarts("mongod") == servers
    assert "RestoreEnded" in reasons(db)


@pytest.mark.parametrize("compression", ["gzip", "pgzip", "s2", "snappy", "lz4", "zstd", "none"])
def test_each_compression_of_the_real_agent_is_verified(db, storage, compression):
    with db.client(db.data("users")) as client:
        client.shop[compression].insert_many({"number": n, "text": "x" * (n % 300) + str(n * n)} for n in range(20000))
    name = db.back_up(compression, compressionType=compression)["pbmName"]
    code, said = asked(db, compression, "--read-all")
    assert code == (2 if compression == "none" else 0)
    assert "BackupDamaged" not in said
    (path,) = [path for path in storage.paths(name) if f"/shop.{compression}" in path and "p" + compression not in path]
    content = storage.read(path)
    middle = len(content) // 2
    storage.put(path, content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])
    code, said = asked(db, compression, "--read-all")
    assert (code, f"{path} is cut or changed" in said) == (1, True)


def name_in_findings(path, content):
    """A chunk that is gone is known only by the gap that it leaves, and two lists that differ are named together."""
    if content is None and "oplog" in path:
        return "pbmPitr/ lacks the chunk" if path.startswith("pbmPitr") else "/oplog/ lacks the object"
    return "meta.pbm" if path.endswith("meta.pbm") else path


def test_each_kind_of_object_is_named_when_it_is_deleted_cut_or_changed(db, storage):
    write(db, "in the backup")
    name = db.back_up("whole")["pbmName"]
    await_oplog(db, storage, moment := write(db, "in the oplog"))
    await_oplog(db, storage, write(db, "later"))
    question = "whole", "--time", moment.isoformat(), "--read-all"
    assert asked(db, *question)[0] == 0
    folder = f"{name}/rs0"
    paths = [f"{name}.pbm.json", *(f"{folder}/{it}" for it in ("metadata.json", "meta.pbm", "shop.writes.gz"))]
    chunks = {path.rpartition("/")[2].split(".")[1][:14]: path for path in storage.paths("pbmPitr/")}
    chunk = chunks[min(end for end in chunks if end > f"{moment:%Y%m%d%H%M%S}")]
    for path in (*paths, f"{folder}/admin.pbmRUsers.gz", *storage.paths(f"{folder}/oplog/"), chunk):
        content = storage.read(path)
        changed = content.replace(b'"done"', b'"dune"').replace(b"writes", b"wrotes")
        if not path.endswith((".json", ".pbm")):
            changed = content[:40] + bytes([content[40] ^ 4]) + content[41:]
        for harmed in (None, content[: len(content) * 6 // 10], changed):
            storage.put(path, harmed)
            code, said = asked(db, *question)
            assert (code, name_in_findings(path, harmed) in said) == (1, True), (path, harmed is None)
        storage.put(path, content)
    assert asked(db, *question)[0] == 0


def test_deleting_the_lease_that_a_stuck_backup_waits_for_lets_it_run(db):
    lease = {"metadata": {"name": lease_name("mdb")}, "spec": {"holderIdentity": "a-backup-that-is-gone"}}
    db.kube.create(LEASE, db.name, lease)
    db.kube.create(BACKUP, db.name, {"metadata": {"name": "held"}, "spec": {"clusterName": "mdb", "storageName": "s3"}})
    db.wait(lambda: text(db.kube.get(BACKUP, db.name, "held"), "status", "state") == "waiting")
    db.kube.delete(LEASE, db.name, lease_name("mdb"))
    db.wait(lambda: text(db.kube.get(BACKUP, db.name, "held"), "status", "state") == "ready")
