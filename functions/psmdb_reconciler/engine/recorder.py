"""The state that each decision leaves. It is written as far as it is new and there is room."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from ..model.actions import Bookkeeping
from ..model.checks import Decision, Decisions
from ..model.errors import TooLarge
from ..model.findings import Code, Finding, Severity, Status, cluster_status, distinct, most_severe_first, worst
from ..model.proofs import CLOCK_SKEW, next_recheck
from ..model.snapshot import Snapshot
from ..model.state import NO_ROOM, RecordedFinding, SpecNames, State, WriteCount, state_key
from ..model.writes import Announce, Write, annotate_as_read
from ..psmdb.cluster import Cluster
from ..psmdb.objects import Obj
from ..psmdb.references import named_secrets
from . import logs
from .brake import Brake, StateBrake
from .executor import Executor

States = dict[str, State]
# In bytes. With a rotation's record they stay under 16 KiB, which leaves room for the user's own apply.
_ROOM = {"secret-wait": 4500, "internal-sync": 2500, "pmm-enable": 1500, "tls": 2500, "restore-guard": 3500}
_ROOM_FOR_NAMES = 600
_MOST_FINDINGS = 20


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
            if self._state_brake.holds(snapshot, function, state, decisions[function]):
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


def changed_states(snapshot: Snapshot, states: States) -> States:
    recorded = snapshot.recorded
    same = {function for function in states.keys() & recorded if states[function].says_the_same_as(recorded[function])}
    return {function: state for function, state in states.items() if function not in same}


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


def next_state(snapshot: Snapshot, function: str, decision: Decision, writes: tuple[WriteCount, ...]) -> State:
    findings = snapshot.asked.graded(decision.findings)
    previous, status = snapshot.recorded.get(function), worst(finding.status for finding in findings)
    standing = previous if previous and previous.status == status else None
    state = State(
        v=1,
        status=status,
        since=standing.since if standing else snapshot.now.replace(microsecond=0),
        uid=snapshot.cluster.uid,
        proofs=tuple(proof for proof in decision.proofs if proof.expires),
        writes=writes,
        valid_until=_valid_until(snapshot, standing),
        generation=snapshot.cluster.generation,
        names=_spec_names(snapshot.cluster) if function == "secret-wait" else None,
        **{field: stored for field, stored in dict(decision.notes).items() if stored is not None},
    )
    return _with_findings(state, most_severe_first(distinct(findings)), _ROOM[function])


def _with_findings(state: State, findings: list[Finding], room: int) -> State:
    """Ever fewer of each kind, but never none. Then messages are left out, from the least severe finding up."""
    for most in range(min(len(findings), _MOST_FINDINGS), 0, -1):
        few = tuple(map(RecordedFinding.of, _few_of_each_kind(findings, most)))
        state = state.model_copy(update={"findings": few})
        if len(state.findings) <= _MOST_FINDINGS and len(state.to_text()) <= room:
            return state
    recorded = list(state.findings)
    while len(state.to_text()) > room:
        worded = [index for index, finding in enumerate(recorded) if len(finding.message) > len(NO_ROOM)]
        if not worded:
            break
        recorded[worded[-1]] = recorded[worded[-1]].model_copy(update={"message": NO_ROOM})
        state = state.model_copy(update={"findings": tuple(recorded)})
    return state


def _few_of_each_kind(findings: list[Finding], most: int) -> Iterator[Finding]:
    """One finding stands for the rest. It has no name, so ignoring those that are named leaves it standing."""
    counts = Counter[tuple[object, ...]]()
    for finding in findings:
        kind = finding.check, finding.code, finding.status, finding.severity
        counts[kind] += 1
        if counts[kind] <= most:
            yield finding
        elif counts[kind] == most + 1 and not finding.ignored:
            yield replace(finding, object="others", message="There are more of this kind, which doctor shows.")


def _spec_names(cluster: Cluster) -> SpecNames | None:
    beyond = named_secrets(cluster) - named_secrets(Cluster({"metadata": cluster.obj["metadata"]}))
    if sum(len(name) + len('"",') for name in beyond) > _ROOM_FOR_NAMES:
        return None
    return SpecNames(generation=cluster.generation, secrets=tuple(sorted(beyond)))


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


def announcement(snapshot: Snapshot, function: str, state: State, decision: Decision) -> Announce | None:
    findings = snapshot.asked.graded(decision.findings)
    previous, status = snapshot.recorded.get(function), state.status
    if status == (previous.status if previous else Status.READY):
        return None
    if status != worst(finding.status for finding in findings):
        message = f"The cluster's annotations have no room for the state of {function}."
        return Announce(Code.NotReported.name, message, "Warning")
    if status == Status.READY:
        ignored = ", ".join(sorted({finding.code.name for finding in findings if finding.ignored}))
        return Announce(status, f"{function} is Ready, with {ignored} ignored" if ignored else f"{function} is Ready")
    cause = next(finding for finding in findings if finding.status == status)
    event_type = "Normal" if status == Status.WAITING else "Warning"
    return Announce(cause.code.name, f"{function} is {status}: {cause.message}", event_type)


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
