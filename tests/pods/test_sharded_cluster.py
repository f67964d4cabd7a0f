"""Two shards, a config server and mongos, on our certificate."""

from psmdb_reconciler.psmdb.users import SYSTEM_USERS, USER_ADMIN
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import OWN_USERS, users

CLUSTER_ADMIN = SYSTEM_USERS[1]
SHARDED = {
    "replsets": [replica_set("rs0"), replica_set("rs1")],
    "sharding": {"enabled": True, "configsvrReplSet": {"size": 1, "volumeSpec": VOLUME}, "mongos": {"size": 1}},
    "tls": {"mode": "requireTLS", "allowInvalidCertificates": False},
}


def test_it_takes_a_write_and_a_password_changed_on_one_shard_is_found_and_cured(new_namespace):
    db = new_namespace("users", "tls")
    db.put_secret("users", users())
    with db.functions_running():
        db.create_cluster(SMALL | OWN_USERS | SHARDED, {"tls-issuer": "builtin"})
        db.wait(db.all_ready, patience=600)
        with db.client(users(), CLUSTER_ADMIN, "mdb-mongos") as client:
            # Operator 1.19 can say ready before it has added the shards.
            db.wait(lambda: {shard["_id"] for shard in client.admin.command("listShards")["shards"]} == {"rs0", "rs1"})
        assert db.takes_a_write(users(), "mdb-mongos")
        assert db.command("doctor", "mdb", "--login").returncode == 0

        with db.client(users(), USER_ADMIN, "mdb-rs1") as client:
            client.admin.command("updateUser", "clusterAdmin", pwd="known to nobody")
        db.wait(lambda: not db.cluster().ready)
        rejected = db.doctor("--login")["LoginRejected"]
        assert [name for name in ("cfg", "rs0", "rs1") if name in rejected] == ["rs1"], rejected
        result = db.command("recover", "mdb", "--yes")
        assert result.returncode == 0, result.stdout + result.stderr
        db.wait(db.all_ready)
    assert db.takes_a_write(users(), "mdb-mongos")
