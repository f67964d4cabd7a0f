import re
import subprocess
import sys
import venv

import pytest

from tests.support.manifests import as_yaml, cluster_manifest
from tests.support.paths import ROOT
from tests.support.programs import program

pytestmark = pytest.mark.package


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_outside_the_checkout(tmp_path, source):
    def run(program, *arguments, stdin=None):
        command = [tmp_path / "venv" / "bin" / program, *arguments]
        return subprocess.check_output(command, input=stdin, cwd=tmp_path, text=True)

    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        requirement = next(tmp_path.glob("*.whl")).as_uri()
    venv.create(tmp_path / "venv", with_pip=True)
    run("pip", "install", "-q", "--no-compile", requirement, "py-rattler")
    assert "kind: ValidatingAdmissionPolicy\n" in run("psmdb-reconciler", "gate")
    assert run("kubectl-psmdb", "doctor", "-f", "-", stdin=as_yaml(cluster_manifest())).startswith("default/mdb")
    page = tmp_path / "demo.html"
    assert "All three failures were cured.\n" in run("psmdb-reconciler", "demo", f"--output-file={page}")
    assert "gen. 2, in use" in page.read_text()


def test_the_pins_are_whole_and_the_clients_pass_their_tests_on_the_images_python(tmp_path):
    pins, python = ROOT / "infra" / "pins.txt", tmp_path / "bin" / "python"
    version = re.search(r"FROM python:([\d.]+)", (ROOT / "infra" / "Dockerfile").read_text())[1]
    subprocess.run([program(f"python{version}"), "-m", "venv", tmp_path], check=True)
    install = [python, "-m", "pip", "install", "-q", "--no-compile", "-c", pins]
    subprocess.run([*install, f"{ROOT}[aws]"], check=True)
    installed = subprocess.check_output([python, "-m", "pip", "freeze", "--exclude=psmdb-reconciler"], text=True)
    assert installed.splitlines() == [line for line in pins.read_text().splitlines() if not line.startswith("#")]
    subprocess.run([*install, "pytest", "py-rattler"], check=True)
    subprocess.run(
        [python, "-m", "pytest", "-q", "tests/clients", "tests/functions/test_pmm_server.py"], cwd=ROOT, check=True
    )
