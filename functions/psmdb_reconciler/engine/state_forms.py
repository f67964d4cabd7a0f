"""Shorter forms of a state, for a cluster whose annotations have no room for the whole."""

from collections.abc import Iterator

from psmdb_reconciler.model.findings import Severity, Status, cluster_status, worst
from psmdb_reconciler.model.state import Notes, RecordedFinding, State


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
    remembered = {name: getattr(previous, name) for name in Notes.model_fields}
    return State(v=1, status=state.status, since=state.since, uid=state.uid, writes=previous.writes, **remembered)
