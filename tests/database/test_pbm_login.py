"""What a real mongod makes of the backup agent's certificate."""

import pytest
from pymongo import MongoClient
from pymongo.errors import OperationFailure

from tests.support.replica_set import LocalReplicaSet, tls_flags
from tests.support.samples import BACKUPS, users


def test_it_opens_a_connection_for_the_backup_user_and_is_no_members(world, tmp_path):
    world.create_cluster(BACKUPS | {"crVersion": "1.24.0"}, {"tls-issuer": "builtin"})
    world.reconcile()
    ssl = world.data("mdb-ssl")
    tls_flags(tmp_path, ssl | world.data("mdb-pbm"))
    options = {"tls": True, "tlsCAFile": f"{tmp_path}/ca.pem", "tlsCertificateKeyFile": f"{tmp_path}/tls.pem"}
    with LocalReplicaSet(tmp_path, "rs0", 1, ssl) as replica_set:
        replica_set.set_users(users())
        with MongoClient(replica_set.hosts, username="backup", password="first-backup", **options) as client:
            assert client.admin.command("replSetGetStatus")["ok"]
        with (
            MongoClient(replica_set.hosts, authMechanism="MONGODB-X509", **options) as client,
            pytest.raises(OperationFailure, match='Could not find user "CN=mdb-pbm,O=PBM"'),
        ):
            client.admin.command("replSetGetStatus")
