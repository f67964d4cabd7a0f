"""Logins, user changes and the backup agents' records, over direct connections that also work through a tunnel."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bson import Timestamp
from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

from ..model.backup_agents import Agent, AgentRecords, RestoreRecord
from ..model.errors import Unreachable
from ..psmdb.objects import RECONCILER, Obj, mapping, text
from ..psmdb.secret import Data
from ..psmdb.users import Login

_TIMEOUT_MS = 3000
_WRITE_TIMEOUT_MS = 20000
_AUTHENTICATION_FAILED = 18
_USER_NOT_FOUND = 11
_MECHANISM_UNAVAILABLE = 334
_MAX_RECORDS = 500
_MAX_TIME_MS = 3000
# The agents report every five seconds.
_SILENT_AFTER = timedelta(seconds=40)


@contextmanager
def tls_options(secrets: Sequence[Data], *, insecure: bool) -> Iterator[tuple[Obj, Obj]]:
    """Driver options for a client and for a member, from the ssl Secret and then ssl-internal."""
    if not secrets:
        if not insecure:
            raise Unreachable("the TLS Secret is absent, and no password is sent without TLS")
        yield {"tls": True, "tlsInsecure": True}, {}
        return
    # The driver takes only files. The directory is the owner's alone, and goes with the probe.
    with TemporaryDirectory(prefix=f"{RECONCILER}-") as directory:
        authorities = Path(directory, "ca.pem")
        authorities.write_bytes(b"\n".join(data.get("ca.crt", b"") for data in secrets))
        options = []
        for name, data in (("client.pem", secrets[0]), ("member.pem", secrets[-1])):
            pair = Path(directory, name)
            pair.write_bytes(data.get("tls.crt", b"") + b"\n" + data.get("tls.key", b""))
            # The cluster's own CA identifies it; a tunnel's or an override's host name is in no certificate.
            checks = {"tlsInsecure": True} if insecure else {"tlsAllowInvalidHostnames": True}
            options.append({"tls": True, "tlsCAFile": str(authorities), "tlsCertificateKeyFile": str(pair), **checks})
        yield options[0], options[1]


@contextmanager
def _connect(host: str, options: Obj, socket_timeout_ms: int = _TIMEOUT_MS) -> Iterator[Any]:
    """The admin database. A refusal raises OperationFailure, anything else Unreachable."""
    if not re.fullmatch(r"[-\w.:\[\]]+", host):
        raise Unreachable("a host is not a plain HOST:PORT")  # The driver would read it as a URI.
    try:
        client: MongoClient[Obj] = MongoClient(
            host,
            directConnection=True,
            connectTimeoutMS=_TIMEOUT_MS,
            serverSelectionTimeoutMS=_TIMEOUT_MS,
            socketTimeoutMS=socket_timeout_ms,
            serverMonitoringMode="poll",
            appname=RECONCILER,
            **options,
        )
    except (PyMongoError, OSError, ValueError):
        raise Unreachable("a host name or the TLS Secret is unusable") from None
    try:
        with client:
            yield client.admin
    except OperationFailure:
        raise
    except PyMongoError as error:
        failed_check = "CERTIFICATE_VERIFY_FAILED" in str(error)
        raise Unreachable("its certificate could not be verified" if failed_check else "no member answered") from None


@dataclass(frozen=True)
class Server:
    host: str
    client_options: Obj
    member_options: Obj

    def _session(self, login: Login | None) -> Obj:
        if login is None:
            return self.member_options | {"authMechanism": "MONGODB-X509"}
        credentials = {"username": login.username.decode(), "password": login.password.decode()}
        return self.client_options | credentials | {"authSource": login.database}

    def accepts(self, login: Login | None) -> bool:
        """None stands for the member certificate."""
        if login is None and not self.member_options:
            return False
        try:
            error = self._login_error(self._session(login))
            if error == _MECHANISM_UNAVAILABLE and login:
                # The server names no mechanism for a user that it lacks, and the driver then tries SCRAM-SHA-1.
                error = self._login_error(self._session(login) | {"authMechanism": "SCRAM-SHA-256"})
        except ValueError:
            return False  # Not UTF-8, or barred by SASLprep: no server could accept it.
        if error in (None, _AUTHENTICATION_FAILED, _USER_NOT_FOUND):
            return error is None
        raise Unreachable(f"MongoDB answered with error {error}")

    def _login_error(self, options: Obj) -> int | None:
        try:
            with _connect(self.host, options) as admin:
                admin.command("ping")
        except OperationFailure as error:
            return error.code or 0
        return None

    @contextmanager
    def session(self, login: Login | None, *, reads_only: bool = False) -> Iterator[Any]:
        """The admin database. A refusal raises Unreachable too."""
        timeout_ms = _TIMEOUT_MS + (_MAX_TIME_MS if reads_only else _WRITE_TIMEOUT_MS)
        try:
            with _connect(self.host, self._session(login), timeout_ms) as admin:
                yield admin
        except OperationFailure as error:
            raise Unreachable(f"MongoDB refused ({(error.details or {}).get('codeName', error.code)})") from None
        except ValueError:
            raise Unreachable("the driver refused a name or a password") from None

    def has_user(self, acting: Login | None, name: str, database: str) -> bool:
        with self.session(acting) as admin:
            return bool(admin.command("usersInfo", {"user": name, "db": database})["users"])

    def grant_roles(self, acting: Login | None, login: Login, roles: Sequence[str]) -> None:
        """It takes none away, so the acting user can finish. The operator trims the roles in its next pass."""
        name = login.username.decode()
        with self.session(acting) as admin:
            if roles and admin.command("usersInfo", {"user": name, "db": "admin"})["users"]:
                admin.command("grantRolesToUser", name, roles=list(roles))

    def set_user(self, acting: Login | None, login: Login, roles_if_new: Sequence[str] | None) -> None:
        """Sets the password, and waits for a majority to have it. With roles, it creates a user that is absent."""
        name = login.username.decode()
        change = {"pwd": login.password.decode(), "writeConcern": {"w": "majority", "wtimeout": _WRITE_TIMEOUT_MS}}
        with self.session(acting) as admin:
            if roles_if_new is None or admin.command("usersInfo", {"user": name, "db": "admin"})["users"]:
                answer = admin.client[login.database].command("updateUser", name, **change)
            else:
                answer = admin.command("createUser", name, roles=list(roles_if_new), **change)
        if "writeConcernError" in answer:
            raise Unreachable("a majority of members did not confirm the change")


def _hello(host: str, options: Obj) -> Obj:
    try:
        with _connect(host, options) as admin:
            return dict(admin.command("hello"))
    except OperationFailure as error:
        raise Unreachable(f"MongoDB answered with error {error.code}") from None


def find_primary(set_name: str, hosts: Sequence[str], client: Obj, member: Obj, *, follow: bool) -> Server:
    """With `follow`, a secondary's word on where the primary is will do."""
    reasons, elsewhere = {"no member answered"}, ""
    pool = ThreadPoolExecutor(max(len(hosts), 1))
    try:
        greetings = {pool.submit(_hello, host, client): host for host in hosts}
        for greeting in as_completed(greetings):
            try:
                hello = greeting.result()
            except Unreachable as error:
                reasons.add(str(error))
                continue
            if hello.get("setName", set_name) != set_name:
                reasons.add("a host belongs to another replica set")
            elif hello.get("isWritablePrimary") and "setName" in hello:
                return Server(greetings[greeting], client, member)
            else:
                reasons.add("it has no primary")
                elsewhere = hello.get("primary", elsewhere)
    finally:
        pool.shutdown(wait=False)
    if follow and elsewhere and elsewhere not in hosts:
        return find_primary(set_name, [elsewhere], client, member, follow=False)
    raise Unreachable(min(reasons))


def _time(value: Any) -> datetime | None:
    return datetime.fromtimestamp(value.time, UTC) if isinstance(value, Timestamp) else None


def read_records(primary: Server, login: Login) -> AgentRecords:
    limits = {"limit": _MAX_RECORDS, "max_time_ms": _MAX_TIME_MS}
    stores = [{"$match": {"status": "done"}}, {"$group": {"_id": "$store"}}, {"$limit": _MAX_RECORDS}]
    with primary.session(login) as admin:
        now = admin.command("hello")["localTime"].replace(tzinfo=UTC)
        found = admin.pbmConfig.find({}, ["name", "storage", "epoch"], **limits)
        configs = {text(config, "name"): config for config in found}
        agents = list(admin.pbmAgents.find({}, ["n", "hb", "stors"], **limits))
        backup_stores = [mapping(group, "_id") for group in admin.pbmBackups.aggregate(stores, maxTimeMS=_MAX_TIME_MS)]
    beats = ((agent, _time(agent.get("hb"))) for agent in agents)
    configured_at = _time(mapping(configs, "").get("epoch"))
    storages = {name: mapping(config, "storage") for name, config in configs.items()}
    heard = [Agent(text(agent, "n"), text(agent, "stors", "e"), beat) for agent, beat in beats if beat]
    lately = [agent for agent in heard if now - agent.heard_at < _SILENT_AFTER]
    return AgentRecords(now, configured_at, storages, backup_stores=backup_stores, agents=lately)


def read_restore(primary: Server, login: Login | None, name: str) -> RestoreRecord:
    with primary.session(login) as admin:
        found = admin.pbmRestores.find(
            {"name": name}, ["status", "last_transition_ts"], limit=1, max_time_ms=_MAX_TIME_MS
        )
        record: Obj = next(iter(found), {})
    seconds = record.get("last_transition_ts")
    is_a_time = isinstance(seconds, int) and 0 < seconds < 1 << 32
    return RestoreRecord(text(record, "status"), datetime.fromtimestamp(seconds or 0, UTC) if is_a_time else None)
