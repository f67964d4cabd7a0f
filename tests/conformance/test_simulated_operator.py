"""The simulation's operator and the real one get the same writes, and must come to the same result."""

import pytest
from cryptography import x509
from pymongo.errors import OperationFailure

from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET, STATEFUL_SET
from psmdb_reconciler.sandbox.tenant import VOLUME, cluster_spec
from tests.simulation.world.api import CLUSTERS, Write, decoded, dig, labels_of, name_of
from tests.simulation.world.gitops import secret_manifest
from tests.simulation.world.names import (
    BACKUP,
    CLUSTER_MONITOR,
    DATABASE_ADMIN,
    INTERNAL,
    KEY,
    PMM_TOKEN,
    SSL,
    SSL_INTERNAL,
    SYSTEM_USERS,
    USERS,
    login_in,
)
from tests.simulation.world.workloads import COMPONENT, SIDECAR_VARIABLES
from tests.simulation.world.world import World as Model
from tests.support.mongodb import replica_set_spec
from tests.support.real_operator import report_pods_ready
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import tls_data
from tests.support.waiting import eventually

EXTRA = {"enabled": True, "size": 1, "volumeSpec": VOLUME}
EVERY_CONTAINER = {
    "unsafeFlags": {"replsetSize": True},
    "replsets": [{"name": "rs0", "size": 2, "volumeSpec": VOLUME, "hidden": EXTRA, "nonvoting": EXTRA}],
    "backup": {"enabled": True, "image": "pbm"},
    "pmm": {"enabled": True, "image": "percona/pmm-client:3.4.0", "serverHost": "127.0.0.1:1"},
    "logcollector": {"enabled": True, "image": "fluentbit"},
}


class Twins:
    """One namespace with the real operator, and its model."""

    def __init__(self, world):
        version = tuple(map(int, world.version.split(".")))
        if version[:2] not in ((1, 21), (1, 22)):
            pytest.skip("the model is of 1.21 and 1.22")
        self.real, self.model = world, Model(version)
        self.site = self.model.add_site(world.name, {})

    def put(self, name, data):
        self.real.put_secret(name, data)
        verb = "patch" if self.site.data(name) else "create"
        self.model.api.write(Write(verb, "secrets", self.real.name, name, secret_manifest(name, data), "kubectl"))

    def delete(self, name):
        self.real.delete(SECRET, name)
        self.model.api.delete("secrets", self.real.name, name, "kubectl")

    def create_cluster(self, spec):
        spec = {"secrets": {"users": USERS}, **spec}
        self.real.create_cluster(spec)
        cluster = {"metadata": {"name": "mdb"}, "spec": cluster_spec(spec)}
        self.model.api.create(CLUSTERS, self.real.name, cluster, "kubectl")

    def assert_alike(self, in_model, in_reality):
        """Once the model has come to rest, the real operator must get there too."""
        for _ in range(6):
            self.model.round()
        expected, seen = in_model(), []

        def is_alike():
            report_pods_ready(self.real)
            seen[:] = [in_reality()]
            return seen[0] == expected

        try:
            eventually(is_alike, patience=180)
        finally:
            assert seen[0] == expected

    def assert_objects_alike(self, kind, describe):
        self.assert_alike(
            lambda: {name_of(obj): describe(obj) for obj in self.site.list(kind.plural)},
            lambda: {name_of(obj): describe(obj) for obj in self.real.kube.each(kind, self.real.name)},
        )


@pytest.fixture
def twins(world):
    return Twins(world)


def describe_secret(secret):
    data, owners = decoded(secret), dig(secret, "metadata", "ownerReferences") or ()
    described = {"keys": sorted(data), "type": secret["type"], "owners": [owner["kind"] for owner in owners]}
    if "tls.crt" in data:
        leaf = x509.load_pem_x509_certificate(data["tls.crt"])
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        described |= {"subject": leaf.subject, "issuer": leaf.issuer, "names": [name.value for name in names]}
    return described | {"labels": labels_of(secret)}


def describe_stateful_set(stateful_set):
    template = stateful_set["spec"]["template"]
    containers = {
        container["name"]: {dig(entry, "valueFrom", "secretKeyRef", "key") for entry in container["env"]} - {None}
        for container in template["spec"]["containers"]
        if container["name"] in SIDECAR_VARIABLES
    }
    return {
        "mongod": template["spec"]["containers"][0]["name"],
        "component": labels_of(template)[COMPONENT],
        "sidecars' keys": containers,
        "hashes": {key: value for key, value in template["metadata"]["annotations"].items() if "ssl" in key},
    }


@pytest.mark.parametrize("supplied", [None, SSL, SSL_INTERNAL])
def test_it_makes_the_same_secrets(twins, supplied):
    if supplied:
        twins.put(supplied, tls_data())
    twins.put(USERS, {key: value for key, value in twins.model.new_users().items() if BACKUP not in key})

    twins.create_cluster({})

    twins.assert_objects_alike(SECRET, describe_secret)


def test_it_makes_the_same_members_and_rolls_them_for_a_certificate_but_not_for_a_key(twins):
    twins.put(USERS, twins.model.new_users() | {PMM_TOKEN: twins.model.new_pmm_token()})
    twins.put(SSL, tls_data())
    twins.create_cluster(EVERY_CONTAINER)
    twins.assert_objects_alike(STATEFUL_SET, describe_stateful_set)

    twins.delete(KEY)
    twins.put(SSL_INTERNAL, tls_data())

    twins.assert_objects_alike(SECRET, describe_secret)
    twins.assert_objects_alike(STATEFUL_SET, describe_stateful_set)


def test_it_sets_the_same_logins(twins, tmp_path):
    site, real, first = twins.site, twins.real, twins.model.new_users()
    second = twins.model.new_users()
    logins = [login_in(data, user) for data in (first, second) for user in SYSTEM_USERS]

    def assert_alike():
        twins.assert_alike(
            lambda: (site.state, site.data(INTERNAL), [site.accepts("rs0", login) for login in logins]),
            lambda: (real.cluster().state, real.data(INTERNAL), [accepts(mongodb, *login) for login in logins]),
        )

    twins.put(USERS, first)
    twins.put(SSL, ssl := tls_data())
    with LocalReplicaSet(tmp_path, "rs0", 1, ssl) as mongodb:
        unsafe = {"unsafeFlags": {"replsetSize": True}, "updateStrategy": "RollingUpdate"}
        mongodb.set_users(first)
        twins.create_cluster({"replsets": [replica_set_spec(mongodb)], **unsafe})
        assert_alike()

        # A ready cluster is rotated.
        twins.put(USERS, second)
        assert_alike()

        # A user that is missing is made again, and a password that differs is left.
        monitor, admin = (login_in(second, user)[0] for user in (CLUSTER_MONITOR, DATABASE_ADMIN))
        with mongodb.as_member() as client:
            client.admin.command("updateUser", admin.decode(), pwd="another")
            client.admin.command("dropUser", monitor.decode())
        site.users["rs0"] = {name: word for name, word in site.users["rs0"].items() if name != monitor}
        site.users["rs0"][admin] = b"another"
        assert_alike()

        # Locked out, it reports an error and rotates nothing.
        mongodb.set_users(first)
        site.users["rs0"] = dict(login_in(first, user) for user in SYSTEM_USERS)
        assert_alike()
        twins.put(USERS, first)
        real.kube.patch(CLUSTER, real.name, "mdb", {"metadata": {"annotations": {"wake": "up"}}})
        assert_alike()
        assert site.data(INTERNAL).items() >= second.items()


def accepts(mongodb, name, password):
    try:
        with mongodb.client(0, username=name.decode(), password=password.decode()) as client:
            client.admin.command("ping")
    except OperationFailure:
        return False
    return True
