"""Three applications on the node, a stand-in for Reloader, and functions that are killed after each write."""

import os
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

from psmdb_reconciler.psmdb.kinds import CONFIG_MAP, DEPLOYMENT
from psmdb_reconciler.sandbox.processes import running
from tests.support.applications import BINDING
from tests.support.node.container import in_thread
from tests.support.node.downloads import PRODUCT
from tests.support.proxy import ApiProxy

BY_VARIABLE, REREADING, NEVER_RELOADING = "by-variable", "rereading", "never-reloading"
MOUNT = {"name": "binding", "mountPath": f"/bindings/{BINDING}"}
VOLUME = {"name": "binding", "secret": {"secretName": BINDING}}
URI = {"name": "MONGODB_URI", "valueFrom": {"secretKeyRef": {"name": BINDING, "key": "uri"}}}
_WAYS = {BY_VARIABLE: "variable", REREADING: "reread", NEVER_RELOADING: "once"}


def deploy(db, names=tuple(_WAYS)):
    program = (Path(__file__).parent / "bin/application.py").read_text()
    db.kube.create(CONFIG_MAP, db.name, {"metadata": {"name": "program"}, "data": {"application.py": program}})
    for name in names:
        container = {
            "name": "app",
            # The product's image has Python and PyMongo.
            "image": "psmdb-reconciler",
            "command": [f"{PRODUCT}/bin/python", "/program/application.py", _WAYS[name]],
            "env": [URI] if name == BY_VARIABLE else [],
            "volumeMounts": [MOUNT, {"name": "program", "mountPath": "/program"}],
        }
        pod = {"containers": [container], "volumes": [VOLUME, {"name": "program", "configMap": {"name": "program"}}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        db.kube.create(DEPLOYMENT, db.name, {"metadata": {"name": name}, "spec": spec})
    db.wait(lambda: all(outcomes(db, name)["ok"] for name in names))


def outcomes(db, name=""):
    """The lines of an application's pods, or of all, by their first word."""
    found = defaultdict(list)
    for log in db.rig.node.logs.glob(f"{db.name}_{name}*_app.log"):
        for line in log.read_text().splitlines():
            word, _, rest = line.partition(" ")
            found[word].append(rest)
    return found


def restart(db, name):
    result = db.kubectl("rollout", "restart", "deployment", name)
    assert result.returncode == 0, result.stderr


@contextmanager
def reloading(db, name):
    """Stands in for Reloader, which restarts a workload whenever the data of its Secret changes."""
    done = threading.Event()

    def follow():
        seen = db.data(BINDING)
        while not done.wait(2):
            if (present := db.data(BINDING)) != seen:
                seen = present
                done.wait(1)
                restart(db, name)

    follower = in_thread(follow)
    try:
        yield
    finally:
        done.set()
        follower.join()


class KilledFunctions(ExitStack):
    """One process with all functions. While `kills` is set, it is killed as soon as one of its writes has landed."""

    def __init__(self, db):
        super().__init__()
        self.kills, self.killed = False, 0
        self._proxy, self._done = self.enter_context(ApiProxy(db.rig.plane)), threading.Event()
        self._lock, self._has_written = threading.Lock(), threading.Event()
        self._proxy.intercept = self._intercept
        command = [sys.executable, "-m", "psmdb_reconciler", "run", "--probes=login", "-n", db.name]
        command.append(f"--kubeconfig={self._proxy.kubeconfig}")
        self._process = self.enter_context(running(command, db.rig.node.logs / f"{db.name}_functions.log", os.environ))
        self.callback(in_thread(self._kill_after_writes).join)
        self.callback(self._done.set)

    def _intercept(self, method, path):
        with self._lock:
            if self._has_written.is_set():
                return 500, {}
            if self.kills and method != "GET":
                self._has_written.set()
        return None

    def _kill_after_writes(self):
        while not self._done.is_set():
            if self._has_written.wait(0.2):
                # The proxy is still passing that write on.
                self._done.wait(0.2)
                self._process.stop()
                self.killed += 1
                self._has_written.clear()
                self._process.start()
