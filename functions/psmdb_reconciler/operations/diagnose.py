"""Runs the functions' own decisions over clusters, and writes nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.check_run import FAILURES
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.engine.prober import Prober, WayToMongoDb
from psmdb_reconciler.inputs.manifests import Manifests, ManifestSource
from psmdb_reconciler.model.decision import Check, Decision, Function
from psmdb_reconciler.model.errors import Failure, Forbidden
from psmdb_reconciler.model.findings import Code, Finding, Link, Status, cluster_status, distinct, unknown
from psmdb_reconciler.model.operator_state import OPERATOR_FINDINGS, operator_finding, operator_state
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.operations.chain import ChainLink, age, chain_of
from psmdb_reconciler.operations.leftovers import leftovers
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.backups import Restore
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import CLUSTER, RESTORE, SECRET, is_name
from psmdb_reconciler.restore_guard.restores import restore_will_not_fit

_EXECUTORS_OWN = (Code.WriteFailed, Code.WriteNotConverging)


@dataclass
class Report:
    context: str | None
    namespace: str
    name: str
    """Empty for what concerns a namespace, or a whole context."""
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


class Question(NamedTuple):
    cluster: str | None
    backup: str = ""


def diagnose_manifests(manifests: Manifests, asked: Question, settings: Settings, *, complete: bool) -> list[Report]:
    reports: list[Report] = []
    for namespace in sorted({name for kind in (CLUSTER, RESTORE, SECRET) for name in manifests.by_kind[kind]}):
        source = ManifestSource(manifests, namespace, complete=complete)
        view = NamespaceView(source, manifests, settings, datetime.now(UTC))
        reports += _reports(view, asked, lambda snapshot: Prober(snapshot, WayToMongoDb()))
        reports += _restores_alone(view, asked)
    return reports


def diagnose_live(live: LiveContext, namespace: str, asked: Question) -> list[Report]:
    try:
        return list(_reports(live.view(namespace), asked, live.prober))
    except Failure as error:
        return [unreadable(live.name, namespace, asked.cluster or "", error)]


def _reports(view: NamespaceView, asked: Question, prober_of: Callable[[Snapshot], Prober]) -> Iterator[Report]:
    namespace = view.source.namespace
    for name, cluster in sorted(view.clusters.items()):
        if asked.cluster in (None, name):
            snapshot = Snapshot(view, cluster, Probing.ALWAYS, diagnose=True, backup_in_question=asked.backup)
            try:
                yield diagnose(snapshot, prober_of(snapshot))
            except Failure as error:
                yield unreadable(view.context, namespace, name, error)
    if asked.cluster not in view.clusters:
        with suppress(Forbidden):
            if found := [("restore-guard", finding) for finding in leftovers(view, asked.cluster)]:
                yield Report(view.context, namespace, "", found)


def _restores_alone(view: NamespaceView, asked: Question) -> Iterator[Report]:
    """A Restore is often applied by itself, without its cluster's manifest."""
    namespace, restores = view.source.namespace, map(Restore, view.source.objects(RESTORE))
    check = Function("restore-guard", (Check(restore_will_not_fit, Link.RESTORE),))
    for name in sorted({each.cluster for each in restores if not each.ended} - view.clusters.keys()):
        if is_name(name) and asked.cluster in (None, name):
            snapshot = Snapshot(view, Cluster({"metadata": {"name": name, "namespace": namespace}}), diagnose=True)
            absent = unknown(Code.ReadFailed, snapshot.cluster.ref, f"Cluster {name} is not in the input.", "Add it.")
            findings = (*decide(check, snapshot).findings, absent)
            yield Report(None, namespace, name, [(check.name, finding) for finding in findings])


def diagnose(snapshot: Snapshot, prober: Prober) -> Report:
    cluster = snapshot.cluster
    with prober:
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
    probes_it = finding.code.name.startswith(("Login", "Pmm", "Storage", "Sidecar")) and not snapshot.settings.probes
    if probes_it:
        return replace(
            finding, message=message, advice="Try it now:", command=snapshot.our_command("doctor", "--login")
        )
    advice = f"See this code in docs/findings.md. If {function} no longer runs, remove what it recorded:"
    return replace(finding, message=message, advice=advice, command=snapshot.our_command("forget"))
