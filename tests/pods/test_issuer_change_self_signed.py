"""From the two certificates that the operator signs itself where there is no cert-manager, to ours."""

from tests.support.node.issuers import assert_no_write_was_lost, change_issuer
from tests.support.node.user import replica_set
from tests.support.node.writer import writing
from tests.support.samples import OWN_USERS, users


def test_the_change_needs_no_pause_and_loses_no_write(new_namespace):
    db = new_namespace()
    db.put_secret("users", users())
    with db.functions_running():
        db.create_cluster(OWN_USERS | {"replsets": [replica_set(size=3)], "updateStrategy": "SmartUpdate"})
        db.wait(db.all_ready)
        assert db.cluster().controls(db.secret("mdb-ssl-internal").raw)
        with writing(db, users()) as record:
            db.wait(lambda: record.acknowledged)
            change_issuer(db, "builtin")
        assert_no_write_was_lost(db, users(), record)
        assert db.secret("mdb-ssl").made_by_us
