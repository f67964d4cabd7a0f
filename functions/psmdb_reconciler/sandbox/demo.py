"""The three failures and their cures, a lost key, and old backups. Every result is read back from the API server."""

import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from ..certificates import pki
from ..gate.policy import Gate, label_for
from ..kept.generations import Generations, Part
from ..keys.standing import KNOWN_KEY
from ..model.errors import GiveUp
from ..model.findings import Code
from ..model.state import State, read_state
from ..psmdb.backups import Backup
from ..psmdb.kinds import BACKUP, SECRET, STATEFUL_SET
from ..psmdb.objects import PREFIX, items, text, timestamp
from ..psmdb.pmm import API_KEY
from ..psmdb.secret import Secret
from ..psmdb.storage import AWS_KEYS
from ..psmdb.users import USER_ADMIN, random_password, random_users
from .control_plane import ControlPlane
from .operator import OperatorStandIn
from .processes import running
from .tenant import Tenant

Value = TypeVar("Value")
_BUCKET = {"bucket": "backups", "credentialsSecret": "s3", "endpointUrl": "http://127.0.0.1:1"}
_BACKUPS = {
    "enabled": True,
    "image": "percona/percona-backup-mongodb:2.8.0",
    "storages": {"main": {"type": "s3", "s3": _BUCKET}},
}


def _seen(look: Callable[[], Value | None]) -> Value:
    deadline = time.monotonic() + 60
    while not (value := look()):
        if time.monotonic() > deadline:
            raise GiveUp("the API server does not show what the demo expects")
        time.sleep(0.05)
    return value


class Demo:
    def __init__(self, plane: ControlPlane, say: Callable[[str, str], None]) -> None:
        """`say` takes a label and a message; a heading has no label."""
        self._say = say
        self._plane = plane
        self._operator = OperatorStandIn(plane)

    def play(self) -> None:
        self._plane.install_gate(Gate())
        command = [sys.executable, "-m", "psmdb_reconciler", "run", "--probes", "none", "--default-mode", "manual"]
        with running([*command, "-A", "--kubeconfig", str(self._plane.kubeconfig)], self._plane.directory / "run.log"):
            for scene in (self._late_secret, self._pmm, self._tls, self._lost_key, self._older_backups):
                scene()

    def _report(self, tenant: Tenant, function: str, status: str, cause: Code | None = None) -> None:
        def look() -> State | None:
            state = read_state(tenant.cluster(), function)
            if state is None or state.status != status:
                return None
            return state if cause is None or any(finding.code == cause.name for finding in state.findings) else None

        errors = (finding for finding in _seen(look).findings if finding.severity == "error")
        causes = [f"{error.code}: {error.message}" for error in errors]
        self._say("State", "\n".join([f"{function} is {status}.", *causes]))

    def _late_secret(self) -> None:
        self._say("", "1. The users Secret arrives after the cluster")
        real, spec = random_users(), {"secrets": {"users": "mdb-users"}}

        def uses_real_passwords(tenant: Tenant) -> bool:
            internal = _seen(lambda: tenant.secret("internal-mdb-users"))
            return internal.data[USER_ADMIN.password_key] == real[USER_ADMIN.password_key]

        ungated = Tenant(self._plane.kube, "ungated")
        self._operator.reconcile(ungated.create_cluster(spec))
        ungated.put_secret("mdb-users", real)
        _seen(lambda: not uses_real_passwords(ungated))
        self._say("Failure", "The operator made mdb-users first. The database got random passwords, not yours.")

        gated = Tenant(self._plane.kube, "gated", {label_for("users"): "true"})
        self._operator.await_gate(gated.name)
        self._say("Cure", f"A new cluster, in a namespace labelled {label_for('users')}=true.")
        self._operator.reconcile(gated.create_cluster(spec))
        self._say("Operator", _seen(lambda: text(gated.cluster().obj, "status", "message")))
        self._report(gated, "secret-wait", "Waiting")
        gated.put_secret("mdb-users", real)
        self._say("Then", "The Secret arrives.")
        self._report(gated, "secret-wait", "Ready")
        self._operator.reconcile(gated.cluster())
        _seen(lambda: uses_real_passwords(gated))
        self._say("Result", "internal-mdb-users holds your passwords.")

    def _pmm(self) -> None:
        self._say("", '2. "Can\'t enable PMM: ... out of sync"')
        tenant = Tenant(self._plane.kube, "monitored")
        tenant.put_secret("mdb-secrets", random_users() | {API_KEY: b"an-api-key"})
        cluster = tenant.create_cluster({"pmm": {"enabled": True, "image": "percona/pmm-client:2.44.0"}})
        self._operator.reconcile(cluster)
        tenant.set_state("ready")

        def containers() -> list[str]:
            stateful_set = tenant.kube.get(STATEFUL_SET, tenant.name, "mdb-rs0")
            return [container["name"] for container in items(stateful_set, "spec", "template", "spec", "containers")]

        def passwords() -> list[dict[str, bytes]]:
            secrets = filter(None, map(tenant.secret, ("mdb-secrets", cluster.users_secret, cluster.internal_secret)))
            return [{key: secret.data[key] for key in secret.data if key.startswith("MONGODB_")} for secret in secrets]

        before = passwords()
        self._say("Failure", f"PMM is enabled, yet the pods' containers are: {', '.join(containers())}.")
        self._report(tenant, "pmm-enable", "Blocked")
        self._opt_in(tenant)
        _seen(lambda: (users := tenant.secret(cluster.users_secret)) and API_KEY in users.data)
        self._operator.reconcile(tenant.cluster())
        self._report(tenant, "pmm-enable", "Ready")
        _seen(lambda: "pmm-client" in containers() and passwords() == before)
        self._say("Result", f"The containers are: {', '.join(containers())}. No MONGODB_* value changed.")

    def _tls(self) -> None:
        self._say("", '3. "... is already owned by another Certificate controller"')
        tenant = Tenant(self._plane.kube, "certified")
        self._operator.reconcile(tenant.create_cluster(), cert_manager=True)
        self._say("Failure", _seen(lambda: text(tenant.cluster().obj, "status", "message")))
        self._report(tenant, "tls", "Blocked")
        self._opt_in(tenant)
        self._report(tenant, "tls", "Ready")
        self._operator.reconcile(tenant.cluster(), cert_manager=True)
        _seen(lambda: tenant.kube.get(STATEFUL_SET, tenant.name, "mdb-rs0"))
        ssl: Secret = _seen(lambda: tenant.secret("mdb-ssl"))
        names = pki.names_of(pki.load_certificates(ssl.data["tls.crt"])[0])
        self._say("Result", f"mdb-ssl has {len(names)} names, and StatefulSet mdb-rs0 exists.")

    def _lost_key(self) -> None:
        self._say("", "4. The encryption key is deleted beside its data")
        tenant, name = Tenant(self._plane.kube, "encrypted"), "mdb-mongodb-encryption-key"
        self._operator.reconcile(tenant.create_cluster())
        tenant.set_state("ready")
        tenant.add_volume_claim()
        original: Secret = _seen(lambda: tenant.secret(name))
        _seen(lambda: (state := read_state(tenant.cluster(), "restore-guard")) and KNOWN_KEY.value_in([state]))
        kept: Secret = _seen(lambda: tenant.secret(tenant.cluster().kept_keys_secret))
        self._say("Before", f"restore-guard keeps a copy of the key in Secret {kept.name}.")
        tenant.kube.delete(SECRET, tenant.name, name)
        self._operator.reconcile(tenant.cluster())
        _seen(lambda: (key := tenant.secret(name)) and key.data != original.data)
        self._say("Failure", f"The operator made a new key, and reports the cluster as {tenant.cluster().state}.")
        self._report(tenant, "restore-guard", "Blocked", Code.EncryptionKeyReplaced)
        self._opt_in(tenant)
        self._report(tenant, "restore-guard", "Ready")
        _seen(lambda: (key := tenant.secret(name)) and key.data == original.data)
        self._say("Result", f"The lost key is put back: Secret {name} holds the original again.")

    def _older_backups(self) -> None:
        self._say("", "5. The passwords change between two backups")
        tenant = Tenant(self._plane.kube, "backed-up")
        tenant.put_secret("s3", dict.fromkeys(AWS_KEYS, random_password()))
        tenant.put_secret("mdb-users", random_users())
        spec = {"secrets": {"users": "mdb-users"}, "backup": _BACKUPS}
        self._operator.reconcile(tenant.create_cluster(spec, annotations={f"{PREFIX}rotate-every": "90d"}))
        tenant.set_state("ready")
        self._back_up(tenant, "first", "second")
        tenant.put_secret("mdb-users", random_users())
        self._operator.reconcile(tenant.cluster())
        self._say("Failure", "The users Secret changes. A restore of those backups would now lock the operator out.")
        self._back_up(tenant, "third", "fourth")
        kept = Generations.in_data(_seen(lambda: tenant.secret(tenant.cluster().generations_secret)).data)
        count, name = len(kept.of_part(Part.PASSWORDS)), tenant.cluster().generations_secret
        self._say("Result", f"Secret {name} keeps {count} generations of passwords, so recover can follow a restore.")

    def _back_up(self, tenant: Tenant, *names: str) -> None:
        """Stands in for the operator and the backup agents. No data is written anywhere."""

        def has_passwords_of(backup: Backup) -> bool:
            kept = tenant.secret(tenant.cluster().generations_secret)
            return bool(kept and Generations.in_data(kept.data).held_by(backup, Part.PASSWORDS))

        for name in names:
            # Kubernetes has its times in whole seconds.
            time.sleep(1.5)
            now, spec = timestamp(datetime.now(UTC)), {"clusterName": "mdb", "storageName": "main"}
            tenant.kube.create(BACKUP, tenant.name, {"metadata": {"name": name}, "spec": spec})
            status = {"state": "ready", "type": "logical", "start": now, "completed": now}
            backup = Backup(tenant.kube.patch(BACKUP, tenant.name, name, {"status": status}, "status"))
            _seen(partial(has_passwords_of, backup))
        self._say("Backups", f"{' and '.join(names)} are taken.")
        time.sleep(1.5)

    def _opt_in(self, tenant: Tenant) -> None:
        self._say("Cure", f"The cluster is annotated {PREFIX}mode=auto.")
        tenant.annotate({"mode": "auto"})
