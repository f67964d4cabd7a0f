"""Earlier releases, taken from this repository's history."""

import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.paths import ROOT

FIRST_RELEASE = "a08523b"
LAST_RELEASE = "3322cf9"


def checked_out(commit, directory):
    archive = ["git", "-C", ROOT, "archive", "-o", directory / "release.tar", commit]
    if subprocess.run(archive, capture_output=True, check=False).returncode:
        pytest.skip(f"this copy of the repository lacks commit {commit}")
    with tarfile.open(directory / "release.tar") as tar:
        tar.extractall(directory, filter="data")
    return directory


def environment_of(release):
    return os.environ | {"PYTHONPATH": str(release / "functions")}


def python_of(release):
    """Runs Python with that release's package, and returns what it prints."""

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment_of(release), capture_output=True, text=True, check=True).stdout

    assert str(release) in run("-c", "import psmdb_reconciler; print(psmdb_reconciler.__file__)")
    return run
