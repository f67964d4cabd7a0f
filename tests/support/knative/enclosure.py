"""The private namespace of `make test-knative`. Knative's programs bind fixed ports on every interface."""

import os
import subprocess

from tests.support.enclosure import is_inside, run_pytest, use_resolver
from tests.support.programs import program

PROGRAMS = os.environ.get("PSMDB_RECONCILER_KNATIVE")
SOURCE = os.environ.get("PSMDB_RECONCILER_KNATIVE_SOURCE")


def _missing():
    if not (PROGRAMS and SOURCE):
        return "needs PSMDB_RECONCILER_KNATIVE and its source; see docs/contributing/development.md"
    return "needs root, to make a network namespace" if os.geteuid() != 0 else None


def why_not():
    """Why the suite cannot run in this process, or nothing."""
    return _missing() or (None if is_inside("knative") else "runs only through `make test-knative`")


def _install():
    for name in ("etcd", "kube-apiserver", "kubectl", "helm"):
        program(name)


def _furnish():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    use_resolver("127.0.0.1")


if __name__ == "__main__":
    run_pytest("knative", _missing(), _install, _furnish)
