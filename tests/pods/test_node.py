"""What the other modules take on trust from the node stand-in."""

import pytest

from psmdb_reconciler.sandbox.control_plane import ACCOUNT
from tests.support.node.node import POD

CONTAINER = {
    "name": "shell",
    "image": "percona-server-mongodb",
    "command": ["sh", "-c", "trap exit TERM; touch /tmp/alive; while sleep 0.2; do :; done"],
    "env": [
        {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "words", "key": "word"}}},
        {"name": "PHRASE", "value": "$(WORD) $$(WORD)"},
    ],
    "volumeMounts": [{"name": "words", "mountPath": "/words"}],
    "livenessProbe": {"exec": {"command": ["test", "-e", "/tmp/alive"]}, "periodSeconds": 1},
}


@pytest.fixture
def db(new_namespace):
    db = new_namespace()
    db.wait(lambda: db.kube.get(ACCOUNT, db.name, "default"))
    db.put_secret("words", {"word": b"first"})
    spec = {"containers": [CONTAINER], "volumes": [{"name": "words", "secret": {"secretName": "words"}}]}
    db.kube.create(POD, db.name, {"metadata": {"name": "pod"}, "spec": spec})
    db.wait(lambda: run(db, "test", "-e", "/tmp/alive").returncode == 0)
    return db


def run(db, *command, **options):
    return db.exec("pod", "shell", *command, **options)


def test_a_changed_secret_reaches_the_volume_and_after_a_failed_liveness_probe_the_variables(db):
    db.put_secret("words", {"word": b"second"})
    db.wait(lambda: run(db, "cat", "/words/word").stdout == "second")
    assert run(db, "printenv", "PHRASE").stdout == "first $(WORD)\n"
    run(db, "rm", "/tmp/alive")
    db.wait(lambda: db.restarts("shell") == {"pod": 1})
    assert run(db, "printenv", "PHRASE").stdout == "second $(WORD)\n"


def test_exec_carries_input_both_outputs_and_the_exit_code(db):
    result = run(db, "sh", "-c", "cat; id -u >&2; exit 3", stdin="given")
    assert result.stdout == "given"
    assert result.stderr.split()[0] == "1001"
    assert result.returncode == 3


def test_a_pod_has_one_route_and_no_gateway(db):
    _, *routes = run(db, "cat", "/proc/net/route").stdout.splitlines()
    assert [(route.split()[0], int(route.split()[2], 16)) for route in routes] == [("eth0", 0)]
