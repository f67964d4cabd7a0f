import base64
import json
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from psmdb_reconciler.bus.events import from_envelope, to_structured
from psmdb_reconciler.bus.sinks import open_sink
from psmdb_reconciler.clients import eks
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.entrypoints import aws_lambda
from psmdb_reconciler.model.errors import ConfigError
from psmdb_reconciler.model.hints import Sweep, sweeps_of
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import install_roles
from tests.support.http import serving
from tests.support.lambdas import LambdaStandIn, cold_start
from tests.support.samples import OWN_USERS, external_secret
from tests.support.waiting import eventually

ARN = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:db/users-Qx7Lp2"


def record(name, hint):
    return {"messageId": name, "body": json.dumps({"source": "psmdb-reconciler", "detail": to_structured(hint)})}


def test_only_the_failed_records_of_a_batch_are_reported(world, proxy, monkeypatch):
    for name in ("good", "bad"):
        world.create_cluster(name=name)
    proxy.intercept = lambda method, path: (500, {}) if path.endswith("/bad") else None
    cold_start(monkeypatch, kubeconfig=proxy.kubeconfig)
    records = [record(name, Sweep(world.name, (name,))) for name in ("bad", "good")]
    answer = aws_lambda.tls({"Records": [{"messageId": "garbled", "body": "{"}, *records]}, None)
    assert answer == {"batchItemFailures": [{"itemIdentifier": "garbled"}, {"itemIdentifier": "bad"}]}
    assert world.status("tls", "good") == "Ready"


def test_no_record_is_begun_near_the_time_limit(world, proxy, monkeypatch):
    cold_start(monkeypatch, kubeconfig=proxy.kubeconfig)
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: 5000)
    answer = aws_lambda.tls({"Records": [record("late", Sweep(world.name))]}, context)
    assert answer == {"batchItemFailures": [{"itemIdentifier": "late"}]}
    assert proxy.requests == []


def test_a_sweep_fans_out_in_small_parts():
    names = [f"c{index}" for index in range(60)]
    sweeps = sweeps_of({"a": names, "b": ["c"]})
    assert [len(sweep.clusters) for sweep in sweeps] == [25, 25, 10, 1]
    assert {name for sweep in sweeps[:3] for name in sweep.clusters} == set(names)


@pytest.mark.parametrize(
    ("detail", "counts"),
    [
        ({"name": "db/users", "labelUpdated": "AWSCURRENT"}, True),
        ({"name": "db/users", "labelUpdated": "STAGING"}, False),
        ({"eventName": "PutSecretValue", "requestParameters": {"secretId": ARN}}, True),
        ({"eventName": "UpdateSecret", "requestParameters": None, "responseElements": {"aRN": ARN}}, True),
        ({"eventName": "RotationSucceeded", "additionalEventData": {"SecretId": ARN}}, True),
        ({"eventName": "PutSecretValue", "errorCode": "AccessDenied", "requestParameters": {"secretId": ARN}}, False),
        ({"eventName": "GetSecretValue", "requestParameters": {"secretId": ARN}}, False),
    ],
)
def test_secrets_managers_events(detail, counts):
    hint = from_envelope({"id": "1", "source": "aws.secretsmanager", "detail": detail})
    assert (hint is not None) == counts
    assert not hint or (hint.may_name("db/users"), hint.may_name(ARN), hint.may_name("db/other")) == (True, True, False)


def test_a_secrets_manager_event_on_the_default_bus_refreshes_the_external_secret(world, aws, monkeypatch):
    lambdas = LambdaStandIn(world, aws, monkeypatch)
    install_roles(world, transport="eventbridge", eventbridge={"bus": lambdas.bus})
    world.create_cluster(OWN_USERS)
    world.create(EXTERNAL_SECRET, "supply", external_secret())
    detail = json.dumps({"name": "db/users", "labelUpdated": "AWSCURRENT"})
    lambdas.events.put_events(
        Entries=[{"Source": "aws.secretsmanager", "DetailType": "Secret Label Updated", "Detail": detail}]
    )
    supply = eventually(
        lambda: lambdas.poll() or world.kube.get(EXTERNAL_SECRET, world.name, "supply")["metadata"].get("annotations")
    )
    assert "force-sync" in supply


def test_a_bus_that_does_not_exist_is_refused_at_the_start(aws):
    with pytest.raises(ConfigError, match="event bus absent"):
        open_sink("eventbridge://absent")


def test_every_entrys_result_is_checked(monkeypatch):
    """Against a stand-in, since moto cannot be made to fail one entry."""
    batches = []

    def bus(handler, body):
        entries = json.loads(body).get("Entries", [])
        batches.append(len(entries))
        codes = {"n3": "ThrottlingException", "n11": "InternalFailure", "n12": "AccessDeniedException"}
        failures = (codes.get(json.loads(entry["Detail"])["data"]["namespace"]) for entry in entries)
        handler.reply(200, {"Entries": [{"ErrorCode": code} if code else {"EventId": "1"} for code in failures]})

    with serving(bus) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        sink = open_sink("eventbridge://bus")
        again = sink.send([Sweep(f"n{index}") for index in range(13)])
    assert again == [Sweep("n3"), Sweep("n11")]
    assert sink.refused == 1
    assert batches[1:] == [10, 3]


def test_an_eks_token_names_the_cluster_and_renews_while_warm(aws, plane, monkeypatch):
    tokens = []
    aws.client("eks").create_cluster(name="prod", roleArn="arn:aws:iam::111122223333:role/eks", resourcesVpcConfig={})
    with serving(
        lambda handler, body: tokens.append(handler.headers["Authorization"]) or handler.reply(200, {})
    ) as port:
        # moto makes up the endpoint and the CA.
        login = eks.EksLogin("prod", f"http://127.0.0.1:{port}", plane.kube.configuration.ssl_ca_cert)
        kube, signed, sign = Kube(login.configuration), [], login.token
        monkeypatch.setattr(login, "token", lambda: signed.append(1) or sign())
        monkeypatch.setattr("psmdb_reconciler.clients.kube._AUTHORIZATION_MAX_AGE", 0)
        for minutes, renewals in ((0, 0), (9, 0), (14, 1)):
            monkeypatch.setattr(eks, "time", SimpleNamespace(time=lambda minutes=minutes: time.time() + minutes * 60))
            kube.get(CLUSTER, "db", "mdb")
            assert len(signed) == renewals
    query = parse_qs(
        urlsplit(base64.urlsafe_b64decode(tokens[-1].removeprefix("Bearer k8s-aws-v1.") + "==").decode()).query
    )
    assert query["Action"] == ["GetCallerIdentity"]
    assert query["X-Amz-SignedHeaders"] == ["host;x-k8s-aws-id"]


def test_a_failed_record_comes_back_long_before_the_visibility_timeout(world, aws, monkeypatch):
    sqs = aws.client("sqs")
    url = sqs.create_queue(QueueName=world.name, Attributes={"VisibilityTimeout": "720"})["QueueUrl"]
    sqs.send_message(QueueUrl=url, MessageBody="{")
    (message,) = sqs.receive_message(QueueUrl=url)["Messages"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    failing = {"messageId": "1", "body": "{", "receiptHandle": message["ReceiptHandle"], "eventSourceARN": arn}
    cold_start(monkeypatch, kubeconfig=world.plane.kubeconfig)
    # A stack that is older than the right, or whose queue is gone, still reports the record.
    for record in (failing | {"eventSourceARN": f"{arn}-gone"}, failing):
        assert aws_lambda.tls({"Records": [record]}, None) == {"batchItemFailures": [{"itemIdentifier": "1"}]}
    assert eventually(lambda: sqs.receive_message(QueueUrl=url).get("Messages"))
