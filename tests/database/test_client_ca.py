"""A client's x509 login on a real mongod, before and after a change of issuer."""

from datetime import UTC, datetime, timedelta

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from psmdb_reconciler.certificates import pki
from tests.support.issuers import ask, settle, start_from
from tests.support.replica_set import LocalReplicaSet, tls_flags

CLIENTS = pki.new_authority("clients", datetime.now(UTC))
APPLICATION = pki.new_client(CLIENTS, "application", datetime.now(UTC), timedelta(days=1))


def logs_in(world, directory):
    """mongod gets both Secrets as the operator's entrypoint gives them."""
    ssl, internal, flags = world.data("mdb-ssl"), world.data("mdb-ssl-internal"), []
    if internal:
        tls_flags(mount := directory / "internal", internal)
        flags = [f"--tlsClusterFile={mount}/tls.pem", f"--tlsClusterCAFile={mount}/ca.pem"]
    tls_flags(
        home := directory / "application",
        ssl | {"tls.crt": APPLICATION.certificate_pem, "tls.key": APPLICATION.key_pem},
    )
    files = {"tlsCAFile": f"{home}/ca.pem", "tlsCertificateKeyFile": f"{home}/tls.pem"}
    with LocalReplicaSet(directory, "rs0", 1, ssl, flags) as rs0:
        with rs0.as_member() as member:
            member["$external"].command("createUser", APPLICATION.certificate.subject.rfc4514_string(), roles=[])
        try:
            with MongoClient(rs0.hosts, authMechanism="MONGODB-X509", tls=True, timeoutMS=10000, **files) as client:
                return bool(client.admin.command("connectionStatus")["authInfo"]["authenticatedUsers"])
        except PyMongoError:
            return False


def test_a_client_whose_ca_is_only_in_ssl_internal_logs_in_after_a_change_of_issuer(world, operator, tmp_path):
    start_from(world, operator, "the user's")
    ssl = world.data("mdb-ssl")
    world.put_secret("mdb-ssl-internal", ssl | {"ca.crt": ssl["ca.crt"] + CLIENTS.certificate_pem})
    assert logs_in(world, tmp_path / "before")
    ask(world, "builtin")
    settle(world, rounds=4)
    assert world.secret("mdb-ssl-internal") is None
    assert logs_in(world, tmp_path / "after")
