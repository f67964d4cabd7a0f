"""One Kubernetes cluster, as a person's command reaches it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.engine.prober import Prober, WayToMongoDb
from psmdb_reconciler.model.errors import Forbidden, GiveUp
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import Caller, NamespaceView, Snapshot
from psmdb_reconciler.psmdb.objects import CLUSTER, NAMESPACE, name_of
from psmdb_reconciler.reads.installation import LiveInstallation
from psmdb_reconciler.reads.live import LiveSource, namespaces_with_clusters


class LiveContext:
    def __init__(
        self, kube: Kube, name: str | None, settings: Settings, way: WayToMongoDb, kubeconfig: str | None = None
    ) -> None:
        self.kube, self.name, self.settings, self.way = kube, name, settings, way
        self.kubeconfig = kubeconfig
        self.executor = Executor(kube, way)
        self._installation = LiveInstallation(kube)

    def view(self, namespace: str) -> NamespaceView:
        source = LiveSource(self.kube, namespace)
        flags = tuple(f"--host={name}={host}" for name, hosts in self.way.hosts.items() for host in hosts)
        if self.settings.mongodb_insecure_tls:
            flags += ("--mongodb-insecure-tls",)
        return NamespaceView(
            source, self._installation, self.settings, datetime.now(UTC), refusal, self.name, self.kubeconfig, flags
        )

    def prober(self, snapshot: Snapshot) -> Prober:
        return Prober(snapshot, self.way, self.kube)

    def all_namespaces(self) -> Sequence[str]:
        try:
            return namespaces_with_clusters(self.kube)
        except Forbidden:
            # Someone who may not list clusters everywhere may still list them somewhere.
            return sorted(name_of(obj) for obj in self.kube.each(NAMESPACE, None, metadata_only=True))

    def to_repair(self, namespace: str, name: str, view: NamespaceView | None = None) -> Snapshot:
        """A fresh look at a cluster that a person means to change."""
        view = view or self.view(namespace)
        if name not in view.clusters:
            raise GiveUp(f"there is no {CLUSTER.name} {name} in namespace {namespace}")
        snapshot = Snapshot(view, view.clusters[name], Probing.ALWAYS, caller=Caller.REPAIR)
        if snapshot.cluster.terminating:
            raise GiveUp(f"{name} is being deleted")
        if snapshot.mode == "disabled":
            raise GiveUp(f"{name} is annotated psmdb-reconciler/mode=disabled")
        if strays := self.way.hosts.keys() - {replica_set.name for replica_set in snapshot.cluster.replica_sets}:
            raise GiveUp(f"--host names {', '.join(sorted(strays))}, which is no replica set of {name}")
        return snapshot
