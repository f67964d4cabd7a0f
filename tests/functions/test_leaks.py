"""Other programs' words may quote a password, and none of ours may repeat it."""

import base64
import json
import logging
import subprocess
import sys
from urllib.parse import quote

import pytest
from urllib3 import HTTPResponse

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.clients.kube import _error
from psmdb_reconciler.engine.logs import JsonFormatter
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import POLICY, POLICY_BINDING, SECRET
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.samples import OWN_USERS, PMM2, external_secret, tls_data, users
from tests.support.waiting import eventually

PASSWORD = 'canary/"ä'
SPELLINGS = [PASSWORD, quote(PASSWORD, safe=""), json.dumps(PASSWORD), base64.b64encode(PASSWORD.encode()).decode()]


@pytest.fixture
def assert_no_leak(world, caplog):
    caplog.set_level(logging.DEBUG, "psmdb_reconciler")

    def look(*more):
        shown = [world.cli(*words).output for words in (["doctor"], ["doctor", "-o", "json"], ["fix", "mdb", "--yes"])]
        logged = list(map(JsonFormatter().format, caplog.records))
        everything = repr([shown, logged, world.cluster().annotations, world.events(), more])
        assert "canary" not in everything
        assert "Y2FuYXJ5" not in everything

    return look


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("target", ["users", "s3"])
def test_a_suppliers_error(world, assert_no_leak, spelling, target):
    storage = {"type": "s3", "s3": {"bucket": "b", "credentialsSecret": "s3"}}
    world.create_cluster(OWN_USERS | {"backup": {"enabled": True, "image": "pbm", "storages": {"s3": storage}}})
    values = users(AWS_ACCESS_KEY_ID=b"an-id", AWS_SECRET_ACCESS_KEY=PASSWORD.encode())
    world.put_secret(target, values, labels={"reconcile.external-secrets.io/managed": "true"})
    condition = {"type": "Ready", "status": "False", "message": f"cannot parse {spelling} here"}
    world.create(EXTERNAL_SECRET, "supply", external_secret(target), {"conditions": [condition]})
    world.reconcile()
    assert "cannot parse" in world.found()["SecretSyncFailed"]
    assert_no_leak()


def test_a_suppliers_error_about_a_value_that_it_never_delivered(world, assert_no_leak):
    world.create_cluster(OWN_USERS)
    condition = {"type": "Ready", "status": "False", "message": "cannot parse canary here"}
    world.create(EXTERNAL_SECRET, "supply", external_secret(), {"conditions": [condition]})
    world.reconcile()
    assert "cannot parse" in world.found()["SecretSyncFailed"]
    assert_no_leak()


def test_the_api_servers_message(world, assert_no_leak):
    """A real policy that quotes what it refuses."""
    world.put_secret("users", users())
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"canary"})
    world.create_cluster(OWN_USERS | PMM2, {"pmm-secret": "pmm"})
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": world.name}}
    quoting = {
        "expression": "false",
        "reason": "Forbidden",
        "messageExpression": "'no ' + object.data.PMM_SERVER_API_KEY",
    }
    spec = {"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here}, "validations": [quoting]}
    world.plane.apply(POLICY, None, {"metadata": {"name": world.name}, "spec": spec})
    binding = {"policyName": world.name, "validationActions": ["Deny"]}
    world.plane.apply(POLICY_BINDING, None, {"metadata": {"name": world.name}, "spec": binding})
    eventually(lambda: "no Y2FuYXJ5" in world.shell(f"kubectl label secret pmm a=b --overwrite -n {world.name}").stderr)
    with pytest.raises(Failure) as refusal:
        world.kube.patch(SECRET, world.name, "pmm", {"metadata": {"labels": {"a": "c"}}})
    world.reconcile()
    assert "403" in world.found()["WriteFailed"]
    assert_no_leak(str(refusal.value))


def test_the_gates_denial_comes_through_whole(gated, operator):
    operator.reconcile(gated.create_cluster({"secrets": {"users": "psmdb-db-users"}}))
    denial = gated.cluster().obj["status"]["message"].partition(" is forbidden: ")[2]
    assert "psmdb-db-users" in denial
    assert denial in gated.cli("doctor", "-o", "json").output


def crash(*_, **__):
    raise ValueError(PASSWORD)


def test_a_checks_crash(world, assert_no_leak, monkeypatch):
    world.put_secret("mdb-ssl", tls_data())
    world.create_cluster(OWN_USERS)
    monkeypatch.setattr(pki, "load_certificates", crash)
    world.reconcile()
    assert "ValueError at test_leaks.py" in world.found()["InternalError"]
    assert_no_leak()


def test_a_crash_whose_log_line_cannot_be_written():
    script = """
import sys
from psmdb_reconciler.engine import logs
logs.configure("info")
try:
    raise ValueError(sys.argv[1])
except ValueError as error:
    logs.error("a check crashed", crash=error, not_json=object())
"""
    result = subprocess.run([sys.executable, "-c", script, PASSWORD], capture_output=True, text=True, check=True)
    assert "canary" not in result.stderr


def test_a_commands_crash(world, monkeypatch):
    world.create_cluster()
    monkeypatch.setattr("psmdb_reconciler.cli.doctor.print_text", crash)
    result = world.cli("doctor")
    assert result.exit_code == 2
    assert "ValueError" in result.stderr
    assert "canary" not in result.output


@pytest.mark.parametrize(
    "status",
    [
        {"reason": "no canary"},
        {"message": 'admission webhook "a" denied the request: a.own-writes\' denied request: canary'},
    ],
)
def test_what_an_admission_webhook_answers(status):
    assert "canary" not in str(_error(HTTPResponse(json.dumps(status).encode(), status=403), "PATCH", "/a"))
