"""What the suite takes from package registries. It is installed first, since the private network reaches none."""

import os
import subprocess
from pathlib import Path

from psmdb_reconciler.sandbox.processes import cache_directory
from tests.support.paths import ROOT
from tests.support.programs import install_from_npm, program

_MONGOSH_VERSION = "2.12.0"
MONGOSH = cache_directory() / f"mongosh-{_MONGOSH_VERSION}"
PRODUCT = cache_directory() / "image-venv"


def prefix_of(name):
    return Path(program(name)).parents[1]


def _install_product():
    """As infra/Dockerfile does, and at each run, so that it is this checkout."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([program("python3.13"), "-m", "venv", PRODUCT], env=env, check=True)
    pip = [PRODUCT / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, f"{ROOT}[aws]"], env=env, check=True)


def install_all():
    for name in ("kube-apiserver", "kubectl", "helm", "mongod", "weed", "vault", "age"):
        program(name)
    install_from_npm(f"mongosh@{_MONGOSH_VERSION}", MONGOSH, "--omit=optional")
    _install_product()
