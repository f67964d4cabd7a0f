"""Argo CD's check runs in a real Lua 5.1, and Flux's in the API server's CEL. Neither tool itself runs here."""

from datetime import timedelta

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from psmdb_reconciler.psmdb.kinds import CLUSTER, POLICY, POLICY_BINDING
from tests.support.paths import ROOT
from tests.support.samples import OWN_USERS, users
from tests.support.waiting import eventually

GITOPS = ROOT / "infra" / "gitops"


def argo_health(cluster):
    settings = yaml.safe_load((GITOPS / "argocd-cm.yaml").read_bytes())["data"]
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(cluster.obj, recursive=True)
    return dict(lua.execute(settings["resource.customizations.health.psmdb.percona.com_PerconaServerMongoDB"]))


def test_argo_cd_shows_the_finding(world):
    assert argo_health(world.create_cluster(OWN_USERS))["status"] == "Progressing"
    world.reconcile()
    assert "secret-wait is Waiting: SecretMissing: Secret users" in argo_health(world.cluster())["message"]
    world.put_secret("users", users(MONGODB_BACKUP_PASSWORD=b"pw\n"))
    world.reconcile()
    health = argo_health(world.cluster())
    assert health["status"] == "Degraded"
    assert "SecretValueInvalid: MONGODB_BACKUP_PASSWORD" in health["message"]
    world.put_secret("users", users())
    world.set_state("ready")
    world.reconcile()
    assert argo_health(world.cluster())["status"] == "Healthy"


@pytest.fixture
def flux_verdict(world):
    """A policy that warns unless the check calls the cluster current; the warning carries any error."""
    (check,) = yaml.safe_load((GITOPS / "flux-kustomization.yaml").read_bytes())["spec"]["healthCheckExprs"]
    current = f"({check['inProgress']}) ? false : ({check['current']})"
    for variable in ("metadata", "spec", "status"):
        current = f"[object.{variable}].all({variable}, {current})"
    rule = {"apiGroups": [CLUSTER.group], "apiVersions": ["*"], "resources": [CLUSTER.plural], "operations": ["UPDATE"]}
    only_here = {"matchLabels": {"kubernetes.io/metadata.name": world.name}}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": only_here},
        "validations": [{"expression": current}],
    }
    metadata = {"metadata": {"name": world.name}}
    world.plane.apply(POLICY, None, metadata | {"spec": spec})
    binding = {"policyName": world.name, "validationActions": ["Warn"]}
    world.plane.apply(POLICY_BINDING, None, metadata | {"spec": binding})

    def verdict():
        headers = {"Content-Type": "application/merge-patch+json"}
        response = world.kube._open("PATCH", world.kube.path(CLUSTER, world.name, "mdb"), b"{}", headers)
        return response.headers.get("Warning", "")

    return verdict


def test_flux_shows_the_finding(world, flux_verdict):
    world.create_cluster(OWN_USERS)
    world.set_state("ready")
    world.reconcile()
    assert "SecretMissing" in eventually(flux_verdict).partition("no such key")[2]
    world.put_secret("users", users())
    world.reconcile()
    assert eventually(lambda: flux_verdict() == "")
    world.set_state("initializing")
    assert eventually(lambda: "failed expression" in flux_verdict())


def waiting(world):
    world.create_cluster(OWN_USERS)
    world.set_state("ready")
    world.reconcile()


def pause(world):
    world.patch_spec({"pause": True})
    world.set_state("paused")


def copy_from_a_backup(world):
    world.annotate(
        {"state.secret-wait": world.cluster().annotation("state.secret-wait").replace(world.cluster().uid, "other")}
    )


RELEASES = {
    "disabled": lambda world: world.annotate({"mode": " disabled"}),
    "forgotten": lambda world: world.cli("forget", "mdb"),
    "copied": copy_from_a_backup,
    "paused": pause,
}


@pytest.mark.parametrize("how", RELEASES)
def test_a_state_that_nobody_keeps_up_holds_neither_tool(world, flux_verdict, how):
    waiting(world)
    assert argo_health(world.cluster())["status"] == "Progressing"
    assert bool(eventually(flux_verdict))
    RELEASES[how](world)
    assert argo_health(world.cluster())["status"] == ("Suspended" if how == "paused" else "Healthy")
    assert eventually(lambda: flux_verdict() == "")


def test_flux_does_not_call_a_cluster_current_until_it_has_paused_or_started(world, flux_verdict):
    world.create_cluster(OWN_USERS | {"pause": True})
    world.set_state("ready")
    assert eventually(flux_verdict)
    world.set_state("paused")
    # A dry run may be judged on the server's cached copy, which lags.
    assert eventually(lambda: flux_verdict() == "")
    world.patch_spec({"pause": False})
    assert eventually(flux_verdict)


def test_argo_cd_waits_only_for_as_long_as_a_function_renews_the_state(world):
    world.create_cluster(OWN_USERS)
    world.set_state("ready")
    world.reconcile(later=timedelta(minutes=-31))
    since = world.state("secret-wait")["since"]
    assert argo_health(world.cluster())["status"] == "Healthy"
    world.reconcile()
    assert argo_health(world.cluster())["status"] == "Progressing"
    assert world.state("secret-wait")["since"] == since


def test_argo_cd_does_not_forget_a_fault_when_its_state_expires(world):
    world.put_secret("users", users(MONGODB_BACKUP_PASSWORD=b"pw\n"))
    world.create_cluster(OWN_USERS)
    world.set_state("ready")
    world.reconcile(later=timedelta(minutes=-31))
    assert argo_health(world.cluster())["status"] == "Degraded"


def test_argo_cd_waits_until_a_new_spec_has_been_checked(world):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS)
    world.set_state("ready")
    world.reconcile()
    world.patch_spec({"image": "another"})
    assert argo_health(world.cluster())["status"] == "Progressing"
    world.reconcile()
    assert argo_health(world.cluster())["status"] == "Healthy"
    world.kube.patch(CLUSTER, world.name, "mdb", {"status": {"observedGeneration": 1}}, "status")
    assert argo_health(world.cluster())["status"] == "Progressing"
