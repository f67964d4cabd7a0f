"""The state that a decision leaves, and the Event that a change of status deserves."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from psmdb_reconciler.model.checks import Decision
from psmdb_reconciler.model.findings import Code, Finding, Severity, Status, cluster_status, worst
from psmdb_reconciler.model.proofs import CLOCK_SKEW, next_recheck
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import RecordedFinding, SpecNames, State, WriteCount, record_findings
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.references import named_secrets

# An annotation has only so much room.
_MAX_NAMES = 50


def next_state(snapshot: Snapshot, function: str, decision: Decision, writes: tuple[WriteCount, ...]) -> State:
    findings = snapshot.asked.graded(decision.findings)
    previous, status = snapshot.recorded.get(function), _status(findings)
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
        **{field: stored for field, stored in dict(decision.notes).items() if stored is not None},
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
    previous, status = snapshot.recorded.get(function), state.status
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


def forms_of(state: State, previous: State | None) -> Iterator[State]:
    """The whole, and then ever less of it. What checks must remember goes last, since nothing could tell it again."""
    yield state
    unworded = tuple(finding.model_copy(update={"message": ""}) for finding in state.findings)
    short = state.model_copy(update={"findings": unworded, "names": None})
    yield short

    weight = cluster_status(state.all_findings())
    if weight == Status.READY:
        # Ready allows a warning only because the warning is shown.
        needed = [finding for finding in unworded if finding.severity != Severity.INFO]
    else:
        needed = [finding for finding in unworded if _weight(state, finding) == weight][:1]
    short = short.model_copy(update={"findings": tuple(needed)})
    yield short
    short = short.model_copy(update={"proofs": ()})
    yield short

    # With no finding left to say so, a failed backup has to show in the status.
    status = worst((state.status, Status.UNKNOWN if weight == Status.UNVERIFIED else weight))
    if status != Status.READY:
        yield _with_status(short.model_copy(update={"findings": ()}), status, previous)
    if previous:
        never_ready = Status.UNKNOWN if status == Status.READY else status
        yield _in_place_of(previous, _with_status(state, never_ready, previous))


def _weight(state: State, finding: RecordedFinding) -> Status:
    return cluster_status(state.model_copy(update={"findings": (finding,)}).all_findings())


def _with_status(state: State, status: Status, previous: State | None) -> State:
    since = previous.since if previous and previous.status == status else state.since
    return state.model_copy(update={"status": status, "since": since})


def _in_place_of(previous: State, state: State) -> State:
    """It is never longer than the state that it replaces, so it always fits. Having no expiry, it is never Ready."""
    return State(v=1, status=state.status, since=state.since, uid=state.uid, writes=previous.writes, **previous.notes)
