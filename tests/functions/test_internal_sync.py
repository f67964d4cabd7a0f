from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET, STATEFUL_SET
from psmdb_reconciler.psmdb.secret import encode
from tests.support.samples import INTERNAL, OWN_USERS, PMM2, mongodb_keys, users

AUTO = {"mode": "auto"}


@pytest.fixture
def running(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS | PMM2, AUTO))
    return world


def recreate_with_new_passwords(world, asks):
    world.delete(CLUSTER, "mdb")
    world.delete(STATEFUL_SET, "mdb-rs0")
    world.delete(SECRET, "users")
    world.put_secret("users", users("new", MONGODB_BACKUP_PASSWORD=b"a b@c"))
    world.create_cluster(OWN_USERS, asks)
    world.reconcile()


def test_a_stale_internal_secret_is_reported_and_in_auto_repaired(running):
    before = running.secret(INTERNAL)
    recreate_with_new_passwords(running, {})
    assert "StaleInternalSecret" in running.found()
    assert running.secret(INTERNAL).version == before.version

    running.annotate(AUTO)
    running.reconcile()
    after = running.secret(INTERNAL)
    assert running.data("users").items() <= after.data.items()
    assert after.data["MONGODB_BACKUP_PASSWORD_ESCAPED"] == b"a+b%40c"
    assert after.annotations == {}
    assert running.status("internal-sync") == "Ready"


def test_a_volume_that_is_left_forbids_that_repair(running):
    running.add_volume_claim()
    before = running.data(INTERNAL)
    recreate_with_new_passwords(running, AUTO)
    assert running.data(INTERNAL) == before
    assert "RotationStalled" in running.found()


def test_a_rotation_is_pending_then_stalled_then_done(running, operator):
    running.set_state("ready")
    running.put_secret("users", users(MONGODB_BACKUP_PASSWORD=b"new"))
    running.put_secret(INTERNAL, {"MONGODB_USER_ADMIN_USER_ESCAPED": b"wrong"})
    untouched = running.secret(INTERNAL).version
    running.reconcile()
    assert running.status("internal-sync") == "Waiting"
    assert "MONGODB_BACKUP_PASSWORD" in running.found()["RotationPending"]
    running.reconcile(later=timedelta(minutes=6))
    assert running.status("internal-sync") == "Blocked"
    assert running.secret(INTERNAL).version == untouched

    operator.reconcile(running.cluster())
    running.reconcile()
    assert running.status("internal-sync") == "Ready"


def test_an_empty_pmm_key_is_named_as_what_stalls_a_rotation(running):
    running.set_state("ready")
    running.put_secret("users", users("new", PMM_SERVER_API_KEY=b""))
    running.reconcile()
    assert "PMM_SERVER_API_KEY is empty" in running.found()["RotationStalled"]


def test_escaped_copies_are_repaired_from_the_internal_secrets_own_values(running):
    right = running.data(INTERNAL)
    broken = encode({"MONGODB_BACKUP_USER_ESCAPED": b"wrong"}) | {"MONGODB_BACKUP_PASSWORD_ESCAPED": None}
    running.kube.patch(SECRET, running.name, INTERNAL, {"data": broken})
    running.put_secret("users", users("new"))
    running.reconcile()
    assert running.data(INTERNAL) == right


@pytest.mark.parametrize(("state", "copied"), [("initializing", True), ("ready", False)])
def test_pmm_keys_are_copied_only_while_the_operator_will_not(running, state, copied):
    running.set_state(state)
    before = running.data(INTERNAL)
    running.put_secret("users", {"PMM_SERVER_API_KEY": b"a=="})
    running.reconcile()
    assert (running.data(INTERNAL).get("PMM_SERVER_API_KEY_ESCAPED") == b"a%3D%3D") == copied
    assert mongodb_keys(running.data(INTERNAL)) == before


def test_a_cluster_that_turns_ready_at_the_last_moment_is_not_written_to(running, proxy):
    running.put_secret("users", {"PMM_SERVER_API_KEY": b"key"})
    before = running.secret(INTERNAL).version

    def turn_ready(method, path):
        if CLUSTER.plural in path and any(CLUSTER.plural in earlier for _, earlier in proxy.requests):
            running.set_state("ready")

    proxy.intercept = turn_ready
    running.reconcile(kubeconfig=proxy.kubeconfig)
    assert running.secret(INTERNAL).version == before
