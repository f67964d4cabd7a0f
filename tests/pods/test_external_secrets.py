"""The real External Secrets controller delivers from real Vault, late, and again when a webhook tells of a change."""

import base64
import json
from datetime import UTC, datetime

import pytest
from standardwebhooks.webhooks import Webhook

from psmdb_reconciler.suppliers.external_secrets import CLUSTER_EXTERNAL_SECRET, EXTERNAL_SECRET, SECRET_STORE
from tests.support.node import settings
from tests.support.node.external_secrets import real_external_secrets
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import INTERNAL, OWN_USERS, external_secret, users
from tests.support.services import call

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"the webhook's secret").decode()


@pytest.fixture
def controller(rig):
    if not (settings.EXTERNAL_SECRETS and settings.EXTERNAL_SECRETS_CRDS):
        pytest.skip("needs PSMDB_RECONCILER_EXTERNAL_SECRETS and PSMDB_RECONCILER_EXTERNAL_SECRETS_CRDS")
    with real_external_secrets(rig) as process:
        yield process


@pytest.mark.parametrize("kind", [EXTERNAL_SECRET, CLUSTER_EXTERNAL_SECRET], ids=lambda kind: kind.name)
def test_passwords_come_from_vault_and_a_webhook_rotates_them(rig, controller, vault, new_namespace, start, kind):
    db = new_namespace("users")
    key = f"{db.name}/users"
    run = start("run", "--probes=login", "--accept-events", "-n", db.name, "--kubeconfig", rig.plane.kubeconfig)
    hooks = start("serve", "webhooks", "--sink", run.url, env={"PSMDB_RECONCILER_STANDARD_SECRET": WEBHOOK_SECRET})

    def store_and_notify(logins, event_id):
        values = {"data": {name: value.decode() for name, value in logins.items()}}
        stored = call(vault, "POST", f"/v1/secret/data/{key}", headers={"X-Vault-Token": "root"}, json=values)
        assert stored.status == 200
        body, now = json.dumps({"data": {"key": key}}), datetime.now(UTC)
        headers = {"webhook-id": event_id, "webhook-timestamp": str(int(now.timestamp()))}
        headers["webhook-signature"] = Webhook(WEBHOOK_SECRET).sign(event_id, now, body)
        assert call(hooks, "POST", "/hooks/standard", headers=headers, body=body).status == 204

    db.put_secret("vault", {"token": b"root"})
    provider = {"server": vault.url, "path": "secret", "auth": {"tokenSecretRef": {"name": "vault", "key": "token"}}}
    db.kube.create(SECRET_STORE, db.name, {"metadata": {"name": "store"}, "spec": {"provider": {"vault": provider}}})
    spec = external_secret(remote=key, refreshInterval="24h")
    if kind == CLUSTER_EXTERNAL_SECRET:
        here = [{"matchLabels": {"kubernetes.io/metadata.name": db.name}}]
        spec = {"externalSecretSpec": spec, "namespaceSelectors": here}
    db.kube.create(kind, db.name if kind == EXTERNAL_SECRET else None, {"metadata": {"name": "users"}, "spec": spec})
    db.create_cluster(SMALL | OWN_USERS | {"replsets": [replica_set()]})
    db.wait(lambda: "is waiting for Secret users" in db.message() and "SecretSyncFailed" in db.codes())
    assert db.secret("users") is None
    assert db.pods() == {}

    store_and_notify(users(), "first")
    db.wait(db.all_ready)
    assert db.takes_a_write(users())
    assert "users, by ExternalSecret/users" in db.command("doctor", "mdb").stdout

    store_and_notify(second := users("second"), "second")
    db.wait(lambda: second.items() <= db.data(INTERNAL).items())
    db.wait(db.all_ready)
    assert db.takes_a_write(second)
    assert db.command("doctor", "mdb", "--login").returncode == 0
