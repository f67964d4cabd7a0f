"""Kept credentials and the advice before a restore, on the real API server."""

import re
from datetime import UTC, datetime

import pytest

from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, SECRET
from psmdb_reconciler.psmdb.objects import timestamp
from tests.functions.test_keys import next_second, running
from tests.support.paths import ROOT
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, S3, S3_KEYS, TO_S3, users


@pytest.fixture
def world(new_world, operator):
    (made := new_world()).put_secret("s3", S3_KEYS)
    return running(made, operator, TO_S3)


def back_up(world, name, kind="logical", state="ready", **status):
    status |= {"state": state, "type": kind, "s3": S3, "destination": f"s3://backups/{name}"}
    status["completed"] = timestamp(datetime.now(UTC))
    return world.create(BACKUP, name, {"clusterName": "mdb", "storageName": "main", "type": kind}, status)


def change(world, operator, data):
    next_second()
    world.put_secret("users", data)
    world.reconcile()
    operator.reconcile(world.cluster())
    world.reconcile()


def kept(world):
    return {name.partition("-kept-")[0]: data for name, data in world.secrets().items() if "-kept-" in name}


def test_each_backup_gets_what_it_needs_and_no_more(world, operator):
    back_up(world, "too-old")
    change(world, operator, users("second") | {"PMM_SERVER_API_KEY": b"not needed"})
    logical = back_up(world, "logical")
    back_up(world, "physical", "physical")
    back_up(world, "failed", state="error")
    world.reconcile(default_mode="auto")
    assert kept(world) == {}
    world.annotate({"keep-credentials": "true"})
    world.reconcile()
    change(world, operator, users("third"))
    assert kept(world) == {"logical": users("second"), "physical": users("second") | KEY}
    assert "Not kept for backup too-old: its passwords" in world.found()["CredentialsNotKept"]
    (secret,) = (world.secret(name) for name in world.secrets() if name.startswith("logical-kept-"))
    (owner,) = secret.raw["metadata"]["ownerReferences"]
    assert secret.immutable is True
    assert owner["uid"] == logical["metadata"]["uid"]


def test_a_replaced_key_is_not_kept_as_the_backups(world):
    world.reconcile()
    world.put_secret(KEY_SECRET, OTHER_KEY)
    back_up(world, "physical", "physical")
    world.annotate({"keep-credentials": "true"})
    world.reconcile()
    assert kept(world) == {"physical": users()}


def test_many_backups_are_caught_up_with_in_bursts(world):
    for number in range(30):
        back_up(world, f"b{number}")
    world.annotate({"keep-credentials": "true"})
    world.reconcile()
    world.reconcile()
    assert len(kept(world)) == 15
    assert world.status("restore-guard") == "Waiting"
    assert world.cli("fix", "mdb", "--yes").exit_code == 0
    assert len(kept(world)) == 30


def test_a_rotation_is_warned_of_until_a_newer_backup_exists(world, operator):
    back_up(world, "older")
    world.reconcile()
    change(world, operator, {"PMM_SERVER_API_KEY": b"no password changes"})
    assert "BackupPredatesPasswords" not in world.found()
    assert world.report("--backup", "older").marks["restore"] == "ok"
    change(world, operator, users("second"))
    assert "No newer backup exists" in world.found()["BackupPredatesPasswords"]
    back_up(world, "newer")
    world.reconcile()
    assert "BackupPredatesPasswords" not in world.found()
    assert [world.report("--backup", name).code for name in ("older", "newer", "absent")] == [1, 0, 1]


def test_a_pending_restore_is_judged_and_after_restore_counts_only_if_it_can_act(world, operator):
    back_up(world, "older")
    change(world, operator, users("second"))
    world.create(RESTORE, "restore", {"clusterName": "mdb", "backupName": "older"})
    assert world.report().found["BackupPredatesPasswords"]["severity"] == "error"
    world.annotate({"after-restore": "recover"})
    world.reconcile()
    report = world.report()
    assert report.code == 1
    assert "without the login probe" in report.found["RecoveryFailed"]["message"]
    # No MongoDB answers here.
    world.reconcile(probes=("login",))
    assert world.report().found["BackupPredatesPasswords"]["severity"] == "error"


def test_the_last_failure_is_quoted_without_the_key_until_a_backup_succeeds(world):
    back_up(world, "a", state="error", error="AccessDenied for first-secret at /b?X-Amz-Signature=0a1b2c")
    world.reconcile()
    message = world.found()["BackupFailed"]
    assert "AccessDenied" in message
    assert "first-secret" not in message
    assert "0a1b2c" not in message
    assert world.report().status == "Waiting"
    assert world.report().marks["backups"] == "BROKEN"
    back_up(world, "b")
    assert world.report().status == "Unverified"
    assert "BackupFailed" not in world.doctor()


def test_a_kept_secret_is_taken_to_another_cluster_as_the_docs_say(world, new_world, tmp_path):
    taken = back_up(world, "nightly", "physical")["status"]
    world.annotate({"keep-credentials": "true"})
    world.reconcile()
    there = new_world()
    page = (ROOT / "docs" / "restore.md").read_text().partition("## Into another Kubernetes cluster")[2]
    block = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0]
    block = block.replace("--context old -n db", f"-n {world.name}").replace("--context new -n db", f"-n {there.name}")
    result = world.shell(block, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert not there.secret("nightly-kept").raw["metadata"].get("ownerReferences")
    for name, data in (("s3", S3_KEYS), ("users", users()), (KEY_SECRET, OTHER_KEY)):
        there.put_secret(name, data)
    there.create_cluster(TO_S3 | {"secrets": {"users": "users"}})
    source = {key: taken[key] for key in ("type", "destination", "s3")}
    there.create(RESTORE, "move", {"clusterName": "mdb", "backupSource": source})
    assert "Secret nightly-kept opens" in there.doctor()["BackupNeedsAnotherKey"]["message"]
    there.delete(SECRET, KEY_SECRET)
    there.patch_spec({"secrets": {"encryptionKey": "nightly-kept"}})
    assert there.report().marks["restore"] == "ok"
