"""Real replica sets, and the CRs that point at them."""

from pymongo.errors import OperationFailure

from psmdb_reconciler.psmdb.users import SYSTEM_USERS, internal_data
from psmdb_reconciler.psmdb.versions import Versions
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.samples import INTERNAL, KEY, KEY_SECRET, OWN_USERS, users

AWKWARD = "p w@:/%+&ä€ж"

ANY_SIZE = {"unsafeFlags": {"replsetSize": True}}


def replica_set_spec(replica_set):
    overrides = {f"mdb-{replica_set.name}-{index}": {"host": host} for index, host in enumerate(replica_set.hosts)}
    return {"name": replica_set.name, "size": len(overrides), "volumeSpec": VOLUME, "replsetOverrides": overrides}


def working(replica_set, data):
    """The users whose login in `data` works, by the driver alone."""
    accepted, primary = [], replica_set.primary()
    for user in SYSTEM_USERS:
        if login := user.login(data):
            try:
                with replica_set.client(
                    primary, username=login.username.decode(), password=login.password.decode()
                ) as c:
                    c.admin.command("ping")
                accepted.append(user)
            except OperationFailure as error:
                assert error.code == 18  # noqa: PT017
    return accepted


def all_work(replica_set, data):
    return len(working(replica_set, data)) == len(SYSTEM_USERS)


def attach(world, spec, ssl, users, internal, state="error"):
    """A cluster with data, whose Secrets hold these values whatever MongoDB does."""
    world.put_secret("users", users)
    world.put_secret(INTERNAL, internal_data(internal, Versions((1, 19, 1))))
    world.put_secret("mdb-ssl", ssl)
    world.put_secret(KEY_SECRET, KEY)
    world.add_volume_claim()
    world.create_cluster(OWN_USERS | ANY_SIZE | spec)
    world.set_state(state)
    return world


def awkward_users(tag):
    return users(tag + AWKWARD)
