"""A state has no room for every finding. What it leaves out must not make the cluster look better."""

import json

import pytest

from psmdb_reconciler.psmdb.kinds import BACKUP
from tests.support.samples import BACKUPS, OWN_USERS, S3, S3_KEYS, TO_S3, custom_users, users


@pytest.fixture
def add_ready(new_world, operator):
    def add(spec):
        world = new_world("users")
        world.put_secret("users", users())
        world.put_secret("s3", S3_KEYS)
        operator.reconcile(world.create_cluster(OWN_USERS | spec))
        world.set_state("ready")
        world.add_volume_claim()
        return world

    return add


def status_of(world):
    return json.loads(world.cli("status", "-o", "json").stdout)["clusters"][0]["status"]


def ignore_missing(world, names):
    world.annotate({"ignore": ", ".join(f"SecretMissing/{name}=known" for name in names)})


def test_ignoring_the_recorded_findings_does_not_ignore_those_that_had_no_room(add_ready):
    world = add_ready(spec := custom_users(25))
    world.reconcile()
    recorded = {finding["object"] for finding in world.state("secret-wait")["findings"]}
    names = [user["name"] for user in spec["users"]]

    ignore_missing(world, [name for name in names if f"Secret/{name}" in recorded])
    assert status_of(world) == "Waiting"

    ignore_missing(world, names)
    world.reconcile()
    assert status_of(world) == "Unverified"


def test_ignored_findings_do_not_crowd_out_a_refused_read(add_ready, proxy):
    storages = {f"s{number}": {"type": "s3", "s3": S3} for number in range(21)}
    world = add_ready(TO_S3 | {"backup": BACKUPS["backup"] | {"storages": storages}})
    for name in storages:
        world.create(BACKUP, name, {"clusterName": "mdb", "storageName": name}, {"state": "error", "error": "x"})
    world.annotate({"ignore": "BackupFailed=known"})
    proxy.forbid("/pods")

    world.reconcile(kubeconfig=proxy.kubeconfig)

    assert "ReadFailed" in world.cli("status").output
