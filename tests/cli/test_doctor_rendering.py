"""What deploys a cluster, rendered by the real helm and kubectl."""

import json
import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import yaml

from tests.support.manifests import cluster_manifest, secret_manifest
from tests.support.repository import STAND_IN_CHART, Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS, PMM2, users
from tests.support.world import cli

CLUSTER, SOUND = cluster_manifest(OWN_USERS), secret_manifest("users", users())
WITH_PMM = CLUSTER | {"spec": PMM2}
NO_PMM_KEY = "PmmCredentialMissing"
VALUES = {"systemUsers": SOUND["stringData"]}
BASE = {"base/kustomization.yaml": kustomization("db.yaml", "users.yaml"), "base/db.yaml": CLUSTER}
BASE["base/users.yaml"] = SOUND
UMBRELLA = {
    "shop/Chart.yaml": {
        "apiVersion": "v2",
        "name": "shop",
        "version": "1.0.0",
        "dependencies": [
            {"name": "psmdb-db", "alias": "db", "version": "1.19.1", "repository": "http://127.0.0.1:1"},
            {"name": "cache", "version": "1.0.0", "repository": "http://127.0.0.1:1"},
        ],
    },
    "shop/values.yaml": {"db": VALUES},
}


def flux(name, path, **spec):
    spec |= {"path": path, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
    return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec=spec)


def release(chart="psmdb-db", source="HelmRepository", **spec):
    named = {"chart": {"spec": {"chart": chart, "version": "1.22.2", "sourceRef": {"kind": source, "name": "percona"}}}}
    return manifest(
        "helm.toolkit.fluxcd.io/v2", "HelmRelease", "mdb", "db", spec=({} if "chartRef" in spec else named) | spec
    )


def application(*sources, name="mdb"):
    where = {"source": sources[0]} if len(sources) == 1 else {"sources": list(sources)}
    return manifest("argoproj.io/v1alpha1", "Application", name, spec=where | {"destination": {"namespace": "db"}})


def remote(**helm):
    return {"repoURL": "http://127.0.0.1:1", "chart": "psmdb-db", "targetRevision": "1.22.2", "helm": helm}


def config_map(name, **data):
    return manifest("v1", "ConfigMap", name, data=data)


# Each deploys db/mdb with PMM on and no credential. The line that enables it is in the first file.
DEPLOYS = {
    "an overlay": {
        "prod/pmm.yaml": WITH_PMM,
        "prod/kustomization.yaml": kustomization("../base", namespace="db", patches=[{"path": "pmm.yaml"}]),
        **BASE,
    },
    "a component": {
        "pmm/pmm.yaml": WITH_PMM,
        "pmm/kustomization.yaml": {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "patches": [{"path": "pmm.yaml"}],
        },
        "prod/kustomization.yaml": kustomization("../base", namespace="db", components=["../pmm"]),
        **BASE,
    },
    "a Secret generated in another kustomization": {
        "db/db.yaml": cluster_manifest(OWN_USERS | PMM2, namespace="db"),
        "secrets/users.env": "".join(f"{key}={value}\n" for key, value in SOUND["stringData"].items()),
        "secrets/kustomization.yaml": {
            "namespace": "db",
            "secretGenerator": [{"name": "users", "envs": ["users.env"], "options": {"disableNameSuffixHash": True}}],
        },
    },
    "ksops": {
        "db/db.yaml": cluster_manifest(OWN_USERS | PMM2),
        "db/users.enc.yaml": secret_manifest("users", dict.fromkeys(users(), b"ENC[AES256_GCM,data:x]")),
        "db/generator.yaml": manifest("viaduct.ai/v1", "ksops", "secrets", files=["./users.enc.yaml"]),
        "db/kustomization.yaml": kustomization("db.yaml", namespace="db", generators=["generator.yaml"]),
    },
    "helmCharts": {
        "db/pmm.yaml": VALUES | PMM2,
        "db/kustomization.yaml": {
            "namespace": "db",
            "helmCharts": [{"name": "psmdb-db", "releaseName": "mdb", "valuesFile": "pmm.yaml"}, {"name": "cache"}],
        },
    },
    "a HelmRelease": {"db.yaml": release(values=VALUES | PMM2)},
    "from an OCIRepository": {
        "db.yaml": release(chartRef={"kind": "OCIRepository", "name": "mongo"}, values=VALUES | PMM2),
        "oci.yaml": manifest("source.toolkit.fluxcd.io/v1", "OCIRepository", "mongo", spec={"url": "oci://a/psmdb-db"}),
    },
    "with valuesFrom, in order": {
        "db/pmm.yaml": PMM2,
        "db/kustomization.yaml": kustomization(
            "db.yaml",
            namespace="db",
            configMapGenerator=[{"name": "on", "files": ["values.yaml=pmm.yaml"]}],
            generatorOptions={"disableNameSuffixHash": True},
        ),
        "db/db.yaml": [
            release(
                valuesFrom=[
                    {"kind": "ConfigMap", "name": "off", "valuesKey": "a"},
                    {"kind": "ConfigMap", "name": "on"},
                    {"kind": "ConfigMap", "name": "absent", "optional": True},
                    {"kind": "Secret", "name": "elsewhere", "targetPath": "systemUsers.MONGODB_BACKUP_PASSWORD"},
                ]
            ),
            config_map("off", a=json.dumps(VALUES | {"pmm": {"enabled": False}})),
        ],
    },
    "with a post-renderer": {
        "db.yaml": release(
            values=VALUES,
            postRenderers=[
                {"kustomize": {"patches": [{"patch": yaml.safe_dump(WITH_PMM), "target": {"kind": CLUSTER["kind"]}}]}}
            ],
        )
    },
    "of an umbrella in Git": {"db.yaml": release("./shop", "GitRepository", values={"db": PMM2}), **UMBRELLA},
    "an Application": {"app.yaml": application(remote(valuesObject=VALUES | PMM2))},
    "with values as text, and a parameter": {
        "app.yaml": application(
            remote(
                values=yaml.safe_dump(VALUES | {"pmm": PMM2["pmm"] | {"enabled": False}}),
                parameters=[{"name": "pmm.enabled", "value": "true"}],
            )
        )
    },
    "with values from a second source": {
        "values/db.yaml": VALUES | PMM2 | {"replsets": CLUSTER["spec"]["replsets"]},
        "app.yaml": application(remote(valueFiles=["$git/values/db.yaml"]), {"ref": "git"}),
    },
    "of an umbrella": {
        "shop/values-prod.yaml": {"db": PMM2},
        "app.yaml": application({"path": "shop", "helm": {"valueFiles": ["values-prod.yaml"]}}),
        **UMBRELLA,
    },
    "of a directory, from an app of apps": {
        "db/db.yaml": [cluster_manifest(OWN_USERS | PMM2), SOUND],
        "apps/db.yaml": application({"path": "db"}),
        "root.yaml": application({"path": "apps"}, name="root"),
    },
    "Flux, from the top": {
        "apps/db/app/db.yaml": cluster_manifest(OWN_USERS | PMM2, "${APP}"),
        "apps/db/app/users.yaml": secret_manifest("${SECRET:=users}", users()),
        "apps/db/ks.yaml": flux("db", "./apps/db/app", targetNamespace="db"),
        "apps/kustomization.yaml": kustomization("db/ks.yaml"),
        "clusters/home/settings.yaml": config_map("settings", APP="mdb"),
        "clusters/home/flux-system/kustomization.yaml": kustomization("sync.yaml"),
        "clusters/home/flux-system/sync.yaml": flux("flux-system", "./clusters/home"),
        "clusters/home/apps.yaml": flux(
            "apps",
            "./apps",
            patches=[
                {
                    "target": {"kind": "Kustomization"},
                    "patch": yaml.safe_dump(
                        flux(
                            "any",
                            "./apps/db/app",
                            postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]},
                        )
                    ),
                }
            ],
        ),
    },
    "Flux, under a layer that cannot be built": {
        "db/db.yaml": [cluster_manifest(OWN_USERS | PMM2), SOUND],
        "top/db.yaml": flux("db", "./db", targetNamespace="db"),
        "top/kustomization.yaml": kustomization("db.yaml", "absent.yaml"),
    },
}


@pytest.mark.parametrize("case", DEPLOYS)
def test_it_is_rendered_and_judged_once_and_nothing_is_written(repository, chart, case):
    before = sorted(write(repository, DEPLOYS[case]).rglob("*"))
    scan = Scan(chart, "--complete")
    assert scan.code == 1, scan.output
    assert scan.verdicts == [("db/mdb", NO_PMM_KEY)], scan.output
    assert sorted(repository.rglob("*")) == before


def test_overlays_are_results_of_their_own_and_k_builds_one(repository):
    write(repository, DEPLOYS["an overlay"] | {"test/kustomization.yaml": kustomization("../base", namespace="db")})
    scan = Scan()
    assert scan.verdicts == [("db/mdb", NO_PMM_KEY), ("db/mdb",)]
    assert [report["source"] for report in scan.reports] == ["prod", "test"]
    assert Scan(paths=("-k", "test")).verdicts == [("db/mdb",)]
    assert "has no kustomization.yaml" in cli("doctor", "-k", ".").stderr


def test_two_flux_clusters_that_deploy_one_directory_are_two_results(repository):
    pmm = {"pmm": PMM2["pmm"] | {"enabled": "${PMM}"}}
    files = {
        f"clusters/{on}/db.yaml": flux("db", "./db", postBuild={"substitute": {"PMM": on}}) for on in ("false", "true")
    }
    write(repository, files | {"db/db.yaml": [cluster_manifest(OWN_USERS | pmm), SOUND]})
    assert Scan().verdicts == [("default/mdb",), ("default/mdb", NO_PMM_KEY)]


def test_a_chart_that_nothing_deploys_is_rendered_with_each_values_file(repository, chart):
    write(
        repository,
        UMBRELLA | {"shop/values-prod.yaml": {"db": PMM2}, "shop/values-test.yaml": "", "shop/values-z.yaml": "["},
    )
    scan = Scan(chart)
    assert scan.verdicts == [("default/shop", NO_PMM_KEY), ("default/shop",), ("/", "NotRendered")]
    assert scan.notes == ["shop/Chart.yaml:1 asks for psmdb-db 1.19.1, and --chart is 1.22.2."]


def test_perconas_chart_and_its_trap(repository, upstream):
    write(
        repository,
        {
            "values.yaml": VALUES | {"secrets": {"encryptionKey": "key"}},
            "db.yaml": release(values=VALUES | {"secrets": {"encryptionKey": "key"}}),
        },
    )
    for name in ("values.yaml", "db.yaml"):
        scan = Scan("--chart", upstream / "charts" / "psmdb-db", paths=("-f", name))
        (unused,) = (finding for finding in scan.findings if finding["code"] == "UnusedUsersSecret")
        line = (repository / name).read_text().splitlines()[unused["line"] - 1]
        assert unused["file"] == name
        assert line.strip() == "secrets:"


@pytest.fixture
def chart_repository(repository, tmp_path):
    served = tmp_path / "served"
    subprocess.run(["helm", "package", write(tmp_path / "packaged", STAND_IN_CHART), "-d", served], check=True)
    subprocess.run(["helm", "repo", "index", served], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def source_at(url):
    return manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", "percona", spec={"url": url})


def test_the_chart_comes_from_the_repository_that_the_input_names(repository, chart_repository):
    shop = yaml.safe_dump(UMBRELLA["shop/Chart.yaml"]).replace("http://127.0.0.1:1", chart_repository)
    files = {"source.yaml": source_at(chart_repository), "shop/Chart.yaml": shop.replace("1.19.1", "1.22.x")}
    write(repository, UMBRELLA | DEPLOYS["a HelmRelease"] | files)
    result = cli("doctor", "-Rf.")
    assert result.exit_code == 1
    assert result.stdout.count("db/mdb  Blocked") == 1
    assert "default/shop  Ready" in result.stdout


NOT_RENDERED = {
    "does not say where chart psmdb-db is": {"values.yaml": VALUES},
    "could not be fetched": {"db.yaml": [release(values=VALUES), source_at("http://user:canary@127.0.0.1:1")]},
    "Secret absent are not in the input": {"db.yaml": release(valuesFrom=[{"kind": "Secret", "name": "absent"}])},
    "Secret locked are encrypted": {
        "db.yaml": [
            release(valuesFrom=[{"kind": "Secret", "name": "locked"}]),
            secret_manifest("locked", {"values.yaml": b"ENC[AES256_GCM,data:canary]"}),
        ]
    },
    "$git/../outside.yaml is not in this repository": {
        "app.yaml": application(remote(valueFiles=["$git/../outside.yaml"])),
        "../outside.yaml": "canary: 1",
    },
    "which is outside the repository": {
        "kustomization.yaml": kustomization("db.yaml", secretGenerator=[{"name": "a", "envs": ["../outside.env"]}]),
        "db.yaml": CLUSTER,
        "../outside.env": "canary=1",
    },
    "names absent.yaml, which does not exist": {
        "kustomization.yaml": kustomization("db.yaml", "absent.yaml"),
        "db.yaml": CLUSTER,
    },
    "kubectl failed": {
        "kustomization.yaml": kustomization("db.yaml", secretGenerator=[{"name": "a", "literals": ["canary"]}]),
        "db.yaml": CLUSTER,
    },
    "helm failed at shop/templates/db.yaml:1": {
        "shop/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
        "shop/templates/db.yaml": '{{ fail "canary" }}\n' + yaml.safe_dump(CLUSTER),
    },
}


@pytest.mark.parametrize("cause", NOT_RENDERED)
def test_what_cannot_be_rendered_is_exit_2_with_the_command(repository, cause):
    write(repository, NOT_RENDERED[cause])
    scan = Scan()
    (finding,) = scan.findings
    assert scan.code == 2, finding
    assert finding["code"] == "NotRendered", finding
    assert cause in finding["message"], finding
    assert finding["fix"].endswith("| psmdb-reconciler doctor -f -")
    assert "canary" not in scan.output


@pytest.mark.parametrize(("case", "program"), [("an overlay", "kubectl"), ("a HelmRelease", "helm")])
def test_a_program_that_is_not_installed_is_named(repository, chart, monkeypatch, case, program):
    write(repository, DEPLOYS[case])
    monkeypatch.setenv("PATH", "")
    scan = Scan(chart)
    assert scan.code == 2
    (finding,) = scan.findings
    assert f"{program} is not installed" in finding["message"]
    assert f"Next:  Install {program}, and run this again." in cli("doctor", "-Rf.", chart).stdout
    assert "|" not in finding["fix"]
    assert f"Next:  Install {program}, and run this again." in cli("doctor", "-Rf.").stdout


def test_no_plugin_runs(repository):
    function = yaml.safe_dump({"exec": {"path": "./run.sh"}})
    plugin = manifest("example.test/v1", "Run", "it")
    plugin["metadata"]["annotations"] = {"config.kubernetes.io/function": function}
    files = {"kustomization.yaml": kustomization("db.yaml", generators=["plugin.yaml"]), "plugin.yaml": plugin}
    write(repository, files | {"db.yaml": CLUSTER, "run.sh": f"#!/bin/sh\n: > {repository}/ran\n"})
    (repository / "run.sh").chmod(0o755)
    assert Scan().code == 2
    assert not (repository / "ran").exists()


def test_names_and_values_stay_text(repository, chart):
    values = {"systemUsers": SOUND["stringData"] | {"MONGODB_BACKUP_PASSWORD": "a,b=c\\{d"}}
    write(
        repository, {"a.yaml": release(values=values), "b.yaml": release(releaseName=f"--output-dir={repository}/out")}
    )
    assert Scan(chart).verdicts == [("db/mdb",), ("/", "NotRendered")]
    assert not (repository / "out").exists()


def test_a_release_in_a_dump_is_not_rendered_again(repository):
    dumped = release()
    dumped["metadata"]["uid"] = "1"
    write(repository, {"dump.yaml": [dumped, CLUSTER, SOUND]})
    assert Scan().verdicts == [("default/mdb",)]


def test_text_that_is_not_ascii_is_rendered_in_an_ascii_locale(repository, chart):
    note = {"note": "Zürich"}
    files = {"kustomization.yaml": kustomization("release.yaml", commonAnnotations=note)}
    write(repository, files | {"release.yaml": release(values=VALUES | note)})
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "psmdb_reconciler", "doctor", "-R", "-f", ".", chart]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 0
    assert "Traceback" not in result.stderr
