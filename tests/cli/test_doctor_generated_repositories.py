"""Seeded, random repositories: each cluster is one result, and has an error exactly if a fault was planted in it."""

from random import Random

import pytest
import yaml

from tests.support.manifests import as_yaml, cluster_manifest, secret_manifest
from tests.support.repository import Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS, users

SOUND = secret_manifest("users", users())
FAULT = {"imagePullPolicy": "sometimes"}
NOISE = {
    "README.md": "kind: PerconaServerMongoDB",
    "broken.yaml": "a: [",
    "alerts.yaml": {"groups": [{"name": "psmdb-db"}]},
    "web/kustomization.yaml": kustomization("absent.yaml"),
    "health.tf": 'kind = "PerconaServerMongoDB"\n',
    "empty.yaml": "",
}


def argo(name, namespace, source):
    return manifest(
        "argoproj.io/v1alpha1", "Application", name, spec={"source": source, "destination": {"namespace": namespace}}
    )


def chart_source(values):
    return {
        "repoURL": "http://127.0.0.1:1",
        "chart": "psmdb-db",
        "helm": {"releaseName": "mdb", "valuesObject": values},
    }


# Each way returns the files that deploy TEAM/mdb from a folder. The change is in one that is called change.yaml.
def plain(folder, team, change):
    return {f"{folder}/change.yaml": cluster_manifest(OWN_USERS | change, namespace=team)}


def overlay(folder, team, change):
    return {
        f"{folder}/base/db.yaml": [cluster_manifest(OWN_USERS), SOUND],
        f"{folder}/base/kustomization.yaml": kustomization("db.yaml"),
        f"{folder}/change.yaml": cluster_manifest() | {"spec": change | {"pause": False}},
        f"{folder}/kustomization.yaml": kustomization("base", namespace=team, patches=[{"path": "change.yaml"}]),
    }


def helm_release(folder, team, change):
    chart = {"spec": {"chart": "psmdb-db", "sourceRef": {"kind": "HelmRepository", "name": "percona"}}}
    spec = {"chart": chart, "values": change}
    return {f"{folder}/change.yaml": manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "mdb", team, spec=spec)}


def application(folder, team, change):
    return {f"{folder}/change.yaml": argo(f"{team}-db", team, chart_source(change))}


def application_set(folder, team, change):
    template = argo("{{team}}-db", "{{team}}", chart_source(change))
    spec = {"generators": [{"list": {"elements": [{"team": team}]}}], "template": template}
    return {f"{folder}/change.yaml": manifest("argoproj.io/v1alpha1", "ApplicationSet", team, spec=spec)}


# Each returns the object that applies a folder.
def by_flux(name, team, folder):
    spec = {"path": f"./{folder}", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
    return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec=spec)


def by_argo(name, team, folder):
    return argo(name, team, {"path": folder})


def saved(random, content):
    """As editors and Windows save a file."""
    text = as_yaml(*content) if isinstance(content, list) else yaml.safe_dump(content)
    text = random.choice(["", "---\n", "# a note\n\n", "\ufeff"]) + text
    return text.replace("\n", random.choice(["\n", "\n", "\r\n"]))


def generated(random):
    """The files, and for each team the file with its fault, or None."""
    files, faults = {}, {}
    for team in random.sample(["red", "green", "blue", "black"], random.randint(1, 3)):
        folder = f"{random.choice(['apps', 'teams/x', 'z z'])}/{team}"
        is_faulty = random.random() < 0.5
        faults[team] = f"{folder}/change.yaml" if is_faulty else None
        way = random.choice([plain, overlay, helm_release, application, application_set])
        files |= way(folder, team, FAULT if is_faulty else {})
        for level in range(random.randint(0, 2)):
            above = f"{random.choice('az')}{level}/{team}"
            files[f"{above}/it.yaml"] = random.choice([by_flux, by_argo])(f"{team}-{level}", team, folder)
            folder = above
    noise = dict(random.sample(sorted(NOISE.items()), random.randint(0, len(NOISE))))
    return {name: saved(random, content) for name, content in files.items()} | noise, faults


@pytest.mark.parametrize("seed", range(20))
def test_each_cluster_is_judged_once_and_each_fault_is_found_at_its_line(repository, chart, seed):
    files, faults = generated(Random(seed))
    write(repository, files)

    scan = Scan(chart)

    assert sorted(scan.verdicts) == [
        (f"{team}/mdb", "SettingRefused") if file else (f"{team}/mdb",) for team, file in sorted(faults.items())
    ]
    assert scan.code == int(any(faults.values()))
    assert sorted(finding["file"] for finding in scan.findings) == sorted(filter(None, faults.values()))
    for finding in scan.findings:
        assert "imagePullPolicy" in files[finding["file"]].split("\n")[finding["line"] - 1]
