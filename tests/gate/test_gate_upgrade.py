"""Gates and charts that earlier releases installed, taken from this repository's history."""

import json
import os
import subprocess
import sys

import pytest

from psmdb_reconciler import __version__
from psmdb_reconciler.gate.policy import NAME, SETTINGS_ANNOTATION
from psmdb_reconciler.psmdb.kinds import DEPLOYMENT, POLICY, POLICY_BINDING
from psmdb_reconciler.sandbox.control_plane import control_plane
from tests.support.chart import CHART, helm
from tests.support.releases import checked_out
from tests.support.world import World

FIRST_RELEASE, SECOND_RELEASE = "a08523b", "3322cf9"


@pytest.fixture(scope="module")
def own():
    with control_plane() as plane:
        yield plane


def settings(plane):
    return json.loads(plane.kube.get(POLICY, None, NAME)["metadata"]["annotations"][SETTINGS_ANNOTATION])


def test_the_first_releases_gate_is_named_and_the_command_keeps_its_settings(own, tmp_path):
    world = World(own, "by-hand")
    world.create_cluster()
    flags = ["-n", "db-*", "--wait-for=users,tls", "--except=db-1/users", "--operator-service-account=a:*"]
    env = os.environ | {"PYTHONPATH": str(checked_out(FIRST_RELEASE, tmp_path) / "functions")}
    printed = subprocess.check_output([sys.executable, "-m", "psmdb_reconciler", "gate", *flags], env=env)
    (tmp_path / "gate.yaml").write_bytes(printed)
    assert world.shell(f"kubectl apply -f {tmp_path}/gate.yaml").returncode == 0
    try:
        before, fix = settings(own), world.doctor()["GateOutdated"]["fix"]
        applied = world.shell(fix[fix.index("psmdb-reconciler gate") :])
        assert applied.returncode == 0, applied.stderr
        assert settings(own) == before
        assert "GateOutdated" not in world.doctor()
    finally:
        for kind in (POLICY, POLICY_BINDING):
            own.kube.delete(kind, None, NAME)


@pytest.mark.parametrize(("commit", "outdated"), [(FIRST_RELEASE, True), (SECOND_RELEASE, False)])
def test_an_upgrade_with_reused_values_brings_the_new_image_and_gate(own, tmp_path, commit, outdated):
    world = World(own, f"from-{commit}")
    world.create_cluster()
    where = ("-n", world.name, "--kubeconfig", own.kubeconfig)
    installed = helm("install", "r", checked_out(commit, tmp_path) / "infra" / "chart", *where)
    assert installed.returncode == 0, installed.stderr
    try:
        advice = world.doctor().get("GateOutdated", {}).get("fix", "")
        assert (f"Helm release {world.name}/r" in advice) == outdated
        assert "kubectl" not in advice

        upgraded = helm("upgrade", "r", CHART, "--reuse-values", *where)
        assert upgraded.returncode == 0, upgraded.stderr
        pod = own.kube.get(DEPLOYMENT, world.name, "r-psmdb-reconciler")["spec"]["template"]["spec"]
        assert pod["containers"][0]["image"] == f"psmdb-reconciler:{__version__}" != "psmdb-reconciler:0.1.0"
        assert "GateOutdated" not in world.doctor()
    finally:
        helm("uninstall", "r", *where)
