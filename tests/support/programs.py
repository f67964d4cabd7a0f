"""The programs that tests run, each with its packages on conda-forge."""

from contextlib import suppress
from subprocess import TimeoutExpired

from psmdb_reconciler.sandbox import processes

_PACKAGES = {
    "kubectl": ("kubernetes-client 1.34.*",),
    "mongod": ("mongodb 8.0.*",),
    "mongos": ("mongodb 8.0.*",),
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


def shut_down(process, patience=60):
    """Unlike `stop`, it first asks the process to end, and gives it that many seconds."""
    process.child.terminate()
    with suppress(TimeoutExpired):
        process.child.wait(patience)
    process.stop()
