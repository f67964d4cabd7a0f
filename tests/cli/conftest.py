import os

import pytest

from tests.support.programs import program
from tests.support.repository import STAND_IN_CHART, write
from tests.support.samples import PMM2, helm_users


@pytest.fixture
def pmm_failure(world, operator):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    return world


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The working directory, with the real helm and kubectl at hand."""
    (top := tmp_path / "repository" / ".git").mkdir(parents=True)
    monkeypatch.chdir(top.parent)
    monkeypatch.setenv("PATH", os.pathsep.join(os.path.dirname(program(name)) for name in ("helm", "kubectl")))
    for part in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"HELM_{part}_HOME", str(tmp_path / "helm"))
    return top.parent


@pytest.fixture
def chart(tmp_path):
    return f"--chart={write(tmp_path / 'psmdb-db', STAND_IN_CHART)}"
