import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from psmdb_reconciler import __version__
from psmdb_reconciler.cli.main import main
from psmdb_reconciler.model.settings import _CHART_VALUES
from psmdb_reconciler.suppliers import OPTIONAL_SUPPLIER_KINDS, SUPPLIER_KINDS
from tests.support.chart import CHART, helm, render
from tests.support.paths import ROOT
from tests.support.programs import program
from tests.support.world import cli

WEBHOOKS = {"webhooks": {"enabled": True, "existingSecret": "hooks"}}
TUNED = {
    "defaultMode": "auto",
    "allowedStorePaths": ["vault://secret/{namespace}/*"],
    "allowedStoreWrites": ["vault://secret/{namespace}/*"],
    "maxRotations": 2,
    "rotationGroupLabel": "team",
    "pmm": {"caConfigMap": "pmm-ca"},
    "serviceAccount": {"annotations": {"example.test/role": "a: b"}},
    "imagePullSecrets": [{"name": "pull"}],
    "gate": {"namespaces": ["never-*"], "waitFor": ["users", "tls"], "except": ["never-1/users"]},
}
PLACEMENT = {
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "affinity": {
        "podAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": {}}]
        }
    },
    "priorityClassName": "high",
}
PLATFORM = PLACEMENT | {
    "image": {"digest": "sha256:" + "0" * 64},
    "podAnnotations": {"example.test/note": "a: b"},
    "podLabels": {"team": "db", "app.kubernetes.io/name": "would break the selector"},
    "extraVolumes": [{"name": "more", "configMap": {"name": "more"}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "vault": {"caConfigMap": "vault-ca"},
    "networkPolicy": {
        "enabled": True,
        "allowFrom": [{"namespaceSelector": {}}],
        "egress": [{"ports": [{"port": 443}]}],
    },
}
RESTORE_STATUS = "perconaservermongodbrestores/status"
VARIANTS = {
    "embedded, for a platform": PLATFORM | WEBHOOKS,
    "knative, for a platform": PLATFORM | {"transport": "knative"},
    "embedded": {},
    "embedded, tuned": TUNED | WEBHOOKS,
    "embedded, may restart": {
        "readOnly": True,
        "restoreGuard": {"deleteRecoverySecrets": True, "restartSidecars": True, "refreshStorageCredentials": True},
    },
    "embedded, everywhere": {"allNamespaces": True, "readOnly": True, "gate": {"enabled": False}},
    "knative": {"transport": "knative"},
    "knative, by label": {"transport": "knative", "namespaceSelector": {"a/b": "c", "d": "e"}},
    "knative, tuned": {"transport": "knative", "allNamespaces": True} | TUNED | WEBHOOKS,
    "eventbridge": {"transport": "eventbridge", "eventbridge": {"bus": "bus", "region": "eu-west-1"}},
}
OPTIONAL_KINDS = [
    "--api-versions=cert-manager.io/v1/Certificate",
    "--api-versions=external-secrets.io/v1/ExternalSecret",
]


def of_kind(manifests, *kinds):
    return [manifest for manifest in manifests if manifest["kind"] in kinds]


def containers(manifests):
    templates = (manifest["spec"].get("template") for manifest in of_kind(manifests, "Deployment", "Service"))
    return [template["spec"]["containers"][0] for template in templates if template]


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_passes_helm_lint(variant):
    result = helm("lint", "--strict", CHART, values=VARIANTS[variant])
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_api_server_takes_every_field(new_world, request, variant):
    if "knative" in variant:
        request.getfixturevalue("upstream")
    world = new_world()
    world.kube.request(
        "PATCH",
        f"/api/v1/namespaces/{world.name}",
        {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}},
        content_type="application/merge-patch+json",
    )
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    result = subprocess.run(
        [program("kubectl"), "--kubeconfig", world.plane.kubeconfig, "apply", *flags, "-f", "-"],
        input=yaml.safe_dump_all(render(world.name, *OPTIONAL_KINDS, **VARIANTS[variant])),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0
    assert result.stderr == ""


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_container_is_given_only_flags_and_variables_that_its_command_has(variant):
    for container in containers(render("db", **VARIANTS[variant])):
        name, *arguments = container["args"]
        command = main.get_command(None, name)
        command.make_context(name, arguments)
        given = {entry["name"] for entry in container["env"] if entry["name"].startswith("PSMDB_")}
        assert given <= {f"PSMDB_RECONCILER_{p.opts[0][2:].upper().replace('-', '_')}" for p in command.params}
        assert container["image"].partition("@")[0].endswith(f":{__version__}")


@pytest.mark.parametrize(
    "values",
    [
        {"transport": "kafka"},
        {"defaultmode": "auto"},
        {"namespaces": ["db"], "allNamespaces": True},
        {"transport": "eventbridge"},
        {"webhooks": {"enabled": True}},
        {"gate": {"namespaces": ["db') || true"]}},
        {"gate": {"waitFor": ["everything"]}},
        {"image": {"digest": "latest"}},
        {"namespaces": ["db"], "namespaceSelector": {"a": "b"}},
        {"namespaceSelector": {"a": "b; true"}},
        {"transport": "knative", "networkPolicy": {"enabled": True}},
    ],
)
def test_wrong_values_are_refused(values):
    assert helm("template", CHART, values=values).returncode == 1


@pytest.mark.parametrize("audit", [False, True])
def test_the_gate_is_the_one_that_the_command_prints(audit):
    settings = TUNED["gate"] | {"operatorServiceAccounts": ["ops:a.b?", "*:c"], "audit": audit}
    flags = ["-n", "never-*", "--wait-for", "users,tls", "--except", "never-1/users", *["--audit"] * audit]
    printed = yaml.safe_load_all(cli("gate", *flags, "--operator-service-account", "ops:a.b?,*:c").output)
    rendered = of_kind(
        render("db", gate=settings, restrictOwnWrites=False),
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    )

    def comparable(manifest):
        recorded = manifest["metadata"].get("annotations", {}).values()
        return json.dumps(manifest["spec"], sort_keys=True).replace(" ", ""), list(map(json.loads, recorded))

    assert list(map(comparable, rendered)) == list(map(comparable, printed))


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_role_enters_pods_writes_a_clusters_status_deletes_or_has_a_wildcard(variant):
    for role in of_kind(render("db", **VARIANTS[variant]), "Role", "ClusterRole"):
        for rule in role["rules"]:
            assert not any("/" in resource or "*" in resource for resource in set(rule["resources"]) - {RESTORE_STATUS})
            assert "pods" not in rule["resources"] or rule["verbs"] == ["list"]
            writes = set() if VARIANTS[variant].get("readOnly") else {"create", "patch"}
            assert set(rule["verbs"]) <= {"get", "list", "watch"} | writes


@pytest.mark.parametrize(
    ("value", "resource"),
    [("restartSidecars", "pods/exec"), ("refreshStorageCredentials", "perconaservermongodbs/status")],
)
@pytest.mark.parametrize("read_only", [False, True])
def test_each_further_right_has_its_value_and_goes_to_restore_guard_alone(value, resource, read_only):
    manifests = render("db", transport="knative", restoreGuard={value: True}, readOnly=read_only)
    granted = [
        (role["metadata"]["name"].rpartition(".")[2], resource)
        for role in of_kind(manifests, "Role")
        for rule in role["rules"]
        for resource in rule["resources"]
        if "/" in resource and resource != RESTORE_STATUS
    ]
    assert granted == ([] if read_only else [("restore-guard", resource)])


def test_restore_guard_may_delete_secrets_by_its_value():
    roles = of_kind(render("db", transport="knative", restoreGuard={"deleteRecoverySecrets": True}), "Role")
    deleting = [role["metadata"]["name"] for role in roles if any("delete" in rule["verbs"] for rule in role["rules"])]
    assert [name.rpartition(".")[2] for name in deleting] == ["restore-guard"]


def test_secrets_are_granted_per_namespace_unless_asked():
    manifests = render("home", namespaces=["a", "b"], transport="knative")
    roles = of_kind(manifests, "Role")
    assert {role["metadata"]["namespace"] for role in roles if "secrets" in str(role["rules"])} == {"a", "b"}
    at_home = [rule["resources"] for role in roles if role["metadata"]["namespace"] == "home" for rule in role["rules"]]
    assert at_home == [["leases"], ["leases"]]
    everywhere = [rule["resourceNames"] for role in of_kind(manifests, "ClusterRole") for rule in role["rules"]]
    assert everywhere == [["psmdb-reconciler-gate"]] * 2
    assert {source["spec"]["mode"] for source in of_kind(manifests, "ApiServerSource")} == {"Reference"}


@pytest.mark.parametrize("original", ["infra/alerts.yaml", "functions/psmdb_reconciler/gate/policy.yaml"])
def test_the_charts_copy_of_a_file_is_current(original):
    assert (CHART / "files" / (ROOT / original).name).read_bytes() == (ROOT / original).read_bytes()


def test_a_copy_of_the_folder_without_symlinks_is_a_whole_chart(tmp_path):
    def links(directory, names):
        return [name for name in names if Path(directory, name).is_symlink()]

    # Flux drops them.
    copy = shutil.copytree(CHART, tmp_path / "chart", ignore=links)
    assert helm("package", copy, "-d", tmp_path).returncode == 0
    result = helm("template", next(tmp_path.glob("*.tgz")), values={"metrics": {"prometheusRule": True}})
    assert "PsmdbWaitingLong" in result.stdout
    assert "matchConstraints" in result.stdout


@pytest.mark.parametrize("kind", SUPPLIER_KINDS + OPTIONAL_SUPPLIER_KINDS, ids=lambda kind: kind.name)
def test_every_registered_supplier_can_be_read_and_the_usual_ones_watched(kind):
    manifests = render("db", f"--api-versions={kind.api_version}/{kind.name}", transport="knative")
    readers = {
        role["metadata"]["name"].rpartition(".")[2]
        for role in of_kind(manifests, "Role")
        for rule in role["rules"]
        if kind.group in rule["apiGroups"] and kind.plural in rule["resources"] and "list" in rule["verbs"]
    }
    assert readers - {"forwarder"} == {"secret-wait", "pmm-enable", "tls", "restore-guard"}
    watched = any(kind.name in str(source["spec"]["resources"]) for source in of_kind(manifests, "ApiServerSource"))
    assert watched == ("forwarder" in readers) == (kind in SUPPLIER_KINDS)


def test_a_long_recheck_interval_reaches_the_container_as_a_whole_number():
    (container,) = containers(render("db", recheckSeconds=2000000))
    assert {"name": "PSMDB_RECONCILER_RECHECK_SECONDS", "value": "2000000"} in container["env"]


def pods(manifests):
    return {
        manifest["metadata"]["name"].removeprefix("psmdb-reconciler"): manifest["spec"]["template"]
        for manifest in of_kind(manifests, "Deployment", "Service")
        if "template" in manifest["spec"]
    }


@pytest.mark.parametrize("transport", ["embedded", "knative"])
def test_every_pod_is_placed_and_marked_as_asked_and_only_ours_with_an_account_get_the_volumes(transport):
    for suffix, pod in pods(render("db", transport=transport, **PLATFORM, **WEBHOOKS)).items():
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        assert PLACEMENT.items() <= spec.items()
        assert pod["metadata"]["annotations"]["example.test/note"] == "a: b"
        assert {"team": "db", "app.kubernetes.io/name": "psmdb-reconciler"}.items() <= pod["metadata"]["labels"].items()
        assert container["image"] == f"psmdb-reconciler:{__version__}@{PLATFORM['image']['digest']}"
        trusted = suffix not in ("-webhooks", "-dead-letters")
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        assert mounts == {"tmp": "/scratch"} | ({"vault-ca": "/etc/vault", "more": "/more"} if trusted else {})
        assert [volume["name"] for volume in spec["volumes"]] == list(mounts)
        assert ({"name": "VAULT_CACERT", "value": "/etc/vault/ca.crt"} in container["env"]) == trusted


def test_a_default_knative_service_has_no_field_that_needs_a_feature_flag():
    assert not any(PLACEMENT.keys() & pod["spec"].keys() for pod in pods(render("db", transport="knative")).values())


@pytest.mark.parametrize(
    ("values", "least", "schedule"),
    [
        ({}, "0", "*/5 * * * *"),
        ({"knative": {"minScale": 1}}, "1", "* * * * *"),
        ({"metrics": {"prometheusRule": True}}, "1", "* * * * *"),
        ({"metrics": {"podMonitor": True}, "knative": {"sweepSchedule": "*/9 * * * *"}}, "1", "*/9 * * * *"),
    ],
)
def test_the_functions_scale_to_zero_unless_alerts_need_them(values, least, schedule):
    manifests = render("db", transport="knative", **values)
    assert pods(manifests)["-tls"]["metadata"]["annotations"]["autoscaling.knative.dev/min-scale"] == least
    assert [source["spec"]["schedule"] for source in of_kind(manifests, "PingSource")] == [schedule]


def test_the_broker_does_not_wait_for_the_functions():
    (broker,) = of_kind(render("db", transport="knative"), "Broker")
    assert broker["metadata"]["annotations"] == {"messaging.knative.dev/async-handler": "true"}


def test_the_network_policy_opens_only_the_receiver_to_all():
    manifests = render("db", **PLATFORM, **WEBHOOKS)
    labels = {suffix: pod["metadata"]["labels"] for suffix, pod in pods(manifests).items()}

    def selected(selector):
        return [suffix for suffix in labels if selector["matchLabels"].items() <= labels[suffix].items()]

    closed, public = (policy["spec"] for policy in of_kind(manifests, "NetworkPolicy"))
    ((own, *others),) = (rule["from"] for rule in closed["ingress"])
    assert sorted(selected(closed["podSelector"])) == ["", "-webhooks"]
    assert selected(own["podSelector"]) == ["-webhooks"]
    assert others == PLATFORM["networkPolicy"]["allowFrom"]
    assert closed["egress"][1:] == PLATFORM["networkPolicy"]["egress"]
    assert selected(public["podSelector"]) == ["-webhooks"]
    assert public["ingress"] == [{"ports": [{"port": 8080}]}]


def test_the_chart_the_image_and_the_package_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    pages = (ROOT / "infra" / "Dockerfile").read_text() + (ROOT / "docs/install/deployment.md").read_text()
    assert {chart["version"], chart["appVersion"], *re.findall(r"psmdb-reconciler:(\d\S+)", pages)} == {__version__}


@pytest.mark.parametrize("flag", _CHART_VALUES)
def test_a_value_that_advice_names_is_in_the_chart(flag):
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    for key in _CHART_VALUES[flag].split("."):
        assert key in values
        values = values[key]


def test_the_rotation_group_label_reaches_the_pod():
    (deployment,) = of_kind(render("db", rotationGroupLabel="example.test/team"), "Deployment")
    variable = {"name": "PSMDB_RECONCILER_ROTATION_GROUP_LABEL", "value": "example.test/team"}
    assert variable in deployment["spec"]["template"]["spec"]["containers"][0]["env"]


@pytest.mark.parametrize(
    ("values", "cures"),
    [
        ({}, "OFF OFF OFF"),
        ({"gate": {"namespaces": ["db"]}}, "ON OFF OFF"),
        ({"gate": {"namespaces": ["db"]}, "defaultMode": "auto"}, "ON ON ON"),
        ({"gate": {"namespaces": ["db"], "waitFor": ["tls"]}, "defaultMode": "auto"}, "OFF ON ON"),
        ({"gate": {"namespaces": ["db"], "audit": True}, "defaultMode": "auto", "readOnly": True}, "OFF OFF OFF"),
    ],
)
def test_the_notes_say_which_cures_are_on(values, cures):
    notes = helm("install", "r", CHART, "--dry-run=client", values=values).stdout.partition("NOTES:")[2]
    assert re.findall(r": (ON|OFF)\b", notes) == cures.split()
