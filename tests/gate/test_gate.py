from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from psmdb_reconciler.gate.policy import Gate
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, SECRET
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR
from psmdb_reconciler.psmdb.secret import encode
from tests.support.samples import INTERNAL, OWN_USERS, users
from tests.support.world import cli

OPERATORS = {MANAGED_BY: OPERATOR, INSTANCE: "mdb"}
TLS = {"tls.crt": b"c", "tls.key": b"k"}


def secret(name, data, labels=OPERATORS, **fields):
    return {"metadata": {"name": name, "labels": labels}, "data": encode(data), **fields}


def owned(name):
    obj = secret(name, TLS, type="kubernetes.io/tls")
    owner = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "name": "mdb", "uid": "1", "controller": True}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [owner]}}


def test_none_of_200_racing_creates_gets_through(gated, operator):
    def race(index):
        name = f"users-{index}"
        gated.create_cluster({"secrets": {"users": name}}, name=f"mdb-{index}")
        with pytest.raises(Failure, match=f"waiting for Secret {name} "):
            operator.kube.create(SECRET, gated.name, secret(name, users()))

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(race, range(200)))) == 200
    assert gated.secrets() == {}
    gated.kube.request("DELETE", gated.kube.path(CLUSTER, gated.name))


@pytest.mark.parametrize(
    ("obj", "part"),
    [
        (secret("users", users()), "users"),
        (secret("internal-other-users", users()), "users"),
        (secret(INTERNAL, {}), "users"),
        (secret(INTERNAL, users(MONGODB_BACKUP_PASSWORD=b"")), "users"),
        (secret("mdb-ssl", TLS, type="kubernetes.io/tls"), "tls"),
        (secret("mdb-ca-cert", {"ca.crt": b"c", "ca.key": b"k"}), None),
        (owned("mdb-pbm"), None),
        (owned("other-pbm"), "tls"),
        (secret("mdb-key", {"encryption-key": b"k"}), "keys"),
        (secret(INTERNAL, users()), None),
        (secret(INTERNAL, users(), labels={}), None),
        (secret("mdb-ssl-old", TLS | {"ca.crt": b"c"}), None),
        (secret("mdb-ssl", TLS, labels={}, type="kubernetes.io/tls"), None),
        (secret("mdb-mongodb-keyfile", {"mongodb-key": b"k"}), None),
        (secret("mdb-custom-user-secret", {"encryption-key": b"a user of that name"}), None),
        (secret("mdb-databaseadmin-conn-str", {"databaseAdmin_rs0_connectionString": b"s"}), None),
    ],
)
def test_each_label_holds_its_own_part_and_nothing_else(new_world, operator, obj, part):
    parts = {"users", "tls", "keys"}
    assert not operator.is_refused(new_world(*parts - {part}).name, obj)
    assert part is None or operator.is_refused(new_world(part, "users").name, obj)


def test_other_writers_are_untouched(gated):
    gated.put_secret("users", {"MONGODB_BACKUP_USER": b"backup"})
    gated.put_secret("users", users())
    gated.put_secret("mdb-ssl", TLS, {"type": "kubernetes.io/tls"}, labels=OPERATORS)
    assert gated.secrets() == {"users": users(), "mdb-ssl": TLS}


def test_the_operator_may_change_a_core_key_but_not_add_one(gated, operator):
    gated.put_secret("users", {"MONGODB_BACKUP_USER": b"backup"})
    operator.kube.patch(SECRET, gated.name, "users", {"data": encode({"MONGODB_BACKUP_USER": b"other"})})
    with pytest.raises(Failure, match="waiting for Secret users"):
        operator.kube.patch(SECRET, gated.name, "users", {"data": encode(users())})


def test_a_certificate_is_held_but_its_dry_run_passes(gated, operator):
    certificate = {"metadata": {"name": "ca"}, "spec": {"secretName": "ca", "issuerRef": {"name": "issuer"}}}
    assert not operator.is_refused(gated.name, certificate, CERTIFICATE)
    with pytest.raises(Failure, match="holding TLS Secret ca"):
        operator.kube.create(CERTIFICATE, gated.name, certificate)


def test_the_backup_agents_certificate_is_not_held(gated, operator):
    spec = {"secretName": "any", "issuerRef": {"name": "issuer"}, "subject": {"organizations": ["PBM"]}}
    assert operator.kube.create(CERTIFICATE, gated.name, {"metadata": {"name": "any"}, "spec": spec})


def test_the_refusal_is_the_same_each_time(gated, operator):
    cluster = gated.create_cluster(OWN_USERS)
    operator.reconcile(cluster)
    first = gated.cluster().obj
    operator.reconcile(cluster)
    assert gated.cluster().obj == first
    assert "Supply it, or annotate" in first["status"]["message"]


def test_the_command_prints_the_policy_with_its_flags():
    result = cli("gate", "--namespace", "db-*", "--wait-for", "users,tls", "--except", "db-1/users")
    policy, binding = yaml.safe_load_all(result.stdout)
    assert Gate.from_policy(policy) == Gate(namespaces=("db-*",), wait_for=("users", "tls"), exempt=("db-1/users",))
    assert binding["spec"]["validationActions"] == ["Deny"]
    assert "paramKind" not in policy["spec"]


@pytest.mark.parametrize(
    "flags",
    [("--namespace", "a')||true"), ("--except", "users"), ("--operator-service-account", "x"), ("--wait-for", "tls")],
)
def test_text_that_is_no_name_never_reaches_the_policy(flags):
    result = cli("gate", *flags)
    assert result.exit_code == 2
    assert result.stdout == ""
