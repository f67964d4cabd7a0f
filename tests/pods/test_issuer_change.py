"""From the certificates that the operator has cert-manager issue, to ours, and on to an Issuer of the user's."""

from psmdb_reconciler.certificates import pki
from tests.support.node.issuers import assert_no_write_was_lost, change_issuer, new_issuer
from tests.support.node.user import replica_set
from tests.support.node.writer import writing
from tests.support.samples import OWN_USERS, users

CERT_MANAGER_FLAGS = []
SPEC = OWN_USERS | {
    "replsets": [replica_set(size=3)],
    "updateStrategy": "SmartUpdate",
    "tls": {"mode": "requireTLS", "allowInvalidCertificates": False},
}


def test_two_changes_need_no_pause_and_lose_no_write(new_namespace):
    db = new_namespace()
    db.put_secret("users", users())
    theirs = new_issuer(db, "team")
    with db.functions_running():
        db.create_cluster(SPEC)
        db.wait(db.all_ready)
        assert db.secret("mdb-ssl").annotations["cert-manager.io/issuer-name"] == "mdb-psmdb-issuer"
        with writing(db, users()) as record:
            db.wait(lambda: record.acknowledged)
            assert change_issuer(db, "builtin") == pki.load_certificates(db.data("mdb-reconciler-ca")["ca.crt"])[0]
            assert change_issuer(db, "Issuer/team") == theirs
        assert_no_write_was_lost(db, users(), record)
        trusted = [len(pki.load_certificates(ssl["ca.crt"])) for ssl in record.secrets]
        # cert-manager may issue once more as it takes the Secret over, within the same roll.
        assert trusted in ([1, 2, 2, 1, 2, 2, 1], [1, 2, 2, 1, 2, 2, 1, 1])

        # cert-manager now looks after the Secret.
        db.annotate({"tls-extra-names": "db.example.test"})
        db.wait(lambda: "db.example.test" in pki.names_of(pki.load_certificates(db.data("mdb-ssl")["tls.crt"])[0]))
