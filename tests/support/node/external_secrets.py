"""The real External Secrets controller, as a process on the node."""

import os
from contextlib import contextmanager
from pathlib import Path

from psmdb_reconciler.sandbox.control_plane import crds_in
from psmdb_reconciler.sandbox.processes import free_port, running
from tests.support.node.settings import EXTERNAL_SECRETS, EXTERNAL_SECRETS_CRDS


@contextmanager
def real_external_secrets(rig):
    rig.plane.install_crds(crds_in(Path(EXTERNAL_SECRETS_CRDS)))
    command = [EXTERNAL_SECRETS, *(f"--{name}-addr=127.0.0.1:{free_port()}" for name in ("metrics", "live"))]
    env = os.environ | {"KUBECONFIG": str(rig.plane.kubeconfig)}
    with running(command, rig.node.logs / "external-secrets.log", env) as process:
        process.wait_until(lambda: b"Starting workers" in process.log.read_bytes())
        yield process
