"""Ready clusters whose passwords are to be rotated, a clock that tests move, and a stand-in for the operator's part."""

import json
from datetime import UTC, datetime, timedelta

from psmdb_reconciler.clients import stores
from psmdb_reconciler.clients.stores import aws_secrets_manager
from psmdb_reconciler.psmdb.kinds import BACKUP
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, USER_ADMIN
from psmdb_reconciler.rotation.record import RECORD_KEY, record_in, shown_on
from psmdb_reconciler.rotation.values import PASSWORD_KEYS
from tests.support.mongodb import replica_set_spec
from tests.support.samples import tls_data, users
from tests.support.services import call

SSL = tls_data()
APP = {"name": "app", "roles": [{"name": "read", "db": "shop"}], "passwordSecretRef": {"name": "app"}}


def passwords(data):
    return {data[key] for key in PASSWORD_KEYS}


class Fleet:
    """With a replica set, one mongod serves all clusters, each under user names of its own."""

    def __init__(self, world, operator, replica_set=None, ssl=SSL, **settings):
        self.world, self._operator, self._mongod, self._ssl = world, operator, replica_set, ssl
        self.settings = {"probes": ("login",) if replica_set else (), **settings}
        self.ahead = timedelta(0)
        self.in_mongodb = {}

    def add(self, name="mdb", asks=None, spec=None, data=None, **metadata):
        data = data or {key: value + f"-{self.world.name}-{name}".encode() for key, value in users().items()}
        self.world.put_secret(f"{name}-users", data)
        self.world.put_secret(f"{name}-ssl", self._ssl)
        spec = {"secrets": {"users": f"{name}-users"}} | (spec or {})
        if self._mongod:
            member = {f"{name}-rs0-0": {"host": self._mongod.hosts[0]}}
            spec["replsets"] = [replica_set_spec(self._mongod) | {"replsetOverrides": member}]
            with self._mongod.as_member() as client:
                for user in sorted(SYSTEM_USERS, key=lambda user: user != USER_ADMIN):
                    username, password = (data[key].decode() for key in user.keys)
                    client.admin.command("createUser", username, pwd=password, roles=list(user.builtin_roles))
        self.in_mongodb[name] = dict(data)
        self._operator.reconcile(self.world.create_cluster(spec, asks, name, **metadata))
        self.world.set_state("ready", name)
        return data

    def reconciler(self, *functions, **settings):
        reconciler = self.world.reconciler(*functions, **self.settings | settings)
        reconciler.clock = lambda: datetime.now(UTC) + self.ahead
        return reconciler

    def reconcile(self, *names, **settings):
        for name in names or ["mdb"]:
            self.reconciler(**settings).reconcile(self.world.name, name, poll=True)

    def later(self, *names, **time):
        self.ahead += timedelta(**time or {"seconds": 16})
        self.reconcile(*names)

    def start(self, *names):
        """Far enough for the passwords to be written, where nothing is in the way."""
        self.reconcile(*names)
        self.later(*names)

    def request_again(self):
        """The request is recorded, and waits for the next pass."""
        self.world.annotate({"rotate-passwords": f"after-{self.ahead.seconds}"})
        self.reconcile()
        assert self.phase() == "requested"

    def operator_rotates(self, name="mdb", only=None):
        """With `only`, it fails after that many users. Returns whether there was anything to do."""
        wanted, recorded = self.users(name), self.world.data(f"internal-{name}-users")
        if wanted.items() <= recorded.items() or not self.world.cluster(name).ready:
            return False
        for user in SYSTEM_USERS[:only]:
            self.set_in_mongodb(name, user, wanted[user.password_key])
        if only is None:
            self._operator.reconcile(self.world.cluster(name))
        else:
            self.world.set_state("error", name)
        return True

    def set_in_mongodb(self, name, user, password):
        if self._mongod:
            with self._mongod.as_member() as client:
                client.admin.command("updateUser", self.in_mongodb[name][user.user_key].decode(), pwd=password.decode())
        self.in_mongodb[name][user.password_key] = password

    def finish(self, name="mdb"):
        assert self.operator_rotates(name)
        self.reconcile(name)
        assert self.phase(name) == self.completed, self.record(name)

    @property
    def completed(self):
        """The phase in which a rotation ends well."""
        return "proven" if "login" in self.settings["probes"] else "unverified"

    def users(self, name="mdb"):
        return self.world.data(f"{name}-users")

    def record(self, name="mdb"):
        return shown_on(self.world.cluster(name))

    def phase(self, name="mdb"):
        secret = self.world.secret(f"{name}-reconciler-rotation")
        if secret is None or RECORD_KEY not in secret.annotations:
            return None
        return record_in(secret.annotations, self.world.cluster(name).uid).phase

    def phases(self):
        return [self.phase(name) for name in self.in_mongodb]

    def events(self):
        return [event["reason"] for event in self.world.events() if event["reason"].startswith(("Rotation", "Store"))]

    def start_backup(self, state="running"):
        self.world.create(BACKUP, "nightly", {"clusterName": "mdb"}, {"state": state})

    def end_backup(self):
        self.world.kube.patch(BACKUP, self.world.name, "nightly", {"status": {"state": "ready"}}, "status")


class _InStore:
    """Clusters of a fleet whose users-source is in this store, which the fleet may write."""

    def __init__(self, fleet, pattern, **settings):
        self._fleet, self._pattern = fleet, pattern
        allowed = dict.fromkeys(("allowed_store_paths", "allowed_store_writes"), (pattern,))
        fleet.settings |= allowed | settings | {"probes": (*fleet.settings["probes"], "store")}
        self.flags = [f"--allow-store-path={pattern}", f"--allow-store-write={pattern}"]

    def url(self, name):
        return self._pattern.format(namespace=self._fleet.world.name).replace("*", name)

    def location(self, name="mdb"):
        return self.url(name).partition("://")[2]

    def add(self, name="mdb", asks=None):
        data = self._fleet.add(name, {"users-source": self.url(name)} | (asks or {}))
        self.put({key: value.decode() for key, value in data.items()}, name, first=True)
        return data

    def edit(self, changes, name="mdb"):
        self.put(self.get(name) | changes, name)

    def edit_before_writes(self, monkeypatch, *edits):
        """Someone makes the next of these edits just before each of the product's writes to the store."""
        write, left = stores.write, list(edits)

        def after_an_edit(*arguments):
            if left:
                self.edit(left.pop(0))
            write(*arguments)

        monkeypatch.setattr(stores, "write", after_an_edit)

    def roll_back_beside_a_request(self, earlier):
        """Makes the rotation that is asked for, and requests another. Returns the passwords that are then in use."""
        fleet = self._fleet
        fleet.start()
        fleet.finish()
        fleet.later()
        fleet.request_again()
        self.edit({key: value.decode() for key, value in earlier.items()})
        return fleet.users()


class InVault(_InStore):
    def __init__(self, fleet, vault):
        super().__init__(fleet, "vault://secret/{namespace}/*", vault_address=vault.url)
        self._vault = vault
        self.flags.append(f"--vault-address={vault.url}")

    def _call(self, method, name, **options):
        path = "/v1/" + self.location(name).replace("/", "/data/", 1)
        return call(self._vault, method, path, headers={"X-Vault-Token": "root"}, **options).json()["data"]

    def put(self, value, name, first=False):
        self._call("POST", name, json={"data": value})

    def get(self, name="mdb"):
        return self._call("GET", name)["data"]


class InAws(_InStore):
    def __init__(self, fleet, aws):
        super().__init__(fleet, "aws-secretsmanager://psmdb/{namespace}/*")
        aws_secrets_manager._client.cache_clear()
        self.client = aws.client("secretsmanager")

    def put(self, value, name, first=False):
        if first:
            self.client.create_secret(Name=self.location(name), SecretString=json.dumps(value))
        else:
            self.client.put_secret_value(SecretId=self.location(name), SecretString=json.dumps(value))

    def get(self, name="mdb", stage="AWSCURRENT"):
        return json.loads(
            self.client.get_secret_value(SecretId=self.location(name), VersionStage=stage)["SecretString"]
        )
