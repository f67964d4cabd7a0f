"""Each value that Argo CD or Flux would use reaches the result, and each deployment is one result."""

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
    config_map,
    flux,
    release,
    remote,
)
from tests.support.manifests import cluster_manifest
from tests.support.repository import STAND_IN_CHART, Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS, PMM2

GIT = {"ref": "git"}
PMM_PATCH = {"patch": yaml.safe_dump(WITH_PMM), "target": {"kind": CLUSTER["kind"]}}
PMM_OFF = {"pmm": PMM2["pmm"] | {"enabled": False}}
OWN_CHART = {f"chart/{name}": content for name, content in STAND_IN_CHART.items()}
OWN_CHART["chart/Chart.yaml"] = {"apiVersion": "v2", "name": "own", "version": "1.0.0"}
FAULTY_FOLDER = {"apps/db/db.yaml": [cluster_manifest(OWN_USERS | PMM2), SOUND]}


def application_set(generator, source, name="mdb", namespace="db", **more):
    template = {"metadata": {"name": name}, "spec": {"source": source, "destination": {"namespace": namespace}}}
    spec = {"generators": [generator], "template": template, **more}
    return manifest("argoproj.io/v1alpha1", "ApplicationSet", "all", spec=spec)


def each_of(*elements):
    return {"list": {"elements": list(elements)}}


def switched_by(parameter):
    return remote(valuesObject=VALUES | PMM_OFF, parameters=[{"name": "pmm.enabled", "value": parameter}])


# Each deploys db/mdb with PMM on and no credential, which only the value in question brings about.
REACHES_THE_RESULT = {
    "value files by a pattern": {
        "app.yaml": application(
            remote(valuesObject=VALUES, valueFiles=["$git/stages/*.yaml"], ignoreMissingValueFiles=True), GIT
        ),
        "stages/monitoring.yaml": PMM2,
    },
    "a value file named by a build variable": {
        "app.yaml": application(remote(valuesObject=VALUES, valueFiles=["$git/$ARGOCD_APP_NAME.yaml"]), GIT),
        "mdb.yaml": PMM2,
    },
    "a file parameter": {
        "app.yaml": application(
            {
                "path": "chart",
                "helm": {
                    "valuesObject": VALUES | {"pmm": PMM2["pmm"] | {"serverHost": "no/host"}},
                    "fileParameters": [{"name": "pmm.serverHost", "path": "host"}],
                },
            }
        ),
        "chart/host": "pmm",
        **OWN_CHART,
    },
    "Argo CD's override file": {
        "app.yaml": application({"path": "chart"}),
        "chart/.argocd-source.yaml": {"helm": {"valuesObject": VALUES | PMM2}},
        **OWN_CHART,
    },
    "an Application's kustomize patch": BASE
    | {"app.yaml": application({"path": "base", "kustomize": {"patches": [PMM_PATCH]}})},
    "the later of two sources": BASE
    | {
        "later/db.yaml": cluster_manifest(OWN_USERS | PMM2),
        "app.yaml": application({"path": "base"}, {"path": "later"}),
    },
    "a list generator": {"set.yaml": application_set(each_of({"on": "true"}), switched_by("{{on}}"))},
    "Go templates": {
        "set.yaml": application_set(each_of({"on": "TRUE"}), switched_by("{{ .on | lower }}"), goTemplate=True)
    },
    "a directory generator": {
        "apps/db/notes.txt": "",
        "apps/retired/notes.txt": "",
        "set.yaml": application_set(
            {"git": {"directories": [{"path": "apps/*"}, {"path": "apps/retired", "exclude": True}]}},
            switched_by("true"),
            namespace="{{path.basename}}",
        ),
    },
    "a file generator": {
        "tenants/db/config.json": json.dumps({"monitoring": {"on": "true"}}),
        "set.yaml": application_set(
            {"git": {"files": [{"path": "tenants/**/config.json"}]}}, switched_by("{{monitoring.on}}")
        ),
    },
    "a matrix": FAULTY_FOLDER
    | {
        "set.yaml": application_set(
            {"matrix": {"generators": [each_of({"top": "apps"}), {"git": {"directories": [{"path": "{{top}}/*"}]}}]}},
            {"path": "{{path}}"},
        )
    },
    "a merge": {
        "set.yaml": application_set(
            {
                "merge": {
                    "mergeKeys": ["id"],
                    "generators": [each_of({"id": "a", "on": "false"}), each_of({"id": "a", "on": "true"})],
                }
            },
            switched_by("{{on}}"),
        )
    },
    "a template patch": {
        "set.yaml": application_set(
            each_of({"a": "b"}),
            remote(valuesObject=VALUES),
            goTemplate=True,
            templatePatch=yaml.safe_dump({"spec": {"source": {"helm": {"valuesObject": PMM2}}}}),
        )
    },
    "a cluster generator that changes nothing in the objects": FAULTY_FOLDER
    | {"set.yaml": application_set({"clusters": {}}, {"path": "apps/db"}, name="{{name}}-db")},
    "an Application that a chart makes": UMBRELLA
    | {
        "root/Chart.yaml": {"apiVersion": "v2", "name": "root", "version": "1.0.0"},
        "root/values.yaml": {"folder": "shop"},
        "root/templates/app.yaml": yaml.safe_dump(
            application({"path": "FOLDER", "helm": {"valuesObject": {"db": PMM2}}})
        ).replace("FOLDER", "{{ .Values.folder }}"),
    },
    "a HelmRelease's valuesFiles": OWN_CHART
    | {
        "chart/monitored.yaml": VALUES | PMM2,
        "db.yaml": release(
            chartRef={"kind": "HelmChart", "name": "own"},
        ),
        "source.yaml": manifest(
            "source.toolkit.fluxcd.io/v1",
            "HelmChart",
            "own",
            spec={"chart": "./chart", "valuesFiles": ["./chart/values.yaml", "./chart/monitored.yaml"]},
        ),
    },
    "a switch by targetPath": {
        "db.yaml": [
            release(
                values=VALUES | {"pmm": {key: value for key, value in PMM2["pmm"].items() if key != "enabled"}},
                valuesFrom=[{"kind": "ConfigMap", "name": "on", "valuesKey": "a", "targetPath": "pmm.enabled"}],
            ),
            config_map("on", a="true"),
        ]
    },
    "a Flux patch from before 2.0": BASE
    | {"flux.yaml": flux("db", "./base", targetNamespace="db", patchesStrategicMerge=[WITH_PMM])},
    "a variable with a form of the shell's": {
        "flux.yaml": flux("db", "./db", targetNamespace="db", postBuild={"substitute": {"APP": "MDB-blue"}}),
        "db/db.yaml": [cluster_manifest(OWN_USERS | PMM2, "${MISSING:-mdb}", labels={"a": "${APP%-*}"}), SOUND],
    },
    "a chart that a variable names": {
        "flux.yaml": flux("db", "./db", postBuild={"substitute": {"CHART": "psmdb-db"}}),
        "db/db.yaml": release("${CHART}", values=VALUES | PMM2),
    },
    "an artifact that is pushed from a subdirectory": {
        "deploy/flux.yaml": manifest(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            "db",
            spec={
                "path": "./db",
                "sourceRef": {"kind": "OCIRepository"},
                "targetNamespace": "db",
                "patches": [PMM_PATCH],
            },
        ),
        "deploy/db/db.yaml": [CLUSTER, SOUND],
    },
    "a chart of one's own under kustomize": {
        **{f"db/charts/own/{name.removeprefix('chart/')}": content for name, content in OWN_CHART.items()},
        "db/kustomization.yaml": {
            "namespace": "db",
            "helmCharts": [{"name": "own", "releaseName": "mdb", "valuesInline": VALUES | PMM2}],
        },
    },
}


@pytest.mark.parametrize("case", REACHES_THE_RESULT)
def test_what_a_deployer_would_use_is_applied(repository, chart, case):
    write(repository, REACHES_THE_RESULT[case])
    scan = Scan(chart, "--complete")
    assert scan.verdicts == [("db/mdb", NO_PMM_KEY)], scan.output


CANNOT_BE_KNOWN = {
    "pullRequest generator needs more than this repository": {
        "set.yaml": application_set({"pullRequest": {}}, remote(valuesObject=VALUES))
    },
    "clusters generator needs more than this repository": {
        "set.yaml": application_set({"clusters": {}}, switched_by("{{metadata.labels.pmm}}"))
    },
    "its generators find nothing": {
        "set.yaml": application_set({"git": {"directories": [{"path": "elsewhere/*"}]}}, remote(valuesObject=VALUES))
    },
    "is not in this repository": {
        "app.yaml": application(remote(valueFiles=["https://127.0.0.1:1/a.yaml"], ignoreMissingValueFiles=True))
    },
    "its values file $git/far/db.yaml": {
        "app.yaml": application(remote(valueFiles=["$git/far/db.yaml"], ignoreMissingValueFiles=True), GIT)
    },
    "no plugin is run": BASE | {"app.yaml": application({"path": "base", "plugin": {"name": "tanka"}})},
    "Everest makes the cluster": {
        "db.yaml": manifest("everest.percona.com/v1alpha1", "DatabaseCluster", "a", spec={"engine": {"type": "psmdb"}})
    },
    "it is a template or a program": {
        "index.ts": 'import * as k8s from "@pulumi/kubernetes";\nnew k8s.apiextensions.CustomResource("db", {\n'
        '  apiVersion: "psmdb.percona.com/v1",\n  kind: "PerconaServerMongoDB",\n  spec: {},\n});\n'
    },
}


@pytest.mark.parametrize("cause", CANNOT_BE_KNOWN)
def test_what_cannot_be_known_is_never_a_pass(repository, chart, cause):
    write(repository, CANNOT_BE_KNOWN[cause])
    scan = Scan(chart)
    (finding,) = scan.findings
    assert (scan.code, finding["code"]) == (2, "NotRendered")
    assert cause in finding["message"]


COPY = {"artifacts": [{"name": "db", "copy": [{"from": "@git/chart/**", "to": "@artifact/"}]}]}
BY_ANOTHER_TOOL = {
    "Terraform": {"main.tf": 'resource "helm_release" "db" {\n  chart = "${path.module}/chart"\n}\n'},
    "Ansible": {"plays/db.yml": "- hosts: all\n  tasks:\n    - kubernetes.core.helm:\n        chart_ref: ../chart\n"},
    "a chart of Applications": {
        "app.yaml": application(
            {"chart": "argocd-apps", "helm": {"valuesObject": {"db": {"source": {"repoURL": "git", "path": "chart"}}}}}
        )
    },
    "a ResourceSet": {
        "set.yaml": manifest(
            "fluxcd.controlplane.io/v1", "ResourceSet", "a", spec={"resources": [flux("db", "./chart")]}
        )
    },
    "an ArtifactGenerator": {"a.yaml": manifest("source.extensions.fluxcd.io/v1", "ArtifactGenerator", "a", spec=COPY)},
    "a source that includes it": {
        "a.yaml": manifest(
            "source.toolkit.fluxcd.io/v1", "GitRepository", "a", spec={"include": [{"fromPath": "chart"}]}
        )
    },
    "a registry that it is published to": {"app.yaml": application({"chart": "own", "targetRevision": "1.0.0"})},
}


@pytest.mark.parametrize("case", BY_ANOTHER_TOOL)
def test_a_charts_defaults_are_no_pass_where_another_tool_gives_it_values(repository, case):
    write(repository, OWN_CHART | BY_ANOTHER_TOOL[case])
    scan = Scan()
    assert scan.code == 2
    assert [(finding["code"], finding["file"]) for finding in scan.findings] == [
        ("NotRendered", *BY_ANOTHER_TOOL[case])
    ]


def test_the_suggested_command_asks_for_the_values_that_it_lacks(repository, chart):
    write(repository, {"app.yaml": application(remote(valueFiles=["$git/far.yaml"]), GIT)})
    (finding,) = Scan(chart).findings
    assert "-f VALUES-FILE" in finding["fix"]


def test_a_charts_test_hook_is_no_deployment(repository):
    hook = cluster_manifest(PMM2, "trial", annotations={"helm.sh/hook": "test"})
    write(repository, OWN_CHART | {"chart/templates/trial.yaml": hook})
    assert Scan().verdicts == [("default/own",)]


def test_a_patch_of_another_cluster_is_not_blamed(repository):
    patch = {"target": {"name": "other"}, "patch": yaml.safe_dump(CLUSTER | {"spec": {"tls": {"mode": "requireTLS"}}})}
    files = {
        "mdb.yaml": cluster_manifest({"tls": {"mode": "disabled"}}),
        "other.yaml": cluster_manifest(OWN_USERS, "other"),
    }
    write(repository, files | {"kustomization.yaml": kustomization(*files, patches=[patch])})
    assert [finding["file"] for finding in Scan().findings] == ["mdb.yaml"]


NO_DEPLOYMENT = {
    "a test's input": {"policies/tests/bad.yaml": cluster_manifest(PMM2, "sample")},
    "a broken input of a test": {"tests/bad.yaml": yaml.safe_dump(CLUSTER) + "broken: ["},
    "an input of an end-to-end test": {"test/e2e/bad.yaml": cluster_manifest(PMM2, "sample")},
    "an input of Kyverno's tests": {"policy/.kyverno-test/bad.yaml": cluster_manifest(PMM2, "sample")},
    "values for testing a chart": {"chart/ci/small-values.yaml": {"replsets": [{"name": "rs0", "size": 2}]}},
    "a test's expectation": {
        "e2e/assert.yaml": manifest(CLUSTER["apiVersion"], CLUSTER["kind"], "mdb", status={"state": "ready"})
    },
    "Terraform that waits for a cluster": {
        "health.tf": 'locals {\n  check = {\n    kind = "PerconaServerMongoDB"\n    name = "mdb"\n  }\n}\n'
    },
    "a comment in a program": {"main.py": '# chart = "psmdb-db"\n'},
    "Everest's PostgreSQL": {
        "pg.yaml": manifest("everest.percona.com/v1alpha1", "DatabaseCluster", "a", spec={"engine": {"type": "pg"}})
    },
    "a policy about clusters": {
        "policy.yaml": manifest(
            "kyverno.io/v1", "ClusterPolicy", "a", spec={"match": {"kind": CLUSTER["kind"], "spec": {"replsets": []}}}
        )
    },
    "an ApplicationSet whose files are yet to come": {
        "set.yaml": application_set({"git": {"files": [{"path": "claims/*.yaml"}]}}, {"path": "{{path}}"})
    },
    "a sample": {"examples/cr.yaml": cluster_manifest(PMM2, "sample")},
}


@pytest.mark.parametrize("case", NO_DEPLOYMENT)
def test_a_mention_a_definition_or_a_sample_deploys_nothing(repository, case):
    write(repository, NO_DEPLOYMENT[case] | {"db/db.yaml": [CLUSTER, SOUND]})
    scan = Scan()
    assert (scan.code, scan.verdicts) == (0, [("default/mdb",)]), scan.output


@pytest.mark.parametrize(("folder", "failures"), [("cache", 0), ("database", 1)])
def test_a_chart_of_releases_that_fails_counts_only_if_it_names_a_clusters_folder(repository, folder, failures):
    template = '{{ fail "see the templates" }}\n' + yaml.safe_dump(release(f"./{folder}", "GitRepository"))
    files = {"more/Chart.yaml": OWN_CHART["chart/Chart.yaml"], "more/templates/release.yaml": template}
    own = {name.replace("chart/", "database/"): content for name, content in OWN_CHART.items()}
    write(repository, own | files)
    assert len(Scan().findings) == failures


def test_flux_shortens_a_long_release_name(repository, chart):
    """The stand-in chart would give the cluster the release's name, which is too long for the operator."""
    renaming = json.dumps([{"op": "replace", "path": "/metadata/name", "value": "mdb"}])
    naming = {"kustomize": {"patches": [PMM_PATCH | {"patch": renaming}]}}
    write(repository, {"db.yaml": release(values=VALUES, targetNamespace="n" * 55, postRenderers=[naming])})
    scan = Scan(chart)
    assert (scan.code, scan.verdicts) == (0, [(f"{'n' * 55}/mdb",)]), scan.output


def test_of_two_releases_with_one_name_the_faulty_ones_file_is_blamed(repository, chart):
    def in_namespace(namespace, values):
        one = release(values=VALUES | values)
        return one | {"metadata": one["metadata"] | {"namespace": namespace}}

    files = {"teams/a/db.yaml": in_namespace("a", PMM2), "teams/b/db.yaml": in_namespace("b", PMM_OFF)}
    write(repository, files | {"flux.yaml": flux("teams", "./teams")})
    scan = Scan(chart, "--complete")
    assert scan.verdicts == [("a/mdb", NO_PMM_KEY), ("b/mdb",)]
    assert {finding["file"] for finding in scan.findings} == {"teams/a/db.yaml"}


def test_applications_that_share_a_path_and_deploy_each_other_are_one_result(repository):
    applications = {f"all/{number}.yaml": application({"path": "all"}, name=f"app-{number}") for number in range(5)}
    write(repository, applications | {"all/db.yaml": [CLUSTER, SOUND]})
    assert Scan().verdicts == [("db/mdb",)]


def test_what_flux_is_told_to_ignore_is_not_applied_by_it(repository):
    files = {"db/db.yaml": [CLUSTER, SOUND], "db/old.yaml": kustomization("absent"), ".sourceignore": "old.yaml\n"}
    write(repository, files | {"flux.yaml": flux("db", "./db", targetNamespace="db")})
    assert Scan().verdicts == [("db/mdb",)]
