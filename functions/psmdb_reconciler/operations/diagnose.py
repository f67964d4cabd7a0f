"""Runs the functions' own decisions over clusters, and writes nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.check_run import FAILURES
from psmdb_reconciler.engine.prober import Prober
from psmdb_reconciler.engine.source import LiveSource
from psmdb_reconciler.inputs.documents import Place
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.errors import Failure, Forbidden
from psmdb_reconciler.model.findings import Code, Finding, Status, cluster_status, distinct, unknown
from psmdb_reconciler.model.operator_state import OPERATOR_FINDINGS, operator_finding, operator_state
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.operations.chain import ChainLink, age, chain_of
from psmdb_reconciler.operations.leftovers import leftovers
from psmdb_reconciler.operations.live import LiveContext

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
    source: str = ""
    """For manifests: the file, or what was rendered."""
    has_a_namesake: bool = False
    places: dict[Finding, Place] = field(default_factory=dict)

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


def diagnose_live(live: LiveContext, namespace: str, asked: Question) -> list[Report]:
    try:
        view = live.view(namespace)
        if asked.cluster is None and isinstance(view.source, LiveSource):
            view.source.read_secrets_of(view.clusters.values())
        return list(reports_of(view, asked, live.prober))
    except Failure as error:
        return [unreadable(live.name, namespace, asked.cluster or "", error)]


def reports_of(view: NamespaceView, asked: Question, prober_of: Callable[[Snapshot], Prober]) -> Iterator[Report]:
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


def diagnose(snapshot: Snapshot, prober: Prober) -> Report:
    cluster = snapshot.cluster
    with prober:
        decisions = {function.name: prober.decide(function) for function in load_functions()}
    tagged = [
        (function, _dated(snapshot, function, finding))
        for function, decision in decisions.items()
        for finding in snapshot.asked.graded((*decision.findings, *_only_recorded(snapshot, function, decision)))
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
