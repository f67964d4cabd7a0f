"""Snapshot, decide, execute, until a pass writes nothing."""

import logging
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from psmdb_reconciler.clients.kube import ApiError, Kube
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.function import Function, evaluate
from psmdb_reconciler.engine.installation import Installation
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.prober import ProbeNeeded, Probes
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.engine.source import LiveSource
from psmdb_reconciler.engine.state import next_state, read_state
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.findings import Code, Status, blocked
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import CLUSTER, Obj, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers import SUPPLIER_KINDS

_MAX_PASSES = 16
_INSTALLATION_MAX_AGE = 60
# After a write it is all but fresh, or two processes with different copies would overwrite each other.
_INSTALLATION_MAX_AGE_AFTER_WRITE = 1
_LIST_SECRETS_FROM = 3


class Reconciler:
    def __init__(self, kube: Kube, settings: Settings, functions: Sequence[Function]) -> None:
        self.kube = kube
        self.settings = settings
        self.functions = functions
        self.results = LastResults()
        self.executor = Executor(kube)
        self._installation = Installation(kube)

    def view(self, namespace: str) -> NamespaceView:
        return self._view_of(LiveSource(self.kube, namespace), _INSTALLATION_MAX_AGE)

    def _view_of(self, source: LiveSource, max_age: float) -> NamespaceView:
        self._installation = installation = self._installation.newer_than(max_age)
        return NamespaceView(source, installation, self.settings, datetime.now(UTC))

    def namespaces(self) -> list[str]:
        if self.settings.namespaces:
            return list(self.settings.namespaces)
        return sorted({text(obj, "metadata", "namespace") for obj in self.kube.each(CLUSTER, None, metadata_only=True)})

    def reconcile(self, namespace: str, name: str, *, recheck: bool = False) -> None:
        """Raises ApiError where it should be called again."""
        max_age = _INSTALLATION_MAX_AGE
        with Probes(self.settings, recheck=recheck) as probes:
            for _ in range(_MAX_PASSES):
                try:
                    if not self._pass(LiveSource(self.kube, namespace), max_age, name, probes):
                        return
                except ApiError as error:
                    if not error.conflict:
                        raise
                max_age = _INSTALLATION_MAX_AGE_AFTER_WRITE
        raise ApiError(429, f"{namespace}/{name} did not settle in {_MAX_PASSES} passes")

    def unsettled(self, namespace: str, only: Sequence[str] = (), *, recheck: bool = True) -> Iterator[str]:
        """A sweep's quick look: one set of listings, no probe, no write. Yields the clusters that need a pass."""
        source = LiveSource(self.kube, namespace)
        view = self._view_of(source, _INSTALLATION_MAX_AGE_AFTER_WRITE * 10)
        self.results.keep_only(namespace, view.clusters)
        clusters = [cluster for name, cluster in view.clusters.items() if not only or name in only]
        if len(clusters) >= _LIST_SECRETS_FROM:
            try:
                source.list_secrets({name for cluster in clusters for name in watched_secrets(cluster)})
            except ApiError as error:
                # Without the right to list, each Secret is still read by name.
                if error.transient:
                    raise
        probes = Probes(self.settings, recheck=recheck, defer=True)
        for cluster in clusters:
            if (snapshot := self._snapshot(view, cluster.name)) is None:
                continue
            try:
                decisions = self._decide(snapshot, probes)
            except ProbeNeeded:
                yield cluster.name
                continue
            if any(decision.actions for decision in decisions.values()) or self._changed_states(snapshot, decisions):
                yield cluster.name

    def _snapshot(self, view: NamespaceView, name: str) -> Snapshot | None:
        cluster = view.clusters.get(name)
        snapshot = Snapshot(view, cluster) if cluster and not cluster.terminating else None
        if snapshot and snapshot.mode != "disabled":
            return snapshot
        self.results.forget(view.source.namespace, name)
        return None

    def _previous(self, cluster: Cluster, function: str) -> Obj:
        return self.results.state(cluster, function) if self.settings.read_only else read_state(cluster, function)

    def _decide(self, snapshot: Snapshot, probes: Probes) -> dict[str, Decision]:
        return {
            function.name: evaluate(function, snapshot, probes, self._previous(snapshot.cluster, function.name))
            for function in self.functions
        }

    def _changed_states(self, snapshot: Snapshot, decisions: dict[str, Decision]) -> dict[str, Obj]:
        cluster, changed = snapshot.cluster, {}
        for function, decision in decisions.items():
            previous = self._previous(cluster, function)
            state = next_state(cluster, previous, decision, snapshot.now)
            if state != previous:
                changed[function] = state
            else:
                self.results.post(cluster, function, state)
        return changed

    def _pass(self, source: LiveSource, max_age: float, name: str, probes: Probes) -> bool:
        """Returns whether it wrote."""
        if (snapshot := self._snapshot(self._view_of(source, max_age), name)) is None:
            return False
        cluster = snapshot.cluster
        if len(self.functions) > 1:
            # Together, the functions need nearly all of these.
            source.read_ahead(watched_secrets(cluster), SUPPLIER_KINDS)
        decisions = self._decide(snapshot, probes)
        # One function writes at a time: the others' decisions rest on what it is changing.
        if not self.settings.read_only and any(self._repair(cluster, decision) for decision in decisions.values()):
            return True
        changed = self._changed_states(snapshot, decisions)
        if changed and not self.settings.read_only:
            self.executor.write_states(cluster, changed)
        for function, state in changed.items():
            self._announce(cluster, function, state, decisions[function])
            self.results.post(cluster, function, state)
        return bool(changed) and not self.settings.read_only

    def _repair(self, cluster: Cluster, decision: Decision) -> bool:
        for done, action in enumerate(decision.actions):
            try:
                self.executor.apply(cluster, action)
            except ApiError as error:
                if error.conflict or error.transient:
                    raise
                message = f"Could not {action.describe()}: {error}."
                decision.findings.append(blocked(Code.WriteFailed, action.ref, message))
                return done > 0
        return bool(decision.actions)

    def _announce(self, cluster: Cluster, function: str, state: Obj, decision: Decision) -> None:
        status, before = state["status"], self._previous(cluster, function).get("status", Status.READY)
        withheld = {"withheld": [action.describe() for action in decision.actions]} if decision.actions else {}
        log(
            "state changed",
            logging.WARNING if status in (Status.BLOCKED, Status.UNKNOWN) else logging.INFO,
            None,
            namespace=cluster.namespace,
            cluster=cluster.name,
            function=function,
            status=status,
            findings=state["findings"],
            **withheld,
        )
        if status == before or self.settings.read_only:
            return
        if status == Status.READY:
            self.executor.record_event(cluster, "Normal", status, f"{function} is Ready")
        else:
            cause = next(finding for finding in decision.findings if finding.status == status)
            type_ = "Normal" if status == Status.WAITING else "Warning"
            self.executor.record_event(cluster, type_, cause.code.name, f"{function} is {status}: {cause.message}")
