"""What is said of a rotation after its write stays true, whatever happens to the passwords or the cluster."""

import hashlib
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.prober import WayToMongoDb
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.operations.live import LiveContext, Session, Target
from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET, STATEFUL_SET
from psmdb_reconciler.rotation.by_hand import undo
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.rotation import APP, Fleet, passwords
from tests.support.samples import INTERNAL, external_secret, users

ASK = {"rotate-passwords": "first"}


@pytest.fixture
def fleet(world, operator):
    return Fleet(world, operator)


def rotate(fleet):
    fleet.start()
    fleet.operator_rotates()
    fleet.reconcile()


def apply(fleet, data):
    fleet.world.put_secret("mdb-users", data)
    fleet.operator_rotates()
    fleet.reconcile()


def test_with_no_login_tried_it_is_unverified(fleet):
    fleet.add(asks=ASK)
    rotate(fleet)
    assert fleet.phase() == "unverified"
    assert fleet.record().proven_at is None


@pytest.mark.parametrize("rotations", [1, 2])
def test_an_apply_of_the_first_passwords_is_a_revert(fleet, world, rotations):
    old = fleet.add()
    for token in range(rotations):
        world.annotate({"rotate-passwords": str(token)})
        rotate(fleet)
    world.put_secret("mdb-users", old)
    assert "RotationReverted" in world.doctor()
    apply(fleet, old)
    assert fleet.phase() == "undone"
    world.annotate({"rotate-passwords": "again"})
    rotate(fleet)
    assert "RotationReverted" not in world.found()


def test_an_apply_before_the_proof_halts_nobody(fleet):
    old = fleet.add(asks=ASK)
    fleet.start()
    apply(fleet, old)
    fleet.later(minutes=11)
    assert not fleet.record().halts
    assert fleet.phase() == "undone"


def test_rotate_every_does_not_fight_an_apply(fleet, world):
    old = fleet.add(asks={"rotate-every": "90d"})
    fleet.reconcile()
    fleet.ahead = timedelta(days=91)
    for _ in range(3):
        rotate(fleet)
        apply(fleet, old)
    assert fleet.events().count("RotationWritten") == 1
    assert "RotationReverted" in world.found()
    world.cli("rotate", "mdb", "--resume")
    rotate(fleet)
    assert passwords(fleet.users()).isdisjoint(passwords(old))


def test_a_function_that_runs_between_the_steps_of_an_undo_proves_nothing(fleet, world):
    fleet.add(asks=ASK)
    rotate(fleet)
    live = LiveContext(world.kube, None, Settings(probes=()), WayToMongoDb())
    snapshot, actions = Session(live, Target(world.name, "mdb"), Caller.UNDO_ROTATION).asking(undo).settle()
    for action in actions:
        live.executor.apply(snapshot, action)
        fleet.reconcile()
    world.cli("rotate", "mdb", "--resume")
    assert fleet.phase() == "undone"
    assert fleet.record().proven_at is None


@pytest.mark.parametrize(("with_its_passwords", "expected"), [(False, "written"), (True, None)])
def test_a_recreated_cluster_is_rotated_unless_it_has_the_rotated_passwords(fleet, world, with_its_passwords, expected):
    old = fleet.add(asks=ASK)
    rotate(fleet)
    data = fleet.users() if with_its_passwords else old
    world.delete(CLUSTER, "mdb")
    world.delete(SECRET, "mdb-users", INTERNAL)
    world.delete(STATEFUL_SET, "mdb-rs0")
    fleet.add(asks=ASK, data=data)
    fleet.start()
    assert fleet.phase() == expected
    assert (fleet.users() == data) == with_its_passwords


def test_nothing_is_rotated_during_a_backup_that_may_not_be_listed(fleet, world, proxy):
    old = fleet.add()
    fleet.start_backup()
    proxy.forbid("perconaservermongodbbackups")
    result = world.cli("rotate", "mdb", "--yes", "--timeout=0s", kubeconfig=proxy.kubeconfig)
    assert fleet.users() == old
    assert result.exit_code == 2
    world.annotate(ASK)
    fleet.settings["kubeconfig"] = proxy.kubeconfig
    fleet.start()
    assert fleet.users() == old
    assert "ReadFailed" in world.found()


def test_a_wait_of_over_a_day_is_a_fault_that_names_its_cause(fleet, world):
    fleet.add(asks=ASK)
    fleet.start_backup()
    fleet.start()
    assert "RotationOverdue" not in world.found()
    fleet.later(hours=25)
    assert world.status("secret-wait") == "Blocked"
    assert "Backup/nightly" in world.found()["RotationOverdue"]


def test_a_suppliers_earlier_passwords_do_not_answer_a_request(fleet, world):
    first = fleet.add()
    world.create(EXTERNAL_SECRET, "supply", external_secret("mdb-users"))
    second = first | {key: value for key, value in users("second").items() if key.endswith("_PASSWORD")}
    for token, delivered in (("one", second), ("two", first)):
        world.annotate({"rotate-passwords": token})
        fleet.start()
        apply(fleet, delivered)
    assert fleet.phase() == "begun"
    assert "RotationNeedsSupplier" in world.found()


def test_a_custom_users_password_from_two_rotations_ago_is_a_revert(fleet, world):
    world.put_secret("app", {"password": b"the-first-password"})
    fleet.add(spec={"users": [APP]})
    for token in ("one", "two"):
        world.annotate({"rotate-passwords": token, "rotate-custom-users": "app"})
        rotate(fleet)
        digest = hashlib.sha256(world.data("app")["password"]).hexdigest()
        world.put_secret("app", {}, annotations={"percona.com/mdb-app-hash": digest})
        fleet.reconcile()
    assert fleet.phase() == fleet.completed
    world.put_secret("app", {"password": b"the-first-password"})
    assert "--custom-user=app" in world.doctor()["RotationReverted"]["fix"]
