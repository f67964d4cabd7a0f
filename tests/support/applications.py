"""Applications beside a real mongod. Their pods are objects with no process, and each has a real driver on loopback."""

import hashlib
import itertools
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from pymongo import MongoClient
from pymongo.errors import OperationFailure

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.kinds import POD, SECRET
from psmdb_reconciler.psmdb.objects import OPERATOR, timestamp
from psmdb_reconciler.psmdb.users import random_password
from psmdb_reconciler.sandbox.control_plane import ACCOUNT
from tests.support.waiting import eventually, next_second

BINDING = "mdb-app-orders"
ROLES = [{"name": "readWrite", "db": "shop"}]


def pair_of(first, second):
    return {"users": [{"name": name, "db": "admin", "roles": ROLES} for name in (first, second)]}


def variable(secret, key):
    return {"env": [{"name": "VALUE", "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}]}, []


def mounted(secret, **mount):
    volume = {"name": "secret", "secret": {"secretName": secret}}
    return {"volumeMounts": [{"name": "secret", "mountPath": "/secret", **mount}]}, [volume]


def pod_manifest(workload, reads, started_at, address="", name=""):
    """A pod of the Deployment `workload`, with its status."""
    container, volumes = reads
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{workload}-5d9", "uid": "1", "controller": True}
    running = {"name": "app", "state": {"running": {"startedAt": started_at}}}
    return {
        "metadata": {
            "name": name or f"{workload}-5d9-0",
            "labels": {"pod-template-hash": "5d9"},
            "ownerReferences": [owner],
        },
        "spec": {"containers": [{"name": "app", "image": "app", **container}], "volumes": volumes},
        "status": {"phase": "Running", "podIP": address or None, "containerStatuses": [running]},
    }


def start_pod(world, workload, reads, address=""):
    """In place of the workload's last pod. It starts in a second of its own."""
    with suppress(Failure):
        world.kube.create(ACCOUNT, world.name, {"metadata": {"name": "default"}})
    next_second()
    manifest = pod_manifest(workload, reads, timestamp(datetime.now(UTC)), address)
    name = manifest["metadata"]["name"]
    if world.kube.get(POD, world.name, name):
        world.delete(POD, name)
    world.create(
        POD,
        name,
        manifest["spec"],
        manifest["status"],
        **{key: manifest["metadata"][key] for key in ("labels", "ownerReferences")},
    )
    next_second()


def set_custom_users(world, replica_set=None):
    """Stands in for the operator: it makes absent passwords, sets those that it has not noted, and notes them.

    Returns whether there were any.
    """
    any_set = False
    kube, cluster = Kube.from_kubeconfig(str(world.plane.kubeconfig), manager=OPERATOR), world.cluster()
    for user in custom_users(cluster):
        secret = world.secret(user.secret)
        if secret is None or user.key not in secret.data:
            body = {"metadata": {}, "stringData": {user.key: random_password().decode()}}
            kube.write(SECRET, world.name, user.secret, secret and secret.raw, body)
            secret = world.secret(user.secret)
        password, note = secret.data[user.key], f"percona.com/mdb-{user.name}-hash"
        if secret.annotations.get(note) != (digest := hashlib.sha256(password).hexdigest()):
            if replica_set:
                _set_user(replica_set, user, password.decode())
            kube.patch(SECRET, world.name, user.secret, {"metadata": {"annotations": {note: digest}}})
            any_set = True
    return any_set


def _set_user(replica_set, user, password):
    with replica_set.as_member() as client:
        database = client[user.database]
        command = "updateUser" if database.command("usersInfo", user.name)["users"] else "createUser"
        database.command(command, user.name, pwd=password, roles=[{"role": "readWrite", "db": "shop"}])


def await_no_driver(replica_set):
    """The server goes on listing a closed driver's monitor for about half a second."""
    listing = [
        {"$currentOp": {"allUsers": True, "idleConnections": True}},
        {"$match": {"appName": {"$regex": f"^{BINDING}"}}},
    ]
    with replica_set.as_member() as client:
        eventually(lambda: not list(client.admin.aggregate(listing)))


class Drivers(ExitStack):
    """Real clients, which have nothing but what an application's Secret gave them."""

    def __init__(self, directory):
        super().__init__()
        self._directory, self._numbers = directory, itertools.count()

    def uri_of(self, data):
        """The Secret's URI, with its files where this machine has them in place of /bindings."""
        home = self._directory / str(next(self._numbers))
        home.mkdir()
        for key, value in data.items():
            (home / key).write_bytes(value)
        uri = data["uri"].decode()
        (mount,) = {path.rpartition("/")[0] for path in parse_qs(urlsplit(uri).query).get("tlsCAFile", ["/"])}
        return uri.replace(mount, str(home)) if mount else uri

    def connect(self, data, **options):
        client = self.enter_context(MongoClient(self.uri_of(data), timeoutMS=20000, **options))
        with suppress(OperationFailure):
            client.admin.command("ping")
        return client

    def can_log_in(self, data):
        """Under our probes' name, so that the product does not take the question for an application."""
        with MongoClient(self.uri_of(data), timeoutMS=20000, appname="psmdb-reconciler") as client:
            try:
                return bool(client.get_default_database().orders.insert_one({}).acknowledged)
            except OperationFailure as error:
                assert error.code == 18  # noqa: PT017
                return False
