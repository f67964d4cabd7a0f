"""The advice before a restore, on the real API server."""

from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, RESTORE
from psmdb_reconciler.psmdb.objects import timestamp
from tests.functions.test_keys import running
from tests.support.samples import S3, S3_KEYS, TO_S3, users
from tests.support.waiting import next_second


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


def test_a_rotation_is_warned_of_until_a_newer_backup_exists(world, operator):
    back_up(world, "older")
    world.reconcile()
    change(world, operator, {"PMM_SERVER_API_KEY": b"no password changes"})
    assert "BackupPredatesPasswords" not in world.found()
    assert "BackupPredatesPasswords" not in world.report("--backup", "older").found
    change(world, operator, users("second"))
    assert "No newer backup exists" in world.found()["BackupPredatesPasswords"]
    back_up(world, "newer")
    world.reconcile()
    assert "BackupPredatesPasswords" not in world.found()
    assert [world.report("--backup", name).code for name in ("older", "newer", "absent")] == [1, 2, 1]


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


def test_a_task_that_was_only_just_added_to_an_old_cluster_is_not_overdue(world):
    """A test cannot age a cluster, so the task's date and the clock are moved ahead."""
    task = {"name": "hourly", "enabled": True, "schedule": "@every 1h", "storageName": "main"}
    world.patch_spec({"backup": {"tasks": [task]}})
    world.date_writes(CLUSTER, "mdb", datetime.now(UTC) + timedelta(days=1), of_field="f:tasks")
    world.reconcile(later=timedelta(hours=25))
    assert "BackupOverdue" not in world.found()
    world.reconcile(later=timedelta(hours=27))
    assert "BackupOverdue" in world.found()
