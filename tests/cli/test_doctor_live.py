import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from kubernetes.config import incluster_config

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.manifests import doctor_on
from tests.support.samples import OWN_USERS, external_secret, users
from tests.support.waiting import eventually
from tests.support.world import cli, findings_of

BIN = Path(sys.executable).parent
ROLE_BINDING = Kind("RoleBinding", "rolebindings", "rbac.authorization.k8s.io")


def healthy(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.set_state("ready")
    return world


def statuses(result):
    return [(cluster["namespace"], cluster["status"]) for cluster in json.loads(result.stdout)["clusters"]]


def test_the_pmm_failure_is_named_with_no_write_and_no_value(pmm_failure, proxy):
    result = pmm_failure.cli("doctor", "-o", "json", kubeconfig=proxy.kubeconfig)
    found = findings_of(result)
    assert result.exit_code == 1
    assert proxy.writes == []
    assert found["PmmCredentialInOtherSecret"].keys() >= {"function", "severity", "object", "message", "fix"}
    assert "Repointing a live cluster rotates its passwords" in found["UnusedUsersSecret"]["message"]
    assert "an-api-key" not in result.output


def test_the_text_marks_the_broken_link_and_fits_80_columns(pmm_failure):
    lines = pmm_failure.cli("doctor").output.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("  BROKEN")] == ["PMM"]
    assert any("logins were not tried" in line for line in lines)
    assert max(map(len, lines)) <= 80


def test_a_healthy_gated_cluster_has_no_finding(new_world, operator):
    result = healthy(new_world("users"), operator).cli("doctor", "mdb", "--fail-on", "warning")
    assert result.exit_code == 0
    assert result.output.splitlines()[0].endswith("Unverified  no findings")


def test_another_controllers_message_cannot_drive_the_terminal(world):
    condition = {"type": "Ready", "status": "False", "message": "denied\x1b[2J\x07"}
    world.create(EXTERNAL_SECRET, "users", external_secret(), {"conditions": [condition]})
    world.create_cluster(OWN_USERS)
    output = world.cli("doctor").output
    assert "[withheld]" in output
    assert "[2J" not in output


def test_a_forbidden_namespace_is_unknown_and_the_others_are_reported(new_world, operator, plane):
    allowed, forbidden = healthy(new_world(), operator), healthy(new_world(), operator)
    kubeconfig = plane.account_kubeconfig(allowed.name, "reader")
    binding = {
        "metadata": {"name": "reader"},
        "roleRef": {"apiGroup": ROLE_BINDING.group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": allowed.name, "name": "reader"}],
    }
    plane.apply(ROLE_BINDING, allowed.name, binding)
    eventually(lambda: allowed.cli("doctor", kubeconfig=kubeconfig).exit_code == 0)
    result = allowed.cli("doctor", "-o", "json", "-n", forbidden.name, kubeconfig=kubeconfig)
    assert result.exit_code == 2
    assert statuses(result) == [(forbidden.name, "Unknown"), (allowed.name, "Unverified")]


def test_all_namespaces(new_world, operator, plane):
    first, second = healthy(new_world(), operator), healthy(new_world(), operator)
    result = cli("doctor", "mdb", "-A", "-o", "json", "--kubeconfig", plane.kubeconfig)
    assert {(first.name, "Unverified"), (second.name, "Unverified")} <= set(statuses(result))


def test_one_context_that_is_down_does_not_hide_the_others(world, operator, plane, tmp_path):
    config = json.loads(plane.kubeconfig.read_text())
    config["clusters"].append({"name": "down", "cluster": {"server": "https://127.0.0.1:1"}})
    config["contexts"].append({"name": "down", "context": {"cluster": "down", "user": "admin"}})
    (kubeconfig := tmp_path / "config").write_text(json.dumps(config))
    result = healthy(world, operator).cli("doctor", "--context", "down", "--context", "sandbox", kubeconfig=kubeconfig)
    summary = [line.split()[:3] for line in result.output.partition("Summary\n")[2].splitlines()]
    assert summary == [["down:", f"{world.name}/*", "Unknown"], ["sandbox:", f"{world.name}/mdb", "Unverified"]]
    assert result.exit_code == 2


def test_in_a_pod_it_uses_the_pods_account(world, operator, plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(plane.kube.authorization()["authorization"].removeprefix("Bearer "))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", plane.kube.configuration.ssl_ca_cert)
    pod = {"KUBECONFIG": None, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    result = cli("doctor", "-o", "json", "-n", healthy(world, operator).name, env=pod)
    assert statuses(result) == [(world.name, "Unverified")]


def test_a_cluster_that_is_not_there(world):
    result = world.cli("doctor", "typo")
    assert result.exit_code == 2
    assert result.stderr == f"Error: there is no PerconaServerMongoDB typo in namespace {world.name}\n"


def test_it_works_as_a_kubectl_plugin(pmm_failure):
    result = pmm_failure.shell(f"kubectl psmdb doctor -o json -n {pmm_failure.name}")
    assert result.returncode == 1
    assert findings_of(result).keys() == pmm_failure.doctor().keys()


def test_what_kubectl_get_prints_can_be_diagnosed(pmm_failure):
    saved = pmm_failure.shell(f"kubectl get psmdb,secrets -o yaml -n {pmm_failure.name}").stdout
    assert {"UnusedUsersSecret", "PmmCredentialInOtherSecret"} <= findings_of(doctor_on(saved)).keys()


def test_colour_on_a_terminal_and_none_in_a_pipe(pmm_failure, plane):
    command = [BIN / "psmdb-reconciler", "doctor", "-n", pmm_failure.name, "--kubeconfig", plane.kubeconfig]
    reader, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=terminal, env=os.environ | {"NO_COLOR": ""}), suppress(OSError):
        os.close(terminal)
        while chunk := os.read(reader, 4096):
            shown += chunk
    os.close(reader)
    assert b"\x1b[31m" in shown
    assert b"\x1b" not in subprocess.run(command, capture_output=True, check=False).stdout


@pytest.mark.parametrize(("typed", "offered"), [("doc", "doctor"), ("doctor --fail-on w", "warning")])
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"psmdb-reconciler {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = os.environ | words | {"_PSMDB_RECONCILER_COMPLETE": "bash_complete"}
    assert subprocess.check_output([BIN / "psmdb-reconciler"], env=env, text=True) == f"plain,{offered}\n"


def test_an_error_of_the_operator_is_not_ready_live_or_in_a_dump(world, operator):
    healthy(world, operator)
    assert world.report().status == "Unverified"
    message = (
        'Error: TLS secrets handler: "check cert-manager: no answer to first-userAdmin". Please create your TLS secret'
    )
    world.set_state("error", message=message)
    dump = doctor_on(world.shell(f"kubectl get psmdb,secrets -o yaml -n {world.name}").stdout)
    for result in (world.cli("doctor", "-o", "json"), dump):
        finding = findings_of(result)["OperatorError"]
        assert result.exit_code == 1
        assert statuses(result) == [(world.name, "Blocked")]
        assert "check cert-manager: [withheld]" in finding["message"]
        assert "cert-manager's webhook" in finding["fix"]


def test_a_cluster_that_is_initializing_is_not_ready(world, operator):
    healthy(world, operator).set_state("initializing")
    report = world.report()
    assert report.code == 0
    assert report.status == "Waiting"
    assert report.marks["operator"] == "waiting"
    assert world.cluster().status_written_at


def test_a_supplier_is_ok_only_once_it_reports_a_delivery(world, operator):
    healthy(world, operator).create(EXTERNAL_SECRET, "supply", external_secret())
    marks = [world.report().marks["supplier"]]
    for status in ("True", "False"):
        conditions = [{"type": "Ready", "status": status}]
        world.kube.patch(EXTERNAL_SECRET, world.name, "supply", {"status": {"conditions": conditions}}, "status")
        marks.append(world.report().marks["supplier"])
    assert marks == ["?", "ok", "BROKEN"]
    assert world.report().status == "Waiting"
