"""The state that a decision leaves, and the Event that a change of status deserves."""

from datetime import datetime, timedelta
from functools import reduce

from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.findings import Code, Finding, Status, worst
from psmdb_reconciler.model.proofs import CLOCK_SKEW, next_recheck
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes, SpecNames, State, WriteCount, record_findings
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.references import named_secrets

# An annotation has only so much room.
_MAX_NAMES = 50


def next_state(snapshot: Snapshot, function: str, decision: Decision, writes: tuple[WriteCount, ...]) -> State:
    findings = snapshot.asked.graded(decision.findings)
    previous, status = snapshot.recorded(function), _status(findings)
    standing = previous if previous and previous.status == status else None
    return State(
        v=1,
        status=status,
        since=standing.since if standing else snapshot.now.replace(microsecond=0),
        findings=record_findings(findings),
        uid=snapshot.cluster.uid,
        proofs=tuple(proof for proof in decision.proofs if proof.expires),
        writes=writes,
        valid_until=_valid_until(snapshot, standing),
        generation=snapshot.cluster.generation,
        names=_spec_names(snapshot.cluster) if function == "secret-wait" else None,
        **dict(reduce(Notes.updated, decision.notes, Notes())),
    )


def _spec_names(cluster: Cluster) -> SpecNames | None:
    beyond = named_secrets(cluster) - named_secrets(Cluster({"metadata": cluster.obj["metadata"]}))
    return (
        SpecNames(generation=cluster.generation, secrets=tuple(sorted(beyond))) if len(beyond) <= _MAX_NAMES else None
    )


def _status(findings: list[Finding]) -> Status:
    return worst(finding.status for finding in findings)


def _lifetime(snapshot: Snapshot) -> timedelta:
    return timedelta(seconds=2 * snapshot.settings.recheck_seconds)


def renewal_of(snapshot: Snapshot, state: State) -> datetime | None:
    """When a state must be written again, to show that its function still runs. One write serves the probes too."""
    if state.valid_until is None:
        return None
    written = state.valid_until - _lifetime(snapshot)
    return next_recheck(written, snapshot.cluster.uid, snapshot.settings.recheck_seconds)


def _valid_until(snapshot: Snapshot, previous: State | None) -> datetime | None:
    renewed = snapshot.now + _lifetime(snapshot)
    if previous is None or previous.valid_until is None:
        return renewed
    # After the interval was shortened, the recorded time is too far ahead.
    if previous.valid_until > renewed + CLOCK_SKEW:
        return renewed
    renewal = renewal_of(snapshot, previous)
    return previous.valid_until if renewal and snapshot.now < renewal else renewed


def announcement(snapshot: Snapshot, function: str, state: State, decision: Decision) -> tuple[str, str, str] | None:
    findings = snapshot.asked.graded(decision.findings)
    previous, status = snapshot.recorded(function), state.status
    if status == (previous.status if previous else Status.READY):
        return None
    if status != _status(findings):
        return "Warning", Code.NotReported.name, f"The cluster's annotations have no room for the state of {function}."
    if status == Status.READY:
        ignored = ", ".join(sorted({finding.code.name for finding in findings if finding.ignored}))
        return "Normal", status, f"{function} is Ready" + f", with {ignored} ignored" * bool(ignored)
    cause = next(finding for finding in findings if finding.status == status)
    return (
        "Normal" if status == Status.WAITING else "Warning",
        cause.code.name,
        f"{function} is {status}: {cause.message}",
    )
