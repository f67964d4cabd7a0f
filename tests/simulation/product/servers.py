"""MongoDB, Secrets Manager and PMM, as the product's client libraries would show them."""

import json
from pathlib import Path
from types import SimpleNamespace

from botocore.exceptions import ClientError
from bson import Timestamp
from pymongo.errors import OperationFailure, ServerSelectionTimeoutError

from tests.simulation.world.api import name_of
from tests.simulation.world.applications import reaches_a_server
from tests.simulation.world.certificates import has_expired, names_issuer, signer_in
from tests.simulation.world.names import BACKUP, DATABASE_ADMIN, SYSTEM_USERS, USER_ADMIN
from tests.simulation.world.store import StoreError
from tests.simulation.world.workloads import groups_of

PMM_ADMIN_PASSWORD = "pmm-admin-password"
_MAY_SET_USERS = {SYSTEM_USERS[user].encode() for user in (USER_ADMIN, BACKUP, DATABASE_ADMIN)}
_ROLES_THAT_SET_USERS = ("userAdminAnyDatabase", "restore")


def _failure(code, name):
    return OperationFailure(name, code, {"codeName": name})


def _log_line(attempt):
    at, address, client_name, user, succeeded = attempt
    fields = {"client": f"{address}:1", "user": user, "db": "admin", "doc": {"application": {"name": client_name}}}
    return json.dumps(
        {
            "t": {"$date": at},
            "id": 5286306 if succeeded else 5286307,
            "attr": fields | {"result": 0 if succeeded else 18},
        }
    )


class MongoClient:
    """A direct connection to one member. It also stands for each of that member's databases."""

    def __init__(self, simulation, host, **options):
        pod, _, namespace = host.partition(":")[0].split(".")[:3]
        self._simulation, self._options = simulation, options
        self._site = simulation.world.sites[namespace]
        self._member = self._site.members.get(pod)
        self.admin = self.client = self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def __getitem__(self, database):
        return self

    @property
    def _users(self):
        return self._site.users[self._member.replica_set]

    def _connect(self):
        self._simulation.caller()
        if self._member is None or not self._member.runs:
            raise ServerSelectionTimeoutError("connection refused")
        if not self._options.get("tlsInsecure"):
            trusted, shown = Path(self._options["tlsCAFile"]).read_bytes(), self._member.tls.server
            if not signer_in(trusted, shown) or has_expired(shown, self._simulation.world.clock.now):
                raise ServerSelectionTimeoutError("CERTIFICATE_VERIFY_FAILED")
        if self._options.get("authMechanism") == "MONGODB-X509":
            if not names_issuer(self._member.tls.client_cas, Path(self._options["tlsCertificateKeyFile"]).read_bytes()):
                raise _failure(18, "AuthenticationFailed")
        elif "username" in self._options:
            self._log_in(self._options["username"].encode(), self._options["password"].encode())

    def _log_in(self, name, password):
        replica_set, users = self._member.replica_set, self._site.users.get(self._member.replica_set, {})
        self._simulation.tenants[self._site.namespace].logins_tried.add((replica_set, password))
        # For a user that the server does not know, a driver that was given no mechanism falls back to SCRAM-SHA-1.
        mechanism = self._options.get("authMechanism") or ("SCRAM-SHA-256" if name in users else "SCRAM-SHA-1")
        if mechanism == "SCRAM-SHA-1" and self._simulation.shape.sha_256_only:
            raise _failure(334, "MechanismUnavailable")
        if users.get(name) != password:
            raise _failure(18, "AuthenticationFailed")

    def command(self, name, value=None, **fields):
        self._connect()
        if name == "ping":
            return {}
        if name == "hello":
            return self._hello(fields.get("saslSupportedMechs", ""))
        if name == "replSetGetConfig":
            return {"config": {"members": self._members()}}
        if name == "getLog":
            return {"log": list(map(_log_line, self._site.logins)) if self._member.replica_set == "rs0" else []}
        if name == "usersInfo":
            return {"users": [value] if value["user"].encode() in self._users else []}
        if not self._may_set_users():
            raise _failure(13, "Unauthorized")
        if name != "grantRolesToUser":
            self._set_user(name, value.encode(), fields["pwd"].encode())
        self._site.granted |= {(self._member.replica_set, value.encode(), role) for role in fields.get("roles", ())}
        return {}

    def _host_of(self, pod):
        return f"{pod}.mdb-{self._member.replica_set}.{self._site.namespace}.svc.cluster.local:27017"

    def _members(self):
        groups = (group for group in groups_of(self._site) if group.replica_set == self._member.replica_set)
        pods = ((f"{group.name}-{index}", group) for group in groups for index in range(group.size))
        return [{"host": self._host_of(pod), "arbiterOnly": group.component == "arbiter"} for pod, group in pods]

    def aggregate(self, pipeline, **_):
        """The connections, grouped. A driver watches each server over one that has no user."""
        self._connect()
        groups = []
        for workload in self._site.workloads.values():
            if reaches_a_server(self._site, workload) and workload.verifies(self._member.tls):
                client = {"client": f"{workload.address}:", "appName": workload.client_name}
                users = [{"user": name.decode(), "db": "admin"} for name, _ in filter(None, [workload.logged_in])]
                groups += [{"_id": client}, {"_id": client | {"users": users}}]
        return groups

    def _may_set_users(self):
        if "username" not in self._options:
            return True
        name = self._options["username"].encode()
        gained = {(self._member.replica_set, name, role) for role in _ROLES_THAT_SET_USERS} & self._site.granted
        return name in _MAY_SET_USERS or bool(gained)

    def _hello(self, user):
        now, replica_set = self._simulation.world.clock.now.replace(tzinfo=None), self._member.replica_set
        if replica_set not in self._site.users:
            return {"isWritablePrimary": False, "localTime": now}
        own_host = self._host_of(name_of(self._member.pod))
        known = {"saslSupportedMechs": ["SCRAM-SHA-256"]} if user.partition(".")[2].encode() in self._users else {}
        return {"isWritablePrimary": True, "setName": replica_set, "localTime": now, "me": own_host, **known}

    def _set_user(self, command, name, password):
        if (name in self._users) != {"updateUser": True, "createUser": False}[command]:
            raise _failure(11, "UserNotFound") if command == "updateUser" else _failure(51003, "Location51003")
        with self._simulation.writing(self._site.namespace, "MongoDB", name.decode()):
            self._users[name] = password

    def _collection(self, documents):
        self._connect()
        return SimpleNamespace(find=lambda *_, **__: documents, aggregate=lambda *_, **__: documents)

    @property
    def pbmConfig(self):
        site = self._site
        config = {"storage": site.agents_storage, "epoch": Timestamp(site.agents_configured_at, 1)}
        return self._collection([config] if site.agents_storage else [])

    @property
    def pbmAgents(self):
        now = self._simulation.world.clock.seconds
        beats = self._site.last_reports | {pod: now for pod, agent in self._site.agents.items() if agent.has_logged_in}
        return self._collection([{"n": f"{pod}.mdb:27017", "hb": Timestamp(at, 1)} for pod, at in beats.items()])

    @property
    def pbmBackups(self):
        return self._collection([{"_id": backup.storage} for backup in self._site.backups.values() if backup.done])

    @property
    def pbmRestores(self):
        self._connect()
        if self._options.get("username") == SYSTEM_USERS[USER_ADMIN]:
            raise _failure(13, "Unauthorized")
        records = [
            {"name": name, "status": run.status, "last_transition_ts": run.changed_at}
            for name, run in self._site.restore_runs.items()
        ]
        return SimpleNamespace(find=lambda query, *_, **__: [it for it in records if it["name"] == query["name"]])


class SecretsManager:
    def __init__(self, simulation):
        self._simulation, self._store = simulation, simulation.world.store

    def __getattr__(self, operation):
        def call(**parameters):
            process, name = self._simulation.caller(), parameters["SecretId"].rpartition(":")[2]
            try:
                if self._store.down:
                    process.disturbed = True
                    raise StoreError("InternalServiceError")
                if operation.startswith(("get_", "describe_")):
                    return getattr(self._store, operation)(**parameters)
                with self._simulation.writing(name.split("/")[1], "store", name):
                    return getattr(self._store, operation)(**parameters)
            except StoreError as error:
                raise ClientError({"Error": {"Code": error.args[0]}}, operation) from None

        return call


def call_pmm(simulation, trust, method, url, headers, body=None):
    """PMM 3."""
    simulation.caller()
    if url.endswith("/v1/server/readyz"):
        return 200, {}
    if url.endswith("/serviceaccounts"):
        return 201, {"id": 1}
    if url.endswith("/tokens"):
        return 200, {"key": simulation.world.new_pmm_token().decode()}
    token = headers.get("Authorization", "").removeprefix("Bearer ").encode()
    return (200, {}) if token in simulation.world.pmm_tokens or method == "DELETE" else (401, {"code": 16})
