"""A change of issuer on real pods, and a cert-manager Issuer to change to."""

from datetime import UTC, datetime

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.issuer_stages import STAGE_KEY
from psmdb_reconciler.certificates.our_ca import entries
from psmdb_reconciler.psmdb.kinds import CONFIG_MAP, ISSUER, STATEFUL_SET
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, has_rolled, pod_annotation, ssl_hash


def new_issuer(db, name):
    authority = pki.new_authority(name, datetime.now(UTC))
    db.put_secret(f"{name}-ca", entries("tls", authority))
    db.kube.create(ISSUER, db.name, {"metadata": {"name": name}, "spec": {"ca": {"secretName": f"{name}-ca"}}})
    return authority.certificate


def change_issuer(db, issuer):
    """Returns the one CA that the pods then trust."""
    old = db.data("mdb-ssl")["ca.crt"]
    db.annotate({"tls-issuer": issuer, "change-issuer": "true", "publish-ca": "true"})

    def is_done():
        ssl, pods = db.secret("mdb-ssl"), db.kube.get(STATEFUL_SET, db.name, "mdb-rs0")
        assert not db.cluster().paused
        rolled = has_rolled(pods, [ssl_hash(ssl.data)]) and not pod_annotation(pods, SSL_INTERNAL_HASH)
        return ssl.data["ca.crt"] != old and STAGE_KEY not in ssl.annotations and rolled and db.all_ready()

    db.wait(is_done, patience=900)
    (authority,) = pki.load_certificates(db.data("mdb-ssl")["ca.crt"])
    assert db.kube.get(CONFIG_MAP, db.name, "mdb-ca-bundle")["data"] == {"ca.crt": pki.to_pem([authority]).decode()}
    assert db.secret("mdb-ssl-internal") is None
    return authority


def assert_no_write_was_lost(db, logins, record):
    print(f"{len(record.acknowledged)} writes were acknowledged")
    assert record.errors == []
    with db.client(logins) as client:
        assert sorted(client.shop.ledger.distinct("_id")) == record.acknowledged
