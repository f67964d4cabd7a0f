"""The operator's stand-in, running by itself over every cluster, with a real database for each."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NoReturn

from ..clients.kube import Kube
from ..model.errors import Failure
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, DEPLOYMENT
from ..psmdb.objects import Obj, text
from ..psmdb.secret import Data, data_of
from ..psmdb.versions import Feature, Versions, parse_version
from ..suppliers.cert_manager import owns_its_secrets
from .control_plane import ControlPlane
from .database import Database, is_startable
from .node import node_stand_in
from .operator import OperatorPass, OperatorStandIn, PassFailed

_SECONDS_BETWEEN_PASSES = 1


class _PassWithDatabase(OperatorPass):
    def __init__(self, kube: Kube, cert_manager: Kube | None, cluster: Cluster, *, database: Database | None) -> None:
        super().__init__(kube, cert_manager, cluster)
        self._database = database

    def _before_recording(self, internal: Data, users: Data) -> None:
        if self._database:
            self._database.change_users(internal, users)

    def data_in(self, secret_name: str) -> Data:
        return data_of(self._secret(secret_name))


class OperatorLoop(ExitStack):
    """Unlike the operator, it does not back off after an error. Closing it ends the databases."""

    def __init__(self, plane: ControlPlane, say: Callable[[str], None]) -> None:
        super().__init__()
        self._plane, self._say = plane, say
        self._kube = OperatorStandIn(plane).kube
        self._node = self.enter_context(node_stand_in(plane, "stand-in"))
        self._databases: dict[str, Database] = {}
        """By the cluster's uid."""
        self._last_said: dict[str, str] = {}

    def run(self) -> NoReturn:
        while True:
            self.reconcile_all()
            time.sleep(_SECONDS_BETWEEN_PASSES)

    def reconcile_all(self) -> None:
        clusters = [Cluster(obj) for obj in self._kube.each(CLUSTER, None)]
        for uid in self._databases.keys() - {cluster.uid for cluster in clusters}:
            self._databases.pop(uid).remove()
        for cluster in clusters:
            try:
                self._reconcile(cluster)
            except Failure as error:
                self._report(cluster, f"will be tried again: {error}")

    def _reconcile(self, cluster: Cluster) -> None:
        cert_manager = self._plane.kube if self._meets_owner_conflict(cluster) else None
        one_pass = _PassWithDatabase(self._kube, cert_manager, cluster, database=self._databases.get(cluster.uid))
        try:
            one_pass.run()
            self._run_database(cluster, one_pass.data_in(cluster.ssl_secret), one_pass.data_in(cluster.internal_secret))
        except PassFailed as failure:
            self._set_state(cluster, "error", str(failure))

    def _run_database(self, cluster: Cluster, ssl: Data, internal: Data) -> None:
        """As with the operator, a cluster is ready only while the internal Secret's login works."""
        if cluster.uid not in self._databases:
            if not is_startable(cluster):
                self._set_state(cluster, "initializing", "the stand-in starts mongod only for one replica set with TLS")
                return
            self._set_state(cluster, "initializing")
            database = Database(cluster, ssl, internal, node=self._node, directory=self._plane.directory)
            self._databases[cluster.uid] = self.enter_context(database)
        self._databases[cluster.uid].check_login(internal)
        self._set_state(cluster, "ready")

    def _set_state(self, cluster: Cluster, state: str, message: str = "") -> None:
        size = sum(replica_set.size for replica_set in cluster.replica_sets)
        members = {"size": size, "ready": size if state == "ready" else 0}
        status: Obj = {"state": state, "message": message or None, "observedGeneration": cluster.generation, **members}
        if cluster.uid in self._databases:
            status["replsets"] = {name: {"initialized": True, **members} for name in cluster.replica_set_names}
        self._kube.patch(CLUSTER, cluster.namespace, cluster.name, {"status": status}, "status")
        self._report(cluster, f"{state}: {message}" if message else state)

    def _meets_owner_conflict(self, cluster: Cluster) -> bool:
        """No Deployment runs here. Where cert-manager's has the flag, the stand-in plays that part too."""
        if Versions(parse_version(text(cluster.spec, "crVersion"))).has(Feature.CERT_OWNER_FIX):
            return False
        return any(map(owns_its_secrets, self._kube.each(DEPLOYMENT, None)))

    def _report(self, cluster: Cluster, news: str) -> None:
        if self._last_said.get(cluster.uid) != news:
            self._last_said[cluster.uid] = news
            self._say(f"{cluster.namespace}/{cluster.name}: {news}")
