"""The senders are stand-ins, written from each provider's documented format."""

import base64
import hashlib
import hmac
import json
import time
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from standardwebhooks.webhooks import Webhook
from werkzeug.test import Client

from psmdb_reconciler.bus.webhooks import Receiver
from psmdb_reconciler.clients.stores import aws_secrets_manager
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.entrypoints import aws_lambda
from psmdb_reconciler.entrypoints.web import App
from psmdb_reconciler.model.hints import ObjectChanged, StoreChanged
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import install_roles, start_pod
from tests.support.http import serving
from tests.support.lambdas import LambdaStandIn, cold_start
from tests.support.samples import OWN_USERS, external_secret
from tests.support.services import call
from tests.support.waiting import eventually

SECRET, WRONG = ("whsec_" + base64.b64encode(text).decode() for text in (b"the right secret", b"the wrong secret"))
KEYS = {secret: rsa.generate_private_key(65537, 2048) for secret in (SECRET, WRONG)}
ACCOUNT = "push@example.test"


def digest(secret, body):
    return hmac.new(secret.encode(), body.encode(), hashlib.sha256).hexdigest()


def azure(secret, age=0):
    event = {"id": "1", "eventType": "Microsoft.KeyVault.SecretNewVersionCreated", "data": {"ObjectName": "Mdb-Users"}}
    return {"x-webhook-token": secret}, json.dumps([event])


def google(secret, age=0, **claims):
    given = {"iss": "https://accounts.google.com", "aud": "hooks", "email": ACCOUNT, "email_verified": True}
    key = jwt.PyJWK(jwt.algorithms.RSAAlgorithm.to_jwk(KEYS[secret], as_dict=True))
    token = jwt.encode(given | {"exp": time.time() + 60 - age} | claims, key, "RS256", {"kid": "k"})
    attributes = {"eventType": "SECRET_VERSION_ADD", "secretId": "projects/42/locations/eu/secrets/mdb-users"}
    return {"authorization": f"Bearer {token}"}, json.dumps({"message": {"messageId": "1", "attributes": attributes}})


def doppler(secret, age=0):
    body = json.dumps({"type": "config.secrets.update", "diff": {"updated": ["MDB_USERS"]}})
    return {"x-doppler-signature": f"sha256={digest(secret, body)}"}, body


def infisical(secret, age=0):
    body = json.dumps({"event": "secrets.modified", "timestamp": int((time.time() - age) * 1000)})
    return {"x-infisical-signature": f"t={int(time.time() * 1000)};{digest(secret, body)}"}, body


def standard(secret, age=0):
    body, sent = json.dumps({"data": {"key": "mdb-users"}}), int(time.time() - age)
    signature = Webhook(secret).sign("1", datetime.fromtimestamp(sent, UTC), body)
    return {"webhook-id": "1", "webhook-timestamp": str(sent), "webhook-signature": f"v1,old {signature}"}, body


SENDERS = [azure, google, doppler, infisical, standard]


@pytest.fixture(scope="module")
def receiver():
    key = jwt.algorithms.RSAAlgorithm.to_jwk(KEYS[SECRET].public_key(), as_dict=True) | {"kid": "k"}
    with serving(lambda handler, body: handler.reply(200, {"keys": [key]})) as port:
        secrets = {f"{sender.__name__}_secret": SECRET + "\n" for sender in SENDERS}
        push = {"google_audience": "hooks", "google_email": ACCOUNT, "google_keys_url": f"http://127.0.0.1:{port}"}
        yield Receiver(secrets | push)


@pytest.fixture
def client(world, proxy, receiver):
    deliver = partial(handle, world.reconciler(kubeconfig=proxy.kubeconfig))
    return Client(App(on_hook=partial(receiver.receive, deliver=deliver)))


@pytest.fixture
def supplied(world):
    world.create_cluster(OWN_USERS)
    world.create(EXTERNAL_SECRET, "supply", external_secret(remote="mdb-users"))


def post(client, sender, headers, body):
    return client.post(f"/hooks/{sender.__name__}", headers=headers, data=body).status_code


def refreshed(world):
    annotations = {
        obj["metadata"]["name"]: obj["metadata"].get("annotations")
        for obj in world.kube.each(EXTERNAL_SECRET, world.name)
    }
    return {name: values["force-sync"] for name, values in annotations.items() if values}


@pytest.mark.parametrize("sender", SENDERS)
def test_a_notification_refreshes_the_external_secret_that_reads_the_key(world, client, supplied, sender):
    world.create(EXTERNAL_SECRET, "of-no-cluster", external_secret("other", remote="mdb-users"))
    assert post(client, sender, *sender(SECRET)) == 204
    assert set(refreshed(world)) == {"supply"}


@pytest.mark.parametrize("sender", SENDERS)
def test_a_bad_call_is_refused_with_no_api_call(client, proxy, sender):
    headers, body = sender(SECRET)
    assert post(client, sender, {}, body) == 401
    assert post(client, sender, *sender(WRONG)) == 401
    assert post(client, sender, dict.fromkeys(headers, "é.é.é"), body) == 401
    assert post(client, sender, headers, body + " " * 2**20) == 413
    if sender in (doppler, infisical, standard):
        assert post(client, sender, headers, body + " ") == 401
    if sender in (google, infisical, standard):
        assert post(client, sender, *sender(SECRET, age=600)) == 401
    assert proxy.requests == []


@pytest.mark.parametrize(
    "claims",
    [{"email": "anyone@example.test"}, {"email_verified": False}, {"aud": "other"}, {"iss": "https://example.test"}],
)
def test_a_google_token_for_anything_else_is_refused(client, claims):
    assert post(client, google, *google(SECRET, **claims)) == 401


@pytest.mark.parametrize("sender", SENDERS)
def test_a_provider_with_no_credential_is_closed(sender):
    delivered = []
    client = Client(App(on_hook=partial(Receiver({}).receive, deliver=delivered.append)))
    assert post(client, sender, *sender(SECRET)) == 404
    assert post(client, sender, {}, "{}") == 404
    assert delivered == []


def test_both_azure_handshakes(client):
    event = {"eventType": "Microsoft.EventGrid.SubscriptionValidationEvent", "data": {"validationCode": "abc"}}
    answer = client.post("/hooks/azure", query_string={"token": SECRET}, json=[event])
    assert answer.status_code == 200
    assert answer.json == {"validationResponse": "abc"}
    origin = {"WebHook-Request-Origin": "eventgrid.example.test"}
    answer = client.options("/hooks/azure", query_string={"token": SECRET}, headers=origin)
    assert answer.status_code == 200
    assert answer.headers["WebHook-Allowed-Origin"] == "*"
    assert answer.headers["Allow"] == "POST"
    assert "WebHook-Allowed-Origin" not in client.options("/hooks/azure", headers=origin).headers


def test_one_refresh_for_each_notification_and_none_for_anything_else(world, supplied):
    def after(hint, **settings):
        handle(world.reconciler(**settings), hint)
        return refreshed(world).get("supply")

    assert after(ObjectChanged("v1", "Secret", world.name, "users")) is None
    assert after(StoreChanged("aws", "0", ("another-key",))) is None
    assert after(StoreChanged("aws", "0"), read_only=True) is None
    first, second = after(StoreChanged("aws", "1")), after(StoreChanged("aws", "2"))
    assert first != second
    assert after(StoreChanged("aws", "1")) == second


def test_an_external_secret_with_a_generator_is_never_refreshed(world):
    generator = {"sourceRef": {"generatorRef": {"kind": "Password", "name": "random"}}}
    world.create_cluster(OWN_USERS)
    world.create(EXTERNAL_SECRET, "supply", external_secret(keys=["A"], dataFrom=[generator]))
    handle(world.reconciler(), StoreChanged("aws", "1"))
    assert refreshed(world) == {}


def test_the_served_receiver_reaches_run(world, supplied, start):
    manifests = install_roles(world, probes=[], webhooks={"enabled": True, "existingSecret": "hooks"})
    run = start_pod(start, world, manifests, "Deployment", "psmdb-reconciler")
    served = start("serve", "webhooks", "--sink", run.url, env={"PSMDB_RECONCILER_DOPPLER_SECRET": SECRET})
    headers, body = doppler(SECRET)
    assert call(served, "POST", "/hooks/doppler", headers=headers, body=body).status == 204
    assert eventually(lambda: refreshed(world))
    assert call(served, "GET", "/metrics").status == 404
    run.stop()
    assert call(served, "POST", "/hooks/doppler", headers=headers, body=body).status == 503


def test_the_lambda_receiver_reaches_secret_wait(world, supplied, aws, monkeypatch):
    lambdas = LambdaStandIn(world, aws, monkeypatch)
    install_roles(world, transport="eventbridge", eventbridge={"bus": lambdas.bus})
    aws.client("secretsmanager").create_secret(Name=world.name, SecretString=json.dumps({"standard_secret": SECRET}))
    aws_secrets_manager._client.cache_clear()
    cold_start(monkeypatch, sink=f"eventbridge://{lambdas.bus}", webhook_secret_id=world.name)

    def invoke(headers, body):
        event = {"rawPath": "/stage/hooks/standard", "headers": headers, "requestContext": {"http": {"method": "POST"}}}
        return aws_lambda.webhooks(
            event | {"body": base64.b64encode(body.encode()).decode(), "isBase64Encoded": True}, None
        )

    assert invoke(*standard(WRONG))["statusCode"] == 401
    assert invoke(*standard(SECRET))["statusCode"] == 204
    assert eventually(lambda: lambdas.poll() or refreshed(world))


def test_the_lambda_receiver_survives_unreadable_credentials_and_follows_rotated_ones(world, aws, monkeypatch):
    def status(secret):
        headers, body = standard(secret)
        event = {"rawPath": "/hooks/standard", "requestContext": {"http": {"method": "POST"}}}
        return aws_lambda.webhooks(event | {"headers": headers, "body": body}, None)["statusCode"]

    store, now = aws.client("secretsmanager"), [0]
    aws_secrets_manager._client.cache_clear()
    cold_start(
        monkeypatch, sink=f"eventbridge://{LambdaStandIn(world, aws, monkeypatch).bus}", webhook_secret_id=world.name
    )
    monkeypatch.setattr(aws_lambda, "time", SimpleNamespace(time=lambda: now[0]))
    assert status(SECRET) == 503
    store.create_secret(Name=world.name, SecretString="not JSON")
    assert status(SECRET) == 503
    store.put_secret_value(SecretId=world.name, SecretString=json.dumps({"standard_secret": WRONG}))
    assert status(WRONG) == 204
    store.put_secret_value(SecretId=world.name, SecretString=json.dumps({"standard_secret": SECRET}))
    now[0] += 60
    assert status(SECRET) == 204
    assert status(WRONG) == 401
