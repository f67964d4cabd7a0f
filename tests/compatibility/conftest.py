"""The first release itself, taken from this repository's history and run as a process."""

import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.paths import ROOT

FIRST_RELEASE = "a08523b"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    archive = ["git", "-C", ROOT, "archive", "-o", directory / "release.tar", FIRST_RELEASE]
    if subprocess.run(archive, capture_output=True, check=False).returncode:
        pytest.skip(f"this copy of the repository lacks commit {FIRST_RELEASE}")
    with tarfile.open(directory / "release.tar") as tar:
        tar.extractall(directory, filter="data")
    return directory


@pytest.fixture
def old_python(release):
    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(release / "functions")}
        return subprocess.run(
            [sys.executable, *map(str, arguments)], env=env, capture_output=True, text=True, check=True
        ).stdout

    assert str(release) in run("-c", "import psmdb_reconciler; print(psmdb_reconciler.__file__)")
    return run
