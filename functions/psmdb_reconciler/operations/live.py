"""One Kubernetes cluster, as a person's command reaches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from ..catalog import only_checks
from ..clients.kube import Kube
from ..engine.driver import Decided, Driver
from ..engine.executor import Executor
from ..engine.guards import refusal
from ..engine.prober import Prober, WayToMongoDb
from ..model.actions import Action, WakeOperator
from ..model.checks import Decision, total
from ..model.errors import Forbidden, GiveUp
from ..model.probes import Probing
from ..model.settings import Settings
from ..model.snapshot import Caller, NamespaceView, Snapshot
from ..psmdb.cluster import ROUTERS
from ..psmdb.kinds import CLUSTER, NAMESPACE
from ..psmdb.objects import name_of
from ..reads.installation import LiveInstallation
from ..reads.live import ClusterSource, LiveSource, namespaces_with_clusters


class Target(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class LiveContext:
    def __init__(
        self, kube: Kube, name: str | None, settings: Settings, way: WayToMongoDb, kubeconfig: str | None = None
    ) -> None:
        self.kube, self.name, self.settings, self.way = kube, name, settings, way
        self.kubeconfig = kubeconfig
        self.executor = Executor(kube, way)
        self._installation = LiveInstallation(kube)
        self.progress: Callable[[int, int], None] | None = None
        """Is told how much of a backup has been read."""

    def view(self, namespace: str, source: type[LiveSource] = LiveSource) -> NamespaceView:
        flags = tuple(f"--host={name}={host}" for name, hosts in self.way.hosts.items() for host in hosts)
        if self.settings.mongodb_insecure_tls:
            flags += ("--mongodb-insecure-tls",)
        reads, now = source(self.kube, namespace), datetime.now(UTC)
        return NamespaceView(reads, self._installation, self.settings, now, refusal, self.name, self.kubeconfig, flags)

    def prober(self, snapshot: Snapshot) -> Prober:
        return Prober(snapshot, self.way, self.kube, progress=self.progress)

    def all_namespaces(self) -> Sequence[str]:
        try:
            return namespaces_with_clusters(self.kube)
        except Forbidden:
            # Someone who may not list clusters everywhere may still list them somewhere.
            return sorted(name_of(obj) for obj in self.kube.each(NAMESPACE, None, metadata_only=True))

    def look(self, target: Target, caller: Caller, view: NamespaceView | None = None) -> Snapshot:
        """A fresh look at a cluster that a person means to change."""
        view = view or self.view(target.namespace, ClusterSource)
        if (cluster := view.source.cluster(target.name)) is None:
            raise GiveUp(f"there is no {CLUSTER.name} {target.name} in namespace {target.namespace}")
        snapshot = Snapshot(view, cluster, Probing.ALWAYS, caller)
        if cluster.terminating:
            raise GiveUp(f"{cluster.name} is being deleted")
        if snapshot.mode == "disabled":
            raise GiveUp(f"{cluster.name} is annotated psmdb-reconciler/mode=disabled")
        if strays := self.way.hosts.keys() - {*cluster.replica_set_names, ROUTERS}:
            raise GiveUp(f"--host names {', '.join(sorted(strays))}, which is no replica set of {cluster.name}")
        return snapshot


@dataclass(frozen=True)
class Session:
    """One cluster that one command changes."""

    live: LiveContext
    target: Target
    caller: Caller

    def look(self) -> Snapshot:
        return self.live.look(self.target, self.caller)

    def probe(self) -> Prober:
        return self.live.prober(self.look())

    def asking(self, question: Callable[[Snapshot], Decided]) -> Driver[Decided]:
        return Driver(self.probe, lambda prober: prober.ask(question))

    def deciding(self, *check_ids: str) -> Driver[Decision]:
        return Driver(self.probe, lambda prober: total(prober.decide_all(only_checks(*check_ids))))

    def ask(self, question: Callable[[Snapshot], Decided]) -> Decided:
        return self.asking(question).settle()[1]

    def make(self, step: Callable[[Snapshot], Action | None]) -> bool:
        """Makes the step's write once, and decides it again after a conflict. Returns whether there was one."""

        def write(snapshot: Snapshot, action: Action | None) -> bool:
            if action:
                self.live.executor.apply(snapshot, action)
            return False

        return replace(self.asking(step), write=write).settle()[1] is not None

    def wake_operator(self) -> None:
        self.make(lambda snapshot: WakeOperator(snapshot.cluster))
