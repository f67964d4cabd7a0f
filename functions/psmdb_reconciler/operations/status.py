"""The states on clusters: how each cluster stands by them, and which have any. It needs only to list clusters."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from psmdb_reconciler.certificates.notes import EXPIRES
from psmdb_reconciler.engine.recorder import state_keys
from psmdb_reconciler.engine.results import whole_status
from psmdb_reconciler.model.errors import Failure, Forbidden, GiveUp
from psmdb_reconciler.model.findings import Finding, Severity, Status, cluster_status
from psmdb_reconciler.model.installation import Installation
from psmdb_reconciler.model.operator_state import operator_state
from psmdb_reconciler.model.proofs import Verdict
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.source import Source
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, Kind
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.rotation.record import Rotations, shown_on


class Row(NamedTuple):
    context: str | None
    namespace: str
    name: str
    operator_state: str
    status: Status
    cause: Finding | None
    certificate_expiry: datetime | None
    ignored: tuple[str, ...]
    proven_at: datetime | None
    """Of the oldest proof, where every probe has passed."""
    rotations: Rotations


class _ClustersOnly(Source):
    live = complete = True

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace

    def secret(self, name: str) -> Secret | None:
        raise Forbidden("status reads only clusters")

    def objects(self, kind: Kind) -> list[Obj]:
        raise Forbidden("status reads only clusters")

    def get(self, kind: Kind, name: str) -> Obj | None:
        raise Forbidden("status reads only clusters")


def rows_of(
    live: LiveContext, namespaces: Sequence[str] | None, selector: str = "", installation: Installation | None = None
) -> tuple[list[Row], list[str]]:
    """In these namespaces, or in all; and why any could not be read."""
    rows, faults, now = [], [], datetime.now(UTC)
    installation = installation or live.view("").installation
    for namespace in namespaces or (None,):
        try:
            listed = live.kube.each(CLUSTER, namespace, labelSelector=selector)
            rows += [_row(live, installation, Cluster(obj), now) for obj in listed]
        except Failure as error:
            if namespace is None and isinstance(error, Forbidden) and (one_by_one := live.all_namespaces()):
                return rows_of(live, one_by_one, selector)
            faults.append(str(error))
    return sorted(rows, key=lambda row: (row.namespace, row.name)), faults


def _row(live: LiveContext, installation: Installation, cluster: Cluster, now: datetime) -> Row:
    view, source = live.view(cluster.namespace), _ClustersOnly(cluster.namespace)
    snapshot = Snapshot(replace(view, source=source, installation=installation, now=now), cluster)
    states = {} if snapshot.mode == "disabled" else snapshot.recorded
    status, _, findings = whole_status(snapshot, [], [], {name: states.get(name) for name in FUNCTION_NAMES})
    proofs = [proof for state in states.values() for proof in state.proofs]
    proven = all(proof.verdict == Verdict.PASSED for proof in proofs)
    return Row(
        live.name,
        cluster.namespace,
        cluster.name,
        operator_state(snapshot),
        status,
        first_cause(findings),
        EXPIRES.value_in(states.values()),
        tuple(sorted({finding.code.name for finding in findings if finding.ignored})),
        min((proof.at for proof in proofs if proven), default=None),
        shown_on(cluster),
    )


def first_cause(findings: Sequence[Finding]) -> Finding | None:
    """The first of those that weigh most. A notice is no cause."""
    causes = [found for found in findings if cluster_status([found]) != Status.READY or found.severity != Severity.INFO]
    return max(causes, key=_weight, default=None)


def _weight(finding: Finding) -> tuple[int, int]:
    return list(Status).index(cluster_status([finding])), list(Severity).index(finding.severity)


def with_states(
    live: LiveContext, namespaces: Sequence[str], names: Collection[str]
) -> tuple[list[Snapshot], list[str]]:
    """The named clusters, or else all, that have a state; and why any namespace could not be read."""
    found, faults = [], []
    for view in map(live.view, namespaces):
        try:
            found += [Snapshot(view, cluster) for name, cluster in view.clusters.items() if not names or name in names]
        except Failure as error:
            faults.append(str(error))
    if not faults and (absent := set(names) - {snapshot.cluster.name for snapshot in found}):
        raise GiveUp(f"there is no {CLUSTER.name} {', '.join(sorted(absent))}, so nothing was changed")
    return [snapshot for snapshot in found if state_keys(snapshot.cluster)], faults
