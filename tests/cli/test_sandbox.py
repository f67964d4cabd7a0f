import os
import signal
import subprocess
import sys

import psutil
import pytest

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.waiting import eventually


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_it_serves_on_loopback_and_leaves_no_process_behind(tmp_path, ending):
    command = [sys.executable, "-m", "psmdb_reconciler", "sandbox"]
    env = os.environ | {"TMPDIR": str(tmp_path), "PSMDB_RECONCILER_UPSTREAM": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as sandbox:
        try:
            kube = Kube.from_kubeconfig(sandbox.stdout.readline().strip().removeprefix("export KUBECONFIG="))
            assert len(list(kube.pages(CLUSTER, "default"))) == 1
            children = psutil.Process(sandbox.pid).children(recursive=True)
            assert {c.laddr.ip for child in children for c in child.net_connections()} == {"127.0.0.1"}
        finally:
            sandbox.send_signal(ending)
    eventually(lambda: all(map(has_ended, children)))
    assert ending == signal.SIGKILL or not list(tmp_path.iterdir())
