"""Stops rewriting a state that another process keeps replacing, as an earlier release does during an upgrade."""

import threading
from datetime import datetime, timedelta
from typing import NamedTuple

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import State

_LIMIT = 3
_REPEAT_WITHIN = timedelta(seconds=10)
_PAUSE = timedelta(minutes=1)


class _Written(NamedTuple):
    state: State
    repeats: int
    at: datetime


class StateBrake:
    """It remembers in this process alone, since the other one erases the state's own record."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._written: dict[tuple[str, str], _Written] = {}

    def paused_until(self, snapshot: Snapshot, function: str, state: State) -> datetime | None:
        """A state that says anything new is never held."""
        last = self._repeated(snapshot, function, state)
        return last.at + _PAUSE if last and last.repeats >= _LIMIT and snapshot.now < last.at + _PAUSE else None

    def count(self, snapshot: Snapshot, function: str, state: State) -> None:
        last, key = self._repeated(snapshot, function, state), (snapshot.cluster.uid, function)
        repeats = last.repeats + 1 if last and snapshot.now - last.at < _REPEAT_WITHIN else 0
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
