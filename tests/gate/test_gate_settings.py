"""These change the one gate of a Kubernetes cluster, so they have a sandbox of their own."""

import pytest

from psmdb_reconciler.gate.policy import NAME, Gate, label_for
from psmdb_reconciler.psmdb.kinds import DEPLOYMENT, POLICY_BINDING
from psmdb_reconciler.psmdb.objects import OPERATOR
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.sandbox.control_plane import control_plane
from psmdb_reconciler.sandbox.operator import OperatorStandIn
from tests.support.chart import CHART, helm
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on
from tests.support.samples import OWN_USERS, users
from tests.support.waiting import eventually
from tests.support.world import World

VAULT = {"crVersion": "1.22.0", "vault": {"endpointURL": "http://127.0.0.1:1"}, **OWN_USERS}


@pytest.fixture(scope="module")
def own():
    with control_plane() as plane:
        yield plane


def named(name):
    return {"metadata": {"name": name}, "data": encode(users())}


def test_globs_gate_unlabelled_namespaces_and_an_exemption_frees_one_secret(own):
    operator = OperatorStandIn(own)
    own.install_gate(Gate(namespaces=("db-*",), exempt=("db-1/from-vault",)))
    for name in ("db-1", "db-2", "mydb-1"):
        World(own, name)
    operator.await_gate("db-1")
    assert not operator.is_refused("db-1", named("from-vault"))
    assert operator.is_refused("db-2", named("from-vault"))
    assert not operator.is_refused("mydb-1", named("users"))


def test_doctor_names_each_gap_in_the_gate(own):
    world = World(own, "gaps", {label_for("users"): "true"})
    world.create_cluster(OWN_USERS)
    own.install_gate(Gate())
    assert not {code for code in world.doctor() if "Gate" in code}

    watch = {"name": "WATCH_NAMESPACE", "value": world.name}
    pod = {
        "serviceAccountName": "renamed",
        "containers": [{"name": "c", "image": f"{OPERATOR}:1.19.1", "env": [watch]}],
    }
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod}
    world.create(DEPLOYMENT, "psmdb-operator", {"selector": {"matchLabels": {"a": "b"}}, "template": template})
    found = world.doctor()
    assert "--operator-service-account gaps:renamed" in found["GateMissesOperator"]["fix"]
    assert "Nothing stops the operator" in found["SecretMissing"]["message"]

    own.kube.delete(POLICY_BINDING, None, NAME)
    assert "gate | kubectl apply" in world.doctor()["GateNotInstalled"]["fix"]


def test_the_label_that_doctor_advises_has_the_manager_that_flux_keeps(own):
    world = World(own, "unlabelled")
    world.create_cluster(OWN_USERS)
    own.install_gate(Gate())
    fix = world.doctor()["NamespaceNotGated"]["fix"]
    assert world.shell(fix[fix.index("kubectl label") :]).returncode == 0
    managers = world.shell("kubectl get namespace unlabelled -o jsonpath={.metadata.managedFields[*].manager}")
    assert "flux-client-side-apply" in managers.stdout


def test_an_audit_only_gate_holds_nothing_and_is_not_taken_for_a_gate(own):
    labels = {label_for("users"): "true"}
    world, operator = World(own, "audited", labels), OperatorStandIn(own)
    own.install_gate(Gate())
    operator.await_gate(world.name)
    applied = world.shell("psmdb-reconciler gate --audit | kubectl apply -f -")
    assert applied.returncode == 0, applied.stderr
    eventually(lambda: not operator.is_refused(world.name, named("users")))
    world.create_cluster(OWN_USERS)
    assert "GateNotInstalled" in world.doctor()
    own.kube.delete(POLICY_BINDING, None, NAME)
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": labels}}
    for audit in (False, True):
        manifests = as_yaml(namespace, cluster_manifest(OWN_USERS), *Gate().manifests(audit=audit))
        assert ("the operator generates it" in doctor_on(manifests, "--complete").output) == audit


def test_spec_vault_needs_an_exemption(own):
    world = World(own, "vault", {label_for("users"): "true"})
    world.create_cluster(VAULT)
    own.install_gate(Gate())
    assert "--except vault/users" in world.doctor()["GateBlocksVault"]["fix"]
    own.install_gate(Gate(exempt=("vault/users",)))
    assert "GateBlocksVault" not in world.doctor()


def test_a_kubernetes_without_admission_policies_gets_ordering_advice():
    off = ",".join(
        f"admissionregistration.k8s.io/v1/validatingadmissionpolic{end}=false" for end in ("ies", "ybindings")
    )
    with control_plane(
        flags=[f"--runtime-config={off}", "--disable-admission-plugins=ValidatingAdmissionPolicy"]
    ) as old:
        world = World(old, "old")
        world.create_cluster()
        assert "sync wave" in world.doctor()["GateUnsupported"]["fix"]


def test_helm_installs_the_gate_and_uninstalling_removes_it_and_no_secret():
    with control_plane() as plane:
        operator, world = OperatorStandIn(plane), World(plane, "db")
        where = ("-n", "db", "--kubeconfig", plane.kubeconfig)
        installed = helm("install", "r", CHART, *where, values={"gate": {"namespaces": ["db"]}})
        assert installed.returncode == 0, installed.stderr
        operator.await_gate("db")
        world.create_cluster(asks={"generate": "users", "tls-issuer": "builtin"})
        world.reconcile(kubeconfig=plane.account_kubeconfig("db", "r-psmdb-reconciler"))
        ours = {name: data for name, data in world.secrets().items() if not name.startswith("sh.helm")}
        assert len(ours) == 3

        assert helm("uninstall", "r", *where).returncode == 0
        eventually(lambda: not operator.is_refused("db", named("users")))
        assert world.secrets() == ours
