"""The chart's policy that keeps our own accounts to our annotations."""

from functools import partial

import pytest

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.psmdb.kinds import CLUSTER, POLICY, POLICY_BINDING
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.psmdb.storage import RESYNC
from tests.support.chart import install_roles, own_writes_policy, render
from tests.support.samples import OWN_USERS
from tests.support.waiting import eventually

GRANTED = {"restoreGuard": {"refreshStorageCredentials": True}}
REFUSED = [
    ({"spec": {"pause": True}}, ""),
    ({"spec": {"secrets": None}}, ""),
    ({"metadata": {"labels": {"a": "b"}}}, ""),
    ({"metadata": {"finalizers": ["percona.com/delete-psmdb-pvc"]}}, ""),
    ({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"}]}}, ""),
    ({"metadata": {"annotations": {"added": "x"}}}, ""),
    ({"metadata": {"annotations": {"theirs": "changed"}}}, ""),
    ({"metadata": {"annotations": {"theirs": None}}}, ""),
    ({"status": {"state": "ready"}}, "status"),
]


def is_refused(kube, world, patch, subresource=""):
    path = kube.path(CLUSTER, world.name, "mdb") + (subresource and f"/{subresource}")
    try:
        kube.request("PATCH", f"{path}?dryRun=All", patch, content_type="application/merge-patch+json")
    except Forbidden as error:
        return "only its own annotations" in str(error)
    return False


@pytest.mark.parametrize("transport", ["embedded", "knative", "eventbridge"])
def test_our_account_may_change_our_annotations_and_nothing_else(world, request, transport):
    manifests = install_roles(world, transport=transport, eventbridge={"bus": "bus"}, **GRANTED)
    for kind, manifest in zip((POLICY, POLICY_BINDING), own_writes_policy(manifests), strict=True):
        world.plane.apply(kind, None, manifest)
        request.addfinalizer(partial(world.kube.delete, kind, None, name_of(manifest)))
    account = "psmdb-reconciler-restore-guard" if transport == "knative" else "psmdb-reconciler"
    kubeconfig = (
        world.plane.group_kubeconfig("psmdb-reconciler:restore-guard")
        if transport == "eventbridge"
        else world.plane.account_kubeconfig(world.name, account)
    )
    ours = Kube.from_kubeconfig(str(kubeconfig))
    world.create_cluster(OWN_USERS)
    eventually(lambda: is_refused(ours, world, *REFUSED[0]))

    # A cluster that has neither annotations nor a status yet.
    world.reconciler("restore-guard", kubeconfig=kubeconfig).reconcile(world.name, "mdb")
    assert world.status("restore-guard")
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": {"theirs": "kept"}}})
    world.kube.patch(
        CLUSTER,
        world.name,
        "mdb",
        {"status": {"state": "error", "ready": 0, "size": 3, "backupConfigHash": "1"}},
        "status",
    )
    assert [write for write in REFUSED if not is_refused(ours, world, *write)] == []
    assert not any(is_refused(world.kube, world, *write) for write in REFUSED)
    ours.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": {RESYNC: "true"}}})
    ours.patch(CLUSTER, world.name, "mdb", {"status": {"backupConfigHash": None}}, "status")


@pytest.mark.parametrize(
    ("gate", "asked", "installed"),
    [(True, "auto", True), (False, "auto", False), (False, True, True), (True, False, False)],
)
def test_it_comes_with_the_gate_unless_a_value_says_otherwise(gate, asked, installed):
    assert bool(own_writes_policy(render("db", gate={"enabled": gate}, restrictOwnWrites=asked))) == installed
