"""Stops a write, or a state, that has to be made again and again."""

import hashlib
import threading
from datetime import datetime, timedelta
from typing import NamedTuple

from ..model.actions import Action, Nudge
from ..model.checks import Decision
from ..model.findings import Code, Finding, blocked, warning
from ..model.snapshot import Snapshot
from ..model.state import EXECUTOR, State, WriteCount
from . import logs

_LIMIT = 3
# Longer than the hourly interval of most controllers that might undo a write.
_REPEAT_WITHIN = timedelta(minutes=90)
_REMEMBERED = 6
_REPLACED_WITHIN = timedelta(seconds=10)
_PAUSE = timedelta(minutes=1)


class Brake:
    def __init__(self) -> None:
        # Counts live in the state. These are the ones that could not be written there yet.
        self._unsaved: dict[tuple[str, str], dict[str, WriteCount]] = {}

    def counts(self, snapshot: Snapshot, function: str) -> tuple[WriteCount, ...]:
        state = snapshot.recorded.get(function)
        recorded = {count.key: count for count in state.writes} if state else {}
        merged = recorded | self._unsaved.get((snapshot.cluster.uid, function), {})
        return tuple(sorted(merged.values(), key=lambda count: (count.at, count.key))[-_REMEMBERED:])

    def saved(self, snapshot: Snapshot, function: str) -> None:
        self._unsaved.pop((snapshot.cluster.uid, function), None)

    def count(self, snapshot: Snapshot, function: str, action: Action) -> None:
        count = self._repeats(snapshot, function, action) + 1
        latest = WriteCount(key=_key(snapshot, action), count=count, at=snapshot.now)
        self._unsaved.setdefault((snapshot.cluster.uid, function), {})[latest.key] = latest

    def refusal(self, snapshot: Snapshot, function: str, action: Action) -> Finding | None:
        limit, last = action.tries if isinstance(action, Nudge) else _LIMIT, self._last(snapshot, function, action)
        if isinstance(action, Nudge) and last and abs(snapshot.now - last.at) < action.pause:
            return action.held_back(f"Done, and yet to show: {action.describe()}.")
        if self._repeats(snapshot, function, action) < limit:
            return None
        done = f"{action.describe()} was done {limit} times in a row"
        message = f"Stopped: {done}, and is needed again ({action.reason})."
        advice = "Find what else writes this object, and stop that. Then make the write once more:"
        return blocked(Code.WriteNotConverging, action.ref, message, advice, snapshot.our_command("fix"))

    def _last(self, snapshot: Snapshot, function: str, action: Action) -> WriteCount | None:
        key = _key(snapshot, action)
        return next((count for count in self.counts(snapshot, function) if count.key == key), None)

    def _repeats(self, snapshot: Snapshot, function: str, action: Action) -> int:
        state = snapshot.recorded.get(function)
        if (earlier := self._last(snapshot, function, action)) is None:
            return 0
        # Once stopped it stays stopped for as long as it is wanted, or it would only be slower.
        findings = state.findings_of(EXECUTOR) if state else []
        stopped = any((finding.code, finding.object) == (Code.WriteNotConverging, action.ref) for finding in findings)
        return earlier.count if stopped or snapshot.now - earlier.at < _REPEAT_WITHIN else 0


def _key(snapshot: Snapshot, action: Action) -> str:
    """The same for two writes only if nothing was asked for anew between them. No secret value goes into it."""
    write = (action.kind, action.rests_on) if isinstance(action, Nudge) else (action.identity, action.source_version)
    return hashlib.sha256(ascii((snapshot.request, write)).encode()).hexdigest()[:12]


class _Written(NamedTuple):
    state: State
    repeats: int
    at: datetime


class StateBrake:
    """For a state that another installation keeps replacing. That erases any record there, so this one is in memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._written: dict[tuple[str, str], _Written] = {}

    def holds(self, snapshot: Snapshot, function: str, state: State, decision: Decision) -> bool:
        """A state that says anything new is never held. The finding can reach only the log and the metrics."""
        cluster, last = snapshot.cluster, self._repeated(snapshot, function, state)
        if last is None or last.repeats < _LIMIT or snapshot.now >= last.at + _PAUSE:
            return False
        message = "Another installation keeps replacing this state, so it is left for a minute."
        logs.warning(message, namespace=cluster.namespace, cluster=cluster.name, function=function)
        decision.findings.append(warning(Code.WriteNotConverging, cluster.ref, message))
        decision.call_at.append(last.at + _PAUSE)
        return True

    def count(self, snapshot: Snapshot, function: str, state: State) -> None:
        last, key = self._repeated(snapshot, function, state), (snapshot.cluster.uid, function)
        repeats = last.repeats + 1 if last and snapshot.now - last.at < _REPLACED_WITHIN else 0
        with self._lock:
            self._written.pop(key, None)
            self._written[key] = _Written(state, repeats, snapshot.now)
            while snapshot.now - self._written[oldest := next(iter(self._written))].at > _PAUSE:
                del self._written[oldest]

    def _repeated(self, snapshot: Snapshot, function: str, state: State) -> _Written | None:
        """Our last write, if another has replaced it and this one would only say it again."""
        last, found = self._written.get((snapshot.cluster.uid, function)), snapshot.recorded.get(function)
        if last is None or found is None or found.to_text() == last.state.to_text():
            return None
        return last if (state.status, state.findings) == (last.state.status, last.state.findings) else None
