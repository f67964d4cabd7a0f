"""Whoever replaces a password keeps it first, with no restore-guard there. The operator is a stand-in."""

from datetime import UTC, datetime

import pytest

from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, SECRET, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, timestamp
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.functions.test_keys import next_second
from tests.support.rotation import Fleet
from tests.support.samples import INTERNAL, OWN_USERS, S3, S3_KEYS, TO_S3, external_secret, users

KEPT, ROTATION = "mdb-reconciler-generations", "mdb-reconciler-rotation"


def kept(world):
    data = world.data(KEPT)
    return [generation.values for generation in Generations.in_data(data).of_part(Part.PASSWORDS)] if data else []


def back_up(world, name="nightly"):
    next_second()
    now = timestamp(datetime.now(UTC))
    status = {"state": "ready", "start": now, "lastWriteAt": now, "pbmName": now, "s3": S3}
    world.create(BACKUP, name, {"clusterName": "mdb", "storageName": "main"}, status)
    next_second()


class WithoutRestoreGuard(Fleet):
    def reconciler(self, *functions, **settings):
        return super().reconciler("secret-wait", **settings)


@pytest.fixture
def fleet(world, operator):
    world.put_secret("s3", S3_KEYS)
    return WithoutRestoreGuard(world, operator)


def test_a_rotation_keeps_the_passwords_that_it_replaces(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    assert fleet.phase() == "written"
    assert kept(world) == [first]


def test_with_keep_credentials_false_it_keeps_nothing_and_goes_on(fleet, world):
    fleet.add(spec=TO_S3, asks={"rotate-passwords": "now", "keep-credentials": "false"})
    fleet.start()
    assert fleet.phase() == "written"
    assert world.secret(KEPT) is None


def _full():
    long_ago, generations = datetime(2020, 1, 1, tzinfo=UTC), Generations()
    values = {f"key-{number}": b"x" * 1000 for number in range(601)}
    return generations.adding(Part.CUSTOMER_KEY, values, since=long_ago, through=long_ago).data


@pytest.mark.parametrize(("data", "cause"), [({"record": b'{"v":2}'}, "cannot be read"), (_full(), "it is full")])
@pytest.mark.parametrize("is_supplied", [False, True])
def test_it_waits_while_they_cannot_be_kept(fleet, world, data, cause, is_supplied):
    world.put_secret(KEPT, data, labels={MANAGED_BY: RECONCILER})
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    if is_supplied:
        world.create(EXTERNAL_SECRET, "users", external_secret("mdb-users"))
    fleet.start()
    assert (fleet.phase(), fleet.users(), world.data(KEPT)) == ("requested", first, data)
    assert cause in world.found()["RotationDeferred"]

    world.delete(SECRET, KEPT)
    fleet.start()
    assert fleet.phase() == ("begun" if is_supplied else "written")
    assert kept(world) == [first]


def test_it_waits_while_the_write_that_keeps_them_fails(fleet, world, proxy):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    world.put_secret(KEPT, Generations().data, labels={MANAGED_BY: RECONCILER})
    proxy.forbid(KEPT, "PATCH")
    fleet.settings["kubeconfig"] = proxy.kubeconfig
    fleet.start()
    assert (fleet.phase(), fleet.users()) == ("requested", first)
    assert KEPT in world.found()["WriteFailed"]


def test_passwords_that_came_and_went_unseen_are_kept_before_the_next_rotation(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    assert fleet.operator_rotates()
    second = fleet.users()
    back_up(world)
    world.put_secret("mdb-users", first)
    assert fleet.operator_rotates()

    fleet.reconcile()
    assert world.cli("rotate", "mdb", "--resume").exit_code == 0
    world.annotate({"rotate-passwords": "again"})
    fleet.start()
    assert fleet.phase() == "written"
    assert second["MONGODB_BACKUP_PASSWORD"] not in world.data(ROTATION).values()
    assert second in kept(world)


def test_an_undo_keeps_the_passwords_that_it_takes_back(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    assert fleet.operator_rotates()
    second = fleet.users()

    assert world.cli("recover", "mdb", "--undo-rotation", "--yes").exit_code == 0
    assert fleet.users() == first
    assert kept(world) == [first, second]


@pytest.fixture
def recreated(world, operator):
    """The cluster was made again with other passwords, and the internal Secret is the last trace of the first."""
    world.put_secret("s3", S3_KEYS)
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS | TO_S3))
    world.delete(CLUSTER, "mdb")
    world.delete(STATEFUL_SET, "mdb-rs0")
    world.put_secret("users", users("new"))
    world.create_cluster(OWN_USERS | TO_S3, {"mode": "auto"})
    return world


@pytest.mark.parametrize("has_backup", [True, False])
def test_a_stale_internal_secret_is_kept_before_its_repair_if_there_are_backups(recreated, has_backup):
    if has_backup:
        back_up(recreated)
    recreated.reconciler("internal-sync").reconcile(recreated.name, "mdb")
    assert users("new").items() <= recreated.data(INTERNAL).items()
    assert kept(recreated) == ([users()] if has_backup else [])


def test_a_repair_does_not_wait_for_passwords_that_cannot_be_kept(recreated, proxy):
    back_up(recreated)
    proxy.forbid("secrets", "POST")
    recreated.reconciler("internal-sync", kubeconfig=proxy.kubeconfig).reconcile(recreated.name, "mdb")
    assert users("new").items() <= recreated.data(INTERNAL).items()
    assert kept(recreated) == []
