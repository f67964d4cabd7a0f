"""Flux takes values from a ConfigMap as it is deployed, and from no other Kubernetes cluster's."""

import json

import pytest
import yaml

from tests.cli.test_doctor_rendering import NO_PMM_KEY, SOUND, VALUES, flux, release
from tests.support.manifests import cluster_manifest
from tests.support.repository import Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS, PMM2, replica_set
from tests.support.world import cli

SETTINGS = {"kind": "ConfigMap", "name": "settings"}


def pmm(enabled):
    return {"pmm": PMM2["pmm"] | {"enabled": enabled}}


def settings(namespace="db", **data):
    return manifest("v1", "ConfigMap", "settings", namespace, data=data)


def values(enabled, namespace="db"):
    return settings(namespace, **{"values.yaml": json.dumps(pmm(enabled))})


def replacing_values(enabled):
    operation = {"op": "replace", "path": "/data/values.yaml", "value": json.dumps(pmm(enabled))}
    return [{"target": {"kind": "ConfigMap"}, "patch": json.dumps([operation])}]


def releases(**reference):
    return {"apps/db.yaml": release(values=VALUES, valuesFrom=[SETTINGS | reference])}


def deploying(folder, **spec):
    return [flux("apps", "./apps"), flux("settings", f"./{folder}", **spec)]


def switched_by_a_variable(folder, **reference):
    apps = flux("apps", "./apps", targetNamespace="db", postBuild={"substituteFrom": [SETTINGS | reference]})
    return [apps, flux("settings", f"./{folder}")]


WITH_A_VARIABLE = {"apps/db.yaml": [cluster_manifest(OWN_USERS | pmm("${PMM:=false}")), SOUND]}
ON_ONLY_AS_DEPLOYED = {
    "an overlay patches it": releases()
    | {
        "base/settings.yaml": values(enabled=False),
        "base/kustomization.yaml": kustomization("settings.yaml"),
        "north/kustomization.yaml": kustomization("../base", patches=replacing_values(enabled=True)),
        "flux.yaml": deploying("north"),
    },
    "Flux patches it": releases()
    | {
        "all/settings.yaml": values(enabled=False),
        "flux.yaml": deploying("all", patches=replacing_values(enabled=True)),
    },
    "Flux fills it in": releases()
    | {
        "all/settings.yaml": settings(**{"values.yaml": json.dumps(pmm("ON")).replace('"ON"', "${PMM}")}),
        "flux.yaml": deploying("all", postBuild={"substitute": {"PMM": "true"}}),
    },
    "Flux gives it its namespace": releases(optional=True)
    | {"all/settings.yaml": values(True, "default"), "flux.yaml": deploying("all", targetNamespace="db")},
    "Flux fills in its name": releases(optional=True)
    | {
        "all/settings.yaml": values(enabled=True) | {"metadata": {"name": "${WHAT}", "namespace": "db"}},
        "flux.yaml": deploying("all", postBuild={"substitute": {"WHAT": "settings"}}),
    },
    "a patch holds only another key": WITH_A_VARIABLE
    | {
        "base/settings.yaml": settings(None, PMM="true"),
        "base/kustomization.yaml": kustomization("settings.yaml"),
        "north/patch.yaml": settings(None, OTHER="a"),
        "north/kustomization.yaml": kustomization("../base", patches=[{"path": "patch.yaml"}]),
        "flux.yaml": switched_by_a_variable("north"),
    },
}


@pytest.mark.parametrize("case", ON_ONLY_AS_DEPLOYED)
def test_a_config_map_counts_as_it_is_deployed(repository, chart, case):
    write(repository, ON_ONLY_AS_DEPLOYED[case])
    scan = Scan(chart, "--complete")
    assert scan.verdicts == [("db/mdb", NO_PMM_KEY)], scan.output


@pytest.mark.parametrize(("on", "off"), [("north", "south"), ("south", "north")])
def test_each_kubernetes_cluster_gets_the_config_map_that_it_deploys(repository, on, off):
    files = {"one/settings.yaml": settings(None, PMM="true"), "two/settings.yaml": settings(None, PMM="false")}
    files[f"clusters/{on}/flux.yaml"] = switched_by_a_variable("one")
    files[f"clusters/{off}/flux.yaml"] = switched_by_a_variable("two")
    write(repository, files | WITH_A_VARIABLE)
    reports = Scan("--complete").reports
    assert {json.dumps(report).count(f"clusters/{on}/") > 0: report["status"] for report in reports} == {
        True: "Blocked",
        False: "Ready",
    }


def test_another_kubernetes_clusters_config_map_is_not_taken(repository):
    files = {"clusters/south/settings.yaml": settings(None, PMM="true")}
    files["clusters/north/flux.yaml"] = switched_by_a_variable("none", optional=True)
    write(repository, files | WITH_A_VARIABLE)
    assert Scan("--complete").verdicts == [("db/mdb",)]


def test_of_two_that_fit_alike_and_differ_neither_is_guessed(repository, chart):
    write(
        repository, releases() | {"one/settings.yaml": values(enabled=True), "two/settings.yaml": values(enabled=False)}
    )
    scan = Scan(chart)
    (finding,) = scan.findings
    assert (scan.code, finding["code"]) == (2, "NotRendered")
    assert "differs between one/settings.yaml and two/settings.yaml" in finding["message"]


FORGOTTEN = {"apps/settings.yaml": values(enabled=True), "apps/kustomization.yaml": kustomization("db.yaml")}


def test_a_config_map_that_its_kustomization_forgot_gives_no_values(repository, chart):
    write(repository, releases() | FORGOTTEN)
    (finding,) = Scan(chart).findings
    assert finding["code"] == "NotRendered"
    assert "nothing there deploys them" in finding["message"]
    write(repository, releases(optional=True))
    assert Scan(chart, "--complete").verdicts == [("db/mdb",)]


def test_a_release_that_is_applied_by_hand_takes_the_config_map_beside_it(repository, chart):
    listing = {"apps/kustomization.yaml": kustomization("users.yaml"), "apps/users.yaml": SOUND}
    write(repository, releases() | FORGOTTEN | listing)
    assert Scan(chart, "--complete").verdicts == [("db/mdb", NO_PMM_KEY)]


def as_text(size):
    return settings(**{"values.yaml": yaml.safe_dump({"replsets": [replica_set(size=size)]})})


def test_the_patch_of_a_config_map_is_blamed_and_not_its_base(repository, chart):
    files = {"apps/settings.yaml": as_text(3), "apps/kustomization.yaml": kustomization("db.yaml", "settings.yaml")}
    files["north/even.yaml"] = as_text(4)
    files["north/kustomization.yaml"] = kustomization("../apps", patches=[{"path": "even.yaml"}])
    write(repository, releases() | files)
    assert [finding["file"] for finding in Scan(chart).findings] == ["north/even.yaml"]


def test_a_target_path_is_blamed_and_not_the_inline_value_that_it_overrides(repository, chart):
    reference = SETTINGS | {"valuesKey": "size", "targetPath": "replsets[0].size"}
    inline = VALUES | {"replsets": [replica_set()]}
    write(repository, {"db.yaml": [release(values=inline, valuesFrom=[reference]), settings(size="4")]})
    (finding,) = Scan(chart).findings
    assert "targetPath" in (repository / "db.yaml").read_text().splitlines()[finding["line"] - 1]


def test_a_setting_whose_variable_has_no_source_is_named_as_not_inspected(repository):
    hook = {"hookScript": {"script": "echo ${HOME}"}}
    cluster = cluster_manifest(OWN_USERS | {"replsets": [replica_set(size="${SIZE:=2}", **hook)]})
    write(repository, {"apps/db.yaml": [cluster, SOUND], "flux.yaml": switched_by_a_variable("none")})
    (report,) = Scan().reports
    said = [finding["message"] for finding in report["findings"] if finding["code"] == "SecretNotInspected"]
    assert said == ["A variable or a placeholder keeps replsets[0].size from being inspected."]


def test_a_value_that_is_made_from_itself_is_refused(repository):
    apps = flux("apps", "./apps", postBuild={"substituteFrom": [SETTINGS]})
    write(repository, WITH_A_VARIABLE | {"apps/settings.yaml": settings(None, GROWS="${GROWS}a"), "flux.yaml": apps})
    result = cli("doctor", "-Rf.")
    assert result.exit_code == 2
    assert "the limit of 10 passes" in result.output
