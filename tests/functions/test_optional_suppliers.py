"""A kind of supplier that few install costs nothing where it is absent, and stops nothing where it is forbidden."""

import pytest

from psmdb_reconciler.sandbox.control_plane import CRD, open_crd
from psmdb_reconciler.suppliers import OPTIONAL_SUPPLIER_KINDS
from psmdb_reconciler.suppliers.onepassword import ONEPASSWORD_ITEM
from tests.support.samples import OWN_USERS, PMM2, users
from tests.support.waiting import eventually


def serves_items(plane):
    return ONEPASSWORD_ITEM.group in str(plane.kube.request("GET", "/apis"))


@pytest.fixture
def onepassword(plane):
    crd = plane.kube.create(CRD, None, open_crd(ONEPASSWORD_ITEM))
    eventually(lambda: serves_items(plane) and list(plane.kube.pages(ONEPASSWORD_ITEM, None)))
    yield
    plane.kube.delete(CRD, None, crd["metadata"]["name"])
    eventually(lambda: not serves_items(plane))


def test_kinds_that_are_not_installed_are_not_listed(world, proxy):
    world.create_cluster(OWN_USERS)
    reconciler = world.reconciler(kubeconfig=proxy.kubeconfig)
    for _ in range(2):
        reconciler.reconcile(world.name, "mdb")
    paths = [path for _, path in proxy.requests]
    assert paths.count("/apis") == 1
    assert [path for path in paths if any(kind.group in path for kind in OPTIONAL_SUPPLIER_KINDS)] == []


def test_an_installed_kind_supplies_and_a_refusal_leaves_one_link_unchecked(world, proxy, onepassword):
    world.create_cluster(OWN_USERS | PMM2, {"pmm-secret": "pmm"})
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"key"})
    world.create(ONEPASSWORD_ITEM, "users", {"itemPath": "vaults/a/items/b"})
    world.reconcile()
    assert "OnePasswordItem/users will supply it" in world.found()["SecretMissing"]
    world.put_secret("users", users())
    world.reconcile()
    assert world.data("users") == users()
    assert "SecretOwnedElsewhere" in world.found()

    world.delete(ONEPASSWORD_ITEM, "users")
    proxy.forbid(ONEPASSWORD_ITEM.plural)
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.data("users")["PMM_SERVER_API_KEY"] == b"key"
    assert world.status("secret-wait") == "Ready"
    report = world.report(kubeconfig=proxy.kubeconfig)
    assert report.code == 0
    assert report.marks["supplier"] == "?"
    assert report.marks["users Secret"] == "ok"


def test_a_write_sees_a_kind_that_was_installed_a_moment_ago(world, request):
    reconciler = world.reconciler()
    assert not reconciler.kube.serves(ONEPASSWORD_ITEM.group)
    request.getfixturevalue("onepassword")
    world.create(ONEPASSWORD_ITEM, "users", {"itemPath": "vaults/a/items/b"})
    world.create_cluster(OWN_USERS, {"generate": "users"})
    reconciler.reconcile(world.name, "mdb")
    assert world.secret("users") is None
    assert "SecretOwnedElsewhere" in world.found()
