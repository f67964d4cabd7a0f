"""A real MongoDB replica set on loopback, with TLS and x509 members as the operator sets them up."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from ..psmdb.objects import Obj
from ..psmdb.secret import Data
from ..psmdb.users import SYSTEM_USERS, USER_ADMIN
from .processes import MONGODB, Process, free_port, listens, program, running


def tls_flags(directory: Path, ssl: Data) -> list[str]:
    """Saves a TLS Secret as a pod would mount it. No invalid certificate or host name is allowed."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "ca.pem").write_bytes(ssl["ca.crt"])
    (directory / "tls.pem").write_bytes(ssl["tls.crt"] + ssl["tls.key"])
    return [
        "--tlsMode=requireTLS",
        "--clusterAuthMode=x509",
        f"--tlsCAFile={directory}/ca.pem",
        f"--tlsCertificateKeyFile={directory}/tls.pem",
    ]


class LocalReplicaSet(ExitStack):
    def __init__(self, directory: Path, name: str, size: int, ssl: Data, flags: Sequence[str] = ()) -> None:
        super().__init__()
        self.name = name
        self.ports = [free_port() for _ in range(size)]
        self.hosts = [f"localhost:{port}" for port in self.ports]
        self._directories = [directory / f"{name}-{index}" for index in range(size)]
        self._members: list[Process] = []
        # Nobody else can stop the members if the start fails or is interrupted.
        with ExitStack() as starting:
            for home, port in zip(self._directories, self.ports, strict=True):
                command = [*self._command(home, port), *tls_flags(home, ssl), *flags]
                self._members.append(starting.enter_context(running(command, home / "mongod.log")))
            self._initiate()
            self.push(starting.pop_all())

    def _command(self, home: Path, port: int) -> list[str]:
        return [
            program("mongod", MONGODB),
            f"--replSet={self.name}",
            f"--dbpath={home}",
            f"--port={port}",
            "--auth",
            "--bind_ip=127.0.0.1",
            "--nounixsocket",
            "--wiredTigerCacheSizeGB=0.25",
            "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
        ]

    def _initiate(self) -> None:
        for member, port in zip(self._members, self.ports, strict=True):
            member.wait_until(partial(listens, port))
        members = [{"_id": index, "host": host} for index, host in enumerate(self.hosts)]
        timing = {"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 500}
        with self.client(0) as client:
            client.admin.command("replSetInitiate", {"_id": self.name, "members": members, "settings": timing})
        self._members[0].wait_until(lambda: self.primary() is not None)

    def client(self, index: int, **options: Any) -> "MongoClient[Obj]":
        """A direct connection, with that member's own certificate."""
        home = self._directories[index]
        files: Obj = {"tlsCAFile": f"{home}/ca.pem", "tlsCertificateKeyFile": f"{home}/tls.pem"}
        return MongoClient(self.hosts[index], directConnection=True, tls=True, timeoutMS=20000, **files, **options)

    def _hello(self, index: int) -> Obj:
        with suppress(PyMongoError), self.client(index) as client:
            return dict(client.admin.command("hello"))
        return {}

    def primary(self) -> int | None:
        return next((i for i in range(len(self.hosts)) if self._hello(i).get("isWritablePrimary")), None)

    def primary_client(self, **options: Any) -> "MongoClient[Obj]":
        self._members[0].wait_until(lambda: self.primary() is not None)
        return self.client(self.primary() or 0, **options)

    def as_member(self) -> "MongoClient[Obj]":
        return self.primary_client(authMechanism="MONGODB-X509")

    def set_users(self, data: Data) -> None:
        """Replaces all users, as a restore does."""
        with self.as_member() as client:
            client.admin.command("dropAllUsersFromDatabase")
            for user in sorted(SYSTEM_USERS, key=lambda user: user != USER_ADMIN):
                name, password = data[user.user_key].decode(), data[user.password_key].decode()
                client.admin.command("createUser", name, pwd=password, roles=list(user.builtin_roles))
