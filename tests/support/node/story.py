"""A cluster with a custom user, backups and perhaps an oplog, and what happens to it in the tests of restores."""

import time
from datetime import UTC, datetime

from psmdb_reconciler.psmdb.kinds import EVENT
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, SystemUser
from tests.support.node import s3
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import INTERNAL, OWN_USERS, users

SHOP = SystemUser("SHOP", "shop", ())
EVERYONE = (*SYSTEM_USERS, SHOP)
SHOP_SPEC = {
    "name": "shop",
    "db": "admin",
    "passwordSecretRef": {"name": "shop", "key": "password"},
    "roles": [{"name": "readWrite", "db": "shop"}],
}
SPEC = SMALL | OWN_USERS | {"replsets": [replica_set()], "backup": s3.BACKUPS, "users": [SHOP_SPEC]}
WITH_OPLOG = {"backup": s3.BACKUPS | {"pitr": {"enabled": True, "oplogSpanMin": 0.2}}}


def logins_of(db):
    return db.data("users") | {"SHOP_USER": b"shop", "SHOP_PASSWORD": db.data("shop")["password"]}


def works(db):
    db.wait(lambda: db.cluster().ready and db.accepted(logins_of(db), EVERYONE) == EVERYONE)


def start(db, storage, tag, spec):
    for name, data in (("users", users(tag)), ("shop", {"password": tag.encode()}), ("s3", storage.secret_data)):
        db.put_secret(name, data)
    db.create_cluster(spec)
    db.wait(lambda: db.cluster().ready)
    works(db)


def succeeds(db, *arguments):
    result = db.command(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    print(result.stdout)
    return " ".join(result.stdout.split())


def rotate(db, tag):
    before = db.restarts("backup-agent")["mdb-rs0-0"]
    db.put_secret("users", users(tag))
    db.put_secret("shop", {"password": tag.encode()})
    db.wait(lambda: users(tag).items() <= db.data(INTERNAL).items())
    db.wait(lambda: db.restarts("backup-agent")["mdb-rs0-0"] > before)
    works(db)


def reasons(db):
    return [event["reason"] for event in db.kube.each(EVENT, db.name)]


def write(db, name):
    """As the custom user. Returns a whole second that is after it, and has passed."""
    with db.client(logins_of(db), SHOP) as client:
        client.shop.writes.insert_one({"_id": name})
    time.sleep(2)
    moment = datetime.now(UTC).replace(microsecond=0)
    time.sleep(1)
    return moment


def writes(db):
    with db.client(logins_of(db), SHOP) as client:
        return sorted(client.shop.writes.distinct("_id"))


def await_oplog(db, storage, moment, prefix=""):
    def has_reached():
        ends = (path.rpartition("/")[2].split(".")[1] for path in storage.paths(f"{prefix}pbmPitr/"))
        return any(end[:14] > f"{moment:%Y%m%d%H%M%S}" for end in ends)

    db.wait(has_reached)
