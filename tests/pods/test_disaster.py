"""The whole control plane is lost, and the cluster comes back by the commands of docs/guides/lost-cluster.md."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, SECRET
from psmdb_reconciler.psmdb.objects import dig, name_of, text
from psmdb_reconciler.psmdb.secret import Secret
from tests.support.buckets import READ_ONLY_KEYS
from tests.support.guide_sections import sections_of
from tests.support.node import s3
from tests.support.node.node import Timing
from tests.support.node.rig import rig_of
from tests.support.node.story import SHOP, SPEC, WITH_OPLOG, await_oplog, rotate, start, works, write, writes
from tests.support.node.user import UserNamespace
from tests.support.programs import program

TASKS = [{"name": "yearly", "enabled": True, "schedule": "0 0 1 1 *", "storageName": "s3"}]
STORAGE = s3.STORAGE | {"prefix": "mdb"}
BACKUPS = WITH_OPLOG["backup"] | {"tasks": TASKS, "storages": {"s3": {"type": "s3", "s3": STORAGE}}}


def commands_under(heading):
    return sections_of("lost-cluster.md")[heading].commands.replace("--wait 24h", "--wait 10m")


def shell(rig, directory, script, keys, may_fail=False):
    tools = {Path(path).parent for path in (sys.executable, program("kubectl"), program("age-keygen"))}
    env = {name: value for name, value in os.environ.items() if not name.startswith("PSMDB_RECONCILER_")} | keys
    env |= {"KUBECONFIG": str(rig.plane.kubeconfig), "AWS_ENDPOINT_URL": s3.URL, "AWS_DEFAULT_REGION": "us-east-1"}
    env |= {"HOME": str(directory), "PATH": ":".join((*map(str, tools), env["PATH"]))}
    result = subprocess.run(["bash", "-ec", script], cwd=directory, env=env, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    assert may_fail or result.returncode == 0
    return result


@pytest.fixture(scope="module")
def lost(release, tmp_path_factory):
    """All that is left is the bucket, and a directory with the identity."""
    if not release.backup_agent:
        pytest.skip("needs this release in PSMDB_RECONCILER_BACKUP_AGENTS")
    safe = tmp_path_factory.mktemp("safe")
    subprocess.run([program("age-keygen"), "-o", safe / "key.txt"], check=True)
    recipient = subprocess.check_output([program("age-keygen"), "-y", safe / "key.txt"], text=True).strip()
    with s3.S3Server(tmp_path_factory.mktemp("bucket")) as storage:
        with rig_of(release, tmp_path_factory.mktemp("first"), Timing()) as rig:
            db = UserNamespace(rig, "db")
            start(db, storage, "first", SPEC | {"backup": BACKUPS})
            with db.functions_running("--seal-to", recipient):
                write(db, "1: in the backup")
                name = db.back_up("nightly")["pbmName"]
                db.wait(lambda: storage.paths(f"mdb/{name}/recovery-kits/"))
                rotate(db, "second")
                await_oplog(db, storage, write(db, "2: after the rotation"), "mdb/")
                db.wait(db.all_ready)
                assert "KitStale" not in db.doctor("--login")
                authority = db.data("mdb-ssl")["ca.crt"]
        yield storage, safe, authority


@pytest.fixture(scope="module")
def rig(lost, release, tmp_path_factory):
    with rig_of(release, tmp_path_factory.mktemp("second"), Timing()) as started:
        yield started


@pytest.fixture(scope="module")
def db(rig):
    return UserNamespace(rig, "db")


def rehearsed_writes(db, name):
    ssl, logins = db.data(f"{name}-ssl"), {"SHOP_USER": b"shop", "SHOP_PASSWORD": db.data(f"{name}-shop")["password"]}
    with db.client(logins, SHOP, f"{name}-rs0", ssl) as client:
        return client.shop.writes.distinct("_id")


def test_a_rehearsal_with_a_read_only_key_succeeds(lost, rig, db):
    storage, safe, _ = lost
    before = storage.versions()
    commands = commands_under("Rehearse")
    if shell(rig, safe, commands, READ_ONLY_KEYS, may_fail=True).returncode:
        # As the page says: the operator can miss a resync that is as quick as those on loopback.
        assert "get backup meta: not found" in db.kube.get(RESTORE, db.name, "rehearsal-unsealed")["status"]["error"]
        db.kube.delete(RESTORE, db.name, "rehearsal-unsealed")
        shell(rig, safe, "\n".join(commands.splitlines()[-2:]), READ_ONLY_KEYS)
    assert text(db.kube.get(RESTORE, db.name, "rehearsal-unsealed"), "status", "state") == "ready"
    assert rehearsed_writes(db, "rehearsal") == ["1: in the backup"]
    assert Secret.from_api(db.kube.get(SECRET, db.name, "rehearsal-source")).data["AWS_ACCESS_KEY_ID"] == b"reader"
    db.kube.delete(CLUSTER, db.name, "rehearsal")
    assert storage.versions() == before


def test_a_restore_whose_resync_the_operator_did_not_see_is_named_and_works_the_second_time(lost, rig, db):
    _, safe, _ = lost
    *preparation, create, recover = commands_under("Rehearse").replace("rehearsal", "again").splitlines()
    shell(rig, safe, "\n".join(preparation), READ_ONLY_KEYS)
    (pod,) = (pod for pod in rig.node.pods(db.name) if pod.name == "again-rs0-0")
    with pod.containers["backup-agent"].process.frozen():
        said = shell(rig, safe, f"{create}\n{recover}", READ_ONLY_KEYS, may_fail=True)
    assert (said.returncode, "had not listed its backup" in " ".join(said.stdout.split())) == (1, True)
    shell(rig, safe, f"{said.stdout.splitlines()[-1]}\n{create}\n{recover}", READ_ONLY_KEYS)
    assert rehearsed_writes(db, "again") == ["1: in the backup"]
    db.kube.delete(CLUSTER, db.name, "again")


def test_a_rehearsal_that_is_applied_all_at_once_with_a_key_that_may_write_writes_nothing(lost, rig, db):
    storage, safe, _ = lost
    before = storage.versions()
    shell(rig, safe, "psmdb-reconciler unseal s3://backups/mdb -i key.txt --as hasty | kubectl create -f -", s3.KEYS)
    db.wait(lambda: text(db.kube.get(CLUSTER, db.name, "hasty"), "status", "backupVersion"))
    subprocess.run(["sleep", "90"], check=True)
    print(
        db.kube.get(RESTORE, db.name, "hasty-unsealed").get("status"), db.kube.get(CLUSTER, db.name, "hasty")["status"]
    )
    assert storage.versions() == before
    db.kube.delete(RESTORE, db.name, "hasty-unsealed")
    db.wait(lambda: text(db.kube.get(CLUSTER, db.name, "hasty"), "status", "backupConfigHash"))
    assert storage.versions() == before
    db.kube.delete(CLUSTER, db.name, "hasty")


def test_the_cluster_comes_back_from_the_bucket_with_its_last_write(lost, rig, db):
    storage, safe, authority = lost
    said = shell(rig, safe, commands_under("Bring the cluster back"), s3.KEYS).stderr
    assert "6 passwords fit" in said
    works(db)
    assert writes(db) == ["1: in the backup", "2: after the rotation"]
    assert (db.data("shop")["password"], db.data("mdb-ssl")["ca.crt"]) == (b"second", authority)
    assert db.restarts("mongod")["mdb-rs0-0"] == 0
    assert dig(db.cluster().spec, "backup", "pitr", "enabled") is False
    shell(rig, safe, next(line for line in said.splitlines() if "kubectl patch" in line), {})
    assert db.cluster().spec["backup"]["tasks"] == TASKS
    db.back_up("after-the-disaster")
    await_oplog(db, storage, write(db, "3: back"), "mdb/")
    assert db.command("doctor", "mdb", "--login", "--backup", "after-the-disaster", "--read-all").returncode == 0
    assert "mdb-reconciler-generations" in map(name_of, db.kube.each(SECRET, db.name))
