"""The guides to diagnosing a cluster and to checking a repository show what the commands print."""

import re
import shlex

import yaml

from tests.support.manifests import cluster_manifest
from tests.support.paths import ROOT
from tests.support.samples import PMM2, helm_users, replica_set
from tests.support.world import cli


def sessions(guide):
    """The arguments of each command in a console block, and its output as the pieces between `...` lines."""
    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
    found = re.findall(r"```console\n\$ psmdb-reconciler (.*?)\n(.*?)```", text, re.DOTALL)
    return {command.split()[0]: (shlex.split(command), output.split("...\n")) for command, output in found}


def words(text):
    """A table's columns are as wide as the test's namespace."""
    return " ".join(text.split())


def test_the_diagnose_guide_shows_what_doctor_status_and_fix_print(world, operator):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    world.reconcile()
    shown = sessions("diagnose")
    for name in ("doctor", "status", "fix"):
        arguments, pieces = shown[name]
        arguments = [world.name if word == "db" else word for word in arguments]
        output = cli(*arguments, stdin="y\n", env={"KUBECONFIG": str(world.plane.kubeconfig)}).output
        printed = words(output.replace("sandbox", "prod").replace(world.name, "db"))
        if name == "status":
            # Other tests' clusters may stand between the heading and this row.
            pieces = pieces[0].splitlines()
        for piece in pieces:
            assert words(piece) in printed


def test_the_repository_guide_shows_what_doctor_prints(tmp_path, monkeypatch):
    manifest = cluster_manifest()
    manifest["metadata"]["namespace"] = "db"
    manifest["spec"]["replsets"] = [replica_set(size=2)]
    (file := tmp_path / "clusters" / "prod" / "mdb.yaml").parent.mkdir(parents=True)
    file.write_text(yaml.safe_dump(manifest))
    line = file.read_text().splitlines().index("    size: 2") + 1
    monkeypatch.chdir(tmp_path)
    arguments, pieces = sessions("check-a-repository")["doctor"]
    result = cli(*arguments)
    assert result.exit_code == 1
    for piece in pieces:
        assert re.sub(r"yaml:\d+", f"yaml:{line}", piece) in result.output
