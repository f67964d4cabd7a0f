"""Three applications under load, through ten rotations, a failover, a CA's rotation and a kill after each write."""

import time

import pytest

from psmdb_reconciler.psmdb.kinds import POD
from psmdb_reconciler.psmdb.users import SYSTEM_USERS
from psmdb_reconciler.rotation.record import shown_on
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.applications import BINDING, pair_of
from tests.support.node import applications
from tests.support.node.applications import BY_VARIABLE, NEVER_RELOADING, KilledFunctions, outcomes, reloading, restart
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import OWN_USERS, users

ROTATIONS, KILLED_IN, FAILOVER_IN = 10, 2, 4
STRICT = {"tls": {"mode": "requireTLS", "allowInvalidCertificates": False}}
PAIRED = OWN_USERS | pair_of("orders_a", "orders_b")
ASKS = {"applications": "orders=orders_a+orders_b", "application-grace": "1m"}
SHARDING = {"enabled": True, "configsvrReplSet": {"size": 1, "volumeSpec": VOLUME}, "mongos": {"size": 2}}
TOPOLOGIES = {
    "replica-set": {"replsets": [replica_set(size=3)]},
    "sharded": SMALL | {"replsets": [replica_set(size=3)], "sharding": SHARDING},
}


def rotation(db):
    return shown_on(db.cluster()).of("orders")


def said(db, function, code):
    return " ".join(found["message"] for found in db.state(function).get("findings", ()) if found["code"] == code)


def named_alone(db, function, code):
    message = said(db, function, code)
    return [name for name in (BY_VARIABLE, "rereading", NEVER_RELOADING) if name in message] == [NEVER_RELOADING]


def mongosh_writes(db, name):
    """In a pod that has the Secret and nothing else."""
    container = {"name": "shell", "image": "percona/percona-server-mongodb", "volumeMounts": [applications.MOUNT]}
    script = "print('wrote', db.shell.insertOne({}).acknowledged)"
    container |= {
        "env": [applications.URI],
        "command": ["sh", "-c", f'mongosh "$MONGODB_URI" --eval "{script}"; sleep 999'],
    }
    spec = {"containers": [container], "volumes": [applications.VOLUME], "terminationGracePeriodSeconds": 0}
    db.kube.create(POD, db.name, {"metadata": {"name": name}, "spec": spec})
    log = db.rig.node.logs / f"{db.name}_{name}_shell.log"
    output = db.wait(
        lambda: log.exists() and ("wrote" in log.read_text() or "Error" in log.read_text()) and log.read_text()
    )
    db.kube.delete(POD, db.name, name)
    return "wrote true" in output or output


def fail_over(db):
    with db.client(users(), SYSTEM_USERS[1]) as client:
        primary = client.admin.command("hello")["primary"].partition(".")[0]
    db.kube.delete(POD, db.name, primary)


def rotate(db, number):
    before = db.data(BINDING)
    result = db.command("rotate", "mdb", "--application=orders", "--yes", "--timeout=0s")
    assert "requested" in result.stdout, result.stdout + result.stderr
    db.wait(lambda: db.data(BINDING)["username"] != before["username"])
    if number == FAILOVER_IN:
        fail_over(db)
    db.wait(lambda: named_alone(db, "secret-wait", "ConsumerLagging"))
    if number == 1:
        # Longer than the grace period.
        time.sleep(75)
        assert rotation(db).phase == "switched"
        assert f"kubectl rollout restart deployment {NEVER_RELOADING}" in db.command("doctor", "mdb").stdout
    restart(db, NEVER_RELOADING)
    db.wait(lambda: not rotation(db).is_unfinished, patience=600)
    assert rotation(db).phase == "proven", rotation(db)
    return before["password"]


def rotate_ca(db):
    before = db.data(BINDING)
    db.annotate({"rotate-ca": "first"})
    for needed in ("the new CA yet", "a client certificate from the new CA yet"):
        db.wait(lambda: f"have {needed}:" in said(db, "tls", "CaRotationInProgress"), patience=900)  # noqa: B023
        db.wait(lambda: named_alone(db, "tls", "CaRotationInProgress"))
        held = db.data("mdb-ssl")
        time.sleep(20)
        assert db.data("mdb-ssl") == held
        restart(db, NEVER_RELOADING)
    db.wait(lambda: before["ca.crt"] not in db.data(BINDING)["ca.crt"] and db.all_ready(), patience=900)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_no_request_fails_to_log_in_or_to_verify_a_certificate(new_namespace, topology):
    db = new_namespace("users", "tls")
    db.put_secret("users", users())
    with KilledFunctions(db) as functions:
        db.create_cluster(PAIRED | STRICT | TOPOLOGIES[topology], ASKS | {"tls-issuer": "builtin"})
        db.wait(lambda: db.all_ready() and db.data(BINDING), patience=900)
        applications.deploy(db)
        assert mongosh_writes(db, "first-shell") is True
        passwords = set()
        with reloading(db, BY_VARIABLE):
            for number in range(1, ROTATIONS + 1):
                functions.kills = number == KILLED_IN
                passwords.add(rotate(db, number))
                print(f"{time.strftime('%X')} rotation {number} is proven, after {functions.killed} kills", flush=True)
            functions.kills = True
            rotate_ca(db)
            functions.kills = False
            assert mongosh_writes(db, "last-shell") is True
            db.wait(lambda: not {"ConsumerStale", "CaChanged"} & db.doctor("--login").keys())
    requests = outcomes(db)
    print(f"{functions.killed} kills; requests: { {word: len(lines) for word, lines in requests.items()} }")
    print(requests["other"])
    assert len(passwords) == ROTATIONS
    assert (requests["login"], requests["certificate"]) == ([], [])
    with db.client(users(), host="mdb-mongos" if topology == "sharded" else "mdb-rs0") as client:
        assert set(requests["ok"]) <= set(client.shop.ledger.distinct("_id"))
