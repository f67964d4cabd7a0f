"""A namespace on the node, as its user sees it: commands, annotations, and a database to connect to."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pymongo import MongoClient
from pymongo.errors import OperationFailure

from psmdb_reconciler.model.settings import FUNCTION_NAMES as FUNCTIONS
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE
from psmdb_reconciler.psmdb.objects import OPERATOR, PREFIX, mapping, name_of, text
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.psmdb.users import DATABASE_ADMIN, SYSTEM_USERS, random_users
from psmdb_reconciler.rotation.record import shown_on
from psmdb_reconciler.sandbox.processes import running
from psmdb_reconciler.sandbox.tenant import VOLUME, Tenant
from tests.support.node.node import POD
from tests.support.node.rig import OPERATOR_NAMESPACE
from tests.support.programs import program

SMALL = {"unsafeFlags": {"replsetSize": True, "mongosSize": True}}


def replica_set(name="rs0", size=1):
    return {"name": name, "size": size, "volumeSpec": VOLUME}


class UserNamespace(Tenant):
    """It has one cluster, `mdb`."""

    def __init__(self, rig, name, gated=()):
        super().__init__(rig.plane.kube, name, {f"{PREFIX}wait-for-{part}": "true" for part in gated})
        self.rig = rig
        if "users" in gated:
            self.wait(self._gate_refuses_the_operator)

    def _gate_refuses_the_operator(self):
        probe = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "probe"}, "data": encode(random_users())}
        as_operator = f"--as=system:serviceaccount:{OPERATOR_NAMESPACE}:{OPERATOR}"
        result = self._kubectl("create", as_operator, "--dry-run=server", "--filename=-", stdin=json.dumps(probe))
        return "psmdb-reconciler-gate" in result.stderr

    def create_cluster(self, spec, asks=None):
        real = {"crVersion": self.rig.release.version, "image": "percona/percona-server-mongodb:8.0"}
        annotations = {PREFIX + key: value for key, value in (asks or {}).items()}
        return super().create_cluster(real | spec, annotations=annotations)

    def _command(self, *arguments):
        where = ["-n", self.name, f"--kubeconfig={self.rig.plane.kubeconfig}"]
        return [sys.executable, "-m", "psmdb_reconciler", *arguments, *where]

    def command(self, *arguments):
        return subprocess.run(self._command(*arguments), capture_output=True, text=True)

    def functions_running(self, *flags):
        command = self._command("run", "--probes=login,bucket", *flags)
        return running(command, self.rig.node.logs / f"{self.name}_functions.log", os.environ)

    def doctor(self, *flags):
        """Each code's messages."""
        result, found = self.command("doctor", "mdb", "-o", "json", *flags), {}
        assert result.stdout, result.stderr
        for finding in json.loads(result.stdout)["clusters"][0]["findings"]:
            found[finding["code"]] = f"{found.get(finding['code'], '')} {finding['message']}".strip()
        return found

    def _kubectl(self, *arguments, stdin):
        where = ["-n", self.name, f"--kubeconfig={self.rig.plane.kubeconfig}", f"--cache-dir={self.rig.directory}"]
        return subprocess.run([program("kubectl"), *where, *arguments], input=stdin, capture_output=True, text=True)

    def kubectl(self, *arguments):
        return self._kubectl(*arguments, stdin="")

    def exec(self, pod, container, *command, stdin=""):
        return self._kubectl("exec", pod, "-c", container, f"--stdin={bool(stdin)}", "--", *command, stdin=stdin)

    def state(self, function):
        return json.loads(text(self.cluster().obj, "metadata", "annotations", f"{PREFIX}state.{function}") or "{}")

    def rotation(self):
        return shown_on(self.cluster()).current

    def codes(self):
        return {finding["code"] for function in FUNCTIONS for finding in self.state(function).get("findings", ())}

    def message(self):
        return text(self.cluster().obj, "status", "message")

    def data(self, name):
        return dict(secret.data) if (secret := self.secret(name)) else {}

    def pods(self):
        return {name_of(pod): pod for pod in self.kube.each(POD, self.name)}

    def restarts(self, container):
        statuses = {name: pod["status"].get("containerStatuses", ()) for name, pod in self.pods().items()}
        return {
            name: s["restartCount"]
            for name, containers in statuses.items()
            for s in containers
            if s["name"] == container
        }

    def wait(self, look, patience=420):
        """The first true result. The patience only bounds a failure."""
        deadline = time.monotonic() + patience
        while not (result := look()):
            assert time.monotonic() < deadline, self._description()
            time.sleep(0.5)
        return result

    def _description(self):
        lines = [f"It did not happen. The logs are in {self.rig.node.logs}.", str(self.cluster().obj.get("status"))]
        lines += [f"{function}: {self.state(function)}" for function in FUNCTIONS]
        return "\n".join([*lines, *(f"{name}: {pod['status']}" for name, pod in self.pods().items())])

    def all_ready(self):
        """The operator says so, and so do all functions."""
        return self.cluster().ready and all(self.state(function).get("status") == "Ready" for function in FUNCTIONS)

    def host(self, name):
        return f"{name}.{self.name}.svc.cluster.local"

    @contextmanager
    def client(self, logins, user=DATABASE_ADMIN, host="mdb-rs0", ssl=None, **options):
        """It verifies the server's certificate and host name, and presents the cluster's own certificate."""
        ssl, login = ssl or self.data("mdb-ssl"), user.login(logins)
        with TemporaryDirectory() as directory:
            Path(directory, "ca.pem").write_bytes(ssl["ca.crt"])
            Path(directory, "tls.pem").write_bytes(ssl["tls.crt"] + ssl["tls.key"])
            tls = {"tls": True, "tlsCAFile": f"{directory}/ca.pem", "tlsCertificateKeyFile": f"{directory}/tls.pem"}
            given = {"username": login.username.decode(), "password": login.password.decode(), "timeoutMS": 120000}
            with MongoClient(self.host(host), w="majority", **tls, **given | options) as client:
                yield client

    def takes_a_write(self, logins, host="mdb-rs0"):
        with self.client(logins, host=host) as client:
            return client.shop.orders.find_one(client.shop.orders.insert_one({}).inserted_id) is not None

    def accepted(self, logins, candidates=SYSTEM_USERS):
        """The users whose login works, by the driver alone."""
        working = []
        for user in candidates:
            try:
                with self.client(logins, user) as client:
                    client.admin.command("ping")
                working.append(user)
            except OperationFailure as error:
                assert error.code == 18  # noqa: PT017
        return tuple(working)

    def _run_to_the_end(self, kind, name, spec, expected):
        self.kube.create(kind, self.name, {"metadata": {"name": name}, "spec": {"clusterName": "mdb", **spec}})

        def ended():
            status = mapping(self.kube.get(kind, self.name, name), "status")
            return status.get("state") in ("ready", "error") and status

        status = self.wait(ended)
        assert status["state"] == expected, status
        return status

    def back_up(self, name, expected="ready", **spec):
        return self._run_to_the_end(BACKUP, name, {"storageName": "s3", **spec}, expected)

    def restore(self, name, **spec):
        return self._run_to_the_end(RESTORE, name, spec, "ready")
