"""A cluster's database in the sandbox: a real mongod for each member, and what the operator does to its users."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pymongo.errors import OperationFailure, PyMongoError

from ..model.errors import ConfigError
from ..psmdb.cluster import Cluster
from ..psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR, mapping
from ..psmdb.secret import Data
from ..psmdb.users import CLUSTER_ADMIN, SYSTEM_USERS, USER_ADMIN, SystemUser
from .node import NodeStandIn
from .operator import PassFailed
from .replica_set import LocalReplicaSet


@contextmanager
def _failing_the_pass(step: str) -> Iterator[None]:
    """The words of the driver and of mongod are left out, since they may quote a login."""
    try:
        yield
    except OperationFailure as error:
        raise PassFailed(f"{step}: {(error.details or {}).get('codeName', error.code)}") from None
    except (PyMongoError, ConfigError, KeyError, ValueError) as error:
        raise PassFailed(f"{step}: {type(error).__name__}") from None


def _login(user: SystemUser, data: Data) -> tuple[str, str]:
    return data[user.user_key].decode(), data[user.password_key].decode()


def is_startable(cluster: Cluster) -> bool:
    """The sandbox runs one replica set with TLS. Several would also need config servers and routers."""
    return cluster.tls_enabled and len(cluster.replica_sets) == 1 and cluster.replica_sets[0].size > 0


class Database(ExitStack):
    """It keeps the size and the certificate with which it started. Closing it ends mongod and deletes the data."""

    def __init__(self, cluster: Cluster, ssl: Data, internal: Data, *, node: NodeStandIn, directory: Path) -> None:
        """MongoDB gets the users of the internal Secret, as it does from the operator."""
        super().__init__()
        (spec,) = cluster.replica_sets
        self._node, self._namespace = node, cluster.namespace
        self.pods = [member.pod for member in cluster.members(spec)]
        has_claims = "persistentVolumeClaim" in mapping(spec.spec, "volumeSpec")
        self._claims = [f"mongod-data-{pod}" for pod in self.pods] if has_claims else []
        for claim in self._claims:
            node.add_claim(cluster.namespace, claim)
        with _failing_the_pass("start mongod"), ExitStack() as starting:
            home = Path(starting.enter_context(TemporaryDirectory(prefix="mongod-", dir=directory)))
            self._mongod = starting.enter_context(LocalReplicaSet(home, spec.name_in_mongodb, spec.size, ssl))
            self._mongod.set_users(internal)
            labels = {MANAGED_BY: OPERATOR, INSTANCE: cluster.name}
            for pod, port in zip(self.pods, self._mongod.ports, strict=True):
                node.add_pod(cluster.namespace, pod, port, labels, [cluster.encryption_key_secret])
            self.push(starting.pop_all())

    def remove(self) -> None:
        self.close()
        for pod in self.pods:
            self._node.remove_pod(self._namespace, pod)
        for claim in self._claims:
            self._node.remove_claim(self._namespace, claim)

    @contextmanager
    def _session(self, user: SystemUser, internal: Data) -> Iterator[Any]:
        name, password = _login(user, internal)
        with self._mongod.primary_client(username=name, password=password) as client:
            yield client.admin

    def check_login(self, internal: Data) -> None:
        with _failing_the_pass("log in as the cluster's admin"), self._session(CLUSTER_ADMIN, internal) as admin:
            admin.command("ping")

    def change_users(self, internal: Data, wanted: Data) -> None:
        """In the operator's order, and as the userAdmin of the internal Secret."""
        changed = [user for user in SYSTEM_USERS if user.login(internal) != user.login(wanted)]
        if not changed:
            return
        with _failing_the_pass("update system users"), self._session(USER_ADMIN, internal) as admin:
            for user in changed:
                (old_name, _), (name, password) = _login(user, internal), _login(user, wanted)
                if name == old_name:
                    admin.command("updateUser", name, pwd=password)
                else:
                    admin.command("createUser", name, pwd=password, roles=list(user.builtin_roles))
                    admin.command("dropUser", old_name)
