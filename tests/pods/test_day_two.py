"""One three-member cluster with backup agents and strict TLS. Each test finds it ready and leaves it so."""

import re

import pytest
from pymongo.errors import ServerSelectionTimeoutError

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, USER_ADMIN
from tests.support.node import s3
from tests.support.node.user import UserNamespace, replica_set
from tests.support.node.writer import writing
from tests.support.samples import INTERNAL, OWN_USERS, users

CLUSTER_ADMIN = SYSTEM_USERS[1]
MEMBERS = [f"mdb-rs0-{index}" for index in range(3)]
SPEC = OWN_USERS | {
    "replsets": [replica_set(size=3)],
    "updateStrategy": "SmartUpdate",
    "tls": {"mode": "requireTLS", "allowInvalidCertificates": False},
    "backup": s3.BACKUPS,
}


@pytest.fixture(scope="module")
def _started(rig, storage):
    db = UserNamespace(rig, "db", gated=("users", "tls"))
    db.put_secret("users", users())
    db.put_secret("s3", storage.secret_data)
    with db.functions_running():
        db.create_cluster(SPEC, {"tls-issuer": "builtin"})
        yield db


@pytest.fixture
def db(_started):
    _started.wait(_started.all_ready)
    return _started


def test_a_rotation_of_all_passwords_restarts_only_the_agents(db):
    # No space: the operator escapes one as "+", and the backup user is then locked out.
    old, new = db.data("users"), users("second@:/%+")
    servers, agents = db.restarts("mongod"), db.restarts("backup-agent")
    db.put_secret("users", new)
    db.wait(lambda: new.items() <= db.data(INTERNAL).items())
    db.wait(lambda: all(db.restarts("backup-agent")[member] > agents[member] for member in MEMBERS))
    for member in MEMBERS:
        db.wait(lambda member=member: db.exec(member, "backup-agent", "pbm", "status").returncode == 0)
    db.wait(db.all_ready)
    assert db.accepted(new) == SYSTEM_USERS
    assert db.accepted(old) == ()
    assert db.restarts("mongod") == servers
    assert db.takes_a_write(new)
    assert db.command("doctor", "mdb", "--login").returncode == 0


def test_a_password_changed_behind_the_operator_is_named_by_doctor_and_cured_by_recover(db):
    logins = db.data("users")
    with db.client(logins, USER_ADMIN) as client:
        client.admin.command("updateUser", "clusterAdmin", pwd="known to nobody")
    db.wait(lambda: not db.cluster().ready)
    rejected = db.doctor("--login")["LoginRejected"]
    named = [user for user in SYSTEM_USERS if re.search(rf"\b({user.default_name}|{user.prefix})", rejected)]
    assert named == [CLUSTER_ADMIN], rejected

    result = db.command("recover", "mdb", "--yes")
    assert result.returncode == 0, result.stdout + result.stderr
    db.wait(db.all_ready)
    assert db.accepted(logins) == SYSTEM_USERS
    assert db.takes_a_write(logins)


def test_a_backup_reaches_the_bucket_and_restores_what_was_deleted(db, storage):
    logins = db.data("users")
    with db.client(logins) as client:
        client.shop.kept.insert_one({"_id": "before the backup"})
    name = db.back_up("first")["pbmName"]
    stored = [entry["Key"] for entry in storage.client.list_objects_v2(Bucket=s3.BUCKET, Prefix=name)["Contents"]]
    assert any("shop.kept" in key for key in stored), stored

    with db.client(logins) as client:
        client.shop.kept.drop()
    db.restore("first", backupName="first")
    db.wait(db.all_ready)
    with db.client(logins) as client:
        assert list(client.shop.kept.find()) == [{"_id": "before the backup"}]
    assert db.command("doctor", "mdb", "--login").returncode == 0


def test_a_ca_rotation_loses_no_write_of_a_client_that_verifies_tls(db):
    logins, old = db.data("users"), db.data("mdb-ssl")
    (old_authority,) = pki.load_certificates(old["ca.crt"])
    with writing(db, logins) as record:
        db.wait(lambda: record.acknowledged)
        db.annotate({"rotate-ca": "first"})
        db.wait(lambda: old_authority not in pki.load_certificates(db.data("mdb-ssl")["ca.crt"]), patience=900)
        before_last_roll = {pod["metadata"]["uid"] for pod in db.pods().values()}
        db.wait(lambda: not before_last_roll & {pod["metadata"]["uid"] for pod in db.pods().values()})
        db.wait(lambda: db.all_ready() and "CaRotationInProgress" not in db.codes())
    print(f"{len(record.acknowledged)} writes were acknowledged")
    assert record.errors == []
    assert [len(pki.load_certificates(ssl["ca.crt"])) for ssl in record.secrets] == [1, 2, 2, 1]
    with db.client(logins) as client:
        assert sorted(client.shop.ledger.distinct("_id")) == record.acknowledged
    for member in MEMBERS:
        direct = {"host": f"{member}.mdb-rs0", "directConnection": True}
        with db.client(logins, **direct) as client:
            assert client.admin.command("ping")["ok"]
        with (
            db.client(logins, ssl=old, timeoutMS=5000, **direct) as client,
            pytest.raises(ServerSelectionTimeoutError, match="CERTIFICATE_VERIFY_FAILED"),
        ):
            client.admin.command("ping")
