"""The three failures through each transport, every part under the chart's own Role."""

import base64
import json
import subprocess
import uuid

import pytest

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import NAMESPACE, SECRET
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import CHART, helm, install_roles, start_pod
from tests.support.failures import see_all_three_cured
from tests.support.http import serving
from tests.support.lambdas import LambdaStandIn
from tests.support.programs import program
from tests.support.samples import OWN_USERS, PMM2, external_secret, users
from tests.support.services import call, metric
from tests.support.waiting import eventually

NAME = "psmdb-reconciler"


@pytest.fixture
def world(new_world):
    return new_world("users")


def test_embedded(world, operator, start):
    pod = start_pod(start, world, install_roles(world, probes=[]), "Deployment", NAME)
    see_all_three_cured(world, operator)
    assert "not watching" not in pod.log.read_text()


def test_forwarder_to_separate_servers(world, operator, start):
    manifests = install_roles(world, transport="knative", probes=[])
    servers = [start_pod(start, world, manifests, "Service", f"{NAME}-{function}") for function in FUNCTION_NAMES]
    account = world.plane.account_kubeconfig(world.name, f"{NAME}-forwarder")
    sinks = [f"--sink={server.url}" for server in servers]
    start("forward", *sinks, "-n", world.name, "--kubeconfig", account, "--sweep-seconds=0")
    see_all_three_cured(world, operator)


def test_forwarder_to_eventbridge_to_sqs_to_lambda(world, operator, start, aws, monkeypatch):
    lambdas = LambdaStandIn(world, aws, monkeypatch)
    manifests = install_roles(world, transport="eventbridge", eventbridge={"bus": lambdas.bus})
    forwarder = start_pod(start, world, manifests, "Deployment", NAME)
    see_all_three_cured(world, operator, meanwhile=lambdas.poll)

    forwarder.stop()
    for name in ("late", "pmm", "tls"):
        world.annotate({"state.tls": None}, name)
    lambdas.purge()
    assert lambdas.invoke("sweep", {}) == {"sweeps": 1}
    eventually(lambda: lambdas.poll() or all(world.status("tls", name) for name in ("late", "pmm", "tls")))


def test_a_canary_password_appears_nowhere(world, operator, start):
    canary = f"canary-{uuid.uuid4().hex}"
    events = []
    where = ("--kubeconfig", world.plane.kubeconfig, "-n", world.name)
    with serving(lambda handler, body: events.append(f"{handler.headers}{body}") or handler.reply(204)) as port:
        services = [
            start("run", *where, "--log-level=debug", "--default-mode=auto"),
            server := start("serve", "secret-wait", *where, "--log-level=debug"),
            start("forward", *where, "--log-level=debug", f"--sink={server.url}", f"--sink=http://127.0.0.1:{port}"),
        ]

        def apply(name, values):
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}
            command = [program("kubectl"), "apply", "-f", "-", *map(str, where), f"--cache-dir={world.plane.directory}"]
            subprocess.run(command, input=json.dumps(secret), text=True, check=True, capture_output=True)
            return secret

        operator.reconcile(world.create_cluster(OWN_USERS | PMM2, {"pmm-secret": "pmm"}))
        eventually(lambda: world.status("secret-wait"))
        good = {key: value.decode() for key, value in users(canary).items()}
        manifest = apply("users", good | {"MONGODB_BACKUP_PASSWORD": canary + "\n"})
        apply("pmm", {"PMM_SERVER_API_KEY": f'"{canary}"'})
        condition = {
            "type": "Ready",
            "status": "False",
            "message": f"cannot parse {good['MONGODB_USER_ADMIN_PASSWORD']}",
        }
        world.create(EXTERNAL_SECRET, "supply", external_secret("pmm"), {"conditions": [condition]})
        eventually(lambda: {"SecretValueInvalid", "PmmCredentialInvalid", "SecretSyncFailed"} <= world.found().keys())
        seen = [world.cluster().annotations, world.cli("doctor").output, world.cli("doctor", "-o", "json").output]
        apply("users", good)
        apply("pmm", {"PMM_SERVER_API_KEY": canary})
        eventually(lambda: "PMM_SERVER_API_KEY" in world.data("users"))
        eventually(lambda: any('"name": "pmm"' in event for event in events))

    headers = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "s", "ce-type": "dev.knative.apiserver.resource.add"}
    seen += [call(server, "POST", "/", headers=headers, json=manifest).data, call(server, "GET", "/metrics").data]
    seen += [events, world.events(), world.cluster().obj, world.cli("fix", "mdb", "--dry-run").output]
    everything = repr(seen) + "".join(service.log.read_text() for service in services)
    assert (
        canary
        in world.kube.request("GET", f"/api/v1/namespaces/{world.name}/secrets/users")["metadata"]["annotations"][
            "kubectl.kubernetes.io/last-applied-configuration"
        ]
    )
    assert canary not in everything
    assert base64.b64encode(canary.encode()[:30]).decode() not in everything


def commands_to_serve_a_namespace(home, **values):
    notes = helm("install", NAME, CHART, "-n", home.name, "--dry-run=client", values=values).stdout
    return "\n".join(line for line in notes.partition("NOTES:")[2].splitlines() if "NAME" in line and "kubectl" in line)


def test_on_knative_a_labelled_namespace_with_no_binding_keeps_no_later_one_out(new_world, start):
    home, unbound, late = new_world(), new_world(), new_world()
    label, heard = {"served-by": home.name}, []
    unbound.kube.patch(NAMESPACE, None, unbound.name, {"metadata": {"labels": label}})
    with serving(lambda handler, body: heard.append((handler.path, body)) or handler.reply(202)) as broker_stand_in:
        ingress = {"brokerIngress": f"http://127.0.0.1:{broker_stand_in}"}
        values = {"transport": "knative", "namespaceSelector": label, "knative": ingress}
        manifests = install_roles(home, **values)
        assert "ApiServerSource" not in {manifest["kind"] for manifest in manifests}
        commands = commands_to_serve_a_namespace(home, **values)
        home.shell(commands.replace("NAME", home.name), check=True)
        start_pod(start, home, manifests, "Deployment", f"{NAME}-forwarder")

        late.shell(commands.replace("NAME", late.name), check=True)
        late.create_cluster(OWN_USERS)

        def paths_of_its_events():
            late.put_secret("users", users(uuid.uuid4().hex))
            return {path for path, body in heard if late.name.encode() in body and b'"Secret"' in body}

        assert eventually(paths_of_its_events) == {f"/{home.name}/{NAME}"}


def test_a_new_namespace_is_served_without_an_upgrade_and_no_other_can_be_read(new_world, start):
    home, early, late = new_world(), new_world(), new_world()
    manifests = install_roles(home, probes=[], namespaceSelector={"served-by": home.name})
    commands = commands_to_serve_a_namespace(home, namespaceSelector={"served-by": home.name})
    pod = start_pod(start, home, manifests, "Deployment", NAME)
    ours = Kube.from_kubeconfig(str(home.plane.account_kubeconfig(home.name, NAME)))
    for world in (early, late):
        world.create_cluster(OWN_USERS)
        with pytest.raises(Forbidden):
            ours.get(SECRET, world.name, "users")
        world.shell(commands.replace("NAME", world.name), check=True)
        assert eventually(lambda world=world: world.status("secret-wait") == "Waiting")
    late.put_secret("users", users())
    assert eventually(lambda: late.status("secret-wait") == "Ready")
    early.kube.patch(NAMESPACE, None, early.name, {"metadata": {"labels": {"served-by": None}}})
    assert eventually(lambda: not metric(pod, "cluster_status", cr_namespace=early.name))
