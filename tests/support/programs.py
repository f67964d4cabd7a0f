"""The programs that tests run, each with its packages on conda-forge."""

import fcntl
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from psmdb_reconciler.sandbox import processes

_PACKAGES = {
    "kubectl": processes.KUBECTL,
    "mongod": processes.MONGODB,
    "mongos": processes.MONGODB,
    "helm": ("kubernetes-helm",),
    "vault": ("vault",),
    "weed": ("seaweedfs",),
    "age": ("age",),
    "age-keygen": ("age",),
    "node": ("nodejs 22.*",),
    "npm": ("nodejs 22.*",),
    "npx": ("nodejs 22.*",),
    "actionlint": ("actionlint", "shellcheck"),
    "shellcheck": ("actionlint", "shellcheck"),
    "python3.13": ("python 3.13.*", "pip"),
}


def program(name):
    return processes.program(name, _PACKAGES[name]) if name in _PACKAGES else processes.program(name)


def path_with_node():
    return f"{Path(program('node')).parent}:{os.environ['PATH']}"


def install_from_npm(package, directory, *options):
    """Test workers share the cache, and two installations into one directory spoil each other."""
    command = [program("npm"), "install", f"--prefix={directory}", package, *options]
    command += ["--ignore-scripts", "--no-audit", "--no-fund"]
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (finished := directory / ".installed").exists():
            subprocess.run(command, env=os.environ | {"PATH": path_with_node()}, check=True)
            finished.touch()


def shut_down(process, patience=60):
    """Unlike `stop`, it first asks the process to end, and gives it that many seconds."""
    process.child.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.child.wait(patience)
    process.stop()
