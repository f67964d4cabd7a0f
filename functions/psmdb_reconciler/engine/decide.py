"""Runs a function's checks on a snapshot. Each check fails alone, and its failure erases nothing that it had found."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from ..model.actions import Action
from ..model.checks import CallAt, Check, Decision, Function, Outcomes, Probe
from ..model.errors import Forbidden, GiveUp, Retry
from ..model.findings import Code, Finding, Severity, Status, info, unknown
from ..model.probes import Probing, Request, Unanswered
from ..model.proofs import CLOCK_SKEW, OVERDUE, Proof, Result, Verdict, next_recheck
from ..model.snapshot import Caller, Snapshot
from ..model.state import EXECUTOR, Noted, State
from ..psmdb.objects import Obj
from . import logs

FAILURES = (Code.ReadFailed, Code.InternalError)


class CheckRun:
    def __init__(self, snapshot: Snapshot, check: Check, previous: State | None) -> None:
        self.snapshot, self.check, self._previous = snapshot, check, previous
        self._found: list[Finding] = []
        """The findings of the latest `collect`, as far as it came. They are all that is left of one that raised."""

    @property
    def earlier_proof(self) -> Proof | None:
        return self._previous.proof_of(self.check.id) if self._previous else None

    def earlier_findings(self, *, dated: bool) -> list[Finding]:
        """With `dated`, each says when it was last seen."""
        if (previous := self._previous) is None:
            return []
        findings = previous.findings_of(self.check.id, self.check.link)
        return [
            replace(finding, recorded_at=previous.seen_at(finding)) if dated else finding
            for finding in findings
            if not (finding.code in FAILURES and (finding.status == Status.UNKNOWN or self.check.also_reads))
        ]

    @property
    def earlier_notes(self) -> list[Noted]:
        if self.check.note is None or self._previous is None:
            return []
        return [Noted(self.check.note.field, self._previous.notes.get(self.check.note.field))]

    def proof(self, verdict: Verdict, **fields: Any) -> Proof:
        defaults: Obj = {"check": self.check.id, "link": self.check.link, "at": self.snapshot.now}
        return Proof(**defaults | fields, verdict=verdict)

    def collect(self, outcomes: Outcomes) -> Decision:
        """A write that a guard refuses becomes that guard's finding."""
        try:
            return self._sorted(outcomes)
        except Unanswered as missing:
            return Decision(requests=missing.requests)

    def _sorted(self, outcomes: Outcomes) -> Decision:
        decision, check = Decision(), self.check
        self._found = decision.findings
        wanted: list[Action] = []
        for outcome in outcomes:
            if isinstance(outcome, Finding):
                decision.findings.append(replace(outcome, link=check.link, check=check.id))
            elif isinstance(outcome, Result):
                decision.proofs.append(self.proof(outcome.verdict, basis=outcome.basis, detail=outcome.detail))
            elif isinstance(outcome, Noted):
                if check.note is None or check.note.field != outcome.field:
                    raise TypeError("a check sets only the note that its line in the catalog names")
                decision.notes.append(outcome)
            elif isinstance(outcome, CallAt):
                decision.call_at.append(outcome.time)
            elif isinstance(outcome, Request):
                decision.requests.append(outcome)
            elif isinstance(outcome, Probe):
                raise TypeError("a check that probes names its kind of probe, and yields the Probe alone")
            else:
                wanted.append(outcome)
        # The guards come last, so that a read which is refused to one of them costs the check none of its findings.
        for action in wanted:
            if finding := self.snapshot.refusal(action):
                decision.findings.append(replace(finding, link=check.link, check=check.id, refusal=True))
            else:
                decision.actions.append(replace(action, asked_by=check.id))
        return decision

    def carried_over(self, failure: Finding) -> Decision:
        """A fault that the check had found before it failed stands, since a later read may serve only its cure."""
        found = self._found
        found_again = {(finding.code, finding.object) for finding in found}
        earlier = self.earlier_findings(dated=True)
        decision = self.collect([failure])
        decision.findings += found
        decision.findings += [finding for finding in earlier if (finding.code, finding.object) not in found_again]
        decision.proofs += filter(None, [self.earlier_proof])
        return decision


def _with_probe(run: CheckRun) -> Decision:
    outcomes = list(run.check.run(run.snapshot))
    if len(outcomes) == 1 and isinstance(probe := outcomes[0], Probe):
        return _repeated(run, probe) or _judged(run, probe)
    decision = run.collect(outcomes)
    if any(proof.verdict == Verdict.UNTRIED for proof in decision.proofs):
        _keep_faults(run, decision)
        if earlier := run.earlier_proof:
            # So that it is still known when the link last passed, and so that the next probe is not skipped.
            fields = {"at": earlier.at, "expires": earlier.expires, "last_passed": _last_passed(earlier)}
            decision.proofs.append(run.proof(Verdict.UNTRIED, **fields))
    return decision


def _without_probe(run: CheckRun) -> Decision:
    """A function then rests on the Secrets alone. doctor passes on what the installed function found."""
    untried = Decision(proofs=[run.proof(Verdict.UNTRIED)])
    if run.snapshot.caller is not Caller.DOCTOR or run.snapshot.mode == "disabled":
        return untried
    untried.findings = run.earlier_findings(dated=True)
    if (earlier := run.earlier_proof) is None:
        return untried
    if earlier.verdict == Verdict.PASSED and earlier.expires and _is_past(run, earlier):
        with suppress(GiveUp):
            probe = next(iter(run.check.run(run.snapshot)), None)
            stands = isinstance(probe, Probe) and probe.basis == earlier.basis and not probe.always
            if isinstance(probe, Probe) and stands and run.snapshot.now < earlier.expires:
                return Decision(untried.findings, [earlier.model_copy(update={"detail": probe.proves})])
    if earlier.verdict == Verdict.PASSED and earlier.expires and run.snapshot.now > earlier.expires + OVERDUE:
        finding = unknown(Code.ProofExpired, run.snapshot.cluster.ref, f"The proof of {earlier.link} was not renewed.")
        untried.findings += run.collect([replace(finding, recorded_at=earlier.at)]).findings
    untried.proofs = [run.proof(Verdict.UNTRIED, expires=earlier.expires, last_passed=_last_passed(earlier))]
    return untried


def _is_past(run: CheckRun, proof: Proof) -> bool:
    return proof.at <= run.snapshot.now + CLOCK_SKEW


def _due(run: CheckRun, proof: Proof) -> datetime:
    recheck = next_recheck(proof.at, run.snapshot.cluster.uid, run.snapshot.settings.recheck_seconds)
    return min(recheck, proof.expires or proof.at)


def _standing(run: CheckRun, basis: str) -> Proof | None:
    """The recorded proof, if it rests on the same objects and is not yet due."""
    earlier = run.earlier_proof
    if earlier is None or earlier.basis != basis or run.snapshot.probing == Probing.ALWAYS:
        return None
    return earlier if _is_past(run, earlier) and run.snapshot.now < _due(run, earlier) else None


def _repeated(run: CheckRun, probe: Probe) -> Decision | None:
    if probe.always or (proof := _standing(run, probe.basis)) is None:
        return None
    findings, good = run.earlier_findings(dated=False), proof.verdict in (Verdict.PASSED, Verdict.UNUSED)
    if run.snapshot.probing == Probing.POLL and (probe.poll or not good):
        return None
    # The state holds only so many findings, and may have been edited.
    if proof.verdict in (Verdict.FAILED, Verdict.UNREACHED) and not findings:
        return None
    proof = proof.model_copy(update={"detail": probe.proves if proof.verdict == Verdict.PASSED else ""})
    return Decision(findings, [proof], call_at=[_due(run, proof)])


def _judged(run: CheckRun, probe: Probe) -> Decision:
    decision = run.collect(probe.judge())
    if decision.requests:
        return Decision(requests=decision.requests)
    verdict = _verdict(decision)
    # A write that is still wanted must be decided afresh, so it leaves nothing to repeat.
    wants_write = decision.actions or any(finding.refusal for finding in decision.findings)
    basis = "" if wants_write else probe.basis
    if verdict == Verdict.UNREACHED:
        _keep_faults(run, decision)
    detail = "; ".join(proof.detail for proof in decision.proofs)
    if verdict == Verdict.PASSED and not detail:
        detail = probe.proves
    if (proof := _standing(run, basis)) and proof.verdict == verdict:
        # A poll that learns nothing new writes nothing.
        proof = proof.model_copy(update={"detail": detail})
    else:
        expires = run.snapshot.now + timedelta(seconds=run.snapshot.settings.recheck_seconds)
        last_passed = _last_passed(run.earlier_proof) if run.earlier_proof and verdict != Verdict.PASSED else None
        proof = run.proof(verdict, basis=basis, detail=detail, expires=expires, last_passed=last_passed)
    decision.proofs = [proof]
    decision.call_at.append(_due(run, proof))
    return decision


def _verdict(decision: Decision) -> Verdict:
    if any(finding.severity == Severity.ERROR for finding in decision.findings):
        return Verdict.FAILED
    unreached = any(proof.verdict == Verdict.UNREACHED for proof in decision.proofs)
    if unreached or any(finding.status == Status.UNKNOWN for finding in decision.findings):
        return Verdict.UNREACHED
    verdicts = {proof.verdict for proof in decision.proofs} or {Verdict.PASSED}
    return Verdict.UNTRIED if decision.findings or decision.actions or len(verdicts) > 1 else verdicts.pop()


def _keep_faults(run: CheckRun, decision: Decision) -> None:
    """Only an answer ends a known fault."""
    earlier = run.earlier_findings(dated=True) if run.earlier_proof else []
    faults = [finding for finding in earlier if finding.severity == Severity.ERROR and not finding.refusal]
    found_again = {(found.code, found.object) for found in decision.findings if found.severity == Severity.ERROR}
    decision.findings += [fault for fault in faults if (fault.code, fault.object) not in found_again]


def _last_passed(proof: Proof) -> datetime | None:
    return proof.at if proof.verdict == Verdict.PASSED else proof.last_passed


def decide(function: Function, snapshot: Snapshot) -> Decision:
    """It writes nothing and asks nobody. Raises Retry for a passing fault of the API server."""
    previous, decision = snapshot.recorded.get(function.name), Decision()
    any_failed = False
    for check in function.checks:
        run = CheckRun(snapshot, check, previous)
        try:
            if not check.applies(snapshot):
                continue
            found = _run(run)
        except Retry:
            raise
        except Exception as error:
            if isinstance(error, Forbidden) and error.kind in check.also_reads:
                found = _not_checked(run, error)
            else:
                found, any_failed = run.carried_over(_failure(function, run, error)), True
        decision.notes += run.earlier_notes
        decision.add(found)
    if any_failed and previous:
        _keep_unattributed(decision, previous)
    return decision


def _run(run: CheckRun) -> Decision:
    if run.check.probe is None:
        return run.collect(run.check.run(run.snapshot))
    is_on = run.check.probe in run.snapshot.settings.probes or run.check.probes_anyway(run.snapshot)
    return _with_probe(run) if is_on else _without_probe(run)


def _not_checked(run: CheckRun, error: Forbidden) -> Decision:
    advice = "To have this checked too, grant that access; see docs/reference/security.md."
    decision = run.carried_over(info(Code.ReadFailed, run.snapshot.cluster.ref, f"{error}.", advice))
    decision.proofs += [run.proof(Verdict.UNTRIED, detail="not checked")] if run.check.link else []
    return decision


def _failure(function: Function, run: CheckRun, error: Exception) -> Finding:
    cluster = run.snapshot.cluster
    if isinstance(error, GiveUp):
        return unknown(Code.ReadFailed, cluster.ref, f"{error}.", "Grant that access; see docs/reference/security.md.")
    logs.error("a check crashed", crash=error, function=function.name, check=run.check.id, cluster=cluster.name)
    kind, *frames = logs.crash_site(error)
    return unknown(Code.InternalError, cluster.ref, f"{kind} at {frames[-1]}.", "Please report this.")


def _keep_unattributed(decision: Decision, previous: State) -> None:
    """A finding that names no check, such as a failed write, may be that of the check which failed."""
    found = {(finding.code, finding.object) for finding in decision.findings}
    for finding in (*previous.findings_of(""), *previous.findings_of(EXECUTOR)):
        if (finding.code, finding.object) not in found and finding.status != Status.UNKNOWN:
            decision.findings.append(replace(finding, recorded_at=previous.seen_at(finding)))
