"""The states on clusters: how each cluster stands by them, and which have any. It needs only to list clusters."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NoReturn

from ..certificates.notes import EXPIRES
from ..engine.results import whole_status
from ..model.errors import Failure, Forbidden, GiveUp
from ..model.findings import Finding, Severity, Status, cluster_status
from ..model.installation import Installation
from ..model.operator_state import operator_state
from ..model.proofs import Verdict
from ..model.settings import FUNCTION_NAMES
from ..model.snapshot import Snapshot
from ..model.source import Source
from ..model.state import state_keys
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER
from ..rotation.record import shown_on
from .live import LiveContext


class Row:
    def __init__(self, snapshot: Snapshot) -> None:
        cluster = snapshot.cluster
        self.context, self.namespace, self.name = snapshot.view.context, cluster.namespace, cluster.name
        self.operator_state = operator_state(snapshot)
        states = {} if snapshot.mode == "disabled" else snapshot.recorded
        self.status, _, findings = whole_status(snapshot, [], [], {name: states.get(name) for name in FUNCTION_NAMES})
        self.cause = first_cause(findings)
        self.ignored = tuple(sorted({finding.code.name for finding in findings if finding.ignored}))
        self.certificate_expiry = EXPIRES.value_in(states.values())
        proofs = [proof for state in states.values() for proof in state.proofs if proof.verdict != Verdict.UNUSED]
        proven = all(proof.verdict == Verdict.PASSED for proof in proofs)
        self.proven_at = min((proof.at for proof in proofs if proven), default=None)
        """Of the oldest proof, where every probe has passed."""
        self.rotations = shown_on(cluster)


class _ClustersOnly(Source):
    live = complete = True

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Forbidden("status reads only clusters")

    secret = objects = get = _refuse


def rows_of(
    live: LiveContext, namespaces: Sequence[str] | None, selector: str = "", installation: Installation | None = None
) -> tuple[list[Row], list[str]]:
    """In these namespaces, or in all; and why any could not be read."""
    rows, faults, view = [], [], live.view("")
    view = replace(view, installation=installation or view.installation)
    for namespace in namespaces or (None,):
        try:
            for cluster in map(Cluster, live.kube.each(CLUSTER, namespace, labelSelector=selector)):
                rows.append(Row(Snapshot(replace(view, source=_ClustersOnly(cluster.namespace)), cluster)))
        except Failure as error:
            if namespace is None and isinstance(error, Forbidden) and (one_by_one := live.all_namespaces()):
                return rows_of(live, one_by_one, selector)
            faults.append(str(error))
    return sorted(rows, key=lambda row: (row.namespace, row.name)), faults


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
        where = f"namespace {namespaces[0]}" if len(namespaces) == 1 else "those namespaces"
        raise GiveUp(f"there is no {CLUSTER.name} {', '.join(sorted(absent))} in {where}, so nothing was changed")
    return [snapshot for snapshot in found if state_keys(snapshot.cluster)], faults
