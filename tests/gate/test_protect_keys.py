"""protect-keys, in the real API server's admission chain."""

import pytest

from psmdb_reconciler.gate.policy import ALLOW_REMOVAL, PROTECT_KEYS
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.psmdb.kinds import CLUSTER, NAMESPACE, SECRET
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, users
from tests.support.waiting import eventually

ALLOWED = {ALLOW_REMOVAL: "true"}


def kubectl(world, command):
    return world.shell(f"kubectl -n {world.name} {command}")


@pytest.fixture
def protected(world):
    world.put_secret(KEY_SECRET, KEY)
    assert kubectl(world, f"delete secret {KEY_SECRET} --dry-run=server").returncode == 0
    world.kube.patch(NAMESPACE, None, world.name, {"metadata": {"labels": {PROTECT_KEYS: "true"}}})
    eventually(lambda: kubectl(world, f"delete secret {KEY_SECRET} --dry-run=server").returncode)
    return world


ATTEMPTS = {
    "delete": lambda world: world.delete(SECRET, KEY_SECRET),
    "delete all": lambda world: world.kube.request("DELETE", world.kube.path(SECRET, world.name)),
    "change": lambda world: world.put_secret(KEY_SECRET, OTHER_KEY),
    "remove the entry": lambda world: world.kube.patch(SECRET, world.name, KEY_SECRET, {"data": None}),
    "change and annotate at once": lambda world: world.put_secret(KEY_SECRET, OTHER_KEY, annotations=ALLOWED),
}


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_even_an_administrator_is_refused_until_the_key_is_annotated(protected, attempt):
    with pytest.raises(Forbidden, match="protects the encryption key"):
        ATTEMPTS[attempt](protected)
    assert protected.data(KEY_SECRET) == KEY
    protected.put_secret(KEY_SECRET, {}, annotations=ALLOWED)
    ATTEMPTS[attempt](protected)
    assert protected.data(KEY_SECRET) != KEY


def test_the_refusal_gives_the_operator_a_command_that_works(protected, operator):
    with pytest.raises(Forbidden) as refusal:
        operator.kube.delete(SECRET, protected.name, KEY_SECRET)
    assert protected.shell(str(refusal.value).partition("To go on: ")[2]).returncode == 0
    operator.kube.delete(SECRET, protected.name, KEY_SECRET)
    assert protected.secret(KEY_SECRET) is None


def test_everything_else_goes_on(protected, operator):
    protected.put_secret(KEY_SECRET, KEY | users(), labels={"team": "shop"})
    protected.put_secret("other", users())
    protected.put_secret("other", users("second"))
    protected.delete(SECRET, "other")
    operator.reconcile(protected.create_cluster(name="new"))
    assert protected.cluster("new").state == "initializing"


def test_a_namespace_that_is_being_deleted_can_be_emptied(protected):
    protected.kube.delete(NAMESPACE, None, protected.name)
    eventually(lambda: kubectl(protected, f"delete secret {KEY_SECRET}").returncode == 0)
    assert protected.secret(KEY_SECRET) is None


def test_doctor_offers_the_label_until_it_is_there(world, operator):
    operator.reconcile(world.create_cluster())
    world.add_volume_claim()
    assert world.shell(world.doctor()["EncryptionKeyUnprotected"]["fix"].splitlines()[-1]).returncode == 0
    assert "EncryptionKeyUnprotected" not in world.doctor()


def test_an_allowance_that_was_left_on_is_named(protected, operator):
    operator.reconcile(protected.create_cluster())
    protected.add_volume_claim()
    protected.put_secret(KEY_SECRET, KEY, annotations=ALLOWED)
    assert protected.shell(protected.doctor()["EncryptionKeyUnprotected"]["fix"].splitlines()[-1]).returncode == 0
    assert "EncryptionKeyUnprotected" not in protected.doctor()


def test_doctor_says_what_holds_a_teardown(protected):
    protected.create_cluster(finalizers=["percona.com/delete-psmdb-pvc"])
    assert "TeardownHeld" not in protected.doctor()
    protected.delete(CLUSTER, "mdb")
    assert protected.shell(protected.doctor()["TeardownHeld"]["fix"].splitlines()[-1]).returncode == 0
    assert "TeardownHeld" not in protected.doctor()


def test_a_wrong_key_that_is_protected_is_cured_by_the_printed_commands(world, operator):
    world.put_secret(KEY_SECRET, KEY)
    operator.reconcile(world.create_cluster())
    world.add_volume_claim()
    world.set_state("ready")
    world.reconcile()
    world.put_secret(KEY_SECRET, OTHER_KEY)
    world.kube.patch(NAMESPACE, None, world.name, {"metadata": {"labels": {PROTECT_KEYS: "true"}}})
    eventually(lambda: kubectl(world, f"delete secret {KEY_SECRET} --dry-run=server").returncode)

    world.shell(world.doctor()["EncryptionKeyReplaced"]["fix"].splitlines()[-1], check=True)
    world.shell(world.doctor()["EncryptionKeyReplaced"]["fix"].splitlines()[-1] + " --yes", check=True)

    assert world.data(KEY_SECRET) == KEY
