"""Layouts in which a fault could hide behind another environment, or behind a tool that doctor does not run."""

import json

import pytest
import yaml

from tests.cli.test_doctor_rendering import (
    BASE,
    CLUSTER,
    NO_PMM_KEY,
    SOUND,
    UMBRELLA,
    VALUES,
    WITH_PMM,
    application,
    flux,
    release,
    remote,
)
from tests.support.manifests import as_yaml, cluster_manifest, secret_manifest
from tests.support.repository import Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS, PMM2, users

PMM_ON = {"pmm": PMM2["pmm"]}
NO_TOKEN = cluster_manifest(PMM2 | OWN_USERS)
WHOLE = cluster_manifest({"replsets": [{"name": "rs0", "size": 3}]}, name="inner")
ENV_FILE = "".join(f"{key}={value}\n" for key, value in SOUND["stringData"].items())
FIXED_NAME = {"options": {"disableNameSuffixHash": True}}
ENCRYPTED = "ENC[AES256_GCM,data:YQ==,type:str]"
OLD = cluster_manifest(OWN_USERS | {"crVersion": "1.20.0"})


def codes(scan):
    return sorted(finding["code"] for finding in scan.findings)


def application_set(**source):
    return manifest("argoproj.io/v1alpha1", "ApplicationSet", "all", spec={"template": {"spec": {"source": source}}})


def installing(chart, version, **values):
    spec = {"chart": {"spec": {"chart": chart, "version": version}}, "values": values}
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", chart, chart, spec=spec)


FOR_ANOTHER_TOOL = {
    "an ApplicationSet of an umbrella chart": UMBRELLA | {"x.yaml": application_set(path="shop")},
    "a helmfile of one": UMBRELLA | {"helmfile.yaml": {"releases": [{"name": "shop", "chart": "./shop"}]}},
    "a chart that passes manifests through": {"x.yaml": release("raw", values={"resources": [WHOLE]})},
    "the same, as text": {"x.yaml": release("raw", values={"templates": [yaml.safe_dump(WHOLE)]})},
    "a ResourceSet": {"x.yaml": manifest("fluxcd.controlplane.io/v1", "ResourceSet", "x", spec={"resources": [WHOLE]})},
    "an Ansible task": {"x.yaml": yaml.safe_dump([{"tasks": [{"k8s": {"definition": WHOLE}}]}])},
}


@pytest.mark.parametrize("files", FOR_ANOTHER_TOOL.values(), ids=FOR_ANOTHER_TOOL)
def test_what_another_tool_deploys_is_not_passed_in_silence(repository, chart, files):
    write(repository, BASE | files)
    scan = Scan(chart)
    assert scan.code == 2
    assert codes(scan) == ["NotRendered"]
    assert Scan(chart, "--exclude", scan.findings[0]["file"]).code == 0


def test_exclude_holds_for_a_file_that_flux_reaches(repository, chart):
    apps = {"apps/db.yaml": CLUSTER, "apps/set.yaml": application_set(chart="psmdb-db")}
    write(repository, apps | {"flux.yaml": flux("apps", "./apps")})
    assert Scan(chart).code == 2
    assert Scan(chart, "--exclude", "apps/set.yaml").code == 0


AT_THE_TOP = {name.removeprefix("shop/"): content for name, content in UMBRELLA.items()}
SMALL = {"sharding": {"enabled": False}, "secrets": {"users": "users"}} | PMM_ON
HIDDEN = {
    "values in a directory of their own": (UMBRELLA | {"envs/eu.yaml": {"db": PMM_ON}}, "envs/eu.yaml"),
    "values that no release takes": (
        UMBRELLA | {"app.yaml": application({"path": "shop"}), "shop/values-eu.yaml": {"db": PMM_ON}},
        "shop/values-eu.yaml",
    ),
    "a chart at the top": (
        AT_THE_TOP | {"argo/app.yaml": application({"path": ".", "helm": {"valuesObject": {"db": PMM_ON}}})},
        "argo/app.yaml",
    ),
    "a small values file": ({"small.yaml": SMALL, "users.yaml": SOUND}, "users.yaml"),
    "an overlay's patch of a release": (
        {
            "base/kustomization.yaml": kustomization("release.yaml"),
            "base/release.yaml": release(values=VALUES | {"pmm": {"enabled": False}}),
            "eu/kustomization.yaml": kustomization("../base", patches=[{"path": "pmm.yaml"}]),
            "eu/pmm.yaml": release(values=PMM_ON),
        },
        "eu/pmm.yaml",
    ),
    "an example that Argo CD excludes": (
        {
            "app.yaml": application({"path": "db", "directory": {"recurse": True, "exclude": "{docs,samples}/*"}}),
            "db/db.yaml": NO_TOKEN,
            "db/real.yaml": SOUND,
            "db/samples/users.yaml": secret_manifest("users", users() | {"PMM_SERVER_API_KEY": b"key"}),
        },
        "db/real.yaml",
    ),
    "prod, on which dev builds": (
        {
            "prod/kustomization.yaml": kustomization("db.yaml", "users.yaml"),
            "prod/db.yaml": NO_TOKEN,
            "prod/users.yaml": SOUND,
            "dev/kustomization.yaml": kustomization("../prod", patches=[{"path": "off.yaml"}]),
            "dev/off.yaml": CLUSTER | {"spec": {"pmm": {"enabled": False}}},
        },
        "prod/users.yaml",
    ),
    "values that a sibling kustomization generates": (
        {
            "flux/apps.yaml": flux("apps", "./apps"),
            "flux/config.yaml": flux("config", "./config"),
            "apps/release.yaml": release(values=VALUES, valuesFrom=[{"kind": "ConfigMap", "name": "extra"}]),
            "config/kustomization.yaml": kustomization(
                namespace="db", configMapGenerator=[{"name": "extra", "files": ["values.yaml"], **FIXED_NAME}]
            ),
            "config/values.yaml": PMM_ON,
        },
        "config/values.yaml",
    ),
}


@pytest.mark.parametrize(("files", "file"), HIDDEN.values(), ids=HIDDEN)
def test_a_fault_is_found_with_the_file_to_edit(repository, chart, files, file):
    write(repository, files)
    scan = Scan(chart)
    assert [(finding["code"], finding["file"]) for finding in scan.findings] == [(NO_PMM_KEY, file)]
    assert not {"app.yaml", "flux/apps.yaml"} & scan.passed_over.keys()


def test_a_secret_that_its_kustomization_forgot_is_absent(repository):
    write(repository, BASE | {"base/kustomization.yaml": kustomization("db.yaml")})
    scan = Scan("--complete")
    assert codes(scan) == ["SecretMissing"]
    assert "leaves it out" in scan.passed_over["base/users.yaml"]


@pytest.mark.parametrize("layout", [("prod", "dev"), ("clusters/eu", "clusters/us")])
def test_a_cluster_does_not_borrow_the_secret_of_another_stage(repository, layout):
    for number, top in enumerate(layout):
        cluster = cluster_manifest(OWN_USERS, name=f"db{number}")
        write(repository, {f"{top}/flux.yaml": flux("apps", f"./apps{number}"), f"apps{number}/db.yaml": cluster})
    write(repository, {"apps1/users.yaml": SOUND})
    assert Scan("--complete").verdicts == [("default/db0", "SecretMissing"), ("default/db1",)]


def test_each_stage_has_its_own_operator_and_cert_manager_is_known_by_its_release(repository):
    write(repository, {"shared/certs.yaml": installing("cert-manager", "v1.17.1", enableCertificateOwnerRef=True)})
    for stage, version in (("prod", "1.20.1"), ("staging", "1.22.x")):
        operator = installing("psmdb-operator", version, watchAllNamespaces=True)
        write(repository, {f"{stage}/db.yaml": OLD, f"{stage}/users.yaml": SOUND, f"{stage}/operator.yaml": operator})
    assert [(finding["code"], finding["file"]) for finding in Scan().findings] == [
        ("CertManagerOwnerConflict", "prod/db.yaml")
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"resources": ["db.yaml"], "secretGenerator": [{"name": "users", "envs": ["users.env"]}]},
        {"resources": ["db.yaml", "users.yaml"], "namePrefix": "eu-"},
    ],
)
def test_a_secret_that_kustomize_renames(repository, fields):
    write(repository, {"kustomization.yaml": fields, "db.yaml": CLUSTER, "users.yaml": SOUND, "users.env": ENV_FILE})
    (finding,) = Scan().findings
    assert finding["severity"] == "warning"
    assert finding["message"][:33] == "kustomize renames Secret users to"


def test_the_line_is_in_the_env_file_or_the_json_patch(repository):
    patches = [{"path": "patch.yaml", "target": {"kind": CLUSTER["kind"]}}]
    generator = [{"name": "users", "envs": ["users.env"], **FIXED_NAME}]
    files = {"kustomization.yaml": kustomization("db.yaml", patches=patches, secretGenerator=generator)}
    files["patch.yaml"] = "- op: add\n  path: /spec/allowUnsafeConfigurations\n  value: true\n"
    others = "".join(line for line in ENV_FILE.splitlines(keepends=True) if "BACKUP_PASSWORD" not in line)
    write(repository, files | {"db.yaml": CLUSTER, "users.env": f"# system users\nMONGODB_BACKUP_PASSWORD=\n{others}"})
    assert sorted(Scan().places) == ["patch.yaml:2", "users.env:2"]


def test_a_restores_secret_has_the_restores_line(repository):
    source = {"destination": "s3://b/1", "s3": {"bucket": "b", "credentialsSecret": "old-s3"}}
    spec = {"clusterName": "mdb", "backupSource": source}
    restore = manifest(CLUSTER["apiVersion"], "PerconaServerMongoDBRestore", "back", spec=spec)
    write(repository, {"db.yaml": CLUSTER, "users.yaml": SOUND, "restore.yaml": restore})
    assert [finding["file"] for finding in Scan("--complete").findings if "old-s3" in finding["object"]] == [
        "restore.yaml"
    ]


SECRET_FROM = [{"metadata": {"name": "users"}, "envs": ["users.env"]}]
WORKING = {
    "a file that SOPS encrypted whole": {
        "kustomization.yaml": kustomization(
            "db.yaml", "users.yaml", secretGenerator=[{"name": "key", "files": ["encryption-key=key"], **FIXED_NAME}]
        ),
        "db.yaml": cluster_manifest({"secrets": {"users": "users", "encryptionKey": "key"}}),
        "users.yaml": SOUND,
        "key": json.dumps({"data": ENCRYPTED}, indent=1),
    },
    "ksops' secretFrom": {
        "kustomization.yaml": kustomization("db.yaml", generators=["ksops.yaml"]),
        "ksops.yaml": manifest("viaduct.ai/v1", "ksops", "all", secretFrom=SECRET_FROM),
        "db.yaml": CLUSTER,
        "users.env": "".join(f"{key}={ENCRYPTED}\n" for key in users()),
    },
    "a patch of an unrelated chart": {
        **BASE,
        "base/kustomization.yaml": kustomization(
            "db.yaml", "users.yaml", helmCharts=[{"name": "cache"}], patches=[{"path": "cache.yaml"}]
        ),
        "base/cache.yaml": manifest("apps/v1", "StatefulSet", "cache", spec={"replicas": 2}),
    },
    "a namespace with the chart's name": BASE | {"main.tf": 'resource "namespace" "db" {\n  name = "psmdb-db"\n}\n'},
}


@pytest.mark.parametrize("files", WORKING.values(), ids=WORKING)
def test_no_false_alarm(repository, files):
    write(repository, files)
    assert Scan("--complete").verdicts == [("default/mdb",)]


def test_a_stray_patch_of_the_replica_sets_is_no_cluster(repository):
    patch = WITH_PMM | {"spec": {"replsets": [{"name": "rs0", "size": 5}]}}
    write(repository, {"db.yaml": CLUSTER, "size.yaml": patch})
    assert [(finding["code"], finding["file"]) for finding in Scan().findings] == [("NotRendered", "size.yaml")]


@pytest.mark.parametrize(
    "address", ["http://u:hush@127.0.0.1:1?t=hush", "http://127.0.0.1:1/c?user=a@b&t=hush", "http://127.0.0.1:1/hush/c"]
)
def test_a_token_in_the_charts_address_is_not_printed(repository, address):
    write(repository, {"app.yaml": application({"repoURL": address, "chart": "psmdb-db"})})
    scan = Scan()
    assert scan.code == 2
    assert "hush" not in scan.output
    assert "--repo=ADDRESS " in scan.output


WITH_A_TOKEN = {
    "a base with no scheme": {
        "kustomization.yaml": kustomization("db.yaml", "u:hush@127.0.0.1/a/b"),
        "db.yaml": CLUSTER,
    },
    "a chart with no scheme": {
        "kustomization.yaml": {"helmCharts": [{"name": "psmdb-db", "repo": "u:hush@127.0.0.1:1/c"}]}
    },
    "a values file": {"app.yaml": application(remote(valueFiles=["http://u:hush@127.0.0.1:1/values.yaml"]))},
}


@pytest.mark.parametrize("case", WITH_A_TOKEN)
def test_nor_is_one_in_an_address_that_stands_elsewhere(repository, case):
    write(repository, WITH_A_TOKEN[case])
    scan = Scan()
    assert "NotRendered" in [finding["code"] for finding in scan.findings]
    assert "hush" not in scan.output


@pytest.mark.parametrize("character", ["\u2028", "\x85", "\r"])
def test_a_break_that_only_yaml_counts_moves_no_finding_to_another_line(repository, character):
    def places_after(note):
        write(
            repository,
            {"db.yaml": f"note: '{note}'\n---\n{as_yaml(CLUSTER | {'spec': PMM2 | OWN_USERS}, SOUND)}".encode()},
        )
        return Scan().places

    assert places_after(f"a{character * 3} b") == places_after("a b") != []
