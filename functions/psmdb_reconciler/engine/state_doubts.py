"""Why the functions' recorded states may not tell how a cluster stands now."""

from collections.abc import Iterator, Mapping

from psmdb_reconciler.model.findings import Code, Finding, Grade, Severity, pending, unknown, worst
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import State


def doubts(snapshot: Snapshot, states: Mapping[str, State | None]) -> Iterator[Finding]:
    """`states` has None for a function that should have recorded one."""

    def doubt(grade: Grade, code: Code, message: str) -> Finding:
        return grade(code, snapshot.cluster.ref, message, "Check it yourself:", snapshot.our_command("doctor"))

    if silent := [name for name, state in states.items() if state is None]:
        who = "any function" if len(silent) == len(FUNCTION_NAMES) else ", ".join(silent)
        yield doubt(unknown, Code.NotReported, f"Nothing is recorded by {who}.")
    for name, state in states.items():
        if state is None:
            continue
        if _lacks_its_cause(state):
            grade = Grade(Severity.WARNING, state.status)
            yield doubt(grade, Code.NotReported, f"{name} is {state.status}, and its state does not say why.")
        if snapshot.cluster.terminating:
            continue  # No function writes to a cluster that is being deleted.
        if state.valid_until and snapshot.now >= state.valid_until:
            yield doubt(unknown, Code.ProofExpired, f"{name} has not renewed its state.")
        elif state.generation not in (None, snapshot.cluster.generation):
            yield doubt(pending, Code.NotReported, f"{name} has not checked the latest change to the spec.")


def _lacks_its_cause(state: State) -> bool:
    """There was no room for the cause, or only a later release knows its code."""
    known = (finding.status for finding in state.findings if finding.code in Code.__members__)
    told = worst(known)
    return worst((told, state.status)) != told
