"""Writes the states that the decisions leave, as far as they are new and there is room."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from psmdb_reconciler.engine import logs
from psmdb_reconciler.engine.brake import Brake, StateBrake
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.next_state import announcement, forms_of, next_state
from psmdb_reconciler.model.actions import Bookkeeping
from psmdb_reconciler.model.checks import Decision, Decisions
from psmdb_reconciler.model.errors import TooLarge
from psmdb_reconciler.model.findings import Code, Status, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import State, state_key
from psmdb_reconciler.model.writes import Announce, Write, annotate_as_read
from psmdb_reconciler.psmdb.objects import Obj

States = dict[str, State]


class Recorder:
    def __init__(self, executor: Executor, brake: Brake) -> None:
        self._executor, self._brake, self._state_brake = executor, brake, StateBrake()

    def next_states(self, snapshot: Snapshot, decisions: Decisions) -> States:
        return {
            function: next_state(snapshot, function, decision, self._brake.counts(snapshot, function))
            for function, decision in decisions.items()
        }

    def record(self, snapshot: Snapshot, decisions: Decisions, states: States) -> bool:
        """Returns whether it wrote."""
        changed = {}
        for function, state in changed_states(snapshot, states).items():
            if self._is_held(snapshot, function, state, decisions[function]):
                states |= self.next_states(snapshot, {function: decisions[function]})
            else:
                changed[function] = state
        if changed and not snapshot.settings.read_only:
            changed = self._write_what_fits(snapshot, changed, decisions)
        for function, state in changed.items():
            _log_change(snapshot, function, state, decisions[function])
        return bool(changed) and not snapshot.settings.read_only

    def _write_what_fits(self, snapshot: Snapshot, states: States, decisions: Decisions) -> States:
        """Returns those that it wrote, whole or short. Only the API server knows how much room there is."""
        with suppress(TooLarge):
            self._write(snapshot, states, decisions)
            return states
        written = {}
        for function, state in states.items():
            if self._write_longest_form(snapshot, function, state, decisions):
                written[function] = state
        return written

    def _write_longest_form(self, snapshot: Snapshot, function: str, state: State, decisions: Decisions) -> bool:
        previous, where = snapshot.recorded.get(function), _where(snapshot, function)
        forms = {form.to_text(): form for form in forms_of(state, previous)}
        for form in forms.values():
            if previous and form.says_the_same_as(previous):
                return False
            with suppress(TooLarge):
                self._write(snapshot, {function: form}, decisions)
                if not form.says_the_same_as(state):
                    logs.warning("the annotations are full, so the state is cut short", **where)
                return True
        logs.warning("the annotations are full, so no state is recorded", **where)
        return False

    def _write(self, snapshot: Snapshot, states: States, decisions: Decisions) -> None:
        events = (announcement(snapshot, function, state, decisions[function]) for function, state in states.items())
        self._executor.apply(snapshot, WriteStates(snapshot.cluster, states, tuple(filter(None, events))))
        for function, state in states.items():
            self._brake.saved(snapshot, function)
            self._state_brake.count(snapshot, function, state)

    def _is_held(self, snapshot: Snapshot, function: str, state: State, decision: Decision) -> bool:
        """The finding that it adds can reach only the log and the metrics."""
        if (until := self._state_brake.paused_until(snapshot, function, state)) is None:
            return False
        message = "Another installation keeps replacing this state, so it is left for a minute."
        logs.warning(message, **_where(snapshot, function))
        decision.findings.append(warning(Code.WriteNotConverging, snapshot.cluster.ref, message))
        decision.call_at.append(until)
        return True


def changed_states(snapshot: Snapshot, states: States) -> States:
    recorded = snapshot.recorded
    return {
        function: state
        for function, state in states.items()
        if function not in recorded or not state.says_the_same_as(recorded[function])
    }


def _log_change(snapshot: Snapshot, function: str, state: State, decision: Decision) -> None:
    previous = snapshot.recorded.get(function)
    findings = [finding.model_dump(mode="json", exclude_none=True) for finding in state.findings]
    fields: Obj = {**_where(snapshot, function), "status": state.status, "findings": findings}
    if decision.actions:
        fields["withheld"] = [action.describe() for action in decision.actions]
    if previous and not decision.actions and (previous.status, previous.findings) == (state.status, state.findings):
        logs.debug("state renewed", **fields)
    elif state.status in (Status.BLOCKED, Status.UNKNOWN):
        logs.warning("state changed", **fields)
    else:
        logs.info("state changed", **fields)


def _where(snapshot: Snapshot, function: str) -> Obj:
    return {"namespace": snapshot.cluster.namespace, "cluster": snapshot.cluster.name, "function": function}


@dataclass(frozen=True)
class WriteStates(Bookkeeping):
    states: Mapping[str, State]
    announcements: tuple[Announce, ...]

    def describe(self) -> str:
        return "record the states"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        yield annotate_as_read(self.cluster, {state_key(name): state.to_text() for name, state in self.states.items()})
        yield from self.announcements
