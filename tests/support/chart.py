"""The Helm chart, rendered by the real helm."""

import json
import subprocess

import yaml

from psmdb_reconciler.psmdb.kinds import Kind
from tests.support.paths import ROOT
from tests.support.programs import program
from tests.support.waiting import eventually

CHART = ROOT / "infra" / "chart"
ACCESS_REVIEW = Kind("SubjectAccessReview", "subjectaccessreviews", "authorization.k8s.io", ("v1",))


def helm(*arguments, values=None):
    command = [program("helm"), *map(str, arguments), *(["-f", "-"] if values is not None else [])]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


def render(namespace, *arguments, **values):
    result = helm("template", "psmdb-reconciler", CHART, "-n", namespace, *arguments, values=values)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def install_roles(world, **values):
    """Applies the chart's accounts and Roles, and returns the rest of it."""
    manifests = render(world.name, **values)
    for manifest in manifests:
        group, _, version = manifest["apiVersion"].rpartition("/")
        if group == "rbac.authorization.k8s.io" or manifest["kind"] == "ServiceAccount":
            kind = Kind(manifest["kind"], manifest["kind"].lower() + "s", group, (version,))
            world.plane.apply(kind, manifest["metadata"].get("namespace"), manifest)
    await_bindings(world.kube, manifests)
    return manifests


def await_bindings(kube, manifests):
    """The API server's authorizer learns of a Role or a binding a moment after it is stored."""
    for binding in (manifest for manifest in manifests if "roleRef" in manifest):
        namespace, reference = binding["metadata"].get("namespace"), binding["roleRef"]
        (role,) = (m for m in manifests if is_role(m, reference, namespace))
        rule, subject = role["rules"][0], binding["subjects"][0]
        asked = {
            "namespace": namespace,
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "name": rule.get("resourceNames", [""])[0],
            "verb": rule["verbs"][0],
        }
        who = {"groups": [subject["name"]]}
        if subject["kind"] == "ServiceAccount":
            who = {"user": f"system:serviceaccount:{subject['namespace']}:{subject['name']}"}
        review = {"spec": who | {"resourceAttributes": asked}}
        eventually(lambda review=review: kube.create(ACCESS_REVIEW, None, review)["status"]["allowed"])


def is_role(manifest, reference, namespace):
    is_named = (manifest["kind"], manifest["metadata"]["name"]) == (reference["kind"], reference["name"])
    return is_named and manifest["metadata"].get("namespace") in (None, namespace)


def start_pod(start, world, manifests, kind, name, *more):
    """Runs a workload's container as a local process: its own arguments, variables and account."""
    workload = next(m for m in manifests if (m["kind"], m["metadata"]["name"]) == (kind, name))
    pod = workload["spec"]["template"]["spec"]
    container = pod["containers"][0]
    env = {entry["name"]: entry["value"] for entry in container["env"] if entry["name"] != "TMPDIR"}
    if account := pod.get("serviceAccountName"):
        env["KUBECONFIG"] = str(world.plane.account_kubeconfig(world.name, account))
    return start(*container["args"], "--host=127.0.0.1", *more, env=env)


def own_writes_policy(manifests):
    """The policy and its binding, or nothing."""
    return [manifest for manifest in manifests if manifest["metadata"]["name"].endswith(".own-writes")]
