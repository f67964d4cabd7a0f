"""Runs a function's checks on a snapshot. Each check fails alone, and its failure erases nothing that it had found."""

from dataclasses import replace

from psmdb_reconciler.engine import logs
from psmdb_reconciler.engine.check_run import CheckRun, with_probe, without_probe
from psmdb_reconciler.model.checks import Decision, Function
from psmdb_reconciler.model.errors import Forbidden, GiveUp, Retry
from psmdb_reconciler.model.findings import Code, Finding, Status, info, unknown
from psmdb_reconciler.model.proofs import Verdict
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import EXECUTOR, State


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
    for_fix = run.check.probes_in_fix and run.snapshot.caller.repairs
    return with_probe(run) if for_fix or run.check.probe in run.snapshot.settings.probes else without_probe(run)


def _not_checked(run: CheckRun, error: Forbidden) -> Decision:
    advice = "To have this checked too, grant that access; see docs/security.md."
    decision = run.carried_over(info(Code.ReadFailed, run.snapshot.cluster.ref, f"{error}.", advice))
    decision.proofs += [run.proof(Verdict.UNTRIED, detail="not checked")] if run.check.link else []
    return decision


def _failure(function: Function, run: CheckRun, error: Exception) -> Finding:
    cluster = run.snapshot.cluster
    if isinstance(error, GiveUp):
        return unknown(Code.ReadFailed, cluster.ref, f"{error}.", "Grant that access; see docs/security.md.")
    logs.error("a check crashed", crash=error, function=function.name, check=run.check.id, cluster=cluster.name)
    kind, *frames = logs.crash_site(error)
    return unknown(Code.InternalError, cluster.ref, f"{kind} at {frames[-1]}.", "Please report this.")


def _keep_unattributed(decision: Decision, previous: State) -> None:
    """A finding that names no check, such as a failed write, may be that of the check which failed."""
    found = {(finding.code, finding.object) for finding in decision.findings}
    for finding in (*previous.findings_of(""), *previous.findings_of(EXECUTOR)):
        if (finding.code, finding.object) not in found and finding.status != Status.UNKNOWN:
            decision.findings.append(replace(finding, recorded_at=previous.seen_at(finding)))
