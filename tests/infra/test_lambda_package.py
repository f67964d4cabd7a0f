"""The artifact of make lambda, packaged by the real osls and run by the Python version that Lambda would use."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from psmdb_reconciler import __version__
from psmdb_reconciler.bus.events import to_structured
from psmdb_reconciler.model.hints import Sweep
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from tests.support.lambdas import SERVERLESS, LambdaStandIn
from tests.support.paths import ROOT
from tests.support.programs import path_with_node, program
from tests.support.samples import OWN_USERS

pytestmark = pytest.mark.package

ARTIFACT = ROOT / SERVERLESS["package"]["artifact"]
INVOKE = """
import importlib, json, sys, types
module, _, name = sys.argv[1].rpartition(".")
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 900_000)
print(json.dumps(getattr(importlib.import_module(module), name)(json.load(sys.stdin), context)))
"""
IN_A_VPC = [
    "network=vpc",
    "subnets=subnet-0000000a,subnet-0000000b",
    "securityGroups=sg-0000000a",
    "storeWrites=true",
    "maxRotations=2",
    "webhookSecret=team/hooks.json",
    "runbookUrl=https://git.example.test/db/alerts.md",
]


@pytest.mark.parametrize("parameters", [[], IN_A_VPC])
def test_osls_packages_it_and_cfn_lint_passes(tmp_path, parameters):
    (tmp_path / "dist").mkdir()
    shutil.copy(ARTIFACT, tmp_path / "dist")
    shutil.copy(ROOT / "serverless.yml", tmp_path)
    npx = program("npx")
    flags = [f"--param={parameter}" for parameter in ("cluster=main", "namespaces=db", *parameters)]
    env = os.environ | {"PATH": path_with_node()}
    subprocess.run([npx, "--yes", "osls@4", "package", "--region=eu-west-1", *flags], cwd=tmp_path, env=env, check=True)
    template = tmp_path / ".serverless" / "cloudformation-template-update-stack.json"
    # W3005 is about DependsOn entries that osls adds itself.
    subprocess.run([Path(sys.executable).with_name("cfn-lint"), "-i", "W3005", "-t", template], check=True)
    resources = json.loads(template.read_bytes())["Resources"]
    functions = [resource for resource in resources.values() if resource["Type"].endswith("::Function")]
    public = any(resource["Type"] == "AWS::Lambda::Url" for resource in resources.values())
    reserved = resources["WebhooksLambdaFunction"]["Properties"]["ReservedConcurrentExecutions"]
    assert public == bool(parameters)
    assert reserved == (5 if parameters else 0)
    assert json.dumps(resources["ErrorsAlarm"]).count("LambdaFunction") == len(functions)
    assert sum("VpcConfig" in function["Properties"] for function in functions) == (7 if parameters else 0)
    namespace = functions[0]["Properties"]["Environment"]["Variables"]["PSMDB_RECONCILER_METRICS_NAMESPACE"]
    alarm, runbook = (
        resources["KeyLostAlarm"]["Properties"],
        "https://git.example.test/db" if parameters else "docs/reference",
    )
    assert alarm["Namespace"] == namespace == "psmdb-reconciler-dev"
    assert alarm["AlarmDescription"].endswith(f"Runbook: {runbook}/alerts.md#psmdbkeylost")
    assert alarm["AlarmActions"] == [{"Ref": "AlarmTopic"}]
    writes = resources["RotationRole"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"][-1]
    allowed = functions[0]["Properties"]["Environment"]["Variables"]["PSMDB_RECONCILER_ALLOW_STORE_WRITE"]
    assert writes["Effect"] == ("Allow" if parameters else "Deny")
    assert allowed == ("aws-secretsmanager://psmdb/{namespace}/*" if parameters else "")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    directory = tmp_path_factory.mktemp("task")
    with zipfile.ZipFile(ARTIFACT) as archive:
        assert sum(entry.file_size for entry in archive.infolist()) < 160 << 20
        archive.extractall(directory)
    packed = {f"{package.name}=={package.version}" for package in distributions(path=[str(directory)])}
    assert packed - set((ROOT / "infra" / "pins.txt").read_text().splitlines()) == {f"psmdb-reconciler=={__version__}"}
    return directory


def test_each_handler_answers_from_the_unpacked_artifact(unpacked, world, aws, monkeypatch):
    bus = LambdaStandIn(world, aws, monkeypatch).bus
    secret = "whsec_c2lnbmluZy1zZWNyZXQ="
    aws.client("secretsmanager").create_secret(Name=bus, SecretString=json.dumps({"standard_secret": secret}))
    settings = {"KUBECONFIG": world.plane.kubeconfig, "NAMESPACE": world.name, "SINK": f"eventbridge://{bus}"}
    env = os.environ | {f"PSMDB_RECONCILER_{k}": str(v) for k, v in (settings | {"WEBHOOK_SECRET_ID": bus}).items()}
    answered = set()

    def invoke(function, event):
        answered.add(function)
        handler = SERVERLESS["functions"][function]["handler"]
        command = [program(SERVERLESS["provider"]["runtime"]), "-S", "-c", INVOKE, handler]
        output = subprocess.check_output(command, input=json.dumps(event).encode(), cwd=unpacked, env=env)
        *metrics, answer = map(json.loads, output.splitlines())
        assert ["_aws" in line for line in metrics] == ([] if function in ("rotation", "webhooks") else [True])
        return answer

    world.create_cluster(OWN_USERS, {"tls-issuer": "builtin"})
    body = json.dumps({"source": "psmdb-reconciler", "detail": to_structured(Sweep(world.name, ("mdb",)))})
    for function in FUNCTION_NAMES:
        assert invoke(function, {"Records": [{"messageId": "1", "body": body}]}) == {"batchItemFailures": []}
        assert world.status(function) in ("Ready", "Waiting")
    assert world.secret("mdb-ssl")
    assert invoke("sweep", {"source": "aws.events"}) == {"sweeps": 1}

    store, token = aws.client("secretsmanager"), "a" * 32
    store.rotate_secret(
        SecretId=store.create_secret(Name=token, SecretString="{}")["ARN"], RotationRules={"AutomaticallyAfterDays": 30}
    )
    store.put_secret_value(SecretId=token, SecretString="{}", ClientRequestToken=token)
    assert invoke("rotation", {"Step": "finishSecret", "SecretId": token, "ClientRequestToken": token}) == {}

    now, body = datetime.now(UTC), json.dumps({"key": "db/users"})
    signature = Webhook(secret).sign("1", now, body)
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
    call = {"rawPath": "/hooks/standard", "requestContext": {"http": {"method": "POST"}}, "body": body}
    assert invoke("webhooks", call | {"headers": headers})["statusCode"] == 204
    assert answered == SERVERLESS["functions"].keys()
