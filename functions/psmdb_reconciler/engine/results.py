"""What this process last saw of each cluster: for metrics, and in place of annotations when it is read-only."""

import json
import threading
import time
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ..model.checks import Decision
from ..model.findings import Code, Finding, Grade, Link, Severity, Status, pending, unknown, worst
from ..model.operator_state import OPERATOR_FINDINGS, operator_finding, operator_state
from ..model.proofs import Mark, Proof, health_of, live_status
from ..model.settings import FUNCTION_NAMES
from ..model.snapshot import Snapshot
from ..model.state import State
from ..psmdb.cluster import Cluster
from ..psmdb.objects import PREFIX, mapping
from ..reads.noting import Read
from ..rotation.record import Rotations, record_in
from .lock_out import LockOut, lock_out, lock_out_of_operator

# What checks read of a cluster. Should one read more, a sweep still sees the change.
_METADATA = ("uid", "generation", "labels", "finalizers", "deletionTimestamp")
_STATUS = ("state", "message", "observedGeneration", "conditions", "backupVersion", "backupConfigHash")


class Basis(NamedTuple):
    """A decision stands for as long as all of this does."""

    until: datetime
    installation: object
    reads: tuple[Read, ...]
    versions: tuple[Hashable, ...]


class Standing(NamedTuple):
    """A finding, as far as metrics tell findings apart."""

    function: str
    code: str
    severity: Severity


@dataclass(frozen=True)
class ClusterResult:
    uid: str = ""
    status: Status = Status.UNKNOWN
    """Of the whole cluster: the worst of the functions' and the operator's."""
    operator_state: str = ""
    operator_finding: Finding | None = None
    lock_out: LockOut | None = None
    states: Mapping[str, State] = field(default_factory=dict)
    proven_at: Mapping[Link, datetime] = field(default_factory=dict)
    gist: int | None = None
    """Of the cluster as it was decided, where that pass finished."""
    rotations: Rotations | None = None
    rotation_due_at: datetime | None = None
    basis: Basis | None = None
    """Only a sweep sets it, so any later pass or failure removes it."""

    @property
    def standing(self) -> set[Standing]:
        """The findings that are not ignored, the operator's included."""
        standing = {
            Standing(function, finding.code, finding.severity)
            for function, state in self.states.items()
            for finding in state.findings
            if not finding.ignored
        }
        if of_operator := self.operator_finding:
            standing.add(Standing(OPERATOR_FINDINGS, of_operator.code.name, of_operator.severity))
        return standing

    @property
    def calm(self) -> bool:
        findings = (finding for state in self.states.values() for finding in state.findings)
        remarks_only = all(finding.severity == Severity.INFO for finding in findings)
        faultless = self.status in (Status.READY, Status.UNVERIFIED)
        return faultless and self.operator_state in ("ready", "paused") and remarks_only


class LastResults:
    def __init__(self) -> None:
        self._clusters: dict[str, dict[str, ClusterResult]] = {}
        self._writing = threading.RLock()
        self.unreadable: dict[str, bool] = {}
        """By namespace, as of the last look."""
        self.swept_at = 0.0
        self.failures = 0
        self.notes_gists = False

    def named(self, namespace: str, name: str) -> ClusterResult | None:
        return self._clusters.get(namespace, {}).get(name)

    def of(self, cluster: Cluster) -> ClusterResult:
        result = self.named(cluster.namespace, cluster.name)
        return result if result and result.uid == cluster.uid else ClusterResult()

    def in_namespace(self, namespace: str) -> dict[str, ClusterResult]:
        return self._clusters.get(namespace, {}).copy()

    def summarize(self, snapshot: Snapshot, decided: Decision, states: Mapping[str, State]) -> ClusterResult:
        cluster = snapshot.cluster
        findings, proofs = snapshot.asked.graded(decided.findings), decided.proofs
        # Where each function has a process of its own, the others speak through their annotations.
        elsewhere = {name: snapshot.recorded.get(name) for name in FUNCTION_NAMES if name not in states}
        status, operator, all_findings = whole_status(snapshot, findings, proofs, elsewhere)
        locked_out = lock_out(snapshot, findings)
        # Only the function that tries the logins has a proof to hold against the operator's word.
        if locked_out is None and "internal-sync" in states:
            locked_out = lock_out_of_operator(snapshot, all_findings, proofs)
        rotations = record_in(cluster.annotations, cluster.uid)
        return ClusterResult(
            cluster.uid,
            status,
            operator_state(snapshot),
            operator_finding=operator,
            lock_out=locked_out,
            states=states,
            proven_at=self._proven_at(snapshot, findings, proofs),
            gist=gist(cluster) if self.notes_gists else None,
            rotations=rotations,
            rotation_due_at=rotations.due_at(snapshot.asked) if rotations else None,
        )

    def post(self, namespace: str, name: str, result: ClusterResult | None) -> None:
        """None forgets the cluster."""
        with self._writing:
            if result is None:
                self._clusters.get(namespace, {}).pop(name, None)
            else:
                self._clusters.setdefault(namespace, {})[name] = result

    def post_over(self, namespace: str, name: str, earlier: ClusterResult | None, result: ClusterResult | None) -> bool:
        """Posts only while `earlier` still stands, since whatever replaced it may rest on later reads."""
        with self._writing:
            if self.named(namespace, name) is not earlier:
                return False
            self.post(namespace, name, result)
            return True

    def post_early(self, cluster: Cluster, states: Mapping[str, State]) -> None:
        """The cluster's status stays as it was, until the pass has finished."""
        if (result := self.of(cluster)).uid:
            unfinished = replace(result, states={**result.states, **states}, gist=None, basis=None)
            self.post(cluster.namespace, cluster.name, unfinished)

    def _proven_at(self, snapshot: Snapshot, findings: list[Finding], proofs: list[Proof]) -> dict[Link, datetime]:
        proven_at, earlier = {}, self.of(snapshot.cluster).proven_at
        for link in {finding.link for finding in findings if finding.link} | {proof.link for proof in proofs}:
            health = health_of(link, findings, proofs, snapshot.now)
            if health.mark != Mark.UNUSED and (moment := health.proven_at or earlier.get(link)):
                proven_at[link] = moment
        return proven_at

    def post_failure(self, namespace: str, name: str) -> None:
        """What was known stands, but is no longer known to be all."""
        with self._writing:
            result = self.named(namespace, name) or ClusterResult()
            status = worst((result.status, Status.UNKNOWN))
            self.post(namespace, name, replace(result, status=status, gist=None, basis=None))

    def post_unreadable(self, namespace: str) -> None:
        self.failures += 1
        self.unreadable[namespace] = True
        for name in list(self._clusters.get(namespace, ())):
            self.post_failure(namespace, name)

    def post_unreadable_everywhere(self) -> None:
        for namespace in list(self._clusters):
            self.post_unreadable(namespace)

    def keep_namespaces(self, namespaces: Container[str]) -> None:
        for namespace in {*self._clusters, *self.unreadable}:
            if namespace not in namespaces:
                self._clusters.pop(namespace, None)
                self.unreadable.pop(namespace, None)

    def finish_sweep(self) -> None:
        self.swept_at = time.time()

    def rows(self) -> list[tuple[str, str, ClusterResult]]:
        # Copies, because workers write while a scrape reads.
        by_namespace = {namespace: clusters.copy() for namespace, clusters in self._clusters.copy().items()}
        return [(namespace, *entry) for namespace, clusters in by_namespace.items() for entry in clusters.items()]


def gist(cluster: Cluster) -> int:
    """The same for two versions of a cluster that differ in nothing that matters."""
    metadata, status = mapping(cluster.obj, "metadata"), mapping(cluster.obj, "status")
    annotations = {key: value for key, value in cluster.annotations.items() if key.startswith((PREFIX, "percona.com/"))}
    replica_sets = {
        name: [
            mapping(replica_set).get("initialized"),
            {pod: mapping(member).get("name") for pod, member in mapping(replica_set, "members").items()},
        ]
        for name, replica_set in mapping(status, "replsets").items()
    }
    parts = [*map(metadata.get, _METADATA), *map(status.get, _STATUS), annotations, replica_sets]
    return hash(json.dumps(parts, sort_keys=True))


def whole_status(
    snapshot: Snapshot, found: list[Finding], proven: list[Proof], recorded: Mapping[str, State | None]
) -> tuple[Status, Finding | None, list[Finding]]:
    """The cluster's status, the operator's finding and all findings, from what was decided and what is recorded."""
    states = [state for state in recorded.values() if state]
    findings = found + snapshot.asked.graded(finding for state in states for finding in state.all_findings())
    if operator := operator_finding(snapshot, findings):
        findings.append(operator)
    if not snapshot.settings.read_only:
        findings += _doubts(snapshot, recorded)
    proofs = [*proven, *(proof for state in states for proof in state.proofs)]
    return live_status(findings, proofs, snapshot.now), operator, findings


def _doubts(snapshot: Snapshot, states: Mapping[str, State | None]) -> Iterator[Finding]:
    """`states` has None for a function that should have recorded one."""

    def doubt(grade: Grade, code: Code, message: str) -> Finding:
        return grade(code, snapshot.cluster.ref, message, "Check it yourself:", snapshot.our_command("doctor"))

    if silent := [name for name, state in states.items() if state is None]:
        who = "any function" if len(silent) == len(FUNCTION_NAMES) else ", ".join(silent)
        yield doubt(unknown, Code.NotReported, f"Nothing is recorded by {who}.")
    for name, state in states.items():
        if state is None:
            continue
        if _lacks_its_cause(state):
            grade = Grade(Severity.WARNING, state.status)
            yield doubt(grade, Code.NotReported, f"{name} is {state.status}, and its state does not say why.")
        if snapshot.cluster.terminating:
            continue  # No function writes to a cluster that is being deleted.
        if state.valid_until and snapshot.now >= state.valid_until:
            yield doubt(unknown, Code.ProofExpired, f"{name} has not renewed its state.")
        elif state.generation not in (None, snapshot.cluster.generation):
            yield doubt(pending, Code.NotReported, f"{name} has not checked the latest change to the spec.")


def _lacks_its_cause(state: State) -> bool:
    """There was no room for the cause, or only a later release knows its code."""
    known = (finding.status for finding in state.findings if finding.code in Code.__members__)
    told = worst(known)
    return worst((told, state.status)) != told
