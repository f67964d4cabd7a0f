"""The logins that doctor and wait try unasked. A rejection is a fault, and a try that gets no answer is none."""

from dataclasses import replace

from psmdb_reconciler.catalog.internal_sync import CHECKS
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.engine.prober import Prober
from psmdb_reconciler.model.checks import Check, Decision, Function
from psmdb_reconciler.model.findings import Code, Finding, Severity, Status
from psmdb_reconciler.model.proofs import Verdict
from psmdb_reconciler.model.snapshot import Snapshot

LOGIN_CHECKS = tuple(check for check in CHECKS if check.probe == "login")


def try_unproven_logins(snapshot: Snapshot, prober: Prober, decision: Decision) -> bool:
    """Brings internal-sync's decision, which rests on its record, up to date. Returns whether MongoDB was asked."""
    # The operator changes MongoDB first and its record afterwards, so for a moment the recorded logins fail.
    if any(finding.code == Code.RotationPending for finding in decision.findings):
        return False
    settings = snapshot.settings.model_copy(update={"probes": ("login",)})
    # The copy shares its answers with the prober's snapshot.
    probing, asked = replace(snapshot, view=replace(snapshot.view, settings=settings)), False
    for check in LOGIN_CHECKS:
        if _has_verdict(decision, check, Verdict.PASSED):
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
        recorded = (finding for finding in decision.findings if finding.check == check.id)
        expired = [finding for finding in recorded if finding.code == Code.ProofExpired]
        decision.findings = [finding for finding in decision.findings if finding.check != check.id]
        # The logins are known now, but it still matters that nothing watches them.
        decision.findings += [replace(finding, status=Status.READY) for finding in expired]
    decision.findings += [_without_blame(finding) for finding in tried.findings if finding.recorded_at is None]
    if tried.proofs:
        decision.proofs = [proof for proof in decision.proofs if proof.check != check.id] + tried.proofs


def _without_blame(finding: Finding) -> Finding:
    """Many who run doctor have no way to the database, and they did not ask for one."""
    if finding.status == Status.UNKNOWN and finding.code != Code.InternalError:
        return replace(finding, severity=Severity.INFO, status=Status.UNVERIFIED)
    return finding
