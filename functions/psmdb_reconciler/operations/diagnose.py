"""Runs the functions' own decisions over clusters, and writes nothing."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..backups.storage import agents_keep_a_copy
from ..catalog import load_functions
from ..catalog.internal_sync import CHECKS
from ..engine.decide import FAILURES, decide
from ..engine.prober import Prober
from ..inputs.documents import Place
from ..model.backup_agents import agents_request
from ..model.buckets import Moment
from ..model.checks import Check, Decision, Function, total
from ..model.durations import age
from ..model.errors import ConfigError, Failure, Forbidden, GiveUp
from ..model.findings import (
    SEE_THE_STEPS,
    Annotate,
    Code,
    Finding,
    OurCommand,
    Severity,
    Status,
    annotation_patch,
    cluster_status,
    distinct,
    explain_command,
    is_plain_fix,
    unknown,
    worst,
)
from ..model.operator_state import OPERATOR_FINDINGS, operator_finding, operator_state
from ..model.probes import Probing
from ..model.proofs import Verdict, logins_proven
from ..model.snapshot import Caller, NamespaceView, Snapshot
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import PREFIX, name_of
from ..reads.live import LiveSource
from ..suppliers.deployers import is_set_by_flux
from .causes import causes_among
from .chain import ChainLink, chain_of
from .leftovers import leftovers
from .live import LiveContext
from .misspellings import with_likely_spelling

_EXECUTORS_OWN = (Code.WriteFailed, Code.WriteNotConverging)
_SEEN_BY_LOGIN = (
    Code.LoginRejected, Code.LoginUnverified, Code.PmmCredentialRejected, Code.PmmUnverified, Code.PmmVersionMismatch,
    Code.StorageCredentialStale, Code.StorageUnusable, Code.SidecarCredentialStale, Code.BackupDamaged,
)  # fmt: skip
_PARALLEL_LOGINS = 8
LOGIN_CHECKS = tuple(check for check in CHECKS if check.probe == "login")
_COMMANDS_THAT_WRITE = ("fix", "recover", "rotate")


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
    lacks_login_proof: bool = False
    """Never for manifests, whose verdict is about what is written."""
    logins_tried: bool = False
    cluster: Cluster | None = None
    environment: int = 0
    """For manifests: the same for those that are deployed together."""
    causes: dict[Finding, Finding] = field(default_factory=dict)
    """Maps each finding that only follows from another to that one."""

    def consequences_of(self, cause: Finding) -> list[Finding]:
        return [effect for effect, its_cause in self.causes.items() if its_cause == cause]

    @property
    def is_leftovers(self) -> bool:
        return not self.name and all(finding.code == Code.LeftoverSecrets for _, finding in self.findings)

    @property
    def status(self) -> Status:
        if self.is_leftovers:
            return Status.UNKNOWN
        found = cluster_status(finding for _, finding in self.findings)
        return worst((found, Status.UNVERIFIED)) if self.lacks_login_proof else found


def unreadable(context: str | None, namespace: str, name: str, error: Exception) -> Report:
    advice = "Check the connection."
    if isinstance(error, Forbidden):
        advice = "Grant that access; see docs/reference/security.md."
    elif isinstance(error, ConfigError):
        advice = "Correct the context's name, or the kubeconfig."
    elif isinstance(error, GiveUp):
        advice = "Check the names and any selector that you gave, and that the operator's CRDs are installed."
    message = str(error) if str(error).endswith("?") else f"{error}."
    subject = f"Namespace/{namespace}" if namespace else f"context {context or '(current)'}"
    return Report(context, namespace, name, [("secret-wait", unknown(Code.ReadFailed, subject, message, advice))])


class Question(NamedTuple):
    cluster: str | None
    backup: str = ""
    try_logins: bool = False
    """Whether to try those that have no fresh proof, where the settings have no login probe."""
    time: Moment | None = None
    reads_all: bool = False
    selector: str = ""
    """Only the clusters with these labels, as the API server reads them."""


def diagnose_live(live: LiveContext, view: NamespaceView, asked: Question) -> list[Report]:
    try:
        if asked.cluster is None and isinstance(view.source, LiveSource):
            view.source.read_secrets_of(view.clusters.values())
        return list(reports_of(view, asked, live.prober, _selected(live, view, asked.selector)))
    except Failure as error:
        return [unreadable(live.name, view.source.namespace, asked.cluster or "", error)]


def _selected(live: LiveContext, view: NamespaceView, selector: str) -> set[str] | None:
    if not selector:
        return None
    return set(map(name_of, live.kube.each(CLUSTER, view.source.namespace, metadata_only=True, labelSelector=selector)))


def reports_of(
    view: NamespaceView, asked: Question, prober_of: Callable[[Snapshot], Prober], among: set[str] | None = None
) -> Iterator[Report]:
    namespace = view.source.namespace

    def report_on(name: str) -> Report:
        snapshot = Snapshot(
            view, view.clusters[name], Probing.ALWAYS, Caller.DOCTOR, asked.backup, asked.time, asked.reads_all
        )
        try:
            return diagnose(snapshot, prober_of(snapshot), try_logins=asked.try_logins)
        except Failure as error:
            return unreadable(view.context, namespace, name, error)

    names = [name for name in sorted(view.clusters) if asked.cluster in (None, name)]
    if among is not None:
        names = [name for name in names if name in among]
    if asked.try_logins and len(names) > 1:
        # Each database that is out of reach takes seconds.
        with ThreadPoolExecutor(_PARALLEL_LOGINS) as pool:
            yield from pool.map(report_on, names)
    else:
        yield from map(report_on, names)
    if asked.cluster not in view.clusters and among is None:
        with suppress(Forbidden):
            if found := [("restore-guard", finding) for finding in leftovers(view, asked.cluster)]:
                yield Report(view.context, namespace, "", found)


def diagnose(snapshot: Snapshot, prober: Prober, *, try_logins: bool = False) -> Report:
    cluster = snapshot.cluster
    with prober:
        if try_logins and snapshot.backup_in_question:
            _ask_agents(snapshot, prober)
        decisions = prober.decide_all(load_functions())
        logins_tried = try_logins and try_unproven_logins(snapshot, prober, decisions["internal-sync"])
    tagged = [
        (function, _advised(snapshot, _dated(snapshot, function, finding)))
        for function, decision in decisions.items()
        for finding in snapshot.asked.graded((*decision.findings, *_only_recorded(snapshot, function, decision)))
    ]
    if operator := operator_finding(snapshot, [finding for _, finding in tagged]):
        tagged.append((OPERATOR_FINDINGS, operator))
    findings = [finding for _, finding in tagged]
    proofs = total(decisions).proofs
    shown = {id(finding) for finding in distinct(findings)}
    tagged = [(function, finding) for function, finding in tagged if id(finding) in shown]
    return Report(
        snapshot.view.context,
        cluster.namespace,
        cluster.name,
        findings=tagged,
        chain=chain_of(snapshot, findings, proofs),
        operator_state=operator_state(snapshot),
        lacks_login_proof=snapshot.source.live and not logins_proven(proofs, snapshot.now),
        logins_tried=logins_tried,
        cluster=cluster,
        causes=causes_among(snapshot, [finding for _, finding in tagged]),
    )


def _advised(snapshot: Snapshot, finding: Finding) -> Finding:
    return with_working_command(snapshot, with_likely_spelling(snapshot, finding))


def _ask_agents(snapshot: Snapshot, prober: Prober) -> None:
    """A restore uses the backup's own copy of the storage key, which only MongoDB has."""
    with suppress(Forbidden):
        if agents_keep_a_copy(snapshot) and (request := agents_request(snapshot)):
            prober.answer([request])


def _only_recorded(snapshot: Snapshot, function: str, decision: Decision) -> Iterator[Finding]:
    """What the installed function met and doctor cannot: its own missing rights, and writes that did not go through."""
    if (state := snapshot.recorded.get(function)) is None or snapshot.mode == "disabled":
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
    if finding.code in _SEEN_BY_LOGIN and not snapshot.tries_logins:
        command = snapshot.our_command("doctor", "--login")
        return replace(finding, message=message, advice="Try it now:", command=command)
    state, explain = snapshot.recorded.get(function), explain_command(finding.code)
    if state and state.valid_until and snapshot.now < state.valid_until:
        return replace(finding, message=message, advice=SEE_THE_STEPS, command=explain)
    advice = f"For the steps, run {explain}. If {function} no longer runs, remove what it recorded:"
    return replace(finding, message=message, advice=advice, command=snapshot.our_command("forget"))


def try_unproven_logins(snapshot: Snapshot, prober: Prober, decision: Decision) -> bool:
    """Brings internal-sync's decision, which rests on its record, up to date. Returns whether MongoDB was asked."""
    # The operator changes MongoDB first and its record afterwards, so for a moment the recorded logins fail.
    if any(finding.code == Code.RotationPending for finding in decision.findings):
        return False
    settings = snapshot.settings.model_copy(update={"probes": ("login",)})
    # The copy shares its answers with the prober's snapshot.
    probing, asked = replace(snapshot, view=replace(snapshot.view, settings=settings)), False
    for check in LOGIN_CHECKS:
        if _has_verdict(decision, check, Verdict.PASSED) or not any(
            proof.check == check.id for proof in decision.proofs
        ):
            continue
        while (tried := decide(Function("internal-sync", (check,)), probing)).requests:
            prober.answer(tried.requests)
            asked = True
        _merge(decision, check, tried)
    return asked


def _has_verdict(decision: Decision, check: Check, *verdicts: Verdict) -> bool:
    return any(proof.check == check.id and proof.verdict in verdicts for proof in decision.proofs)


def _merge(decision: Decision, check: Check, tried: Decision) -> None:
    if any(finding.code == Code.ReadFailed for finding in tried.findings):
        # A failed check repeats its recorded proof, which is the one that would not do.
        tried.proofs.clear()
    if _has_verdict(tried, check, Verdict.PASSED, Verdict.FAILED):
        expired = [found for found in decision.findings if (found.check, found.code) == (check.id, Code.ProofExpired)]
        decision.findings = [finding for finding in decision.findings if finding.check != check.id]
        # The logins are known now, but it still matters that nothing watches them.
        decision.findings += [replace(finding, status=Status.READY) for finding in expired]
    elif tried.proofs:
        # What was judged without the probe has now been judged with it.
        decision.findings = [found for found in decision.findings if found.check != check.id or found.recorded_at]
    decision.findings += [_without_blame(finding) for finding in tried.findings if finding.recorded_at is None]
    if tried.proofs:
        decision.proofs = [proof for proof in decision.proofs if proof.check != check.id] + tried.proofs


def _without_blame(finding: Finding) -> Finding:
    """Many who run doctor have no way to the database, and they did not ask for one."""
    if finding.status == Status.UNKNOWN and finding.code != Code.InternalError:
        return replace(finding, severity=Severity.INFO, status=Status.UNVERIFIED)
    return finding


def with_working_command(snapshot: Snapshot, finding: Finding) -> Finding:
    """Where something holds the finding's command back, the advice names that instead."""
    if not (snapshot.source.live and finding.command):
        return finding
    return _kept_by_flux(snapshot, _able_to_act(snapshot, finding))


def _able_to_act(snapshot: Snapshot, finding: Finding) -> Finding:
    writes = isinstance(finding.command, OurCommand) and finding.command.verb in _COMMANDS_THAT_WRITE
    if writes and snapshot.mode == "disabled":
        advice = f"Nothing is repaired while {PREFIX}mode is disabled. To allow repairs:"
        return replace(finding, advice=advice, command=snapshot.annotate("mode", "manual"))
    if finding.link is None or not is_plain_fix(finding.command):
        return finding
    obstacle = _obstacle_to_fix(snapshot, finding)
    if obstacle is None:
        return finding
    advice = f"fix cannot repair this yet. {obstacle.message} {obstacle.advice}".strip()
    return replace(finding, advice=advice, command=obstacle.command)


def _kept_by_flux(snapshot: Snapshot, finding: Finding) -> Finding:
    """No field manager helps with an annotation that Git has too: Flux sets it again."""
    cluster, command = snapshot.cluster, finding.command
    if not (isinstance(command, Annotate) and is_set_by_flux(cluster.obj, PREFIX + command.key)):
        return finding
    if command.value is None:
        advice, patch = f"Flux sets {PREFIX}{command.key}, so remove it in Git.", ""
    else:
        advice = "Flux sets that annotation, so change it in Git."
        patch = annotation_patch(cluster.ref, command.key, command.value)
    return replace(finding, advice=f"{finding.advice} {advice}".strip(), command="", patch=patch)


def _obstacle_to_fix(snapshot: Snapshot, fault: Finding) -> Finding | None:
    """A guard's refusal, where fix would make no write for this fault. Nothing is probed to find out."""
    as_fix_sees_it = replace(snapshot, caller=Caller.REPAIR)
    decision = Decision()
    for function in load_functions():
        checks = tuple(check for check in function.checks if check.link == fault.link)
        decision.add(decide(Function(function.name, checks), as_fix_sees_it))
    refusals = [finding for finding in decision.findings if finding.refusal]
    if decision.actions:
        return None
    if decision.requests:
        # Another check of the link may yet ask for a write, so only the fault's own refusal settles it.
        refusals = [refusal for refusal in refusals if refusal.check == fault.check]
    return next(iter(refusals), None)
