"""The real cert-manager, run with --enable-certificate-owner-ref."""

from psmdb_reconciler.psmdb.versions import Feature, Versions, parse_version
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import OWN_USERS, users

CERT_MANAGER_FLAGS = ["--enable-certificate-owner-ref"]


def test_the_conflict_is_cured_where_it_occurs_and_nothing_is_issued_elsewhere(rig, new_namespace):
    has_conflict = not Versions(parse_version(rig.release.version)).has(Feature.CERT_OWNER_FIX)
    db = new_namespace()
    db.put_secret("users", users())
    with db.functions_running():
        db.create_cluster(SMALL | OWN_USERS | {"replsets": [replica_set()]})
        if has_conflict:
            db.wait(lambda: "is already owned by another Certificate controller" in db.message())
            db.wait(lambda: "CertManagerOwnerConflict" in db.codes())
            assert db.pods() == {}
        db.annotate({"mode": "auto"})
        db.wait(db.all_ready)
    assert db.secret("mdb-ssl").made_by_us == has_conflict
    assert db.takes_a_write(users())
