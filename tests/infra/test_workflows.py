import os
import shutil
import subprocess

import yaml

from psmdb_reconciler import __version__
from tests.support.chart import CHART, helm
from tests.support.paths import ROOT
from tests.support.programs import program


def test_actionlint_passes():
    workflows = [*(ROOT / ".github" / "workflows").iterdir(), ROOT / "infra" / "gitops" / "pull-request.yaml"]
    command = [program("actionlint"), f"-shellcheck={program('shellcheck')}", *workflows]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0
    assert result.stdout == ""


def test_the_published_chart_names_the_published_image(tmp_path):
    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / "release.yaml").read_bytes())
    script = "\n".join(step.get("run", "") for step in workflow["jobs"]["publish"]["steps"])
    shutil.copytree(CHART, tmp_path / "infra" / "chart")
    edit = next(line for line in script.splitlines() if line.startswith("sed "))
    subprocess.run(["sh", "-ec", edit], cwd=tmp_path, env=os.environ | {"REGISTRY": "example.test/team"}, check=True)
    assert f"example.test/team/psmdb-reconciler:{__version__}" in helm("template", tmp_path / "infra" / "chart").stdout
    assert all(
        push in script for push in ('docker push "$REGISTRY/psmdb-reconciler:', "helm push", "gh release create")
    )
