"""A sweep decides from listings that age while it works. A pass that ends meanwhile has seen more."""

import pytest

from psmdb_reconciler.engine import router
from psmdb_reconciler.model.hints import Sweep
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.samples import OWN_USERS, users


def create(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.set_state("ready")


@pytest.fixture
def status_after(world, monkeypatch):
    """The status in the metrics, where the change and its pass come after the sweep has listed the clusters."""
    reconciler, look_at = world.reconciler(), router._Look.at

    def overtake(change):
        def late_look(*arguments):
            change()
            reconciler.reconcile(world.name, "mdb")
            return look_at(*arguments)

        reconciler.reconcile(world.name, "mdb")
        monkeypatch.setattr(router._Look, "at", late_look)
        router.handle(reconciler, Sweep())
        result = reconciler.results.named(world.name, "mdb")
        return result and result.status

    return overtake


def test_a_cluster_that_broke_is_not_called_healthy_again(world, operator, status_after):
    create(world, operator)
    assert status_after(lambda: world.set_state("error")) == "Blocked"


def test_a_deleted_cluster_does_not_come_back(world, operator, status_after):
    create(world, operator)
    assert status_after(lambda: world.delete(CLUSTER, "mdb")) is None


def test_a_new_cluster_is_not_forgotten(world, operator, status_after):
    assert status_after(lambda: create(world, operator)) == "Unverified"


def test_a_cluster_that_was_enabled_again_is_not_forgotten(world, operator, status_after):
    create(world, operator)
    world.annotate({"mode": "disabled"})
    assert status_after(lambda: world.annotate({"mode": None})) == "Unverified"
