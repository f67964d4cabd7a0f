"""What this process last saw of each cluster: for metrics, and in place of annotations when it is read-only."""

import time
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from psmdb_reconciler.engine.state_doubts import doubts
from psmdb_reconciler.model.checks import Decision
from psmdb_reconciler.model.findings import Finding, Link, Severity, Status, worst
from psmdb_reconciler.model.health import Mark, health_of, live_status
from psmdb_reconciler.model.operator_state import operator_finding, operator_state
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import State
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.rotation.record import Rotations, record_in


@dataclass(frozen=True)
class ClusterResult:
    uid: str = ""
    status: Status = Status.UNKNOWN
    """Of the whole cluster: the worst of the functions' and the operator's."""
    operator_state: str = ""
    operator_finding: Finding | None = None
    states: Mapping[str, State] = field(default_factory=dict)
    proven_at: Mapping[Link, datetime] = field(default_factory=dict)
    gist: int | None = None
    """Of the cluster as it was decided, where that pass finished."""
    rotations: Rotations | None = None
    rotation_due_at: datetime | None = None

    @property
    def calm(self) -> bool:
        findings = (finding for state in self.states.values() for finding in state.findings)
        remarks_only = all(finding.severity == Severity.INFO for finding in findings)
        faultless = self.status in (Status.READY, Status.UNVERIFIED)
        return faultless and self.operator_state in ("ready", "paused") and remarks_only


class LastResults:
    def __init__(self) -> None:
        self._clusters: dict[str, dict[str, ClusterResult]] = {}
        self.unreadable: dict[str, bool] = {}
        """By namespace, as of the last look."""
        self.swept_at = 0.0
        self.failures = 0

    def named(self, namespace: str, name: str) -> ClusterResult | None:
        return self._clusters.get(namespace, {}).get(name)

    def of(self, cluster: Cluster) -> ClusterResult:
        result = self.named(cluster.namespace, cluster.name)
        return result if result and result.uid == cluster.uid else ClusterResult()

    def post(
        self,
        snapshot: Snapshot,
        decisions: Mapping[str, Decision],
        states: Mapping[str, State],
        gist: int | None = None,
    ) -> None:
        cluster = snapshot.cluster
        findings = snapshot.asked.graded(finding for decision in decisions.values() for finding in decision.findings)
        proofs = [proof for decision in decisions.values() for proof in decision.proofs]
        # Where each function has a process of its own, the others speak through their annotations.
        elsewhere = {name: snapshot.recorded.get(name) for name in FUNCTION_NAMES if name not in states}
        others = [state for state in elsewhere.values() if state]
        everyones = findings + snapshot.asked.graded(each for state in others for each in state.all_findings())
        operator = operator_finding(snapshot, everyones)
        everyones += filter(None, [operator])
        if not snapshot.settings.read_only:
            everyones += doubts(snapshot, elsewhere)
        status = live_status(everyones, [*proofs, *(proof for state in others for proof in state.proofs)], snapshot.now)
        proven_at, earlier = {}, self.of(cluster).proven_at
        for link in {each.link for each in findings if each.link} | {each.link for each in proofs}:
            health = health_of(link, findings, proofs, snapshot.now)
            if health.mark != Mark.UNUSED and (moment := health.proven_at or earlier.get(link)):
                proven_at[link] = moment
        rotations = record_in(cluster.annotations, cluster.uid)
        due_at = rotations.due_at(snapshot.asked) if rotations else None
        result = ClusterResult(
            cluster.uid, status, operator_state(snapshot), operator, states, proven_at, gist, rotations, due_at
        )
        self._clusters.setdefault(cluster.namespace, {})[cluster.name] = result

    def post_failure(self, namespace: str, name: str) -> None:
        """What was known stands, but is no longer known to be all."""
        clusters = self._clusters.setdefault(namespace, {})
        result = clusters.get(name, ClusterResult())
        clusters[name] = replace(result, status=worst((result.status, Status.UNKNOWN)), gist=None)

    def post_unreadable(self, namespace: str) -> None:
        self.failures += 1
        self.unreadable[namespace] = True
        for name in list(self._clusters.get(namespace, ())):
            self.post_failure(namespace, name)

    def post_unreadable_everywhere(self) -> None:
        for namespace in list(self._clusters):
            self.post_unreadable(namespace)

    def forget(self, namespace: str, name: str) -> None:
        self._clusters.get(namespace, {}).pop(name, None)

    def keep_only(self, namespace: str, names: Container[str]) -> None:
        for name in list(self._clusters.get(namespace, ())):
            if name not in names:
                self.forget(namespace, name)

    def keep_namespaces(self, namespaces: Container[str]) -> None:
        for namespace in {*self._clusters, *self.unreadable}:
            if namespace not in namespaces:
                self._clusters.pop(namespace, None)
                self.unreadable.pop(namespace, None)

    def finish_sweep(self) -> None:
        self.swept_at = time.time()

    def rows(self) -> list[tuple[str, str, ClusterResult]]:
        # Copies, because workers write while a scrape reads.
        return [
            (namespace, name, result)
            for namespace, clusters in self._clusters.copy().items()
            for name, result in clusters.copy().items()
        ]
