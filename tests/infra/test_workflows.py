import subprocess

from psmdb_reconciler.sandbox.programs import program
from tests.support.paths import ROOT


def test_actionlint_passes():
    workflows = [*(ROOT / ".github" / "workflows").iterdir(), ROOT / "infra" / "gitops" / "pull-request.yaml"]
    command = [program("actionlint"), f"-shellcheck={program('shellcheck')}", *workflows]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")
