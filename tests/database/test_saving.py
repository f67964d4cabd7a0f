"""The repair of a lock-out saves the logins that a backup may hold, against a real mongod."""

import pytest

from tests.functions.test_keeping_first import saved
from tests.support.chart import install_roles
from tests.support.mongodb import all_work, attach, replica_set_spec
from tests.support.samples import INTERNAL, S3_KEYS, TO_S3, users

OLD, NEW = users("old"), users("new")


@pytest.fixture
def locked_out(world, rs0, ssl):
    rs0.set_users(NEW)
    world.put_secret("s3", S3_KEYS)
    attach(world, {"replsets": [replica_set_spec(rs0)]} | TO_S3, ssl, NEW, OLD)
    return world


def test_fix_saves_them_and_ends_it(locked_out, rs0):
    locked_out.cli("fix", "mdb", "--login", "--yes")
    assert all_work(rs0, locked_out.data(INTERNAL))
    assert saved(locked_out) == [OLD]


def test_internal_sync_does_so_with_the_charts_own_role(locked_out, rs0):
    manifests = install_roles(locked_out, transport="knative")
    accounts = (obj["metadata"]["name"] for obj in manifests if obj["kind"] == "ServiceAccount")
    (account,) = (name for name in accounts if "internal-sync" in name)
    kubeconfig = locked_out.plane.account_kubeconfig(locked_out.name, account)
    reconciler = locked_out.reconciler("internal-sync", kubeconfig=kubeconfig, probes=("login",), default_mode="auto")

    reconciler.reconcile(locked_out.name, "mdb")

    assert all_work(rs0, locked_out.data(INTERNAL))
    assert saved(locked_out) == [OLD]
    assert "ReadFailed" not in locked_out.found()
