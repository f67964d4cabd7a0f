"""The file and line of a finding, as SARIF, workflow commands and JSON give them."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from tests.support.manifests import as_yaml, cluster_manifest, secret_manifest
from tests.support.paths import ROOT
from tests.support.repository import Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS, PMM2, external_secret, users
from tests.support.world import cli

CLUSTER, SOUND = cluster_manifest(OWN_USERS), secret_manifest("users", users())
FAULTY = secret_manifest("users", users(MONGODB_BACKUP_PASSWORD=b""))
SUPPLIER = manifest("external-secrets.io/v1", "ExternalSecret", "users", spec=external_secret(keys=list(users())))
RELEASE = {"chart": {"spec": {"chart": "psmdb-db", "sourceRef": {"kind": "HelmRepository"}}}}
RELEASE["values"] = {"systemUsers": FAULTY["stringData"]}
# The files, then the code, and the file and the line's text that it must point at.
CASES = {
    "a value": ({"a.yaml": [CLUSTER, FAULTY]}, "SecretValueInvalid", "a.yaml", "MONGODB_BACKUP_PASSWORD: ''"),
    "an absent Secret": ({"a.yaml": CLUSTER}, "SecretMissing", "a.yaml", "users: users"),
    "a supplier": (
        {"a.yaml": cluster_manifest(OWN_USERS | PMM2), "b.yaml": SUPPLIER},
        "PmmCredentialMissing",
        "b.yaml",
        "apiVersion",
    ),
    "a finalizer": (
        {"a.yaml": cluster_manifest(OWN_USERS, finalizers=["percona.com/delete-psmdb-pvc"]), "b.yaml": SOUND},
        "SecretDeletedWithCluster",
        "a.yaml",
        "- percona.com/delete-psmdb-pvc",
    ),
    "a patch": (
        {
            "base/kustomization.yaml": kustomization("db.yaml"),
            "base/db.yaml": [CLUSTER, SOUND],
            "prod/kustomization.yaml": kustomization("../base", patches=[{"path": "patch.yaml"}]),
            "prod/patch.yaml": secret_manifest("users", {"MONGODB_BACKUP_PASSWORD": b""}),
        },
        "SecretValueInvalid",
        "prod/patch.yaml",
        "MONGODB_BACKUP_PASSWORD: ''",
    ),
    "a release's values": (
        {"a.yaml": manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "mdb", spec=RELEASE)},
        "SecretValueInvalid",
        "a.yaml",
        "MONGODB_BACKUP_PASSWORD: ''",
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_line_is_the_one_to_edit(repository, chart, case, newline):
    files, code, file, start = CASES[case]
    for path in write(repository, files).rglob("*.yaml"):
        path.write_text("# A comment.\n\n" + path.read_text(), newline=newline)
    finding = next(finding for finding in Scan(chart, "--complete").findings if finding["code"] == code)
    line = Path(finding["file"]).read_text().splitlines()[finding["line"] - 1].strip()
    assert finding["file"] == file
    assert line[: len(start)] == start


@pytest.fixture
def faulty(repository):
    write(repository, {"a b,c:%.yaml": [CLUSTER, FAULTY], "values.yaml": {"replsets": {}}})
    return Scan().findings[0]["line"]


def test_sarif(faulty):
    result = cli("doctor", "-Rf.", "-o", "sarif")
    (run,) = json.loads(result.stdout)["runs"]
    places = {
        result["ruleId"]: (result["level"], result["locations"][0]["physicalLocation"]) for result in run["results"]
    }
    assert places == {
        "SecretValueInvalid": (
            "error",
            {"artifactLocation": {"uri": "a%20b%2Cc%3A%25.yaml"}, "region": {"startLine": faulty}},
        ),
        "NotRendered": ("error", {"artifactLocation": {"uri": "values.yaml"}, "region": {"startLine": 1}}),
    }
    assert result.exit_code == 2
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == list(places)


def test_each_workflow_command_is_one_line_whatever_the_file_is_called(faulty):
    first, second = cli("doctor", "-Rf.", "-o", "github").stdout.splitlines()
    assert first.startswith(f"::error file=a b%2Cc%3A%25.yaml,line={faulty},title=SecretValueInvalid::default/mdb: ")
    assert second.startswith("::error file=values.yaml,line=1,title=NotRendered::")


def test_the_hook_and_the_workflow_run_commands_that_find_it(repository):
    write(repository, {"db/a.yaml": [CLUSTER, FAULTY]})
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (job,) = yaml.safe_load((ROOT / "infra" / "gitops" / "pull-request.yaml").read_text())["jobs"].values()
    for command in (hook["entry"], job["steps"][-1]["run"]):
        result = cli(*shlex.split(command)[1:])
        assert result.exit_code == 1
        assert "SecretValueInvalid" in result.stdout


def test_each_sarif_result_from_standard_input_has_a_file_as_github_demands():
    result = cli("doctor", "-f", "-", "-o", "sarif", stdin=as_yaml(CLUSTER, FAULTY))
    (run,) = json.loads(result.stdout)["runs"]
    (location,) = (location["physicalLocation"] for result in run["results"] for location in result["locations"])
    assert location["artifactLocation"] == {"uri": "stdin"}
    assert location["region"]["startLine"] > 1


def test_the_workflow_keeps_no_credential_in_its_checkout():
    workflow = yaml.safe_load((ROOT / "infra/gitops/pull-request.yaml").read_text())
    steps = (step for job in workflow["jobs"].values() for step in job["steps"])
    (checkout,) = (step for step in steps if step.get("uses", "").startswith("actions/checkout"))
    assert checkout["with"]["persist-credentials"] is False


def test_a_users_name_is_neither_a_link_nor_a_placeholder_in_sarif():
    backup = {"enabled": True, "image": "agent", "storages": {"[a](b){0}": {"type": "s3"}}}
    result = cli(
        "doctor", "-f", "-", "-o", "sarif", stdin=as_yaml(CLUSTER | {"spec": CLUSTER["spec"] | {"backup": backup}})
    )
    (run,) = json.loads(result.stdout)["runs"]
    assert any(r"\[a\](b){{0}}" in result["message"]["text"] for result in run["results"])
