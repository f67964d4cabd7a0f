"""One namespace on the real API server, with the product's ways in."""

import json
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from click.testing import CliRunner

from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.cli.main import main
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.model.settings import FUNCTION_NAMES, Settings
from psmdb_reconciler.model.state import read_state, state_key
from psmdb_reconciler.psmdb.kinds import CLUSTER, EVENT, RESTORE, SECRET, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import PREFIX, timestamp
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.tls import SSL_HASH, SSL_INTERNAL_HASH, ssl_hash
from psmdb_reconciler.sandbox.tenant import Tenant
from tests.support.programs import program

# As `env`, this gives doctor and wait their real default. The cluster's hosts must be on loopback.
TRYING_LOGINS = {"PSMDB_RECONCILER_LOGIN": None}


def cli(*arguments, stdin=None, env=None):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], stdin, env, catch_exceptions=False)


def findings_of(result):
    """From doctor -o json: the first finding of each code."""
    findings = [finding for cluster in json.loads(result.stdout)["clusters"] for finding in cluster["findings"]]
    return {finding["code"]: finding for finding in reversed(findings)}


def stored_state(cluster, function):
    """The annotation's own JSON, or nothing where the product would not accept it."""
    return json.loads(cluster.annotations[state_key(function)]) if read_state(cluster, function) else {}


class World(Tenant):
    def __init__(self, plane, name, labels=None):
        super().__init__(plane.kube, name, labels)
        self.plane = plane

    def create_cluster(self, spec=None, asks=None, name="mdb", **metadata):
        annotations = {PREFIX + key: value for key, value in (asks or {}).items()}
        return super().create_cluster(spec, **{"name": name, "annotations": annotations} | metadata)

    def reconciler(self, *functions, kubeconfig=None, later=None, **settings):
        kube = Kube.from_kubeconfig(str(kubeconfig or self.plane.kubeconfig))
        given = Settings(**{"namespaces": (self.name,), "probes": (), **settings})
        reconciler = Reconciler(kube, given, load_functions(*functions))
        if later:
            reconciler.clock = lambda: datetime.now(UTC) + later
        return reconciler

    def reconcile(self, name="mdb", poll=False, **settings):
        self.reconciler(**settings).reconcile(self.name, name, poll=poll)

    def state(self, function, name="mdb"):
        return stored_state(self.cluster(name), function)

    def status(self, function, name="mdb"):
        return self.state(function, name).get("status")

    def found(self, name="mdb"):
        """The stored findings of all functions: each code's messages."""
        cluster, found = self.cluster(name), {}
        for function in FUNCTION_NAMES:
            for finding in stored_state(cluster, function).get("findings", ()):
                found[finding["code"]] = f"{found.get(finding['code'], '')} {finding['message']}".strip()
        return found

    def cli(self, *arguments, kubeconfig=None, **options):
        return cli(*arguments, "-n", self.name, "--kubeconfig", kubeconfig or self.plane.kubeconfig, **options)

    def shell(self, script, **options):
        """With our commands and kubectl on the PATH, as a user has them."""
        path = f"{Path(sys.executable).parent}:{Path(program('kubectl')).parent}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "KUBECONFIG": str(self.plane.kubeconfig)}
        return subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True, **options)

    def doctor(self, *arguments):
        return findings_of(self.cli("doctor", "-o", "json", *arguments))

    def report(self, *arguments, **options):
        """doctor's exit code, status, marks by link, and findings by code."""
        result = self.cli("doctor", "mdb", "-o", "json", *arguments, **options)
        (cluster,) = json.loads(result.stdout)["clusters"]
        marks = {link["name"]: link["mark"] for link in cluster["chain"]}
        return SimpleNamespace(code=result.exit_code, status=cluster["status"], marks=marks, found=findings_of(result))

    def data(self, name):
        return dict(secret.data) if (secret := self.secret(name)) else None

    def secrets(self):
        return {secret.name: dict(secret.data) for secret in map(Secret.from_api, self.kube.each(SECRET, self.name))}

    def events(self):
        return list(self.kube.each(EVENT, self.name))

    def create(self, kind, name, spec, status=None, **metadata):
        created = self.kube.create(kind, self.name, {"metadata": {"name": name, **metadata}, "spec": spec})
        return self.kube.patch(kind, self.name, name, {"status": status}, "status") if status else created

    def delete(self, kind, *names):
        for name in names:
            self.kube.delete(kind, self.name, name)

    def patch_spec(self, spec):
        self.kube.patch(CLUSTER, self.name, "mdb", {"spec": spec})

    def date_writes(self, kind, name, moment, of_field=""):
        """Makes it look as if the object, or only that field of it, had been written at `moment`."""
        entries = self.kube.request("GET", self.kube.path(kind, self.name, name))["metadata"]["managedFields"]
        for entry in entries:
            if of_field in json.dumps(entry["fieldsV1"]):
                # The API server ignores a change of the times alone.
                entry |= {"time": timestamp(moment), "manager": f"kubectl-{uuid.uuid4().hex[:4]}"}
        stored = self.kube.patch(kind, self.name, name, {"metadata": {"managedFields": entries}})
        assert timestamp(moment) in [entry["time"] for entry in stored["metadata"]["managedFields"]]

    def add_restore(self, state):
        self.create(RESTORE, "restore", {"clusterName": "mdb", "backupName": "nightly"}, {"state": state})

    def roll(self, updated=3, name="mdb"):
        """Stands in for the StatefulSet controller: this many pods run with the current TLS Secrets."""
        cluster = self.cluster(name)
        hashes = {SSL_HASH: self.data(cluster.ssl_secret), SSL_INTERNAL_HASH: self.data(cluster.ssl_internal_secret)}
        template = {"metadata": {"annotations": {key: data and ssl_hash(data) for key, data in hashes.items()}}}
        rolled = self.kube.patch(STATEFUL_SET, self.name, f"{name}-rs0", {"spec": {"template": template}})
        status = {"observedGeneration": rolled["metadata"]["generation"], "replicas": 3, "readyReplicas": 3}
        self.kube.patch(
            STATEFUL_SET, self.name, f"{name}-rs0", {"status": status | {"updatedReplicas": updated}}, "status"
        )
