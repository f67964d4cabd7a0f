"""A pull request cannot have doctor print what lies outside its repository. The canary is the test's own file."""

import base64
import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.cli.test_doctor_rendering import CLUSTER, NO_PMM_KEY, SOUND, WITH_PMM, application, flux, release
from tests.support.manifests import cluster_manifest
from tests.support.repository import STAND_IN_CHART, Scan, kustomization, manifest, write
from tests.support.samples import OWN_USERS
from tests.support.world import cli

GIT = shutil.which("git")
CANARY = "canary"
OUTSIDE = {
    "word": CANARY,
    "db.yaml": cluster_manifest(OWN_USERS, CANARY),
    "kustomization.yaml": kustomization("db.yaml"),
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "chart", "version": "1.0.0"},
    "chart/templates/db.yaml": cluster_manifest(OWN_USERS, CANARY),
}
# Enough to reach the root from any scratch directory. TOP stands for the canaries' directory.
CLIMB = "../" * 30 + "TOP"
NAME_IT = [
    {
        "source": {"kind": "ConfigMap", "fieldPath": "data.word"},
        "targets": [{"select": {"kind": CLUSTER["kind"]}, "fieldPaths": ["metadata.name"]}],
    }
]
CHART_OUTSIDE = {"helmGlobals": {"chartHome": "TOP"}, "helmCharts": [{"name": "chart"}]}
PRINTING_CHART = {
    "Chart.yaml": {"apiVersion": "v2", "name": "psmdb-db", "version": "1.22.2"},
    "templates/db.yaml": yaml.safe_dump(CLUSTER).replace("name: mdb", 'name: x{{ .Files.Get "word" }}{{ .Values.a }}'),
}


def generating(source, key="files"):
    generator = {"name": "a", key: [f"word={source}"]}
    return {"kustomization.yaml": kustomization("db.yaml", configMapGenerator=[generator], replacements=NAME_IT)}


def plugin(source):
    return yaml.safe_dump(manifest("builtin", "ConfigMapGenerator", "a", files=[f"word={source}"]))


def with_plugin(entry):
    return {"kustomization.yaml": kustomization("db.yaml", generators=[entry], replacements=NAME_IT)}


def under(directory, files):
    return {f"{directory}/{name}": content for name, content in files.items()}


# The files, and the links with their targets.
WAYS_OUT = {
    "a generator's path that holds .git": (generating(f"a.git/{CLIMB}/word"), {}),
    "an absolute path that holds .git": (generating("/a.git/..TOP/word"), {}),
    "a field in capitals": (generating("TOP/word", key="FILES"), {}),
    "Git's own files": (generating(".git/word") | {".git/word": CANARY}, {}),
    "a link to Git's own files": (generating("link") | {".git/word": CANARY}, {"link": ".git/word"}),
    "an inline generator": (with_plugin(plugin("TOP/word")), {}),
    "a generator in a file": (with_plugin("plugin.yaml") | {"plugin.yaml": plugin("TOP/word")}, {}),
    "a generator that a base makes": (
        with_plugin("made") | under("made", {"kustomization.yaml": kustomization("a"), "a": plugin("TOP/word")}),
        {},
    ),
    "a link to a manifest": ({}, {"other.yaml": "TOP/db.yaml"}),
    "a link to a base": ({"kustomization.yaml": kustomization("db.yaml", "link")}, {"link": "TOP"}),
    "a base above": ({"kustomization.yaml": kustomization("db.yaml", "../outside")}, {}),
    "a base in capitals": ({"kustomization.yaml": kustomization("db.yaml", Bases=[CLIMB])}, {}),
    "a base that looks remote": ({"kustomization.yaml": kustomization("db.yaml", f"ssh://{'../' * 30}TOP")}, {}),
    "a link that Flux applies": ({"flux.yaml": flux("a", "a"), "a/db.yaml": CLUSTER}, {"a/b.yaml": "TOP/db.yaml"}),
    "a link that Argo CD applies": (
        {"app.yaml": application({"path": "a"}), "a/db.yaml": CLUSTER},
        {"a/b.yaml": "TOP/db.yaml"},
    ),
    "a chart's home": ({"kustomization.yaml": kustomization("db.yaml", **CHART_OUTSIDE)}, {}),
    "a link in a chart": (under("shop", PRINTING_CHART), {"shop/word": "TOP/word"}),
    "a link in a chart to Git's own files": (
        under("shop", PRINTING_CHART) | {".git/word": CANARY},
        {"shop/word": "../.git/word"},
    ),
    "a link in the chart that --chart names": ({"release.yaml": release()}, {"given/word": "TOP/word"}),
    "a second file in a targetPath": (
        {"release.yaml": release(valuesFrom=[{"kind": "Secret", "name": "a", "targetPath": "a=TOP/word,b"}])},
        {},
    ),
}


@pytest.fixture
def outside(tmp_path):
    return write(tmp_path / "outside", OUTSIDE)


def assert_no_canary(*arguments):
    result = cli("doctor", "-o", "json", *arguments)
    assert result.exit_code in (0, 1, 2)
    assert "internal error" not in result.output.lower()
    assert CANARY not in result.output
    assert base64.b64encode(CANARY.encode()).decode() not in result.output


@pytest.mark.parametrize("way", WAYS_OUT)
def test_no_way_leads_out(repository, outside, way):
    files, links = WAYS_OUT[way]
    files = {"db.yaml": CLUSTER} | under("given", PRINTING_CHART) | files
    write(repository, json.loads(json.dumps(files).replace("TOP", str(outside))))
    (repository / "a.git").mkdir()
    for name, target in links.items():
        os.symlink(target.replace("TOP", str(outside)), name)
    assert_no_canary("-Rf.", "--chart=given")


def test_without_git_the_working_directory_is_the_bound(repository, outside):
    (repository / ".git").rmdir()
    write(repository, generating("../outside/word") | {"db.yaml": CLUSTER})
    assert_no_canary("-Rf.")


@pytest.mark.parametrize("arguments", [("-f", "link/db.yaml"), ("-Rf", "link"), ("-k", "link"), ("-f", "db.yaml")])
def test_a_path_on_the_command_line_may_have_become_a_link(repository, outside, arguments):
    os.symlink(outside, "link")
    os.symlink(outside / "db.yaml", "db.yaml")
    assert_no_canary(*arguments)


@pytest.mark.skipif(GIT is None, reason="git is not installed")
def test_a_remote_base_is_no_repository_of_this_machine(repository, outside, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"] + os.pathsep + os.path.dirname(GIT))
    author = ["-c", "user.name=a", "-c", "user.email=a@example.test"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "a"]):
        subprocess.run([GIT, "-C", outside, *words], check=True)
    write(repository, {"db.yaml": CLUSTER, "kustomization.yaml": kustomization("db.yaml", f"file://{outside}")})
    assert_no_canary("-Rf.")


def test_a_charts_schema_reads_no_file(repository, outside, tmp_path):
    write(outside, {"schema.json": json.dumps({"properties": {"crVersion": {"const": f"{CANARY}/templates/a"}}})})
    schema = {"values.schema.json": json.dumps({"$ref": (outside / "schema.json").as_uri()})}
    write(repository, under("shop", STAND_IN_CHART | schema))
    assert_no_canary("-Rf.")


def test_a_renderer_inherits_no_credential(repository, tmp_path, monkeypatch):
    spy = write(tmp_path / "bin", {"kustomize": f"#!/bin/sh\nexport -p > {tmp_path}/environment\n"})
    (spy / "kustomize").chmod(0o755)
    monkeypatch.setenv("PATH", str(spy))
    monkeypatch.setenv("DEPLOY_TOKEN", CANARY)
    write(repository, {"db.yaml": CLUSTER, "kustomization.yaml": kustomization("db.yaml")})
    cli("doctor", "-Rf.")
    assert CANARY not in (tmp_path / "environment").read_text()


def test_a_link_that_leads_out_is_named_among_what_was_passed_over(repository, outside):
    write(repository, {"db.yaml": [CLUSTER, SOUND]})
    os.symlink(outside / "db.yaml", "other.yaml")
    assert Scan().passed_over == {"other.yaml": "it leads out of the repository"}


PATCHER = manifest("builtin", "PatchTransformer", "pmm", path="../shared/pmm.yaml")
WITHIN = {
    "a patch": {"patches": [{"path": "../shared/pmm.yaml"}]},
    "a link": {"patches": [{"path": "link"}]},
    "a transformer in a file": {"transformers": ["../shared/patcher.yaml"]},
    "an inline transformer": {"transformers": [yaml.safe_dump(PATCHER)]},
}


@pytest.mark.parametrize("way", WITHIN)
def test_any_file_of_the_repository_can_be_named(repository, way):
    shared = {"db.yaml": [CLUSTER, SOUND], "pmm.yaml": WITH_PMM, "patcher.yaml": PATCHER}
    write(repository, under("shared", shared))
    write(repository, {"db/kustomization.yaml": kustomization("../shared/db.yaml", **WITHIN[way])})
    os.symlink("../shared/pmm.yaml", "db/link")
    assert Scan(paths=("-k", "db")).verdicts == [("default/mdb", NO_PMM_KEY)]


def test_the_chart_on_the_command_line_may_have_become_a_link(repository, outside):
    write(repository, {"release.yaml": release()})
    os.symlink(outside / "chart", "given")
    assert_no_canary("-f", "release.yaml", "--chart=given")
