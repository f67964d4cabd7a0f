"""ssl and ssl-internal from unrelated CAs, with invalid certificates allowed, as they are by default."""

from psmdb_reconciler.psmdb.versions import parse_version
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import OWN_USERS, tls_data, users


def test_the_operator_is_refused_until_ssl_internal_trusts_its_certificate(new_namespace):
    db = new_namespace()
    names = ["localhost", db.host("mdb-rs0"), db.host("*.mdb-rs0")]
    ssl, member = tls_data(names), tls_data(names)
    for name, data in (("users", users()), ("mdb-ssl", ssl), ("mdb-ssl-internal", member)):
        db.put_secret(name, data)
    db.create_cluster(SMALL | OWN_USERS | {"replsets": [replica_set()], "updateStrategy": "RollingUpdate"})
    assert "mongod refuses the operator" in db.doctor()["CertificateInvalid"]

    def refusals():
        logs = db.rig.node.logs.glob(f"{db.name}*mongod*")
        return sum(log.read_text().lower().count("no ssl certificate provided by peer") for log in logs)

    db.wait(lambda: refusals() > 3 and db.cluster().state == "error")

    db.put_secret("mdb-ssl-internal", {"ca.crt": member["ca.crt"] + ssl["ca.crt"]})
    assert "CertificateInvalid" not in db.doctor()
    if parse_version(db.rig.release.version) < (1, 23):
        # The operator made userAdmin from inside the pod, and cannot begin again with the other users.
        db.wait(lambda: "createUser requires authentication" in db.message())
        db.wait(lambda: db.command("recover", "mdb", "--yes").returncode == 0)
    db.wait(lambda: db.cluster().ready)
    assert db.takes_a_write(users())
