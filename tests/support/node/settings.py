"""The operator's releases that the settings name."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import yaml

CERT_MANAGER = os.environ.get("PSMDB_RECONCILER_CERT_MANAGER")
EXTERNAL_SECRETS = os.environ.get("PSMDB_RECONCILER_EXTERNAL_SECRETS")
EXTERNAL_SECRETS_CRDS = os.environ.get("PSMDB_RECONCILER_EXTERNAL_SECRETS_CRDS")
_REQUIRED = ("PSMDB_RECONCILER_OPERATORS", "PSMDB_RECONCILER_OPERATOR_SOURCES", "PSMDB_RECONCILER_HEALTH_CHECKS")
_TOOLS = ("ip", "mount", "nsenter", "setpriv", "unshare")


class Release(NamedTuple):
    operator: Path
    source: Path
    health_check: Path
    backup_agent: Path | None

    @property
    def version(self):
        return version_in(self.source)


def version_in(source):
    """The main branch has a number too: that of the release to come."""
    return yaml.safe_load((source / "deploy" / "cr-minimal.yaml").read_bytes())["spec"]["crVersion"]


def paths_in(variable):
    """Each is NAME=PATH, joined by commas."""
    entries = (entry.split("=", 1) for entry in os.environ.get(variable, "").split(",") if entry)
    return {name: Path(path).resolve() for name, path in entries}


def releases():
    required, agents = [paths_in(variable) for variable in _REQUIRED], paths_in("PSMDB_RECONCILER_BACKUP_AGENTS")
    complete = [name for name in required[0] if all(name in paths for paths in required)]
    return {name: Release(*(paths[name] for paths in required), agents.get(name)) for name in complete}


def missing():
    """What this machine lacks for the suite, or nothing."""
    if not releases():
        return f"needs one release named in all of {', '.join(_REQUIRED)}; see docs/contributing/real-pods.md"
    if os.geteuid() != 0:
        return "needs root, to make namespaces and to run each container as its own user"
    if absent := [tool for tool in _TOOLS if not shutil.which(tool)]:
        return f"needs {', '.join(absent)} on the PATH"
    return None
