"""Runs a function's checks on a snapshot. Each check fails alone, and its failure erases nothing that it had found."""

import logging
from dataclasses import replace

from psmdb_reconciler.engine.check_run import CheckRun
from psmdb_reconciler.engine.logs import crash_site, log
from psmdb_reconciler.engine.probe_proofs import with_probe, without_probe
from psmdb_reconciler.model.decision import Check, Decision, Function
from psmdb_reconciler.model.errors import Forbidden, GiveUp, Retry
from psmdb_reconciler.model.findings import Code, Finding, Status, info, unknown
from psmdb_reconciler.model.proofs import Verdict
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import EXECUTOR, State


def decide(function: Function, snapshot: Snapshot) -> Decision:
    """It writes nothing and asks nobody. Raises Retry for a passing fault of the API server."""
    previous, decision, failed = snapshot.recorded(function.name), Decision(), []
    for check in function.checks:
        run = CheckRun(snapshot, check, previous)
        try:
            if check.applies(snapshot):
                decision.add(_decide(run))
        except Retry:
            raise
        except Exception as error:
            if check.optional and isinstance(error, Forbidden) and _reads_secrets(snapshot):
                decision.add(_not_checked(run, error))
                decision.notes[:0] = [previous] if previous else []
                continue
            failed.append(check)
            decision.add(run.carried_over(_failure(function, run, error)))
    if failed and previous:
        _keep_unattributed(decision, previous, failed[0])
    return decision


def _decide(run: CheckRun) -> Decision:
    if run.check.probe is None:
        return run.collect(run.check.run(run.snapshot))
    probes = run.check.probe in run.snapshot.settings.probes or (run.check.probes_in_fix and run.snapshot.repair)
    return with_probe(run) if probes else without_probe(run)


def _reads_secrets(snapshot: Snapshot) -> bool:
    try:
        snapshot.secret(snapshot.cluster.users_secret)
    except GiveUp:
        return False
    return True


def _not_checked(run: CheckRun, error: Forbidden) -> Decision:
    advice = "To have this checked too, grant that access; see docs/security.md."
    decision = run.carried_over(info(Code.ReadFailed, run.snapshot.cluster.ref, f"{error}.", advice))
    decision.proofs += [run.proof(Verdict.UNTRIED, detail="not checked")] if run.check.link else []
    return decision


def _failure(function: Function, run: CheckRun, error: Exception) -> Finding:
    cluster = run.snapshot.cluster
    if isinstance(error, GiveUp):
        return unknown(Code.ReadFailed, cluster.ref, f"{error}.", "Grant that access; see docs/security.md.")
    log("a check crashed", logging.ERROR, error, function=function.name, check=run.check.id, cluster=cluster.name)
    kind, *frames = crash_site(error)
    return unknown(Code.InternalError, cluster.ref, f"{kind} at {frames[-1]}.", "Please report this.")


def _keep_unattributed(decision: Decision, previous: State, failed: Check) -> None:
    """Notes, failed writes and the first release's findings name no check, so any may be the failed one's."""
    decision.notes.insert(0, previous)
    found = {(finding.code, finding.object) for finding in decision.findings}
    for finding in (*previous.findings_of(None), *previous.findings_of(EXECUTOR)):
        if (finding.code, finding.object) not in found and finding.status != Status.UNKNOWN:
            check = finding.check or failed.id
            decision.findings.append(replace(finding, check=check, recorded_at=previous.seen_at(finding)))
