"""Runs the functions' own decisions over clusters, and writes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.check_run import FAILURES
from psmdb_reconciler.engine.prober import Prober, WayToMongoDb
from psmdb_reconciler.inputs.manifests import Manifests, ManifestSource
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.errors import Failure, Forbidden
from psmdb_reconciler.model.findings import Code, Finding, Status, cluster_status, distinct, unknown
from psmdb_reconciler.model.operator_state import OPERATOR_FINDINGS, operator_finding, operator_state
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.operations.chain import ChainLink, age, chain_of
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.objects import CLUSTER

_EXECUTORS_OWN = (Code.WriteFailed, Code.WriteNotConverging)


@dataclass
class Report:
    context: str | None
    namespace: str
    name: str
    """Empty for a namespace, or a whole context, that could not be read."""
    findings: list[tuple[str, Finding]]
    chain: list[ChainLink] = field(default_factory=list)
    operator_state: str = ""

    @property
    def status(self) -> Status:
        return cluster_status(finding for _, finding in self.findings)


def unreadable(context: str | None, namespace: str, name: str, error: Exception) -> Report:
    advice = "Grant that access; see docs/security.md." if isinstance(error, Forbidden) else "Check the connection."
    subject = f"Namespace/{namespace}" if namespace else f"context {context or '(current)'}"
    return Report(context, namespace, name, [("secret-wait", unknown(Code.ReadFailed, subject, f"{error}.", advice))])


def diagnose_manifests(manifests: Manifests, wanted: str | None, settings: Settings, *, complete: bool) -> list[Report]:
    reports: list[Report] = []
    for namespace in sorted(manifests.by_kind[CLUSTER]):
        source = ManifestSource(manifests, namespace, complete=complete)
        reports += _reports(NamespaceView(source, manifests, settings, datetime.now(UTC)), wanted, WayToMongoDb())
    return reports


def diagnose_live(live: LiveContext, namespace: str, wanted: str | None) -> list[Report]:
    try:
        return list(_reports(live.view(namespace), wanted, live.way))
    except Failure as error:
        return [unreadable(live.name, namespace, wanted or "", error)]


def _reports(view: NamespaceView, wanted: str | None, way: WayToMongoDb) -> Iterator[Report]:
    for name, cluster in sorted(view.clusters.items()):
        if wanted in (None, name):
            try:
                yield diagnose(Snapshot(view, cluster, Probing.ALWAYS, diagnose=True), way)
            except Failure as error:
                yield unreadable(view.context, cluster.namespace, name, error)


def diagnose(snapshot: Snapshot, way: WayToMongoDb) -> Report:
    cluster = snapshot.cluster
    with Prober(snapshot, way) as prober:
        decisions = {function.name: prober.decide(function) for function in load_functions()}
    tagged = [
        (function, _dated(snapshot, function, finding))
        for function, decision in decisions.items()
        for finding in (*decision.findings, *_only_recorded(snapshot, function, decision))
    ]
    if operator := operator_finding(snapshot, [finding for _, finding in tagged]):
        tagged.append((OPERATOR_FINDINGS, operator))
    findings = [finding for _, finding in tagged]
    chain = chain_of(snapshot, findings, [proof for decision in decisions.values() for proof in decision.proofs])
    shown = {id(finding) for finding in distinct(findings)}
    tagged = [(function, finding) for function, finding in tagged if id(finding) in shown]
    return Report(snapshot.view.context, cluster.namespace, cluster.name, tagged, chain, operator_state(snapshot))


def _only_recorded(snapshot: Snapshot, function: str, decision: Decision) -> Iterator[Finding]:
    """What the installed function met and doctor cannot: its own missing rights, and writes that did not go through."""
    if (state := snapshot.recorded(function)) is None or snapshot.mode == "disabled":
        return
    found = {(finding.code, finding.object) for finding in decision.findings}
    for finding in state.all_findings():
        own = finding.code in (*FAILURES, *_EXECUTORS_OWN) or (finding.refusal and finding.recorded_at is None)
        if own and finding.status != Status.READY and (finding.code, finding.object) not in found:
            yield replace(finding, recorded_at=state.seen_at(finding))


def _dated(snapshot: Snapshot, function: str, finding: Finding) -> Finding:
    if finding.recorded_at is None:
        return finding
    message = f"{finding.message} Recorded by {function} {age(finding.recorded_at, snapshot.now)}."
    probes_it = finding.code.name.startswith(("Login", "Pmm")) and not snapshot.settings.probes
    if probes_it:
        return replace(
            finding, message=message, advice="Try it now:", command=snapshot.our_command("doctor", "--login")
        )
    advice = f"See this code in docs/findings.md. If {function} no longer runs, remove what it recorded:"
    return replace(finding, message=message, advice=advice, command=snapshot.our_command("forget"))
