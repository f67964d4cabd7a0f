"""The late Secret and its kin, against the real operator."""

import re

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, text
from psmdb_reconciler.psmdb.users import CORE_KEYS, internal_data
from psmdb_reconciler.psmdb.versions import Versions, parse_version
from tests.support.real_operator import containers
from tests.support.samples import INTERNAL, OWN_USERS, tls_data, users
from tests.support.waiting import eventually

PARTIAL = {key: value for key, value in users().items() if "BACKUP" not in key}
PVC_FINALIZER = ["percona.com/delete-psmdb-pvc"]


def refusal(world, words="psmdb-reconciler is"):
    return eventually(lambda: words in (message := text(world.cluster().obj, "status", "message")) and message)


def test_without_the_gate_a_late_secret_loses_to_random_passwords(world):
    world.create_cluster(OWN_USERS)
    eventually(lambda: containers(world))
    generated = world.secret("users")
    assert generated.made_by_operator is True
    assert generated.data_managers == [OPERATOR]
    assert generated.data.keys() == set(CORE_KEYS)
    world.put_secret("users", users())
    assert world.data(INTERNAL)["MONGODB_USER_ADMIN_PASSWORD"] == generated.data["MONGODB_USER_ADMIN_PASSWORD"]
    assert "RotationStalled" in world.doctor()


def test_with_the_gate_the_database_gets_the_late_secrets_passwords(new_world, install):
    world = new_world("users")
    install(world)
    world.create_cluster(OWN_USERS)
    assert "is waiting for Secret users" in refusal(world)
    eventually(lambda: world.status("secret-wait") == "Waiting")
    assert world.secrets() == {}
    world.put_secret("users", users())
    eventually(lambda: containers(world))
    assert users().items() <= world.data(INTERNAL).items()
    eventually(lambda: all(world.status(name) == "Ready" for name in ("secret-wait", "internal-sync", "tls")))
    assert world.found() == {}


def test_without_the_gate_a_partial_secret_is_filled(world):
    world.put_secret("users", PARTIAL)
    world.create_cluster(OWN_USERS)
    eventually(lambda: containers(world))
    assert world.data("users").keys() == set(CORE_KEYS)


@pytest.mark.parametrize(
    "partial", [PARTIAL, {}, users(MONGODB_BACKUP_PASSWORD=b"")], ids=["8 keys", "no data", "empty"]
)
def test_with_the_gate_a_partial_secret_is_left_alone(new_world, install, partial):
    world = new_world("users")
    world.put_secret("users", partial)
    install(world)
    world.create_cluster(OWN_USERS)
    eventually(lambda: {"SecretKeyMissing", "SecretValueInvalid"} & world.found().keys())
    eventually(lambda: world.cluster().state)
    assert world.secrets() == {"users": partial}
    world.put_secret("users", users())
    eventually(lambda: containers(world))
    assert users().items() <= world.data(INTERNAL).items()


def tear_down(world):
    world.put_secret("users", users(), labels={MANAGED_BY: "Helm"})
    world.create_cluster(OWN_USERS, finalizers=PVC_FINALIZER)
    eventually(lambda: containers(world))
    assert "SecretDeletedWithCluster" in world.doctor()
    world.delete(CLUSTER, "mdb")
    eventually(lambda: world.kube.get(CLUSTER, world.name, "mdb") is None)
    # The operator has one worker, so its pass over this cluster ends before that over the next begins.
    world.put_secret("next-users", users())
    world.create_cluster({"secrets": {"users": "next-users"}}, name="next")
    eventually(lambda: world.secret("internal-next-users"))


def test_without_the_gate_teardown_leaves_a_secret_that_has_lost_helms_labels(world):
    tear_down(world)
    assert world.secret("users").labels[MANAGED_BY] == OPERATOR


def test_a_gated_teardown_finishes_and_recreates_nothing(new_world):
    world = new_world("users")
    tear_down(world)
    assert not {"users", INTERNAL} & world.secrets().keys()


def test_every_part_of_the_gate_holds_and_is_released(gated, install):
    gated.put_secret("users", users())
    install(gated)
    gated.create_cluster(OWN_USERS)
    refusal(gated, "holding TLS Secret")
    gated.annotate({"tls-issuer": "builtin"})
    refusal(gated, "with the encryption key")
    gated.annotate({"generate": "keys"})
    eventually(lambda: containers(gated))
    assert gated.secret("mdb-ssl").made_by_us
    assert gated.secret("mdb-ssl-internal") is None


def test_a_supplied_certificate_that_vanishes_is_not_replaced(new_world):
    world = new_world("users", "tls")
    world.put_secret("users", users())
    world.put_secret("mdb-ssl", tls_data())
    world.create_cluster(OWN_USERS)
    eventually(lambda: containers(world))
    world.delete(SECRET, "mdb-ssl")
    refusal(world, "holding TLS Secret")
    assert world.secret("mdb-ssl") is None


def test_the_gate_lets_through_the_copy_of_a_users_ssl_internal(new_world):
    world = new_world("users", "tls")
    world.put_secret("users", users())
    world.put_secret("mdb-ssl-internal", supplied := tls_data(), {"type": "kubernetes.io/tls"})
    world.create_cluster(OWN_USERS)
    eventually(lambda: containers(world))
    assert world.data("mdb-ssl") == supplied


def test_our_escaping_is_the_operators(world):
    data = users(EVERY_BYTE=bytes(range(256)), MONGODB_BACKUP_PASSWORD="p w@:/%+&ä€".encode())
    world.put_secret("users", data)
    world.create_cluster(OWN_USERS)
    assert eventually(lambda: world.data(INTERNAL)) == internal_data(data, Versions(parse_version(world.version)))


def test_an_unmanaged_site_with_what_the_operator_made_is_blocked(world):
    world.put_secret("users", users())
    world.create_cluster(
        OWN_USERS | {"unmanaged": True, "updateStrategy": "RollingUpdate", "tls": {"mode": "allowTLS"}}
    )
    eventually(lambda: containers(world))
    world.reconcile()
    named = set(re.findall(r"in Secret (\S+) was made here", world.found()["NotFromMainSite"]))
    assert named == {"mdb-ssl", "mdb-ssl-internal", "mdb-mongodb-keyfile"}
